"""Why a model flags an image, as the column `reason` words it."""

from raysgl.detectors.usability import Cause

MISFILED, UNLIKE, FITS_NONE = "misfiled", "unlike its category", "fits no category"
DEFECT, UNREADABLE = "a defect", "unreadable"
TOO_SMALL = "its flaws are smaller than --min-area"
UNUSABLE_BECAUSE = {
    Cause.TOO_FEW_PIXELS: "too few pixels",
    Cause.BLANK: "a blank frame: a dead, covered or blinded camera, or no part",
    Cause.TOO_DARK: "too dark",
    Cause.TOO_BRIGHT: "too bright",
    Cause.PART_OF_A_FRAME: "only part of a frame",
    Cause.OUT_OF_FOCUS: "out of focus",
    Cause.NOT_THE_PRODUCT: "no part, or another product",
}
