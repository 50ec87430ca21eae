"""The file: either task's graph, and what it is."""

import json

from raysgl.options import ExportModelOptions
from raysgl.scoring.categories import Models
from raysgl.scoring.onnx.categories import categories_model
from raysgl.scoring.onnx.defects import defects_model
from raysgl.scoring.onnx.portable import commonest_size
from raysgl.scoring.products import ProductModels

FORMAT = 2


def to_onnx(models: Models | ProductModels, options: ExportModelOptions) -> bytes:
    size = None
    if options.portable and models.index.backbone:
        size = options.size or models.index.picture_size or commonest_size(models.run)
    if isinstance(models, ProductModels):
        model = defects_model(models.judge(options.threshold), size)
    else:
        model = categories_model(models, options.threshold, size)
    about = {"format": FORMAT, "categories": list(models), "method": models.method, "threshold": options.threshold}
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()
