"""The commands. Nothing heavy is imported until one runs."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

import click

import raysgl as library
from raysgl.cleaning.options import CleanOptions
from raysgl.cli.grouping import GroupedCommand, GroupedOption, OrderedGroup
from raysgl.cli.moves import print_moves, print_returns
from raysgl.config import read_config
from raysgl.errors import RaysglError
from raysgl.line.options import CompareOptions, LearnOptions, ServeOptions
from raysgl.options import NO_FLAG, SWITCH, EmbedOptions, InspectOptions, Options, ScoreOptions, flag
from raysgl.searching.options import EvaluateOptions, SearchOptions

Command = Callable[..., None]
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_path = click.Path(readable=False)
_run = click.argument("run", type=_path)
_data = click.option("--data", metavar="DATA", type=_path, help="Where DATA is, if it has moved or needs a secret.")


def _options(command: type[Options], out: str | None, *, takes_data: bool = True) -> Callable[[Command], Command]:
    """DATA, --out and the command's options. Unset ones are None, so that --config can fill them."""
    decorators: list[Callable[[Command], Command]] = []
    if takes_data:
        decorators.append(click.argument("data", required=False, type=_path))
    if out:
        about = "The folder for the line's record." if out == "LINE" else "Where the results go. Required."
        decorators.append(click.option("--out", metavar=out, type=_path, help=about))
    decorators += [_flag(command, key) for key, field in command.model_fields.items() if field.title != NO_FLAG]
    decorators.append(
        click.option("--config", metavar="FILE.yaml", type=_path, help="Any of these options. Flags win.")
    )
    if command is not ServeOptions:  # which has no result
        decorators.append(_json)

    def decorate(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _flag(command: type[Options], key: str) -> Callable[[Command], Command]:
    name, metavar = flag(key), command.model_fields[key].title
    about: dict[str, Any] = {"cls": GroupedOption, "options": command, "help": command.help_of(key)}
    if metavar == SWITCH:
        return click.option(f"{name}/--no-{name[2:]}", key, default=None, **about)
    if metavar == "GLOB":
        return click.option(name, key, metavar=metavar, multiple=True, callback=_joined, **about)
    if command.model_fields[key].json_schema_extra:
        return click.option(
            name, key, metavar=metavar, multiple=True, callback=lambda *given: given[2] or None, **about
        )
    return click.option(name, key, metavar=metavar, **about)


def _joined(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) or None


def _call(command: type[Options], *args: str, as_json: bool, **options: Any) -> None:
    if not (options["out"] or (options["config"] and read_config(options["config"], command).get("out"))):
        raise click.UsageError("Missing option '--out'.")
    _print_result(getattr(library, command.command)(*args, **options), as_json)


def _print_result(result: Any, as_json: bool) -> None:
    click.echo(json.dumps({"out": result.out, **result.summary}, indent=2) if as_json else repr(result))


@click.group(cls=OrderedGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(library.__version__, prog_name="raysgl")
def raysgl() -> None:
    """Find what is wrong in your pictures.

    To find defects, start with `raysgl search GOOD_PICTURES --task defects --out RUN`, then `score` or `serve`.

    To clean a dataset, start with `raysgl clean DATA --out RUN`, then `review` and `export`.

    DATA is a folder with a subfolder per category, a table, an archive, shards, a feature file, a URL of one of
    those, or a name: digits, stl10, caltech101, imagenette or cifar10.
    """


@raysgl.command(cls=GroupedCommand)
@_options(SearchOptions, "RUN")
def search(**options: Any) -> None:
    """Build a detector from good pictures."""
    _call(SearchOptions, **options)


@raysgl.command(cls=GroupedCommand)
@_options(EvaluateOptions, "RUN")
def evaluate(**options: Any) -> None:
    """Train and test every detector, at a given penalty."""
    _call(EvaluateOptions, **options)


@raysgl.command(cls=GroupedCommand)
@_options(CleanOptions, "RUN")
def clean(**options: Any) -> None:
    """Find wrong pictures, copies, leaks and poor pictures."""
    _call(CleanOptions, **options)


@raysgl.command(cls=GroupedCommand)
@_run
@_options(ScoreOptions, "FILE.csv")
def score(run: str, **options: Any) -> None:
    """Judge new images with a run's models."""
    _call(ScoreOptions, run, **options)


@raysgl.command(cls=GroupedCommand)
@_run
@_options(ServeOptions, "LINE", takes_data=False)
def serve(run: str, **options: Any) -> None:
    """Judge a line's pictures as they come. RUN may be a LINE, to go on with it."""
    with contextlib.suppress(KeyboardInterrupt):
        library.serve(run, **options)


@raysgl.command(cls=GroupedCommand)
@click.argument("line", type=_path)
@_options(LearnOptions, "NEW_RUN", takes_data=False)
def learn(line: str, **options: Any) -> None:
    """Make a new run from the marks on a line's pictures."""
    _call(LearnOptions, line, **options)


@raysgl.command(cls=GroupedCommand)
@_run
@click.argument("new_run", type=_path)
@_options(CompareOptions, None)
def compare(run: str, new_run: str, as_json: bool, **options: Any) -> None:
    """Put two runs for defects side by side, on DATA or on the marked pictures."""
    _print_result(library.compare(run, new_run, **options), as_json)


@raysgl.command(cls=GroupedCommand)
@_options(EmbedOptions, "FILE.npz")
def embed(**options: Any) -> None:
    """Write a feature file."""
    _call(EmbedOptions, **options)


@raysgl.command(cls=GroupedCommand)
@_options(InspectOptions, None)
def inspect(as_json: bool, **options: Any) -> None:
    """Show how DATA is read, without embedding."""
    _print_result(library.inspect(**options), as_json)


@raysgl.command("export-model")
@_run
@click.option("--out", metavar="FILE.onnx", type=_path, required=True, help="Where the model goes.")
@click.option("--method", metavar="NAME", help="Any saved method. Default: the one that the run chose.")
@click.option("--threshold", metavar="P", help="Flag pictures from this probability on. Default: 0.5.")
@click.option("--false-alarms", metavar="X", help="Or flag this share of good pictures. Default: the run's own.")
@click.option(
    "--min-area", metavar="PIXELS", help="Only 0, since a file cannot measure regions. It lifts the run's own."
)
@click.option("--product", metavar="NAME", help="Only this product passes. Default: any of the run's.")
@click.option("--portable", is_flag=True, help="In float32, for pictures of one size, so that OpenVINO loads it too.")
@click.option("--size", metavar="WxH", help="That size. Default: the commonest of the training pictures.")
def export_model(run: str, **options: Any) -> None:
    """Write one ONNX file, from pixels to verdicts."""
    click.echo(f"Wrote {library.export_model(run, **options)}")


@raysgl.command()
@_run
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port, on 127.0.0.1. Default: a free one.")
@_data
def review(run: str, port: int, data: str | None) -> None:
    """Review a clean run's findings in the browser."""
    with contextlib.suppress(KeyboardInterrupt):
        library.review(run, port=port, data=data)


def _choosing(function: Command) -> Command:
    """What `export` and `quarantine` take away, besides the flagged images."""
    options = [
        click.option("--refile", is_flag=True, help="Put a misfiled image under its suggested category instead."),
        click.option("--duplicates", is_flag=True, help="Keep only one of each group of copies."),
        click.option("--kinds", metavar="A,B", help="Also remove these kinds of finding, such as blurry,leak."),
        click.option("--decisions", metavar="FILE", type=_path, help="Decisions that overrule the run's own."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@raysgl.command()
@_run
@click.option("--to", metavar="DIR", type=_path, required=True, help="A new or empty folder.")
@_choosing
@click.option(
    "--copy/--link", default=True, help="Copy the files, the default; or link them, so that edits reach DATA."
)
@_data
@click.option("--quiet", is_flag=True, help="No progress.")
@_json
def export(run: str, as_json: bool, **options: Any) -> None:
    """Write the cleaned dataset to a new folder. DATA is untouched."""
    result = library.export(run, **options)
    _print_result(result, as_json)
    if len(result.skipped):
        raise RaysglError(f"{len(result.skipped)} images could not be read, and are not in {result.out}.")


@raysgl.command()
@_run
@click.option("--apply", is_flag=True, help="Move the files. Without it, only the plan is printed.")
@_choosing
@click.option("--to", metavar="DIR", type=_path, help="The quarantine folder. Default: beside DATA.")
@_json
def quarantine(run: str, as_json: bool, **options: Any) -> None:
    """Move a clean run's flagged files aside."""
    moves = library.quarantine(run, **options)
    print_moves(moves, as_json, applied=options["apply"])
    if failed := moves.attrs["failed"]:
        raise RaysglError(f"{failed} files could not be moved. Mend the causes above, and run this again.")


@raysgl.command()
@_run
@_json
def restore(run: str, as_json: bool) -> None:
    """Put quarantined files back. RUN may also be the quarantine folder."""
    print_returns(library.restore(run), as_json)


@raysgl.command()
@click.option(
    "--tracking-uri", metavar="URI", help="The MLflow store. Default: MLFLOW_TRACKING_URI, or mlflow.db here."
)
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True, help="The port, on 127.0.0.1.")
@click.option("--method", metavar="NAME", help="Compare this method across searches. Default: a row for each command.")
def ui(tracking_uri: str | None, port: int, method: str | None) -> None:
    """Start the MLflow UI on the store that the other commands use."""
    with contextlib.suppress(KeyboardInterrupt):
        library.ui(tracking_uri=tracking_uri, port=port, method=method)
