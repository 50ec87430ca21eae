"""Which form a folder's boxes are in."""

from collections.abc import Iterator

from raysgl.data.annotations import Annotations, Changes
from raysgl.data.formats.boxes import coco, table, voc, yolo
from raysgl.data.formats.boxes.lists import rewritten_lists
from raysgl.data.formats.boxes.tree import Tree

FORMS = {form.FORM: form for form in (coco, voc, yolo, table)}  # of several that are as complete, the first is read


def load(tree: Tree) -> Annotations | None:
    found: list[Annotations] = [annotations for form in FORMS.values() if (annotations := form.load(tree))]
    if not found:
        return None
    chosen = max(found, key=lambda annotations: sum(map(bool, annotations.boxes.values())))
    for other in found:
        if other is not chosen:
            chosen.other_forms += sorted({*other.files.values(), *other.companions})
            chosen.doubts.append(f"It also has boxes as {other.form}, which are not read. --exclude chooses a form.")
    chosen.other_files = list(tree.others)
    return chosen


def rewritten(annotations: Annotations, tree: Tree, changes: Changes) -> Iterator[tuple[str, bytes]]:
    """The files that differ in an export, or are new there."""
    yield from FORMS[annotations.form].rewritten(annotations, tree, changes)
    yield from rewritten_lists(tree, changes)
