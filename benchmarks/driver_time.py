"""Prints the driver's processor time while two actors embed a DATA. `released.py` runs it on either release."""

import sys
import time
from typing import Any

import ray

import raysgl
from raysgl.workflows import features


def timed_embedding(*args: Any) -> Any:
    start = time.process_time()
    dataset = embed_dataset(*args)
    print(time.process_time() - start)
    return dataset


if __name__ == "__main__":
    embed_dataset, features.embed_dataset = features.embed_dataset, timed_embedding
    ray.init("local", include_dashboard=False, log_to_driver=False)
    raysgl.embed(sys.argv[1], out="features.npz", backbone="pixels", cache_dir="cache", workers=2, quiet=True)
