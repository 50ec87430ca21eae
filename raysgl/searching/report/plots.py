"""The figures of a search or an evaluation, as PNG files. They use no pyplot state."""

import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysgl.detectors.registry import create
from raysgl.searching.metrics import FALSE_POSITIVE_RATES
from raysgl.searching.report.labels import readable_labels
from raysgl.searching.report.shapes import noisy_shape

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
COLOURS = {
    "ensemble": "#111111",
    "adae-oe": "#d1341f",
    "adae-plus": "#ef8a17",
    "prototypes": "#ef8a17",
    "adae-sgl": "#c9b400",
    "adae": "#1f6fb5",
    "ae": "#7fb8e0",
    "rocsvm": "#1e9160",
    "ocsvm": "#8ccf7e",
    "weighted-ocsvm": "#0fb5ae",
    "eta-ocsvm": "#667a1a",
    "kernel-ridge": "#8a5fbf",
    "logistic": "#e283c0",
    "ls": "#b8a6db",
    "lof": "#85604f",
    "iforest": "#d9b48f",
    "knn": "#5d7a8c",
    "mahalanobis": "#8c1d58",
}
ACCENT, LINE, GREY = COLOURS["adae-oe"], COLOURS["adae"], "#999999"
SVMS = ("ocsvm", "weighted-ocsvm", "eta-ocsvm", "rocsvm")
MOST_CATEGORIES = 30
FRONT_AXES = {
    "defects": ("Milliseconds for a picture, on one core", "Expected error, where the usual setting has 1"),
    "detection": ("Share of non-zero weights", "1 − validation AUC"),
    "held-out": ("Share of non-zero weights", "Relative held-out error"),
    "paper": ("Penalty Ω", "Relative training error"),
}


def draw_all(
    tables: Mapping[str, pd.DataFrame], curves: Mapping[str, np.ndarray], config: Mapping[str, Any]
) -> dict[str, bytes]:
    """Every figure that the tables allow, by name."""
    drawings: dict[str, Callable[[Figure], None]] = {}
    if "front" in tables:
        drawings["front"] = partial(_front, tables["candidates"], tables["front"], _goal_of(config))
    if curves:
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


def _goal_of(config: Mapping[str, Any]) -> str:
    return "defects" if config["task"] == "defects" else config["objectives"]


def _colour(method: object) -> str:
    return COLOURS.get(str(method), GREY)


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


def _front(candidates: pd.DataFrame, front: pd.DataFrame, objectives: str, figure: Figure) -> None:
    axes, cost = figure.subplots(), "milliseconds" if objectives == "defects" else "complexity"
    axes.plot(candidates[cost], candidates["error"], ".", color="#c4c4c4", markersize=4, label="candidates")
    axes.plot(front[cost], front["error"], "o-", color=LINE, markersize=4, linewidth=1, label="front")
    for _, point in front[(front["knee"] == 1) | (front["picked"] == 1)].iterrows():
        about = (
            f"{point[cost]:.0f} ms" if objectives == "defects" else f"λ = {point['lambda']:.3g}\nμ = {point['mu']:.2f}"
        )
        label = f"{'knee' if point['knee'] else 'picked'}\n{about}"
        colour = ACCENT if point["picked"] else GREY
        axes.plot(point[cost], point["error"], "*", color=colour, markersize=16, label=label)
    axes.set(xlabel=FRONT_AXES[objectives][0], ylabel=FRONT_AXES[objectives][1])
    _legend(axes)


def _methods(means: pd.DataFrame, figure: Figure) -> None:
    figure.subplots_adjust(left=0.17, right=0.97, wspace=0.08)
    means = means.sort_values("auc")
    for axes, measure, title in zip(
        figure.subplots(1, 2, sharey=True), ("auc", "f1"), ("Mean AUC", "Mean best F1"), strict=True
    ):
        colours = [_colour(method) for method in means["method"]]
        axes.scatter(means[measure], means["method"], c=colours, zorder=3)
        axes.hlines(means["method"], means[f"{measure}_low"], means[f"{measure}_high"], colors=colours)
        axes.set_xlabel(title)
        axes.xaxis.set_major_locator(MaxNLocator(4))


def _roc(curves: Mapping[str, np.ndarray], figure: Figure) -> None:
    axes = figure.subplots()
    for method, curve in curves.items():
        axes.plot(FALSE_POSITIVE_RATES, curve, color=_colour(method), linewidth=1.3, label=method)
    axes.set(xlabel="Normal images flagged", ylabel="Outliers found", xlim=(0, 1))
    _legend(axes)


def _by_category(metrics: pd.DataFrame, measure: str, figure: Figure) -> None:
    table = metrics.pivot(index="category", columns="method", values=measure)[metrics["method"].unique()]
    hardest = table.loc[table.mean(axis=1).sort_values(kind="stable").index[:MOST_CATEGORIES]]
    labels, fonts = readable_labels(list(hardest.index))
    figure.set_figheight(max(3.8, 0.7 + 0.27 * len(hardest)))
    figure.subplots_adjust(left=0.27, bottom=0.5 / figure.get_figheight())
    axes = figure.subplots()
    places = np.arange(len(hardest))
    for method, shift in zip(hardest, np.linspace(-0.3, 0.3, len(hardest.columns) + 2)[1:], strict=False):
        axes.plot(hardest[method], places + shift, "o", color=_colour(method), markersize=3.5, label=method)
    axes.set_yticks(places, labels, fontfamily=fonts, fontsize=8)
    axes.invert_yaxis()
    part = f" (the {len(hardest)} hardest)" if len(table) > len(hardest) else ""
    axes.set_xlabel(("AUC" if measure == "auc" else "Best F1") + part)
    _legend(axes)


def _rounds(rounds: pd.DataFrame, figure: Figure) -> None:
    figure.subplots_adjust(wspace=0.35)
    for axes, measure, title in zip(
        figure.subplots(1, 2), ("auc", "coefficient"), ("Mean AUC", "Mean coefficient"), strict=True
    ):
        for method, rows in rounds.groupby("method", sort=False):
            axes.plot(rows["round"], rows[measure], "o-", color=_colour(method), markersize=3, label=method)
        axes.set(xlabel="Round", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(axes)


def _train_outliers(table: pd.DataFrame, figure: Figure) -> None:
    axes = figure.subplots()
    for method, rows in table.sort_values("train_outliers", kind="stable").groupby("method", sort=False):
        shares, colour = 100 * rows["train_outliers"], _colour(method)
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
            axes.contour(grid[..., 0], grid[..., 1], heights, levels=[0.98], colors=ACCENT, linewidths=1.2)
            axes.plot(*points[~noise].T, ".", color=LINE, markersize=2)
            axes.plot(*points[noise].T, "kx", markersize=4)
            axes.set(title=method if shape == "arc" else "", aspect="equal", xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
