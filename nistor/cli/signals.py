"""Lets a long-running command stop in good order."""

import signal
from collections.abc import Callable

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class StoppedError(SystemExit):
    """A signal asked the command to end."""


def stop_behind(error: BaseException | None) -> StoppedError | None:
    """A library that the stop cuts short, as the driver in a read, may fail as it cleans up."""
    if error is None or isinstance(error, StoppedError):
        return error
    return stop_behind(error.__context__)


def exit_on_signals(status: int = 0, first: Callable[[], None] = lambda: None) -> None:
    """SIGTERM, Ctrl-C or a closed terminal unwinds the main thread, so every `with` cleans up."""

    def stop(*_: object) -> None:
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)  # a second one would cut the clean-up short
        first()
        raise StoppedError(status)

    for number in _STOPS:
        under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, stop)
