"""The file: either task's graph, and what it is."""

import json

from raysgl.models.onnx.categories import categories_model
from raysgl.models.onnx.defects import defects_model
from raysgl.models.products import ProductModels
from raysgl.models.saved import Models

FORMAT = 2


def to_onnx(models: Models | ProductModels, threshold: float) -> bytes:
    if isinstance(models, ProductModels):
        model = defects_model(models, threshold)
    else:
        model = categories_model(models, threshold)
    about = {"format": FORMAT, "categories": list(models), "method": models.method, "threshold": threshold}
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()
