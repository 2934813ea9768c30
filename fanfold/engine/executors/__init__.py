"""Executors: where workers run. Each starts `worker.serve` somewhere and carries its messages."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable

from fanfold.engine.context import Context
from fanfold.engine.messages import Order, Reply

GRACE = 1.0  #: the seconds that a stopped worker has to abort its sinks

EXECUTORS = ("process", "thread", "ray")
_LINKS = {"process": "ProcessLink", "thread": "ThreadLink"}


class Link(ABC):
    """The parent's end of one running worker."""

    @abstractmethod
    def send(self, order: Order) -> None:
        """Queue a message, without waiting. Raises WorkerError if it can't travel."""

    @abstractmethod
    def halt(self) -> None:
        """Tell the worker, ahead of any queued message, that no more rows are wanted."""

    @abstractmethod
    def stop(self) -> None:
        """Tell the worker to abort, without waiting."""

    @abstractmethod
    def join(self, deadline: float) -> None:
        """Wait for the worker's end until `time.monotonic()` is `deadline`, then force it."""


#: `start(index, deliver, context)` starts a worker, without waiting for it. Its replies go to
#: `deliver` in order, on any thread; so does `Died`. `deliver` may block: the worker then waits.
type Starter = Callable[[int, Callable[[Reply], None], Context], Link]


def link_class(executor: str) -> Starter:
    """The class for the name of an executor on this machine."""
    found: Starter = getattr(importlib.import_module(f"{__name__}.{executor}"), _LINKS[executor])
    return found
