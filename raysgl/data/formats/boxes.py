"""Recognising a dataset whose labels are boxes: YOLO, COCO or Pascal VOC."""

from collections.abc import Callable, Sequence

from raysgl.data.formats.listing import Entry
from raysgl.data.pixels.images import UnreadableError, read_file

SAMPLE = 40  # files of each suffix that are looked at
ENOUGH = 3  # files with boxes
LARGE_JSON = 5  # of the JSON files that belong to no picture, the largest are looked at


def box_form(files: Sequence[Entry], sidecars: set[str], locate: Callable[[str], str]) -> str:
    """The form's name, or "" if the files hold no boxes."""

    def with_suffix(suffix: str) -> list[Entry]:
        return [entry for entry in files if entry.size and entry.path.lower().endswith(suffix)]

    def holding(entries: list[Entry], holds_boxes: Callable[[bytes], bool]) -> int:
        return sum(holds_boxes(_read(locate(entry.path))) for entry in entries)

    for form, suffix, holds_boxes in (("YOLO", ".txt", _is_yolo), ("Pascal VOC", ".xml", _is_voc)):
        entries = with_suffix(suffix)
        sample = entries[:: len(entries) // SAMPLE + 1]
        if sample and holding(sample, holds_boxes) >= min(ENOUGH, len(sample) / 2):
            return form
    tables = sorted((entry for entry in with_suffix(".json") if entry.path not in sidecars), key=lambda e: -e.size)
    return "COCO" if holding(tables[:LARGE_JSON], _is_coco) else ""


def _read(location: str) -> bytes:
    try:
        return read_file(location)
    except (OSError, UnreadableError):
        return b""


def _is_yolo(data: bytes) -> bool:
    lines = [words for line in data.removeprefix(b"\xef\xbb\xbf").splitlines()[:100] if (words := line.split())]
    return 2 * sum(map(_is_yolo_line, lines)) > len(lines)


def _is_yolo_line(words: list[bytes]) -> bool:
    """A class number, and then a box or a polygon in shares of the picture."""
    try:
        number, *values = map(float, words)
    except ValueError:
        return False
    first = values[:4]
    are_shares = all(-0.5 <= value <= 1.5 for value in first) and any(0 < value < 1 for value in values)
    return number >= 0 and number.is_integer() and len(first) == 4 and are_shares


def _is_voc(data: bytes) -> bool:
    return b"<bndbox" in data


def _is_coco(data: bytes) -> bool:
    return b'"annotations"' in data and b'"images"' in data and (b'"bbox"' in data or b'"segmentation"' in data)
