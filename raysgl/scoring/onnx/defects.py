"""The graph of a search for defects. Its arithmetic is traced from the code that judges a picture in Python."""

from typing import Any

import numpy as np
import onnx

from raysgl.detectors.defects import Inspected
from raysgl.features.graph import Graph, Output, for_each_picture
from raysgl.features.patches import bands_of, passes_of
from raysgl.features.resizing import Size
from raysgl.features.tracing import Traced
from raysgl.numerics import picked
from raysgl.scoring.defects import DefectJudge
from raysgl.scoring.heatmaps import grey_levels
from raysgl.scoring.onnx.patches import bands_in_graph
from raysgl.scoring.onnx.portable import example_picture


def defects_model(judge: DefectJudge, size: Size | None) -> onnx.ModelProto:
    """With a size, it is portable."""
    graph = Graph("picture", has_fixed_shapes=size is not None)
    picture: Any = Traced(graph, "one", example_picture(size))
    seen: Any = judge.region.cut(picture) if judge.region else picture
    passes = passes_of(judge.backbones)
    bands = {one.key: bands_in_graph(seen, one) for one in passes}
    views = [
        bands[one.key].patches(bands_of(own.layers, one.layers))
        for own, one in zip(judge.backbones, passes, strict=True)
    ]

    products = list(judge.products.values())
    inspected = [product.detector.inspect(views) for product in products]
    scores, heats, causes = (np.stack([getattr(one, part) for one in inspected]) for part in ("score", "heat", "cause"))
    thresholds = np.array([product.threshold for product in products], np.float32)
    of_flaws = [product.calibration.probability(one.score) for product, one in zip(products, inspected, strict=True)]
    is_outlier = (causes > 0) | ~(scores < thresholds)

    nearest = judge.nearest_product(views[0])
    own = Inspected(scores[nearest], heats[nearest], causes[nearest])
    heatmap = grey_levels(own, picture.shape[1::-1], picked(nearest, thresholds), judge.region)
    outputs = {
        "probability": Output(np.where(causes > 0, 1, np.stack(of_flaws)), np.float32, [len(products)]),
        "outlier": Output(is_outlier, bool, [len(products)]),
        "flagged": Output(is_outlier[nearest], bool, []),
        "heatmap": Output(heatmap, np.uint8, size[::-1] if size else ["height", "width"]),
        "unusable": Output(own.cause, np.int64, []),
    }
    return for_each_picture(graph, outputs, size)
