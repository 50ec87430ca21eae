"""Whether recent pictures still look like the training ones, and if not, what has changed."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from raysgl.detectors.members import SKETCH_SIDE
from raysgl.detectors.usability import Measures
from raysgl.numerics import robust_spread, unit_rows
from raysgl.scoring.defects import DefectVerdict

WINDOW = 40  # recent pictures, which are held against the training pictures
SURE = 4.5  # standard errors
REACH = 8  # the farthest shift that is looked for, in a sketch's pixels
FIXED_PLACE = 0.06  # where parts scatter by more than this share of the picture, as in a texture, they cannot move
EARLIER = 500  # pictures before the window, that give the usual share of rejects
USUAL_REJECTS, UNLIKELY = 0.05, 1e-6


class Signals(NamedTuple):
    """Of one picture."""

    light: float  # a logarithm
    focus: float  # a logarithm
    across: float  # as a share of the picture
    down: float
    score: float


# Smaller changes are not worth an alarm. `benchmarks/line.py drift` checks them.
LEAST_CHANGES = Signals(light=np.log(1.15), focus=np.log(1.25), across=0.03, down=0.03, score=1.5)


class Reference:
    """What a product's good pictures were like."""

    def __init__(self, sketches: np.ndarray, measures: np.ndarray, scores: Sequence[float] | np.ndarray) -> None:
        side = SKETCH_SIDE - 2 * REACH
        windows = sliding_window_view(sketches.astype(np.float32).mean(axis=0), (side, side))
        self._shifted = _standardised(windows.reshape(-1, side * side))
        self._signals = np.array(list(map(self.signals, sketches, measures, scores)))
        spreads = Signals(*map(robust_spread, self._signals.T))
        self.has_fixed_place = min(spreads.across, spreads.down) < FIXED_PLACE

    def signals(self, sketch: np.ndarray, measures: np.ndarray, score: float) -> Signals:
        middle = _standardised(sketch[REACH:-REACH, REACH:-REACH].astype(np.float32).reshape(1, -1))[0]
        row, column = divmod(int((self._shifted @ middle).argmax()), 2 * REACH + 1)
        own = Measures(*measures)
        light, focus = np.log([own.brightness + 1, own.sharpness + 1e-4])
        return Signals(light, focus, (REACH - column) / SKETCH_SIDE, (REACH - row) / SKETCH_SIDE, score)

    def changes(self, recent: np.ndarray) -> Signals:
        """One that is small, or may be chance, is 0.

        This is Mann and Whitney's test, and Hodges and Lehmann's shift. A median would jump between variants.
        """
        differences = recent[:, None] - self._signals
        changes = np.median(differences, axis=(0, 1))
        lead = np.sign(differences).mean(axis=(0, 1))  # the share of pairs that rose, less the share that fell
        error = np.sqrt((len(recent) + len(self._signals) + 1) / (3 * len(recent) * len(self._signals)))
        is_change = (np.abs(changes) > LEAST_CHANGES) & (np.abs(lead) > SURE * error)
        return Signals(*np.where(is_change, changes, 0))


def _standardised(rows: np.ndarray) -> np.ndarray:
    return unit_rows(rows - rows.mean(axis=1, keepdims=True))


class Drift:
    """Of one camera and product. Without a reference, its first pictures become that."""

    def __init__(self, reference: Reference | None) -> None:
        self._reference = reference
        self._first: list[tuple[np.ndarray, np.ndarray, float]] = []
        self._recent: deque[Signals] = deque(maxlen=WINDOW)
        self._flags: deque[bool] = deque(maxlen=EARLIER + WINDOW)

    def add(self, verdict: DefectVerdict) -> None:
        self._flags.append(verdict.is_flagged)
        if verdict.finest is None:
            return
        look = verdict.finest.sketch(), verdict.finest.measures, verdict.score
        if self._reference:
            self._recent.append(self._reference.signals(*look))
            return
        self._first.append(look)
        if len(self._first) == WINDOW:
            self._reference = Reference(*map(np.array, zip(*self._first, strict=True)))

    def findings(self) -> dict[str, str]:
        """A sentence for each thing that has changed."""
        return self._about_the_look() | self._about_the_rejects()

    def _about_the_look(self) -> dict[str, str]:
        if self._reference is None or len(self._recent) < WINDOW // 2:
            return {}
        light, focus, across, down, score = self._reference.changes(np.array(self._recent))
        found = {}
        if light:
            way = "brighter" if light > 0 else "dimmer"
            found["light"] = f"The light has changed: pictures are {abs(np.expm1(light)):.0%} {way} than in training."
        if focus < 0:
            found["focus"] = f"The focus has changed: pictures have {-np.expm1(focus):.0%} less fine detail."
        if (across or down) and self._reference.has_fixed_place:
            found["position"] = (
                f"The position has changed: parts lie {np.hypot(across, down):.0%} of the picture aside."
            )
        if score > 0 and not found:
            found["look"] = "Recent pictures no longer look like the training ones. It may be a new lot."
        return found

    def _about_the_rejects(self) -> dict[str, str]:
        flags = list(self._flags)
        earlier, recent = flags[:-WINDOW], flags[-WINDOW:]
        usual = max(USUAL_REJECTS, (sum(earlier) + 1) / (len(earlier) + WINDOW))
        if bdtrc(sum(recent) - 1, len(recent), usual) >= UNLIKELY:
            return {}
        return {"rejects": f"The share of rejects has jumped, to {sum(recent)} of the last {len(recent)}."}
