"""Importing large libraries late."""

import gc
import importlib
from types import ModuleType


def import_large(name: str) -> ModuleType:
    """With the garbage collector paused, which would only search the new modules again and again."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        if was_collecting:
            gc.enable()
