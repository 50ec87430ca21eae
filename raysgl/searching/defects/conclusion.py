"""What a search for defects comes to, in a few sentences."""

import shlex
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from raysgl.errors import some_of
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.thresholds import expected_false_alarms, false_alarms_to_catch
from raysgl.searching.defects.products import Why
from raysgl.searching.defects.results import Result
from raysgl.searching.evolution.generations import Search
from raysgl.searching.metrics import as_sentence, time_in_words

FEW_CAUGHT = 0.5
LEFT_OUT = {
    Why.SAME_PART: "Counted once, as pictures of the same part as another ({count}): {names}.",
    Why.LEAKED: "Taken out of the test, for being outside it too ({count}): {names}.",
    Why.KNOWN_DEFECT: "Not learnt, for being filed as defects too ({count}): {names}.",
    Why.UNUSABLE: "Not learnt, as unusable pictures ({count}): {names}.",
    Why.SUSPECT: "Not learnt, as good pictures that look defective ({count}): {names}.",
    Why.VARIANT: "{count} good pictures are unlike the rest but like each other, so they are likely a variant of the "
    "product: {names}. They are not learnt, and such parts will be flagged. If they are good, add --keep-variants.",
    Why.PAST_THE_CAP: "Good pictures past the cap ({count}) only help to set the threshold. "
    "The others were chosen to cover the folder's variety.",
}


def answer(served: list[Result], seconds: float) -> str:
    good, bad = (np.concatenate(flags) for flags in zip(*map(_test_flags, served), strict=True))
    parts = [f"it catches {bad.sum()} of {len(bad)} defects"] if len(bad) else []
    parts += [f"it flags {good.sum()} of {len(good)} good pictures"] if len(good) else []
    return as_sentence([*parts, time_in_words(seconds)])


def conclude(served: list[Result], tables: Mapping[str, pd.DataFrame], found: Search | None, out: str) -> list[str]:
    means = tables["means"].set_index("method").loc[served[0].method]
    left_out = tables["left_out"]
    learned = sum(
        len({picture.path for picture in one.product.train} - {entry.path for entry in one.left_out()})
        for one in served
    )
    trained = f"Trained {served[0].method} on {learned} good pictures"
    lines = [
        *_alarms(served),
        f"{trained}." if np.isnan(means["auc"]) else f"{trained}, with a test AUC of {means['auc']:.4f}.",
    ]
    if np.isnan(means.get("recall_at_threshold", np.nan)):
        lines.append("DATA has no defects to test on, so how many it catches is not known.")
    lines += [
        *_about_the_threshold(served),
        *_about_real_defects(served),
        *_about_the_test(served),
        *_about_time(found),
    ]
    for why, paths in left_out.groupby("why", sort=False)["path"]:
        lines.append(LEFT_OUT[Why(str(why))].format(count=len(paths), names=some_of(paths, 3)))
    if len(left_out):
        lines[-1] += " tables/left_out.csv lists all that was left out."
    return [*lines, f"Next: raysgl score {shlex.quote(out)} NEW_DATA --out scores.csv --report scores.html"]


def _test_flags(result: Result) -> tuple[np.ndarray, np.ndarray]:
    good, bad = result.test_scores()
    return good >= result.threshold, bad >= result.threshold


def _whose(result: Result, served: list[Result]) -> str:
    return f" of {result.product.name}" if len(served) > 1 else ""


def _alarms(served: list[Result]) -> Iterator[str]:
    for result in served:
        tested, given = _test_flags(result)[1], np.array(result.tested.defects) >= result.threshold
        is_caught = tested if len(tested) else given
        if len(is_caught) and not is_caught.any():
            yield f"It catches none of the {len(is_caught)} defects{_whose(result, served)}. Do not use it as it is."


def _about_the_threshold(served: list[Result]) -> Iterator[str]:
    """For the product with the fewest parts."""
    result = min(served, key=lambda one: len(one.good_scores))
    low, high = expected_false_alarms(result.good_scores, result.threshold)
    yield (
        f"The threshold aims at {100 * result.false_alarms:g}% false alarms. "
        f"It rests on {len(result.good_scores)} good parts{_whose(result, served)}, "
        f"so expect {100 * min(low, result.false_alarms):.1f}% to "
        f"{100 * max(high, result.false_alarms):.1f}%."
    )


def _about_real_defects(served: list[Result]) -> Iterator[str]:
    if not (given := [(result, score) for result in served for score in result.tested.defects]):
        return
    missed = [(result, score) for result, score in given if score < result.threshold]
    caught = len(given) - len(missed)
    line = f"Of the {len(given)} real defects that guided it, it catches {caught}, each before learning it."
    shares = [share for result, score in missed if (share := false_alarms_to_catch(result.good_scores, score))]
    if shares:
        line += f" --false-alarms {max(shares):g} would catch {len(shares)} more."
    if hopeless := len(missed) - len(shares):
        line += f" {hopeless} score as good parts do, and no --false-alarms up to 0.5 catches those."
    yield line


def _about_the_test(served: list[Result]) -> Iterator[str]:
    """Only a hint: the threshold never sees the test."""
    for result in served:
        good, bad = result.test_scores()
        if len(good) and len(bad) and good.max() < bad.min() and not good.max() < result.threshold <= bad.min():
            middle = (good.max() + min(bad.min(), good.max() + 2)) / 2
            probability = float(Calibration.around(result.threshold).probability(np.array(middle)))
            digits = next(count for count in range(2, 17) if _splits(round(probability, count), result) or count == 16)
            yield (
                f"On the {len(good) + len(bad)} test pictures{_whose(result, served)}, another threshold is perfect: "
                f"`score --threshold {round(probability, digits):g}`. Check that on other pictures first."
            )


def _splits(probability: float, result: Result) -> bool:
    table = result.test_table
    return bool(((table["probability"] >= probability) == (table["defect"] != "")).all())


def _about_time(found: Search | None) -> Iterator[str]:
    if found is None:
        return
    picked, best = found.picked, found.front.iloc[0]
    if best["error"] < 0.97 * picked["error"]:
        yield (
            f"With --budget {np.ceil(1.05 * best['milliseconds']):g}, it is expected to rank "
            f"{1 - best['error'] / picked['error']:.0%} fewer defects below a good part."
        )
