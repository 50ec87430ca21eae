"""`--help`, with the options grouped by purpose, and those that most people need first."""

import click

OTHERS = "Training"
GROUPS = {
    "Most used": "out names threshold against backbone method methods negatives preset overwrite",
    "Reading DATA": "categories exclude category_depth path_column category_column images",
    "Embedding": "exact fast cache_dir",
    "Flagging": "contamination decisions prompt names_model",
    "Searching": "population generations objectives pick search_categories search_on "
    "lambda_range mu_range hidden_range negative_weight_range",
    "Testing": "outlier_ratio train_outliers repeats",
    OTHERS: "",
    "Machines": "workers gpus gpus_per_worker address wait",
    "MLflow": "tracking tracking_uri experiment run_name",
    "Output and settings": "config as_json quiet verbose help",
}


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {param.name: record for param in self.get_params(ctx) if (record := param.get_help_record(ctx))}
        listed = {name for names in GROUPS.values() for name in names.split()}
        for title, names in GROUPS.items():
            members = names.split() or [name for name in records if name not in listed]
            if rows := [records[name] for name in members if name in records]:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=28)


class OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        first = ["clean", "review", "export", "quarantine", "restore", "inspect", "score", "search", "evaluate"]
        return [*first, *(name for name in self.commands if name not in first)]
