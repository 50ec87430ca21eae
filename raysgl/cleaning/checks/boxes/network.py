"""A small network on patch tokens. For each class: is this patch in the middle of such a box, and where is it?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from raysgl.cleaning.checks.boxes.geometry import centrality, middles_of, patch_centres

HIDDEN, STEPS, BATCH = 192, 500, 512
DROPOUT = 0.3  # of the inputs. Without it, the network learns by heart which objects have no box
CONTEXT, CONTEXT_GAIN = 48, 1.5  # features that a patch sees of each of its four neighbours, and their scale
MOST_ROWS = 60_000
BACKGROUND_WEIGHT = 0.25  # a patch outside every box is drawn this much less often than one in a middle


@dataclass(frozen=True)
class AnnotatedPicture:
    """A picture's tokens, as (rows, columns, features), its boxes, in shares of its sides, and their classes."""

    tokens: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Examples:
    """A row for each patch."""

    tokens: np.ndarray
    middles: np.ndarray  # for each class, from 0 to 1
    shapes: np.ndarray  # of the box that it is most in the middle of, as `_shapes` gives them
    weights: np.ndarray

    @classmethod
    def of(cls, pictures: Sequence[AnnotatedPicture], class_count: int, rng: np.random.Generator) -> "Examples":
        parts = [_examples(picture, class_count, MOST_ROWS // len(pictures), rng) for picture in pictures]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Network:
    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray

    def predict(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each patch: each class's probability, and its box in shares of the picture."""
        rows = _with_context(tokens)
        outputs = np.maximum(rows @ self.hidden + self.hidden_bias, 0) @ self.output + self.output_bias
        sides = np.exp(outputs[:, -2:].clip(-4, 2)) / 5
        middles = patch_centres(*tokens.shape[:2]) + outputs[:, -4:-2] * sides / 4
        return expit(outputs[:, :-4]), np.hstack([middles - sides / 2, middles + sides / 2]).clip(0, 1)


def train_network(examples: Examples, seed: int, *, device: str = "cpu") -> Network:
    """A worker's task."""
    import torch
    from torch.nn import functional

    tokens = examples.tokens.astype(np.float32)
    mean, spread = tokens.mean(axis=0), tokens.std(axis=0).mean() + 1e-6
    arrays = ((tokens - mean) / spread, examples.middles, examples.shapes, examples.weights)
    rows, middles, shapes, weights = (torch.tensor(array, dtype=torch.float32, device=device) for array in arrays)
    rng, width, class_count = np.random.default_rng(seed), rows.shape[1], middles.shape[1]
    starts = [
        rng.normal(0, width**-0.5, (width, HIDDEN)),
        np.zeros(HIDDEN),
        rng.normal(0, 0.01, (HIDDEN, class_count + 4)),
        np.array([-4] * class_count + [0] * 4),
    ]
    parameters = [torch.tensor(start, dtype=torch.float32, device=device, requires_grad=True) for start in starts]
    hidden, hidden_bias, output, output_bias = parameters
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS, pct_start=0.1)
    masks = torch.tensor((rng.random((1024, width)) >= DROPOUT) / (1 - DROPOUT), dtype=torch.float32, device=device)
    for batch in torch.tensor(rng.integers(len(rows), size=(STEPS, BATCH)), device=device):
        inputs = rows[batch] * masks[torch.tensor(rng.integers(len(masks), size=BATCH), device=device)]
        outputs = torch.relu(inputs @ hidden + hidden_bias) @ output + output_bias
        of_classes = functional.binary_cross_entropy_with_logits(outputs[:, :-4], middles[batch], reduction="none")
        of_shapes = functional.smooth_l1_loss(outputs[:, -4:], shapes[batch], reduction="none", beta=0.2)
        loss = of_classes.sum(dim=1) + 0.3 * middles[batch].amax(dim=1) * of_shapes.sum(dim=1)
        optimiser.zero_grad()
        (weights[batch] * loss).mean().backward()
        optimiser.step()
        schedule.step()
    first, first_bias, second, second_bias = (parameter.detach().cpu().numpy() for parameter in parameters)
    return Network(first / spread, first_bias - mean @ first / spread, second, second_bias)


def _with_context(tokens: np.ndarray) -> np.ndarray:
    """A row for each patch: its token, and how its neighbours differ from it, in a fixed random projection."""
    width = tokens.shape[2]
    projection = np.random.default_rng(0).normal(0, width**-0.5, (width, min(CONTEXT, width))).astype(np.float32)
    near = np.pad(tokens.astype(np.float32) @ projection, ((1, 1), (1, 1), (0, 0)), mode="edge")
    neighbours = [near[:-2, 1:-1], near[2:, 1:-1], near[1:-1, :-2], near[1:-1, 2:]]
    rows = np.concatenate([tokens, *(CONTEXT_GAIN * (one - near[1:-1, 1:-1]) for one in neighbours)], axis=2)
    return rows.reshape(-1, rows.shape[2])


def _examples(
    picture: AnnotatedPicture, class_count: int, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    tokens = _with_context(picture.tokens)
    middles, shapes = np.zeros((len(tokens), class_count), np.float32), np.zeros((len(tokens), 4), np.float32)
    if len(picture.boxes):
        central = centrality(picture.boxes, *picture.tokens.shape[:2])
        np.maximum.at(middles.T, picture.labels, central)
        shapes = _shapes(picture.boxes[central.argmax(axis=0)], patch_centres(*picture.tokens.shape[:2]))
    interest = BACKGROUND_WEIGHT + middles.max(axis=1)
    chances = np.minimum(interest * most / interest.sum(), 1)
    drawn = rng.random(len(tokens)) < chances
    return tokens[drawn].astype(np.float16), middles[drawn], shapes[drawn], chances.mean() / chances[drawn]


def _shapes(boxes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The way from a patch to its box's middle, and the logarithms of the box's sides. All are of the order of 1."""
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3)
    ways = (middles_of(boxes) - centres) * 4 / sides
    return np.hstack([ways.clip(-4, 4), np.log(5 * sides)]).astype(np.float32)
