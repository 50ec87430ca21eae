"""The score of ADAE+, which its NumPy and its torch form share: a weighted sum of four logarithms."""

ABSOLUTE_ERROR = 2.0
WHITENED_ERROR = 0.6
NEIGHBOUR_DISTANCE = 1.2
ROW_LENGTH = -1.1

NEIGHBOURS = 10
FLOOR = 1e-6  # added before a logarithm
