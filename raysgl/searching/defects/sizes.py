"""The sizes that the members of an ensemble may have."""

from collections.abc import Callable, Sequence

import numpy as np

from raysgl.errors import RaysglError

USUAL_SIZE = 364
MOST_SHRUNK, LARGEST_USUAL = 2.8, 1456  # a larger picture is seen larger, so that small flaws stay visible
LADDER = (168 / 364, 224 / 364, 1, 476 / 364)  # times the usual size
SMALLEST, LARGEST = 84, 5000
# Of a budget: for a member that is alone, and for the fine and the coarse one of a pair.
BUDGET_SHARES = (1.0, 0.8, 0.2)
BEYOND_THE_BUDGET = 5  # sizes that take up to this many times the budget show what more time would buy

Milliseconds = Callable[[int], float]  # of a lone member of this size, with the usual layers


def usual_size(picture_side: float, stride: int) -> int:
    return _whole(np.clip(picture_side / MOST_SHRUNK, USUAL_SIZE, LARGEST_USUAL), stride)


def smallest_size(stride: int) -> int:
    return _whole(SMALLEST, stride)


def useful_size(picture_side: float, usual: int) -> float:
    """Past this, a picture has no more to show."""
    return max(picture_side, LADDER[-1] * usual + 7)


def ladder(usual: int, stride: int) -> list[int]:
    return [_whole(usual * factor, stride) for factor in LADDER]


def ladder_for(budget: float, usual: int, useful: float, stride: int, milliseconds: Milliseconds) -> list[int]:
    """The usual ladder, and sizes that make the most of the budget."""
    rungs = ladder(usual, stride)
    sizes = {
        usual,
        *(size for size in rungs if milliseconds(usual) * (size / usual) ** 2 <= BEYOND_THE_BUDGET * budget),
    }
    largest = _whole(min(useful, LARGEST), stride)
    sizes |= {_largest_within(share * budget, usual, largest, stride, milliseconds) for share in BUDGET_SHARES}
    return sorted(sizes)


def check_budget(budget: float, least: Sequence[float]) -> None:
    if budget < min(least):
        raise RaysglError(
            f"No detector takes at most {budget:g} ms for a picture on one core of this machine. "
            f"The least --budget is {np.ceil(min(least)):g}."
        )


def _largest_within(wanted: float, start: int, largest: int, stride: int, milliseconds: Milliseconds) -> int:
    """Time grows a little faster than the area, so a few guesses come close. It may be the smallest, and too slow."""
    smallest, size = smallest_size(stride), start
    for _ in range(2):
        size = int(np.clip(_whole(size * (wanted / milliseconds(size)) ** 0.45, stride), smallest, largest))
    while size > smallest and milliseconds(size) > wanted:
        size = max(smallest, min(size - stride, _whole(size * 0.97, stride)))
    return size


def _whole(size: float, stride: int) -> int:
    return stride * round(size / stride)
