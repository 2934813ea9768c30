"""Lets SIGTERM and SIGHUP end a run as Ctrl-C does, and then end the process as they would have."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_LAST_RESORT = 5.0  # seconds, for a program that swallows the exception or whose `abort` hangs


class _Handler:
    """Shared by the main thread's runs, so that the process outlives the last one's abort."""

    def __init__(self) -> None:
        self.runs = self.received = 0
        self.pid = os.getpid()

    def __call__(self, number: int, frame: object) -> None:
        if os.getpid() != self.pid:  # a fork, whose run this is not
            die_of(number)
        if not self.received:  # `timeout` and others send it twice
            self.received = number
            timer = threading.Timer(_LAST_RESORT, os._exit, [128 + number])
            timer.daemon = True
            timer.start()
            raise SystemExit(128 + number)


_handler = _Handler()


def die_of(number: int) -> None:
    """End this process so that its parent sees the signal."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Wrap a run in this. It leaves alone a signal that the program handles or ignores."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _handler.runs += 1
    _handler.pid = os.getpid()
    try:
        _swap(signal.SIG_DFL, _handler)
        yield
    finally:
        _handler.runs -= 1
        if not _handler.runs:
            _swap(_handler, signal.SIG_DFL)
            if _handler.received:
                os.kill(os.getpid(), _handler.received)


def _swap(old: _Handler | signal.Handlers, new: _Handler | signal.Handlers) -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is old:
            with suppress(ValueError):  # another thread closed the run's iterator
                signal.signal(number, new)
