"""`load`: a run's models, which judge new images by the same checks and rules as `score`."""

import os
from collections.abc import Sequence

import pandas as pd

from raysgl.checks.base import Inspection
from raysgl.checks.belonging import BelongingCheck
from raysgl.checks.evidence import gather
from raysgl.data.dataset import Dataset, category_name
from raysgl.decisions.decide import decide
from raysgl.decisions.policy import Policy
from raysgl.errors import RaysglError
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.runtime.local import LocalPool
from raysgl.scoring.saved import Inputs, SavedModels
from raysgl.storage.run import RunFolder

COLUMNS = ["score", "probability", "outlier", "suggested_category", "reason"]


class Models(SavedModels):
    """A mapping from each category to its model. Models are read when first used."""

    def score(
        self, inputs: Inputs, category: Sequence[object] | None = None, *, threshold: float = 0.5
    ) -> pd.DataFrame:
        """Judge each image against its category or, if that is missing or unknown, against those it is nearest."""
        rows = self._features(inputs)
        filed = [""] * len(rows) if category is None else [category_name(name) for name in category]
        if len(filed) != len(rows):
            raise RaysglError(f"Got {len(rows)} images and {len(filed)} categories. Give one category for each image.")
        table = pd.DataFrame({"category": pd.Series(filed, dtype=str)}).assign(path="", split="", content="")
        dataset = Dataset(table, "inputs", features=rows)
        inspection = Inspection(dataset, LocalPool(gpus=0), Options(threshold=threshold), Progress(), models=self)
        evidence = gather(inspection, list(self), [BelongingCheck])
        return decide(evidence, {}, Policy(threshold)).images[COLUMNS]


def load(run: "str | os.PathLike[str]", *, method: str | None = None) -> Models:
    """A run's models, by category. This imports neither Ray nor MLflow.

    run: the --out folder of `clean`, `search` or `evaluate`.
    method: one of the saved methods. The default is the one that the run chose.

    >>> models = raysgl.load("runs/photos")
    >>> models["cat"].probability("new.jpg")
    """
    return Models(RunFolder(os.path.expanduser(run)), method)
