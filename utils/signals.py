"""The signals that ask a run to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stemsmith.utils.errors import UserError


class StoppedEarly(UserError):
    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name} before it could save. Continue with --resume.")
        self.status = 128 + number


def _stop_signals() -> list[int]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]
    hangup = getattr(signal, "SIGHUP", None)
    return [*numbers, hangup] if hangup and signal.getsignal(hangup) != signal.SIG_IGN else numbers  # as under nohup


@contextmanager
def on_stop_signal(handler: Callable[[int], None]) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()  # no other may set handlers
    numbers = _stop_signals() if in_main_thread else []
    earlier = {it: signal.signal(it, lambda number, _: handler(number)) for it in numbers}
    try:
        yield
    finally:
        for number, handler_before in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler_before is None else handler_before)


def ignore_stop_signals(_worker: int) -> None:
    """For loader workers. Terminals and schedulers signal every process, and the last step still needs data."""
    for number in _stop_signals():
        signal.signal(number, signal.SIG_IGN)


class StopRequest:
    """Remembers the first stop signal, for the loop to act on between steps."""

    def __init__(self) -> None:
        self.signal = 0
        self._at = 0.0

    def __call__(self, number: int) -> None:
        if not self.signal:
            self.signal, self._at = number, time.monotonic()
        # A launcher forwards the same Ctrl-C at once; a later one is the user insisting.
        elif number == signal.SIGINT and time.monotonic() - self._at > 1:
            raise KeyboardInterrupt
