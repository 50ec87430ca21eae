"""The file: either task's graph, and what it is."""

import json
from dataclasses import replace

from raysgl.errors import RaysglError, unknown
from raysgl.options import ExportModelOptions
from raysgl.scoring.categories import Models
from raysgl.scoring.defects import DefectJudge
from raysgl.scoring.onnx.categories import categories_model
from raysgl.scoring.onnx.defects import defects_model
from raysgl.scoring.onnx.portable import commonest_size
from raysgl.scoring.products import ProductModels

FORMAT = 3


def to_onnx(models: Models | ProductModels, options: ExportModelOptions) -> bytes:
    backbone, size = models.index.backbone, None
    if options.portable and backbone:
        size = options.size or models.index.picture_size or commonest_size(models.run)
    if isinstance(models, ProductModels):
        judge = _for_a_file(models.judge(options.threshold), options.product)
        model, names = defects_model(judge, size), list(judge.products)
    elif options.product:
        raise RaysglError("--product is for a run of --task defects. This file has a column for each category.")
    else:
        model, names = categories_model(models, options.threshold, size), list(models)
    about = {"format": FORMAT, "categories": names, "method": models.method, "threshold": options.threshold}
    about |= {"model": models.index.name, "levels": dict(backbone.decoding.levels) if backbone else {}}
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()


def _for_a_file(judge: DefectJudge, product: str | None) -> DefectJudge:
    if judge.min_area:
        raise RaysglError(
            f"An ONNX file cannot measure regions, so it cannot hold --min-area {judge.min_area}. "
            "Give --min-area 0, and it flags smaller flaws too."
        )
    if product is None:
        return judge
    if product not in judge.products:
        raise unknown("product", product, judge.products)
    return replace(judge, products={product: judge.products[product]})
