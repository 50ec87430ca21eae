"""NSGA-II and the knee for Ray Tune, to tune any trainable with two objectives."""

from raysgl.runtime.searcher import NSGA2Searcher, knee_result

__all__ = ["NSGA2Searcher", "knee_result"]
