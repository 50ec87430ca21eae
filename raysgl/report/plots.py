"""The figures of a search or an evaluation, as PNG files. They use no pyplot state."""

import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysgl.detectors.registry import METHODS, create
from raysgl.evaluation.metrics import FALSE_POSITIVE_RATES
from raysgl.evaluation.shapes import noisy_shape

STYLE = {
    "text.parse_math": False,  # a category's name is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "font.size": 9,
    "legend.frameon": False,
}
_PALETTE = (
    "#d1341f",
    "#ef8a17",
    "#1f6fb5",
    "#7fb8e0",
    "#1e9160",
    "#8ccf7e",
    "#0fb5ae",
    "#667a1a",
    "#c9b400",
    "#8a5fbf",
    "#e283c0",
    "#85604f",
    "#444444",
)
COLOURS = {method: _PALETTE[number % len(_PALETTE)] for number, method in enumerate(METHODS)}
SVMS = ("ocsvm", "weighted-ocsvm", "eta-ocsvm", "rocsvm")
MOST_CATEGORIES = 40


def draw_all(tables: Mapping[str, pd.DataFrame], curves: Mapping[str, np.ndarray], *, paper: bool) -> dict[str, bytes]:
    """Every figure that the tables allow, by name."""
    drawings: dict[str, Callable[[Figure], None]] = {}
    if "front" in tables:
        drawings["front"] = partial(_front, tables["candidates"], tables["front"], paper)
    drawings["methods"] = partial(_methods, tables["means"])
    drawings["roc"] = partial(_roc, curves)
    for measure in ("auc", "f1"):
        drawings[f"{measure}-by-category"] = partial(_by_category, tables["metrics"], measure)
    if "rounds" in tables:
        drawings["rounds"] = partial(_rounds, tables["rounds"])
    if "train-outliers" in tables:
        drawings["train-outliers"] = partial(_train_outliers, tables["train-outliers"])
    if tables["trials"]["train_outliers"].any():
        drawings["boundaries"] = _boundaries
    return {name: _png(draw) for name, draw in drawings.items()}


def _png(draw: Callable[[Figure], None]) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, file = Figure(figsize=(7.2, 3.8)), io.BytesIO()
        figure.subplots_adjust(left=0.1, right=0.79, bottom=0.13, top=0.96)  # a layout engine would draw twice
        draw(figure)
        figure.savefig(file, format="png", dpi=120, pil_kwargs={"compress_level": 3})
    return file.getvalue()


def _legend(axes: Axes) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _front(candidates: pd.DataFrame, front: pd.DataFrame, paper: bool, figure: Figure) -> None:
    axes, knee = figure.subplots(), front[front["knee"] == 1].iloc[0]
    axes.plot(candidates["complexity"], candidates["error"], ".", color="#c4c4c4", markersize=4, label="candidates")
    axes.plot(
        front["complexity"], front["error"], "o-", color=COLOURS["adae"], markersize=4, linewidth=1, label="front"
    )
    label = f"knee\nλ = {knee['lambda']:.3g}\nμ = {knee['mu']:.2f}"
    axes.plot(knee["complexity"], knee["error"], "*", color=COLOURS["adae-plus"], markersize=16, label=label)
    axes.set(
        xlabel="Penalty Ω" if paper else "Share of non-zero weights",
        ylabel=f"Relative {'training' if paper else 'held-out'} error",
    )
    _legend(axes)


def _methods(means: pd.DataFrame, figure: Figure) -> None:
    figure.subplots_adjust(left=0.17, right=0.97, wspace=0.08)
    means = means.sort_values("auc")
    for axes, measure, title in zip(
        figure.subplots(1, 2, sharey=True), ("auc", "f1"), ("Mean AUC", "Mean best F1"), strict=True
    ):
        colours = [COLOURS[method] for method in means["method"]]
        axes.scatter(means[measure], means["method"], c=colours, zorder=3)
        axes.hlines(means["method"], means[f"{measure}_low"], means[f"{measure}_high"], colors=colours)
        axes.set_xlabel(title)
        axes.xaxis.set_major_locator(MaxNLocator(4))


