"""From patches to a picture's score."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.frames import defocused
from raysgl.detectors.defects import log_of_worst
from raysgl.detectors.layout import CELLS, LayoutAutoencoder
from raysgl.detectors.members import LogErrors, Patches, Recipe, cross_fit, fused
from raysgl.detectors.prototypes import PatchADAE
from raysgl.detectors.usability import TOLERANCES, Cause, Measures, Usual
from raysgl.features.backbones import resolve
from raysgl.features.patches import embed_patches, for_patches
from raysgl.numerics import robust_spread


def test_a_change_of_the_whole_picture_counts_less_than_a_flaw_as_strong():
    rng = np.random.default_rng(0)
    texture, change = rng.normal(size=(10, 10, 16)), rng.normal(0, 0.5, (10, 10, 16))
    in_one_corner = np.zeros((10, 10, 1))
    in_one_corner[:3, :3] = 1

    def picture(added=0):
        return Patches(texture + rng.normal(0, 0.05, texture.shape) + added, np.zeros((10, 10, 3)))

    recipe, pictures = Recipe(PatchADAE(), 50_000, has_layout=False, seed=0), [picture() for _ in range(30)]
    fitted = cross_fit(recipe, pictures, np.empty((0, 16), np.float32), np.arange(30), is_final=True)
    spread = robust_spread(np.array([log_of_worst(errors.patches.ravel(), 5) for errors in fitted.held_out]))
    good, drifted, flawed = (
        log_of_worst(fitted.member.log_errors(picture(added)).patches.ravel(), 5)
        for added in (0, change, change * in_one_corner)
    )
    assert good + 4 * spread < drifted < flawed


def test_members_that_agree_on_a_place_outweigh_the_noise_of_one():
    fine, coarse = np.zeros((8, 8), np.float32), np.zeros((4, 4), np.float32)
    fine[0, 0], fine[7, 7], coarse[0, 0] = 2, 3, 2
    errors = fused([LogErrors(grid, np.zeros((1, 1))) for grid in (fine, coarse)], np.array([0.5, 0.5]))
    assert (errors.patches[0, 0], errors.patches[7, 7]) == (2, 1.5)


def test_a_layout_with_a_unit_for_a_lot_passes_its_mark_and_no_other():
    rng = np.random.default_rng(0)
    pictures = rng.normal(0, 1, (70, CELLS**2, 8)).astype(np.float32)
    good, lot, flawed = pictures[:60], pictures[60:69], pictures[69]
    lot[:, 20:24] += 8
    flawed[90] += 8
    before = LayoutAutoencoder.fit(good)
    after = before.with_unit_for(lot[:5].mean(axis=0))
    assert max(after.errors(one).max() for one in lot[5:]) < before.errors(lot[5]).max() / 5
    assert after.errors(flawed).max() > 0.95 * before.errors(flawed).max()


@pytest.mark.parametrize("size", [224, 476])
def test_a_blur_of_a_hundredth_of_the_side_is_out_of_focus_at_any_size(size):
    cells = np.random.default_rng(0).integers(40, 220, (12, 12), np.uint8)
    sharp = Image.fromarray(cells).resize((900, 900), Image.Resampling.NEAREST).convert("RGB")
    pictures = [defocused(sharp, 0.003), defocused(sharp, 0.01)]
    usual, blurred = embed_patches(for_patches(resolve("pixels"), size, [1]), pictures)
    assert Measures(*blurred.measures).sharpness < TOLERANCES.sharpness * Measures(*usual.measures).sharpness


@pytest.mark.parametrize(
    ("trained", "seen", "side", "is_enough"),
    [
        (1200, 224, 150, False),
        (1200, 224, 230, True),
        (1200, 476, 400, True),
        (448, 476, 224, False),
        (400, 224, 200, True),
    ],
)
def test_a_frame_needs_fewer_pixels_than_the_network_sees_unless_it_is_a_thumbnail(trained, seen, side, is_enough):
    measures, tokens = Measures(*np.ones(len(TOLERANCES)))._replace(side=trained), np.zeros((5, 4))
    usual = Usual.fit(np.array([measures] * 5), tokens, seen)
    cause = usual.cause(np.array(measures._replace(side=side)), tokens[0])
    assert cause == (Cause.NONE if is_enough else Cause.TOO_FEW_PIXELS)
