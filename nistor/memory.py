"""Spares long batch work and servers most of Python's garbage collection."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def rarer_collection() -> Iterator[None]:
    """Reading an estate holds millions of objects, and rescanning them costs more than it frees."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, 20, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@cache
def spare_last_collection() -> None:
    """Python would go through every object once more as it exits, to free what the system will."""
    atexit.register(gc.freeze)


def settle() -> None:
    """For a server that has started: what it has loaded stays, and need not be scanned again."""
    gc.freeze()
    gc.set_threshold(20_000)  # one answer makes that many objects, and frees them itself
