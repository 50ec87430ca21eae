"""Names and random numbers that depend on what is named, and on nothing else that a run holds."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """A name that is safe in any file system, whatever the parts hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def rng_for(seed: int, *names: object) -> np.random.Generator:
    return np.random.default_rng([seed, int(digest(*names), 16)])
