"""The marked pictures of a line."""

from dataclasses import dataclass, field

from raysgl.line.record import Filters, Record, Row

MARKS = "tables/marks.csv"  # in a run that has learnt them, with each one's held-out score
MOST_MARKS = 300  # the newest, whose tokens are all in memory


@dataclass
class Marks:
    usable: list[Row] = field(default_factory=list)  # the oldest first, and each picture once
    left_out: dict[int, str] = field(default_factory=dict)  # by id, why


def read_marks(record: Record) -> Marks:
    marks, newest_of = Marks(), dict[str, Row]()
    for row in record.verdicts(Filters(limit=-1, mark="any")):
        newer = newest_of.get(row["content"])
        if not row["has_picture"]:
            marks.left_out[row["id"]] = "its picture is gone"
        elif row["verdict"] == "unusable":
            marks.left_out[row["id"]] = "its picture is unusable"
        elif newer and newer["mark"] != row["mark"]:
            marks.left_out[row["id"]] = f"it contradicts the later mark on the same picture, {newer['id']}"
        elif len(newest_of) == MOST_MARKS:
            marks.left_out[row["id"]] = f"only the newest {MOST_MARKS} marks are learnt"
        elif not newer:
            newest_of[row["content"]] = row
    marks.usable = list(newest_of.values())[::-1]
    return marks
