"""`--help`, with the options grouped by purpose, and those that most people need first."""

from typing import Any

import click

from raysgl.options import Options

HEADINGS = (
    "Most used",
    "Reading DATA",
    "Embedding",
    "Finding",
    "Searching",
    "Testing",
    "Training",
    "Machines",
    "MLflow",
    "Output",
)
MOST_USED = ("out", "names", "against", "backbone", "methods")  # besides those that are declared so


class GroupedOption(click.Option):
    def __init__(self, *args: Any, options: type[Options], **settings: Any) -> None:
        super().__init__(*args, **settings)
        groups = [group for group in options.__mro__ if issubclass(group, Options) and self.name in group.model_fields]
        self.heading = groups[-1].heading


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {heading: [] for heading in HEADINGS}
        for parameter in self.get_params(ctx):
            heading = HEADINGS[0] if parameter.name in MOST_USED else getattr(parameter, "heading", HEADINGS[-1])
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                rows[heading].append(record)
        for heading in filter(rows.get, HEADINGS):
            with formatter.section(heading):
                formatter.write_dl(rows[heading], col_max=28)


class OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        first = ["search", "score", "serve", "learn", "compare", "clean", "review", "export", "quarantine", "restore"]
        return [*first, *(name for name in self.commands if name not in first)]
