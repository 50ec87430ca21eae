"""Changes to a picture, at strengths drawn at random; and sets of pictures that only look like copies."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Random = np.random.Generator
Edit = Callable[[Image.Image, Random], Image.Image]


def resized(image: Image.Image, rng: Random) -> Image.Image:
    share = rng.uniform(0.5, 0.9)
    return image.resize((round(share * image.width), round(share * image.height)), Image.Resampling.BICUBIC)


def cropped(image: Image.Image, rng: Random) -> Image.Image:
    share = rng.uniform(0.7, 0.95)
    left, top = (round(rng.uniform(0, 1 - share) * side) for side in image.size)
    return image.crop((left, top, left + round(share * image.width), top + round(share * image.height)))


def watermarked(image: Image.Image, rng: Random) -> Image.Image:
    marked, font = image.copy(), ImageFont.load_default(max(7, round(image.height * rng.uniform(0.06, 0.14))))
    place = rng.uniform(0.05, 0.4) * image.width, rng.uniform(0.1, 0.8) * image.height
    ImageDraw.Draw(marked).text(place, "© stock", "white", font, stroke_width=image.height // 150, stroke_fill="black")
    return Image.blend(image, marked, rng.uniform(0.6, 1))


def letterboxed(image: Image.Image, rng: Random) -> Image.Image:
    bars = [(0, round(image.height * rng.uniform(0.08, 0.3))), (round(image.width * rng.uniform(0.08, 0.3)), 0)]
    return ImageOps.expand(image, bars[rng.integers(2)], fill=str(rng.choice(["black", "white"])))


def recoloured(image: Image.Image, rng: Random) -> Image.Image:
    tinted = np.asarray(ImageEnhance.Color(image).enhance(rng.uniform(0, 1.8))) * rng.uniform(0.75, 1.2, 3)
    return Image.fromarray(tinted.clip(0, 255).astype(np.uint8))


def overexposed(image: Image.Image, rng: Random) -> Image.Image:
    return Image.blend(image, Image.new("RGB", image.size, "white"), rng.uniform(0.7, 0.9))


def shrunk(image: Image.Image, rng: Random) -> Image.Image:
    share = rng.uniform(0.08, 0.25)
    return image.resize((max(4, round(share * image.width)), max(4, round(share * image.height))))


COPIES: dict[str, Edit] = {
    "resized": resized,
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "turned": lambda image, rng: image.rotate(90 * rng.integers(1, 4), expand=True),
    "cropped": cropped,
    "watermarked": watermarked,
    "letterboxed": letterboxed,
    "recoloured": recoloured,
}
POOR: dict[str, Edit] = {
    "dark": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.08, 0.3)),
    "bright": overexposed,
    "blurry": lambda image, rng: image.filter(ImageFilter.GaussianBlur(max(image.size) * rng.uniform(0.012, 0.03) + 1)),
    "tiny": shrunk,
}


def documents(count: int, rng: Random) -> Iterator[Image.Image]:
    """One form, filled in with other figures."""
    font = ImageFont.load_default(15)
    for _ in range(count):
        page = Image.new("L", (620, 877), 255)
        draw = ImageDraw.Draw(page)
        draw.rectangle([50, 100, 570, 130], fill=90)
        for row in range(12):
            draw.text((55, 150 + 28 * row), f"Item number {row} on the list", 0, font)
        draw.text((480, 520), f"{rng.uniform(1000, 9000):.2f}", 0, font)
        yield page


def parts_in_a_jig(count: int, rng: Random) -> Iterator[Image.Image]:
    for _ in range(count):
        shot = Image.new("L", (320, 320), 30)
        x, y = (160 + rng.integers(-1, 2, 2)).tolist()
        ImageDraw.Draw(shot).ellipse([x - 120, y - 120, x + 120, y + 120], fill=190)
        ImageDraw.Draw(shot).ellipse([x - 40, y - 40, x + 40, y + 40], fill=30)
        yield _with_noise(shot, 3, rng)


def fixed_camera(scene: Image.Image, count: int, rng: Random) -> Iterator[Image.Image]:
    """A bird comes and goes."""
    for _ in range(count):
        frame = scene.copy()
        x, y = rng.uniform(0.1, 0.9, 2) * frame.size
        ImageDraw.Draw(frame).ellipse([x - 5, y - 3, x + 5, y + 3], fill="black", outline="white")
        yield _with_noise(frame, 2, rng)


def pan(scene: Image.Image, count: int) -> Iterator[Image.Image]:
    wide = scene.resize((2 * scene.width, 2 * scene.height))
    return (wide.crop((step, 50, step + scene.width, 50 + scene.height)) for step in range(count))


def _with_noise(image: Image.Image, level: float, rng: Random) -> Image.Image:
    pixels = np.asarray(image)
    return Image.fromarray((pixels + rng.normal(0, level, pixels.shape)).clip(0, 255).astype(np.uint8))
