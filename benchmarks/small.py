"""How often `clean` flags a good picture in a small dataset, and how often it still finds a wrong one."""

import itertools

import numpy as np
import pandas as pd

from benchmarks.cleaning import ours
from benchmarks.common import feature_files, show

CATEGORIES, PICTURES, DRAWS = (1, 2, 3, 5), (12, 20, 50), 8


def main() -> None:
    rng, rows = np.random.default_rng(1), []
    for path in feature_files().values():
        file = np.load(path)
        features, category = file["features"].astype(np.float32), file["category"]
        names = [name for name in np.unique(category) if not name.startswith("BACKGROUND")]
        for count, size, _ in itertools.product(CATEGORIES, PICTURES, range(DRAWS)):
            foreign, *chosen = rng.permutation(names)[: count + 1]
            good = np.concatenate([rng.permutation(np.flatnonzero(category == name))[:size] for name in chosen])
            wrong = rng.choice(np.flatnonzero(category == foreign))
            untouched = ours(features[good], category[good]).flags
            planted = ours(features[[*good, wrong]], np.array([*category[good], chosen[0]])).flags
            rows.append({"categories": count, "pictures": size, "flagged": untouched.mean(), "found": planted[-1]})
    show("Good pictures flagged, and wrong ones found", pd.DataFrame(rows).groupby(["categories", "pictures"]).mean())


if __name__ == "__main__":
    main()
