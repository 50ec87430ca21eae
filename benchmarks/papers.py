"""The papers' experiments on ResNet-18 features, and what each of our departures from them is worth."""

import pandas as pd

import raysgl
from benchmarks.common import IN_PROCESS, feature_files, show

FILES = {name: feature_files()[f"{name}-resnet18"] for name in ("caltech10", "scene15", "imagenette")}
DEPARTURES = {
    "our defaults": {},
    "--no-normalize": {"normalize": False},
    "--no-center": {"center": False},
    "--no-center --relu-output": {"center": False, "relu_output": True},
    "--error-scaling max": {"error_scaling": "max"},
    "--rounds 20": {"rounds": 20},
    "--objectives paper": {"objectives": "paper"},
    "--search-on first": {"search_on": "first"},
}


def adae_paper() -> None:
    for name, path in FILES.items():
        result = raysgl.search(path, preset="paper", **IN_PROCESS)
        columns = ["auc", "precision", "recall", "f1", "neuron_sparsity", "weight_sparsity"]
        show(f"{name}, knee {result.knee}", result.means.set_index("method")[columns])
        rounds = pd.read_csv(f"{result.out}/tables/rounds.csv").query("method == 'adae' and round in (1, 2, 5, 20)")
        show("By round", rounds.set_index("round")[["auc", "coefficient"]].T)
        show(
            "Paired",
            pd.read_csv(f"{result.out}/tables/paired.csv")
            .query("method == 'adae'")
            .set_index("against")
            .drop(columns="method"),
        )


def ramp_paper() -> None:
    runs = [raysgl.evaluate(path, preset="ramp-paper", **IN_PROCESS) for path in FILES.values()]
    table = pd.concat([pd.read_csv(f"{run.out}/tables/train-outliers.csv") for run in runs])
    show(
        "AUC by share of training outliers, mean of the three",
        table.pivot_table("auc", "method", "train_outliers", sort=False),
    )


def departures() -> None:
    rows = {}
    for name, options in DEPARTURES.items():
        held_out = {"objectives": "held-out"} | options
        means = pd.concat(
            [
                raysgl.search(path, methods="adae,adae-sgl", generations=5, **IN_PROCESS, **held_out).means
                for path in FILES.values()
            ]
        )
        means = means.groupby("method").mean()
        rows[name] = {
            "adae": means["auc"]["adae"],
            "adae-sgl": means["auc"]["adae-sgl"],
            "zero weights": means["weight_sparsity"]["adae-sgl"],
        }
    show("One of the paper's choices at a time, mean of the three", pd.DataFrame(rows).T)


if __name__ == "__main__":
    adae_paper()
    ramp_paper()
    departures()
