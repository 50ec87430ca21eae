"""`clean` on 100,000 rows against cleanlab; and scoring with pruned models against dense ones."""

import contextlib
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import psutil

from benchmarks.common import clusters, feature_files, one_class_tasks
from benchmarks.timing import in_turns, show_ratio, spread, timed
from raysgl import ADAE
from raysgl.detectors.saving import to_bytes


def watch(*args: object) -> tuple[float, float]:
    """Run a module. Gives its seconds, and the peak PSS of all its processes in GB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", *map(str, args)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(
                peak, sum(member.memory_full_info().pss for member in [process, *process.children(recursive=True)])
            )
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    if process.returncode:
        raise SystemExit(f"{args} failed")
    return time.perf_counter() - start, peak / 1e9


def against_cleanlab(scratch: str) -> None:
    features, category = clusters(100, 1000)
    np.savez(data := f"{scratch}/f.npz", features=features, category=category)
    commands = {
        "cleanlab": ["benchmarks.scale", data],
        "raysgl": [
            "raysgl",
            "clean",
            data,
            "--out",
            f"{scratch}/run",
            "--overwrite",
            "--quiet",
            "--tracking-uri",
            f"{scratch}/mlflow.db",
        ],
    }
    runs = in_turns({name: partial(watch, *command) for name, command in commands.items()})
    show_ratio("clean on 100,000 × 384 against cleanlab", *([run[0] for run in runs[name]] for name in commands))
    print("  peak PSS:", {name: spread([run[1] for run in runs[name]], " GB") for name in commands})


def pruned_scoring() -> None:
    train, test, _ = next(one_class_tasks(feature_files()["imagenette-resnet18"]))
    dense, rows = ADAE(random_state=0).fit(train), np.tile(test, (100, 1))
    for lam, mu in [(0.4, 0.1), (0.6, 0.1), (1.2, 0.7), (0.9, 0.1)]:
        sparse = ADAE(lam=lam, mu=mu, random_state=0).fit(train)
        seconds = in_turns({model: partial(timed, partial(model.score_samples, rows)) for model in (dense, sparse)}, 5)
        zeros = "{weight_sparsity:.0%} of weights and {neuron_sparsity:.0%} of neurons zero".format(**sparse.sparsity_)
        show_ratio(
            f"Scoring with {zeros}, {len(to_bytes(dense)) / len(to_bytes(sparse)):.1f}× smaller", *seconds.values()
        )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        from benchmarks.cleaning import cleanlab

        cleanlab(*np.load(sys.argv[1]).values())
    else:
        pruned_scoring()
        with tempfile.TemporaryDirectory() as temporary:
            against_cleanlab(temporary)
