"""What can be wrong with a box. None of it is mended by default."""

from raysgl.cleaning.checks.findings import Kind

WRONG_CLASS = Kind("wrong-class", "The box shows another class", "It looks like {related}.", graded=True)
MISSING_BOX = Kind("missing-box", "An object has no box", "This object seems to have no box.", graded=True)
EMPTY_BOX = Kind("empty-box", "The box shows no object", "It seems to show no object.", graded=True)
BAD_BOX = Kind("bad-box", "It has no area, lies outside the picture, or names no class", "It makes no sense.")
DOUBLE_BOX = Kind("double-box", "Two boxes on one object", "Box {related} is on the same object.")
BOX_KINDS = (WRONG_CLASS, MISSING_BOX, EMPTY_BOX, BAD_BOX, DOUBLE_BOX)
