"""A run's scorer as an MLflow model. MLflow copies this file into the model and runs it, so there is no pickle."""

import base64
import io
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from PIL import Image

import raysgl


class Scorer(mlflow.pyfunc.PythonModel):
    """Takes a matrix of features, or a table with an optional `category` and one of: `image` (a file's bytes in
    base64), `features` (a list a row), or a column per feature. It never reads a path on the server.

    A model for defects also gives each picture's `heatmap`, a grey PNG file in base64.
    """

    def load_context(self, context: Any) -> None:
        self.models = raysgl.load(context.artifacts["run"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow enforces any hints
        table = pd.DataFrame(model_input)
        category = table["category"].tolist() if "category" in table else None
        if "image" in table:
            inputs = [item if isinstance(item, bytes) else base64.b64decode(item) for item in table["image"]]
        elif "features" in table:
            inputs = np.stack(table["features"].tolist())
        else:
            inputs = table.drop(columns="category", errors="ignore").to_numpy()
        if self.models.index.task != "defects":
            return self.models.score(inputs, category)
        verdicts = self.models.score(inputs, category, maps=True)
        return verdicts.assign(heatmap=verdicts["heatmap"].map(_as_text))


def _as_text(heatmap: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(heatmap).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


mlflow.models.set_model(Scorer())
