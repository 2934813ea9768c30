"""Calls in flight: lanes that each take the next row when they are free."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable

from fanfold.engine.batch import Row
from fanfold.engine.errors import Stopped, fault
from fanfold.engine.rejections import Reject

#: The rows that one row became, or the verdict on it.
Outcome = list[Row] | Reject


class Lanes:
    """They run on the event loop, while another thread takes the outcomes in order."""

    def __init__(self, rows: list[Row], count: int) -> None:
        self._waiting, self._count = iter(list(enumerate(rows))), min(count, len(rows))
        self._outcomes: dict[int, Outcome] = {}
        self.closed = threading.Event()  #: set it, and no further call starts
        self.fatal: BaseException | None = None  #: what a lane raised

    async def as_tasks(self, call: Callable[[Row], Awaitable[Outcome]]) -> None:
        """Each lane is a task."""

        async def lane() -> None:
            for index, row in self._waiting:
                if self.closed.is_set():
                    return
                self._outcomes[index] = await call(row)

        await self._run(lane)

    async def as_threads(self, call: Callable[[Row], Outcome]) -> None:
        """Each lane keeps one thread, which spares every call a trip through the loop."""
        import anyio
        import anyio.to_thread

        def lane() -> None:
            for index, row in self._waiting:
                if self.closed.is_set():
                    return
                self._outcomes[index] = call(row)

        threads = anyio.CapacityLimiter(self._count)
        await self._run(
            lambda: anyio.to_thread.run_sync(lane, abandon_on_cancel=True, limiter=threads)
        )

    async def _run(self, lane: Callable[[], Awaitable[None]]) -> None:
        import anyio

        async def guarded() -> None:
            try:
                await lane()
            except (fault(), SystemExit, KeyboardInterrupt, Stopped) as error:
                self.fatal = self.fatal or error  # raised in a task, it would take the loop down
                group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            for _ in range(self._count):
                group.start_soon(guarded)

    def take(self, start: int) -> list[Outcome]:
        """The outcomes from `start` up to the first that is not ready."""
        ready: list[Outcome] = []
        while start + len(ready) in self._outcomes:
            ready.append(self._outcomes.pop(start + len(ready)))
        return ready
