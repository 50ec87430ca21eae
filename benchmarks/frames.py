"""What a line's camera does to a good picture: frames that must never pass, and changes that must not matter."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

Change = Callable[[Image.Image], Image.Image]


def with_noise(image: Image.Image, seed: int = 0, levels: float = 2) -> Image.Image:
    noise = np.random.default_rng(seed).normal(0, levels, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + noise).round().clip(0, 255).astype(np.uint8))


def lit(image: Image.Image, factor: float) -> Image.Image:
    return image.point(lambda level: min(255, round(level * factor)))


def moved(image: Image.Image, share: float) -> Image.Image:
    across, down = round(share * image.width), round(share * image.height)
    padded = np.pad(np.asarray(image), [(down, 0), (across, 0), (0, 0)], mode="reflect")
    return Image.fromarray(padded[: image.height, : image.width])


def defocused(image: Image.Image, share: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(share * (image.width * image.height) ** 0.5))


def _empty(image: Image.Image) -> Image.Image:
    """The colour of its border, with a belt's grain."""
    pixels = np.asarray(image)
    ground = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)
    grain = np.random.default_rng(0).normal(0, 8, (image.height // 8, image.width // 8, 1))
    return Image.fromarray((ground + grain).clip(0, 255).astype(np.uint8)).resize(image.size)


def _half_grey(image: Image.Image) -> Image.Image:
    image = image.copy()
    image.paste((128, 128, 128), (0, image.height // 2, *image.size))
    return image


UNUSABLE: dict[str, Change] = {
    "black": lambda image: with_noise(lit(image, 0)),
    "white": lambda image: Image.new("RGB", image.size, "white"),
    "empty": _empty,
    "dark": lambda image: with_noise(lit(image, 0.2)),
    "blinded": lambda image: image.point(lambda level: 200 + level // 4),
    "defocused": lambda image: with_noise(defocused(image, 0.012)),
    "tiny": lambda image: image.resize((max(1, image.width // 8), max(1, image.height // 8))),
    "half": _half_grey,
}
HARMLESS: dict[str, Change] = {
    "20% dimmer": lambda image: lit(image, 0.8),
    "moved by 2%": lambda image: moved(image, 0.02),
}
