"""Spreads pure work over the machine's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_MAX_PROCESSES = 8  # each soon has its own copy of much of the parent's memory
_WORTH_A_PROCESS = 100
_work: Callable[[int], Any]


def in_shares[T, R](work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """`work` on a share of the items in each of a few forks, which see this process's memory."""
    count = min(_processes(), len(items) // _WORTH_A_PROCESS)
    if count < 2:
        return [work(items)]
    size = -(-len(items) // count)
    share = (lambda start: work(items[start : start + size]),)
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, share) as pool:
        return list(pool.map(_run, range(0, len(items), size)))


def _processes() -> int:
    # A fork may hang on a lock that another thread held, as in the system's libraries elsewhere.
    if sys.platform != "linux" or threading.active_count() > 1:
        return 1
    return min(len(os.sched_getaffinity(0)), _MAX_PROCESSES)


def _begin(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(start: int) -> Any:
    return _work(start)
