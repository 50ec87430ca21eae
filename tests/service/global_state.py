"""Run as a script: prints which pieces of global state a call has changed."""

import logging
import os
import random
import signal
import sys
import warnings

import mlflow
import numpy as np
import sklearn.svm  # noqa: F401  (loads the thread pools that are compared)
import threadpoolctl
import torch

import raysgl


def state():
    return {
        "logging": (logging.root.level, list(logging.root.handlers)),
        "warnings": list(warnings.filters),
        "seeds": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "threads": (torch.get_num_threads(), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}),
        "mlflow": (mlflow.active_run().info.run_id, mlflow.get_tracking_uri()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "hook": sys.excepthook,
        "ray settings": {
            key: value for key, value in os.environ.items() if key.startswith(("RAY_AUTH", "RAY_USAGE", "MLFLOW"))
        },
        "ray running": "ray" in sys.modules and sys.modules["ray"].is_initialized(),
    }


with mlflow.start_run():
    before = state()
    raysgl.search(
        "photos", backbone="pixels", workers=int(sys.argv[1]), population=4, generations=2, epochs=2, quiet=True
    )
    raysgl.clean("photos", backbone="pixels", workers=0, tracking=False, quiet=True)
    print([key for key, value in state().items() if value != before[key]])
