"""A step's second thread."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from fanfold.engine.context import Context

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


class Helper:
    """The thread starts with its first work, and ends with the run."""

    def __init__(self, name: str, context: Context) -> None:
        self._name, self._cleanup = name, context.cleanup.enter_context(ExitStack())
        self._pool: ThreadPoolExecutor | None = None

    def start[T](self, work: Callable[[], T]) -> Future[T]:
        """Do some work, after all that was started before it."""
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(1, f"fanfold-{self._name}")
            self._cleanup.callback(self._pool.shutdown, cancel_futures=True)
        return self._pool.submit(work)
