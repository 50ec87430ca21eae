"""Printing what `quarantine` and `restore` did."""

from typing import TYPE_CHECKING

import click

from raysgl.cleaning.actions.moves import Status
from raysgl.errors import RaysglError

if TYPE_CHECKING:
    import pandas as pd

_LEAVING = (Status.PLANNED, Status.MOVED)
_RETURNING = (Status.RETURN_PLANNED, Status.RESTORED)


def print_moves(moves: "pd.DataFrame", as_json: bool, *, applied: bool) -> None:
    leaving = moves["status"].isin(_LEAVING).sum()
    returning = moves["status"].isin(_RETURNING).sum()
    if applied:
        closing = f"{leaving} files moved. `raysgl restore` puts them back."
    else:
        closing = f"{leaving} files would be moved. Add --apply to move them."
    if returning:
        closing = f"{returning} files {'came' if applied else 'would come'} back. {closing}"
    _print(moves, closing, as_json)


def print_returns(moves: "pd.DataFrame", as_json: bool) -> None:
    _print(moves, f"{(moves['status'] == Status.RESTORED).sum()} files restored.", as_json)
    settled = moves["status"].isin([Status.RESTORED, Status.IN_PLACE, Status.GONE])
    if left := (~settled).sum():
        raise RaysglError(
            f"{left} files could not be put back, and stay where they are. Mend the causes above, and restore again."
        )


def _print(moves: "pd.DataFrame", closing: str, as_json: bool) -> None:
    if as_json:
        click.echo(moves.to_json(orient="records", indent=2))
        return
    for move in moves.itertuples():
        if move.status in (*_LEAVING, *_RETURNING):
            click.echo(f"{move.path} {'->' if move.status in _LEAVING else '<-'} {move.to} ({move.reason})")
        else:
            click.echo(f"{move.path}: {move.status}")
    click.echo(closing)
