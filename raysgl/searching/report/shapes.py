"""2-D shapes with uniform noise, as in the ramp paper's illustrations."""

import numpy as np

SHAPES = ("arc", "ring", "square")


def noisy_shape(shape: str, count: int, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points, and a mask of the `share` of them that are noise over the whole picture."""
    if shape == "square":
        points = rng.uniform(-0.7, 0.7, (count, 2))
    else:
        angle = rng.uniform(0, np.pi if shape == "arc" else 2 * np.pi, count)
        points = np.column_stack([np.cos(angle), np.sin(angle) - 0.5 * (shape == "arc")]) + rng.normal(
            0, 0.08, (count, 2)
        )
    noise = np.arange(count) < round(share * count)
    points[noise] = rng.uniform(-1.5, 1.5, (noise.sum(), 2))
    return points, noise
