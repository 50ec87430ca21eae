"""The table of runs that `raysgl ui` opens."""

OPENING_PAGE = "/raysgl"
FIGURES = ("auc", "recall_at_threshold", "false_alarms", "seconds_a_picture", "model_bytes", "flagged")


def runs_view(method: str | None) -> dict[str, object]:
    """A table with one row for each command, in the UI's terms. With `method`, it shows and sorts by that one's AUC.

    The UI folds a method's own runs into their parents, so the parents carry every method's figure.
    """
    commands = 'tags.level = "run"'
    if not method:
        columns = [*(f"metrics.`{name}`" for name in FIGURES), "params.`data`", "params.`method`"]
        return {"searchFilter": commands, "selectedColumns": columns}
    area = f"metrics.`auc_{method}`"
    return {
        "searchFilter": f"{commands} and {area} >= 0",
        "orderByKey": area,
        "orderByAsc": False,
        "selectedColumns": [area, "params.`data`", "params.`backbone`"],
    }
