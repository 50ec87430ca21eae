"""The command line: it parses, calls one workflow, and prints."""

import signal
import sys
from typing import Any

import click

from raysgl.cli.commands import raysgl
from raysgl.errors import RaysglError, describe, redact


def main(**settings: Any) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `ray job stop` is a Ctrl-C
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


def _fail(message: str, status: int) -> None:
    click.echo(f"Error: {redact(message)}", err=True)
    sys.exit(status)
