"""What the engine refuses, and the error that costs one statement."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

MAX_CHARACTERS = 8_000_000
# Brackets, subqueries and blocks inside one another, and routines that call one another.
MAX_NESTING = 250
MAX_TYPE_DEPTH = 100
MAX_LEAVES = 100_000
# Work for one statement with all that it calls or repeats; a step is about one field handled.
MAX_STEPS = 3_000_000
# Work for one script. Its text earns more, so plain statements are read however many there are.
MAX_SCRIPT_STEPS = 6_000_000
STEPS_PER_CHARACTER = 20
# Past this many in all, the side inputs of a table are not repeated on each of its columns.
MAX_REPEATED_SIDES = 1_000_000

_HURRIED_SHARE = 0.005
# Pure-Python sqlglot spends some 30 frames on a bracket.
_FRAMES = 12_000
# The recursion limit is the whole interpreter's, so one thread at a time may raise it.
_room_lock = threading.Lock()
_thread = threading.local()


class StatementError(Exception):
    """The statement cannot be read. `at` is an offset into its text, if one is known."""

    def __init__(self, code: str, message: str, at: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.at = at


def exceeded(what: str, limit: int, at: int | None = None) -> StatementError:
    return StatementError("limit_exceeded", f"More than {limit:,} {what}", at)


class Budget:
    """The work that the statement at hand, and its script, may still do."""

    def __init__(self) -> None:
        self._earlier = self._steps = 0
        self._share: float = getattr(_thread, "share", 1)
        self._allowed = MAX_STEPS

    def start_statement(self, end: int) -> None:
        """`end` is the offset at which the statement ends."""
        self._earlier += min(self._steps, self._allowed)
        left = int(MAX_SCRIPT_STEPS * self._share) + STEPS_PER_CHARACTER * end - self._earlier
        self._steps, self._allowed = 0, max(0, min(MAX_STEPS, left))

    @property
    def is_spent(self) -> bool:
        return self._steps > self._allowed

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._allowed:
            if self._allowed < MAX_STEPS:
                raise exceeded("steps of expansion in one script", MAX_SCRIPT_STEPS)
            raise exceeded("steps of expansion", MAX_STEPS)


@contextmanager
def hurried() -> Iterator[None]:
    """In this thread, gives up on a script after a small share of the usual work."""
    _thread.share = _HURRIED_SHARE
    try:
        yield
    finally:
        del _thread.share


def with_room[**P, T](read: Callable[P, T]) -> Callable[P, T]:
    """Where SQL is too deep for Python's recursion limit, reads it again under a higher one."""

    @wraps(read)
    def attempt(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return read(*arguments, **options)
        except RecursionError:
            if _has_room():
                raise
        with _room():
            return read(*arguments, **options)

    return attempt


def _has_room() -> bool:
    return getattr(_thread, "has_room", False)


@contextmanager
def _room() -> Iterator[None]:
    with _room_lock:
        found = sys.getrecursionlimit()
        sys.setrecursionlimit(max(found, _FRAMES))
        _thread.has_room = True
        try:
            yield
        finally:
            _thread.has_room = False
            sys.setrecursionlimit(found)


def as_statement_error(error: Exception) -> StatementError:
    if isinstance(error, StatementError):
        return error.with_traceback(None)
    if isinstance(error, RecursionError):
        if not _has_room():
            raise error
        return exceeded("levels of nesting", MAX_NESTING)
    return StatementError("internal_error", f"{type(error).__name__}: {error}"[:300])
