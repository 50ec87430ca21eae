"""Searches on the eight products and on changed copies of them, in which each picture is embedded only once."""

import hashlib
import importlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

import raysgl
from benchmarks.common import IN_PROCESS, product_folders
from raysgl.data.backbone import Backbone
from raysgl.features import patches, tokens
from raysgl.features.patches import Bands, bands_of, embed_patches, layer_choices

SCRATCH = Path(os.environ.get("RAYSGL_SCRATCH") or tempfile.mkdtemp(prefix="raysgl-benchmark-"))
SEEDS = range(int(os.environ.get("RAYSGL_SEEDS", "3")))
COARSE = 224  # changes to the data are measured with one member of this size, which takes a tenth of the time
OPTIONS = IN_PROCESS | {"methods": "ensemble", "cache_dir": SCRATCH / "cache"}


def tokens_file(backbone: Backbone, picture: Image.Image) -> Path:
    name = hashlib.sha1(picture.tobytes() + repr((picture.size, backbone.name, backbone.side)).encode()).hexdigest()
    return SCRATCH / "tokens" / f"{name}.npz"


def _kept_bands(backbone: Backbone, picture: Image.Image) -> Bands:
    layers, file = sorted({*sum(layer_choices(backbone), ())}), tokens_file(backbone, picture)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, **vars(embed_patches(replace(backbone, layers=tuple(layers)), [picture])[0]))
    with np.load(file) as kept:
        return Bands(kept["tokens"][bands_of(backbone.layers, layers)], kept["colours"], kept["measures"])


@contextmanager
def kept_tokens() -> Iterator[None]:
    """A search's own timing of its members is not affected, since that module has its `embed_patches` already."""
    importlib.import_module("raysgl.searching.defects.timing")

    def embed(backbone: Backbone, pictures: Sequence[Image.Image], device: str = "cpu") -> list[Bands]:
        return [_kept_bands(backbone, picture) for picture in pictures]

    with mock.patch.object(patches, "embed_patches", embed), mock.patch.object(tokens, "embed_patches", embed):
        yield


def searched(product: Path, seed: int, **options: Any) -> Path:
    run = SCRATCH / "runs" / "-".join(map(str, [product.name, seed, *options.items()]))
    if not (run / "summary.json").exists():
        with kept_tokens():
            raysgl.search(product, out=run, seed=seed, **OPTIONS, **options)
    return run


def coarse_run(product: Path, seed: int) -> Path:
    return searched(product, seed, sizes=COARSE, population=2, generations=1)


def tested(run: Path) -> pd.DataFrame:
    return pd.read_csv(run / "tables/pictures.csv").fillna({"defect": ""}).set_index("path").sort_index()


def retrained(product: Path, seed: int, added: Mapping[str, Path], held_out: Sequence[str] = ()) -> pd.DataFrame:
    """The test of the coarse run's member, trained again with files added, and some of the test taken away."""
    files = {str(path.relative_to(product)): path for path in product.glob("t*/*/*")}
    with tempfile.TemporaryDirectory() as folder:
        for name, path in (files | dict(added)).items():
            if name not in held_out:
                link = Path(folder, product.name, name)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
        options = OPTIONS | {"from_run": coarse_run(product, seed), "seed": seed, "task": "defects"}
        with kept_tokens():
            raysgl.evaluate(Path(folder, product.name), out=f"{folder}/run", **options)
        return tested(Path(folder, "run"))


def figures(pictures: pd.DataFrame) -> dict[str, float]:
    is_defect = pictures["defect"] != ""
    scores = pictures["score"].where(pictures["verdict"] != "unusable", 1e3)
    return {
        "auc": roc_auc_score(is_defect, scores),
        "recall": pictures["outlier"][is_defect].mean(),
        "good": (~is_defect).sum(),
        "false alarms": pictures["outlier"][~is_defect].sum(),
    }


def some_defects(pictures: pd.DataFrame, count: int, seed: int) -> list[str]:
    defects = pictures.index[pictures["defect"] != ""]
    return list(np.random.default_rng(seed).permutation(defects)[:count])


def by_product(measure: Callable[[Path, int], Mapping[str, float]]) -> pd.DataFrame:
    """Means over the seeds. The last column is the mean over the products."""
    means = {}
    for name, folder in product_folders().items():
        means[name] = pd.DataFrame([measure(folder, seed) for seed in SEEDS]).mean()
        print(name, means[name].round(4).to_dict(), flush=True)
    table = pd.DataFrame(means)
    return table.assign(mean=table.mean(axis=1))
