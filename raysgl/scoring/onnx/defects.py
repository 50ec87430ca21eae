"""The graph of a search for defects. Its arithmetic is traced from the code that judges a picture in Python."""

import numpy as np
import onnx

from raysgl.detectors.defects import Inspected
from raysgl.features.graph import Graph, Output, for_each_picture
from raysgl.features.resizing import Size
from raysgl.features.tracing import Traced
from raysgl.numerics import picked
from raysgl.scoring.defects import DefectJudge
from raysgl.scoring.heatmaps import grey_levels
from raysgl.scoring.onnx.patches import patches_of
from raysgl.scoring.onnx.portable import example_picture


def defects_model(judge: DefectJudge, size: Size | None) -> onnx.ModelProto:
    """With a size, it is portable."""
    graph = Graph("picture", has_fixed_shapes=size is not None)
    picture = Traced(graph, "one", example_picture(size))
    patches, products = patches_of(picture, judge.backbone), judge.products.values()
    inspected = [product.detector.inspect(patches) for product in products]
    scores, heats = np.stack([one.score for one in inspected]), np.stack([one.heat for one in inspected])
    probabilities = [
        product.calibration.probability(one.score) for product, one in zip(products, inspected, strict=True)
    ]
    thresholds = np.array([product.threshold for product in products])
    nearest = judge.nearest_product(patches)
    heatmap = grey_levels(Inspected(scores[nearest], heats[nearest]), picture.shape[:2], picked(nearest, thresholds))

    outputs = {
        "probability": Output(np.stack(probabilities), np.float32, [len(products)]),
        "outlier": Output((scores >= thresholds), bool, [len(products)]),
        "flagged": Output((scores >= thresholds)[nearest], bool, []),
        "heatmap": Output(heatmap, np.uint8, size[::-1] if size else ["height", "width"]),
    }
    return for_each_picture(graph, outputs, size)
