import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from raysgl.cli import main
from tests.helpers import LOCAL, TINY, blobs, flags, imported_by, photo_folder


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def call(*args):
        with pytest.raises(SystemExit) as stop:
            main(args=list(args), prog_name="raysgl")
        return stop.value.code or 0, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("search nowhere --out run", "nowhere does not exist"),
        ("search digit --out run", "Did you mean digits?"),
        ("search empty --out run", "no usable images"),
        ("search digits --out run --methods adea", "Did you mean 'adae'?"),
        ("search photos --out run --backbone resnet81", "Did you mean 'resnet18'?"),
        ("search photos --out run --backbone nobody/nothing", "Cannot download the backbone nobody/nothing"),
        ("search nan.npz --out run", "NaN"),
        ("search tiny.npz --out run", "no category to train on"),
        ("search digits --out nan.npz/run", "Cannot write to nan.npz/run"),
        ("search digits --out run --search-categories 12", "Unknown category '12'"),
        ("search digits --out run --epochs 0", "--epochs must be a whole number from 1"),
        ("search digits --out run --epoch 3", "--epochs"),
        ("search digits --out run --tracking-uri ./mlruns", "cannot track to"),
        ("search digits", "--out"),
        ("search --out run", "No DATA"),
        ("clean digits --out run --threshold 0.5 --contamination 0.1", "exclude each other"),
        ("score empty digits --out s.csv", "holds no models"),
        ("restore empty", "not a raysgl run"),
        ("ui", "no store"),
    ],
)
def test_a_mistake_is_one_line_before_any_work(args, words, cli):
    Path("empty").mkdir()
    photo_folder(Path("photos"), count=8)
    np.savez("nan.npz", features=[[np.nan]])
    np.savez("tiny.npz", features=np.eye(4), category=[0, 0, 1, 1])
    status, out, err = cli(*args.split())
    said = [line for line in err.splitlines() if not line.startswith("Read ")]
    assert (status > 0, out, len(said)) == (True, "", 1)
    assert words in err
    assert not Path("run").exists()


def test_flags_win_over_the_configuration_and_json_is_all_of_stdout(cli):
    features, names = blobs()
    np.savez("f.npz", features=features, category=names)
    Path("c.yaml").write_text("data: f.npz\nout: run\nmethods: knn\nseed: 3\nhidden: 9\n")
    status, out, err = cli("evaluate", "--config", "c.yaml", "--json", *flags(LOCAL | TINY))
    config = json.loads(out)["config"]
    assert (status, err, config["seed"], config["hidden"]) == (0, "", 3, 4)


def test_a_log_gets_plain_lines_and_a_terminal_gets_bars_without_colour(cli, monkeypatch):
    args = ["embed", str(photo_folder(Path("d"), count=2)), "--out", "f.npz", "--backbone", "pixels", "--workers", "0"]
    assert cli(*args, "--cache-dir", "empty")[2].splitlines()[1].startswith("Embedding: 6 images in")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bars = cli(*args, "--cache-dir", "other")[2]
    assert "6/6 [00:00<00:00" in bars
    assert "\x1b[3" not in bars


def test_help_imports_nothing_heavy():
    assert not {"numpy", "torch", "pandas", "ray", "mlflow"} & imported_by("import raysgl.cli")


def test_version_and_completion(cli, monkeypatch):
    assert cli("--version")[1].startswith("raysgl, version 0.")
    monkeypatch.setattr(
        os,
        "environ",
        os.environ | {"_RAYSGL_COMPLETE": "bash_complete", "COMP_WORDS": "raysgl clean --thr", "COMP_CWORD": "2"},
    )
    assert cli()[1] == "plain,--threshold\n"
