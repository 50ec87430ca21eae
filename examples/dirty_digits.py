"""Write a small dirty folder to try `raysgl clean` on: python examples/dirty_digits.py photos

The pictures are scikit-learn's handwritten digits (Alpaydin and Kaynak, CC BY 4.0). One in twenty is misfiled.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

digits, rng = load_digits(), np.random.default_rng(0)
for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
    folder = Path(sys.argv[1], NAMES[rng.integers(10) if rng.random() < 0.05 else label])
    folder.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray((pixels * 255 / 16).astype(np.uint8)).resize((96, 96), Image.Resampling.BICUBIC)
    picture.save(folder / f"{number:04}.png")
