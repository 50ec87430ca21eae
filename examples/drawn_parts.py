"""Draws metal plates, some with flaws, in MVTec's layout: `python examples/drawn_parts.py parts`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

WIDTH, HEIGHT = 420, 336
HOLES = [(90, 90), (330, 90), (90, 246), (330, 246)]
FLAWS = ("scratch", "stain", "chip", "missing hole")
GROUND = (38, 48, 62)


def around(x: float, y: float, radius: float) -> tuple[float, ...]:
    return x - radius, y - radius, x + radius, y + radius


def draw_part(rng: np.random.Generator, flaw: str = "", metal: tuple[int, ...] = (176, 182, 190)) -> list[Image.Image]:
    """The picture, and the mask of its flaw. Each part lies a little differently, in a slightly different light."""
    part, mask = Image.new("RGB", (WIDTH, HEIGHT), GROUND), Image.new("L", (WIDTH, HEIGHT))
    pen = ImageDraw.Draw(part)
    pen.rounded_rectangle((42, 42, WIDTH - 42, HEIGHT - 42), 30, metal, (120, 126, 136), 3)
    for x, y, radius in [(WIDTH / 2, HEIGHT / 2, 44), *((x, y, 15) for x, y in HOLES)]:
        pen.ellipse(around(x, y, radius), GROUND, (215, 220, 226), 3)

    x, y = rng.choice([rng.uniform(70, 145), rng.uniform(275, 350)]), rng.uniform(135, 200)
    angle, hole, edge = (
        rng.uniform(0, np.pi),
        HOLES[rng.integers(4)],
        (rng.uniform(130, 290), int(rng.choice([42, 294]))),
    )
    middle = np.array([x, y])
    reach = rng.uniform(12, 22) * np.array([np.cos(angle), np.sin(angle)])
    for drawing, ink in ((pen, None), (ImageDraw.Draw(mask), 255)):
        if flaw == "scratch":
            drawing.line([*(middle - reach), *(middle + reach)], ink or (96, 100, 106), 3)
        elif flaw == "stain":
            drawing.ellipse(around(x, y, 7), ink or (160, 128, 96))
        elif flaw == "chip":
            drawing.regular_polygon((*edge, 18), 5, np.degrees(angle), ink or GROUND)
        elif flaw == "missing hole":
            drawing.ellipse(around(*hole, 17), ink or metal)

    placing = {"angle": rng.uniform(-1, 1), "translate": tuple(rng.uniform(-3, 3, 2))}
    part = part.rotate(**placing, resample=Image.Resampling.BICUBIC, fillcolor=GROUND)
    pixels = np.asarray(part.filter(ImageFilter.GaussianBlur(0.7))) * rng.uniform(0.99, 1.01)
    pixels += rng.normal(0, 2, (HEIGHT, WIDTH, 1))
    return [Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), mask.rotate(**placing)]


def draw_product(folder: Path, train: int = 60, test: int = 6, seed: int = 0, **look: tuple[int, ...]) -> Path:
    """`test` pictures of each flaw, and three times as many good ones."""
    rng = np.random.default_rng(seed)
    sorts = [("train", "", train), ("test", "", 3 * test), *(("test", flaw, test) for flaw in FLAWS)]
    for split, flaw, count in sorts:
        for number in range(count):
            picture, mask = draw_part(rng, flaw, **look)
            files = {f"{split}/{flaw or 'good'}/{number:03}.jpg": picture}
            if flaw:
                files[f"ground_truth/{flaw}/{number:03}_mask.png"] = mask
            for name, image in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                image.save(folder / name, quality=92)
    return folder


if __name__ == "__main__":
    draw_product(Path(sys.argv[1] if len(sys.argv) > 1 else "parts"))
