"""From patches to a picture's score."""

import numpy as np

from raysgl.detectors.defects import DefectDetector, Patches
from raysgl.detectors.prototypes import PatchADAE


def test_a_change_of_the_whole_picture_counts_less_than_a_flaw_as_strong():
    rng = np.random.default_rng(0)
    texture, change = rng.normal(size=(10, 10, 16)), rng.normal(0, 0.5, (10, 10, 16))
    in_one_corner = np.zeros((10, 10, 1))
    in_one_corner[:3, :3] = 1

    def picture(added=0):
        return Patches(texture + rng.normal(0, 0.05, texture.shape) + added, np.zeros((10, 10, 3)))

    detector = DefectDetector(patch_detector=PatchADAE(), layout_weight=0, screen=False)
    detector.fit([picture() for _ in range(30)], np.empty((0, 16), np.float32))
    good, drifted, flawed = (detector.inspect(picture(added)).score for added in (0, change, change * in_one_corner))
    assert good + 4 < drifted < flawed
