"""Timing two ways of doing the same work, side by side."""

import os
import statistics
import time
from collections.abc import Callable, Mapping

TURNS = int(os.environ.get("TURNS", "3"))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(sides: Mapping[str, Callable[[], float]], repeats: int = TURNS) -> dict[str, list[float]]:
    """Each side's seconds. The sides take turns, so that a busy moment hits them alike."""
    turns = [{name: side() for name, side in sides.items()} for _ in range(repeats)]
    return {name: [turn[name] for turn in turns] for name in sides}


def spread(values: list[float], unit: str = "") -> str:
    return f"{statistics.median(values):.3g}{unit} ({min(values):.3g} to {max(values):.3g})"


def show_ratio(title: str, baseline: list[float], ours: list[float]) -> None:
    ratios = [slow / fast for slow, fast in zip(baseline, ours, strict=True)]
    print(f"{title}: {spread(ratios, '×')}; baseline {spread(baseline, ' s')}, ours {spread(ours, ' s')}", flush=True)
