"""What every command's result has, and how it shows in a terminal and in a notebook."""

import html
from dataclasses import dataclass
from typing import Any

import pandas as pd

from raysgl.pages import html_table


@dataclass(repr=False, kw_only=True)
class Result:
    """`out` is where the files are, `summary` is what `--json` prints, and `skipped` lists what could not be used."""

    out: str | None
    summary: dict[str, Any]
    skipped: pd.DataFrame

    def __repr__(self) -> str:
        table, lines = self._overview(), self._lines()
        shown = table.head(30).to_string(index=False, na_rep="", float_format="{:.4f}".format) if table.size else ""
        more = f"\n… and {len(table) - 30} more" if len(table) > 30 else ""
        return "\n\n".join(filter(None, ["\n".join(self._opening()), shown + more, "\n".join(lines)]))

    def _opening(self) -> list[str]:
        return []

    def _repr_html_(self) -> str:
        lines = self._opening() + self._lines()
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + html_table(self._overview().head(30))

    def _overview(self) -> pd.DataFrame:
        return pd.DataFrame()

    def _lines(self) -> list[str]:
        return [f"Wrote {self.summary['images']} rows to {self.out}"]
