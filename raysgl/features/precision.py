"""How the quick engine multiplies."""

from enum import Enum, auto


class Precision(Enum):
    EXACT = auto()
    INT8 = auto()
    PORTABLE = auto()  # as INT8, with operators that every runtime has