def _roc(curves: Mapping[str, np.ndarray], figure: Figure) -> None:
    axes = figure.subplots()
    for method, curve in curves.items():
        axes.plot(FALSE_POSITIVE_RATES, curve, color=COLOURS[method], linewidth=1.3, label=method)
    axes.set(xlabel="Normal images flagged", ylabel="Outliers found", xlim=(0, 1))
    _legend(axes)


def _by_category(metrics: pd.DataFrame, measure: str, figure: Figure) -> None:
    table = metrics.pivot(index="category", columns="method", values=measure)[metrics["method"].unique()]
    hardest = table.loc[table.mean(axis=1).sort_values(kind="stable").index[:MOST_CATEGORIES]]
    figure.subplots_adjust(bottom=0.27)
    axes = figure.subplots()
    for method, shift in zip(hardest, np.linspace(-0.25, 0.25, len(hardest.columns) + 2)[1:], strict=False):
        axes.plot(
            np.arange(len(hardest)) + shift,
            hardest[method],
            "o",
            color=COLOURS[str(method)],
            markersize=3.5,
            label=method,
        )
    axes.set_xticks(range(len(hardest)), [name[:16] for name in hardest.index], rotation=45, ha="right")
    axes.set_ylabel(
        ("AUC" if measure == "auc" else "Best F1")
        + (f" (the {len(hardest)} hardest)" if len(table) > len(hardest) else "")
    )
    _legend(axes)


def _rounds(rounds: pd.DataFrame, figure: Figure) -> None:
    figure.subplots_adjust(wspace=0.35)
    for axes, measure, title in zip(
        figure.subplots(1, 2), ("auc", "coefficient"), ("Mean AUC", "Mean coefficient"), strict=True
    ):
        for method, rows in rounds.groupby("method", sort=False):
            axes.plot(rows["round"], rows[measure], "o-", color=COLOURS[str(method)], markersize=3, label=method)
        axes.set(xlabel="Round", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(axes)


def _train_outliers(table: pd.DataFrame, figure: Figure) -> None:
    axes = figure.subplots()
    for method, rows in table.sort_values("train_outliers", kind="stable").groupby("method", sort=False):
        shares, colour = 100 * rows["train_outliers"], COLOURS[str(method)]
        axes.plot(shares, rows["auc"], "o-", color=colour, markersize=4, label=method)
        axes.fill_between(shares, rows["auc_low"], rows["auc_high"], color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="Outliers in the training set (%)", ylabel="Mean AUC")
    _legend(axes)


def _boundaries(figure: Figure) -> None:
    figure.subplots_adjust(left=0.02, right=0.98, bottom=0.02, top=0.92, wspace=0.05, hspace=0.05)
    grid = np.stack(np.meshgrid(*[np.linspace(-1.6, 1.6, 70)] * 2), axis=-1)
    for row, shape in zip(figure.subplots(2, len(SVMS)), ("arc", "ring"), strict=True):
        points, noise = noisy_shape(shape, 300, 0.05, np.random.default_rng(0))
        for axes, method in zip(row, SVMS, strict=True):
            detector = create(method, {"random_state": 0, "contamination": 0.05, "nu": 0.02}).fit(points)
            heights = detector.score_samples(grid.reshape(-1, 2)).reshape(grid.shape[:2])
            axes.contour(
                grid[..., 0], grid[..., 1], heights, levels=[0.98], colors=COLOURS["adae-plus"], linewidths=1.2
            )
            axes.plot(*points[~noise].T, ".", color=COLOURS["adae"], markersize=2)
            axes.plot(*points[noise].T, "kx", markersize=4)
            axes.set(title=method if shape == "arc" else "", aspect="equal", xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
