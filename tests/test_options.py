from pathlib import Path

import numpy as np
import pytest

from raysgl import RaysglError
from raysgl.cleaning.options import CleanOptions
from raysgl.searching.options import EvaluateOptions, SearchOptions


def test_what_is_given_wins_over_a_preset_and_both_over_what_is_stored():
    stored = {"rounds": 5, "population": 7, "epochs": 9}
    options = SearchOptions.parse({"preset": "Paper", "rounds": "3"}, stored)
    assert (options.rounds, options.population, options.epochs, options.hidden_range) == (3, 40, 9, (20, 20))
    assert CleanOptions.parse({"threshold": 0.8}, {"contamination": 0.1}).contamination is None


def test_values_as_python_gives_them():
    given = {"seed": np.int64(3), "lam": np.float32(0.5), "categories": np.array([1, 2]), "cache_dir": Path("~/c")}
    record = EvaluateOptions.parse(given).record()
    assert [record[key] for key in ("seed", "lambda", "categories")] == [3, 0.5, ["1", "2"]]
    assert record["cache_dir"] == str(Path.home() / "c")


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (SearchOptions, {"pick": "best"}, "--pick must be 'knee' or 'accurate' or a valid number. Got 'best'"),
        (SearchOptions, {"mu_range": "0.9,0.1"}, "--mu-range must be one value, or a low and a high one"),
        (SearchOptions, {"train_outliers": "0,0.7"}, "--train-outliers must be less than or equal to 0.5. Got '0.7'"),
        (SearchOptions, {"methods": ","}, "--methods must be at least one value"),
        (SearchOptions, {"address": "auto", "workers": 0}, "cannot use --address"),
        (SearchOptions, {"relu_output": True}, "Add --no-center"),
        (EvaluateOptions, {"lam": "nan"}, "--lambda must be a number of at least 0"),
        (EvaluateOptions, {"mu": 0.1, "from_run": "r"}, "--mu and --from-run exclude each other"),
        (CleanOptions, {"prompt": "a bird"}, "--prompt must be a text with {}"),
        (CleanOptions, {"names": "perhaps"}, "--names must be a valid boolean. Got 'perhaps'"),
    ],
)
def test_a_wrong_value_names_its_flag_and_what_it_wants(kind, given, message):
    with pytest.raises(RaysglError) as refusal:
        kind.parse(given)
    assert message in str(refusal.value)
