"""RUN/decisions.csv, and other files of its form."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

import pandas as pd

from raysgl.data.annotations import CORNERS, Corners
from raysgl.data.dataset import category_name
from raysgl.data.storage.user_csv import UserRow, read_user_rows
from raysgl.errors import RaysglError
from raysgl.runs.files import DECISIONS
from raysgl.runs.folder import RunFolder

COLUMNS = ("path", "category", "decision", "to", "content")
PLACE = ("box", *CORNERS)  # further columns, for a decision on a box


Subject = tuple[str, str, str]


class Choice(StrEnum):
    KEEP = "keep"
    REJECT = "reject"
    REFILE = "refile"
    NONE = ""  # marks an undecided file that has the same bytes as a decided one


@dataclass(frozen=True)
class Decision:
    """`path`, `category` and `content` say which image is meant. A file that a person typed may lack some."""

    path: str
    category: str
    choice: Choice
    to: str = ""
    content: str = ""
    notes: Mapping[str, str] = field(default_factory=dict, compare=False)  # the user's own columns, by heading
    place: tuple[str, ...] = ()  # the cells of PLACE, if any is filled

    def __str__(self) -> str:
        return f"{self.choice} to {self.to}" if self.to else self.choice.value

    @property
    def subject(self) -> Subject:
        return self.path, self.category, self.content or " ".join(self.place)

    @property
    def box(self) -> int | None:
        number = _number(self.place[0]) if self.place else None
        return None if number is None else int(number)

    @property
    def proposed(self) -> Corners | None:
        """The corners of a box that DATA does not have."""
        if not self.place or self.place[0]:
            return None
        left, top, right, bottom = map(_number, self.place[1:])
        if left is None or top is None or right is None or bottom is None or right <= left or bottom <= top:
            return None
        return left, top, right, bottom


def _number(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def read_decisions(location: str) -> list[Decision]:
    decisions: dict[Subject, Decision] = {}
    for row in read_user_rows(location, {key: (key,) for key in (*COLUMNS, *PLACE)}, ["decision"]):
        decision = _parse(row, f"{location} line {row.line}")
        earlier = decisions.get(decision.subject)
        if earlier and earlier.choice and decision.choice and earlier != decision:
            raise RaysglError(f"{location} line {row.line} contradicts an earlier line about the same image. Keep one.")
        kept = decision if earlier is None or decision.choice else earlier
        decisions[decision.subject] = replace(kept, notes={**(earlier.notes if earlier else {}), **decision.notes})
    return list(decisions.values())


def _parse(row: UserRow, place: str) -> Decision:
    cells = dict.fromkeys(COLUMNS, "") | row.cells
    try:
        choice = Choice(cells["decision"].strip().lower())
    except ValueError:
        raise RaysglError(f"{place} has the decision {cells['decision']!r}. Use keep, reject or refile.") from None
    content = cells["content"].strip().lower().removeprefix("sha256:")
    if (content or not cells["path"]) and not re.fullmatch("[0-9a-f]{64}", content):
        raise RaysglError(f"{place} has no SHA-256 under `content`. Give it whole, or give only the `path`.")
    if choice is Choice.REFILE and not cells["to"]:
        raise RaysglError(f"{place} refiles an image, but does not say where. Put the category under `to`.")
    to = category_name(cells["to"]) if choice is Choice.REFILE else ""
    of_box = tuple(cells.get(key, "") for key in PLACE)
    category = category_name(cells["category"])
    return Decision(cells["path"], category, choice, to, content, row.others, of_box if any(of_box) else ())


def read_log(run: RunFolder) -> list[Decision]:
    return read_decisions(run.as_user_file(DECISIONS)) if run.exists(DECISIONS) else []


def write_log(run: RunFolder, decisions: Sequence[Decision]) -> None:
    rows = [(item.path, item.category, item.choice.value, item.to, item.content) for item in decisions]
    notes = pd.DataFrame([dict(item.notes) for item in decisions], index=range(len(rows)), dtype=str)
    places = pd.DataFrame([dict(zip(PLACE, item.place, strict=False)) for item in decisions], notes.index, dtype=str)
    run.write_table(DECISIONS, pd.DataFrame(rows, columns=list(COLUMNS), dtype=str).join(places).join(notes))
