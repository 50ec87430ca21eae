"""The command line: it parses, calls one function of `api`, and prints."""

import atexit
import gc
import io
import signal
import sys
import time
from typing import Any

import click

from raysgl.cli.commands import raysgl
from raysgl.errors import RaysglError, describe
from raysgl.urls import redact

TIDYING_SECONDS = 30  # after an interrupt, further ones wait this long


def main(**settings: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows' code pages lack λ, and most of the world's file names
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # else it searches each large library again and again, while that is imported
    atexit.register(gc.freeze)  # else Python spends half a second on collecting what the libraries hold
    interrupt = _Interrupt()
    signal.signal(signal.SIGTERM, interrupt)  # `ray job stop` is a Ctrl-C
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    try:
        sys.exit(raysgl.main(standalone_mode=False, **settings))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(f"{error.format_message()} See --help.", 2)
    except click.Abort:
        _fail("Interrupted. The same command goes on from here.", 130)
    except RaysglError as error:
        _fail(str(error), 1)
    except (OSError, MemoryError) as error:
        _fail(f"{describe(error)}. The same command goes on from here.", 1)


class _Interrupt:
    """The first interrupt stops the command. A second must not cut short the tidying that the first began."""

    def __init__(self) -> None:
        self._raised_at = -float("inf")

    def __call__(self, *_: object) -> None:
        if time.monotonic() - self._raised_at > TIDYING_SECONDS:
            self._raised_at = time.monotonic()
            raise KeyboardInterrupt


def _fail(message: str, status: int) -> None:
    click.echo(f"Error: {redact(message)}", err=True)
    sys.exit(status)
