"""How sure a flag must be for its picture to go without a review. `benchmarks/flags.py untouched` checks this."""

import numpy as np

SMALL_DATASET = 200  # distinct pictures
VERY_WEAK = 0.8  # the accuracy with which the features tell the categories apart
PLAINLY_WRONG = 0.9  # a probability
PLAINLY_WRONG_ALONE = 0.98  # a lone category has nothing to be compared with, so a flag may only mean a rare style
LIKELIEST_SHARE = 0.03


def unasked_from(probability: np.ndarray, accuracy: float | None) -> float:
    """The least probability, or 0 if every flag will do.

    In a small dataset, or to a weak backbone, a rare style looks like junk, and a tenth of an untouched set may be
    flagged. There, only the plainly wrong pictures and the likeliest few go.
    """
    is_weak = accuracy is not None and accuracy < VERY_WEAK
    if len(probability) >= SMALL_DATASET and not is_weak:
        return 0.0
    first_spared = np.sort(probability)[::-1][int(LIKELIEST_SHARE * len(probability))]
    return min(PLAINLY_WRONG, float(np.nextafter(first_spared, 1)))
