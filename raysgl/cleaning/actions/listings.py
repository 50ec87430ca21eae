"""Tables in DATA that name its images. Moving such an image would leave its row pointing at nothing."""

import posixpath
import re
from collections.abc import Collection

from raysgl.data.dataset import Dataset
from raysgl.data.storage.files import reaching
from raysgl.errors import RaysglError

_TABLE = re.compile(r".*\.([ct]sv|jsonl?|xml)|.*(train|val|test|label|list|annot).*\.(txt|lst)", re.IGNORECASE)
_BETWEEN_NAMES = re.compile(r"""[/\\,;"'|<>\t]""")


def check_unlisted(dataset: Dataset, moving: Collection[str]) -> None:
    for path in moving:
        if table := dataset.account.listed_by.get(path):
            raise RaysglError(
                f"DATA's {table} lists {path}, and would name a missing file. Nothing was moved. "
                "Use `raysgl export`, which writes a new table."
            )
    names = set(map(posixpath.basename, moving))
    for table, _ in dataset.skipped if names else ():
        if _TABLE.fullmatch(posixpath.basename(table)) and (name := _first_named(dataset.locate(table), names)):
            raise RaysglError(
                f"DATA's {table} lists {name}, and would name a missing file. Nothing was moved. Use `raysgl export`; "
                f"or, if that list does not matter, run `raysgl clean` with --exclude {table}."
            )


def _first_named(location: str, names: set[str]) -> str:
    with reaching(f"read {location}"):
        try:
            with open(location, encoding="utf-8", errors="replace") as lines:
                for cell in (cell for line in lines for cell in _BETWEEN_NAMES.split(line)):
                    if found := names.intersection([cell.strip(), *cell.split()]):
                        return min(found)
        except FileNotFoundError:  # a broken link, or a row of a table
            pass
    return ""
