"""Pulls the user's iterable in such a way that no row waits long for the one after it."""

from __future__ import annotations

import contextvars
import inspect
import queue
import threading
import time
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable
from itertools import islice
from typing import Any

from fanfold.engine.context import POLL, Context
from fanfold.engine.errors import fault

_LINGER = 0.005  # seconds that rows wait for others to fill their block
_TRUST = 256  # rows that an iterator must give quickly before any waits for the next
_SLOW = 0.001  # seconds for one row
_GATHER = 0.05  # seconds


class Direct:
    """Pulls rows on this thread, where a row in hand can't move on while the next is awaited.

    So rows go one at a time until the iterator has shown itself quick, and again after a pause.
    """

    def __init__(self, data: Iterable[Any], copy: Callable[[Any], Any], *, trusted: bool) -> None:
        self._items, self._copy, self._trusted = iter(data), copy, trusted
        self._quick = 0
        self._returned: float | None = None
        self._error: Exception | None = None

    def gather(self, count: int) -> list[Any]:
        """For a step that wants many rows at once: pull for as long as the last block took."""
        now = time.perf_counter()
        deadline = now + max(_GATHER, now - (self._returned or now))
        items = self.take(count)
        while items and len(items) < count and time.perf_counter() < deadline:
            try:
                more = self.take(count - len(items))
            except Exception as error:
                self._error = error  # the rows before it go first
                break
            if not more:
                break
            items += more
        self._returned = time.perf_counter()
        return items

    def take(self, count: int) -> list[Any]:
        """Up to `count` items. None are left when it gives none."""
        if self._error is not None:
            raise self._error
        items: list[Any] = []
        clock, copy = time.perf_counter, self._copy
        last = clock()
        try:
            for item in islice(self._items, count if self._trusted or self._quick >= _TRUST else 1):
                # A copy at once: the iterator may fill the same dict again.
                items.append(item.copy() if type(item) is dict else copy(item))
                if not self._trusted and (now := clock()) - last > _SLOW:
                    self._quick = 0 if now - last > 50 * _SLOW or len(items) == 1 else self._quick
                    return items
                last = last if self._trusted else now
        except Exception as error:
            if not items:
                raise
            self._error = error  # the rows before it go first
        self._quick += len(items)
        return items


class Puller:
    """One thread for a source's code. It is a daemon, as that code may never return."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        run = contextvars.copy_context().run
        thread = threading.Thread(target=run, args=(self._serve,), name="fanfold-feed", daemon=True)
        thread.start()
        context.cleanup.callback(thread.join, POLL)  # time for a generator's `finally`
        context.cleanup.callback(self._jobs.put, None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()

    def start(self, job: Callable[[], None]) -> None:
        """Run a job that raises nothing, after those before it."""
        self._jobs.put(job)

    def call(self, function: Callable[[], Any]) -> Any:
        """What `function()` gives on this thread."""
        from concurrent.futures import Future, wait

        future: Future[Any] = Future()

        def job() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        self.start(job)
        while not wait([future], POLL).done:
            self._context.check()
        return future.result()


class Feed:
    """Pulls on a thread or task of its own, and holds at most as many items as were last asked for.

    A generator that is `owned` was made for this run, and is closed if the run leaves it early.
    """

    def __init__(
        self,
        data: Iterable[Any] | AsyncIterable[Any],
        copy: Callable[[Any], Any],
        thread: Puller | None,
        context: Context,
        *,
        owned: bool,
    ) -> None:
        self._copy, self._context, self._owned = copy, context, owned
        self._items: deque[Any] = deque()
        self._want = 1
        self._some, self._full, self._room = threading.Event(), threading.Event(), threading.Event()
        self._ended = False
        self._error: BaseException | None = None
        if isinstance(data, AsyncIterable):
            task = context.loop.start(lambda: self._pull_async(data))
            context.cleanup.callback(task.cancel)
        else:
            (thread or Puller(context)).start(lambda: self._pull(data))
            context.cleanup.callback(self._room.set)

    def take(self, count: int) -> list[Any]:
        """Up to `count` items, as soon as there are any. None are left when it gives none."""
        self._want = count
        while not self._items and not self._ended:
            self._some.wait(POLL)
            self._some.clear()
            self._context.check()
        if len(self._items) < count and not self._ended:
            self._full.clear()
            self._room.set()
            self._full.wait(_LINGER)
        items = [self._items.popleft() for _ in range(min(count, len(self._items)))]
        self._room.set()
        if not items and self._error is not None:
            raise self._error
        return items

    def _add(self, item: Any) -> bool:
        """Hold an item. Returns whether there is no room for another."""
        self._items.append(self._copy(item))
        held = len(self._items)
        if held <= 1:
            self._some.set()
        if held >= self._want:
            self._full.set()
        return held >= self._want

    def _end(self, error: BaseException | None) -> None:
        self._error, self._ended = error, True
        self._some.set()
        self._full.set()

    def _crowded(self) -> bool:
        self._room.clear()
        return len(self._items) >= self._want and not self._context.stop.is_set()

    def _pull(self, data: Iterable[Any]) -> None:
        try:
            for item in data:
                if self._add(item):
                    while self._crowded():
                        self._room.wait(POLL)
                if self._context.stop.is_set():
                    break
            if self._owned and inspect.isgenerator(data):
                data.close()
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    async def _pull_async(self, data: AsyncIterable[Any]) -> None:
        import anyio
        import anyio.to_thread

        try:
            async for item in data:
                if self._add(item):
                    while self._crowded():
                        await anyio.to_thread.run_sync(self._room.wait, POLL)
                if self._context.stop.is_set():
                    break
        except (fault(), SystemExit) as error:
            self._end(error)
        else:
            self._end(None)
        finally:
            if self._owned and inspect.isasyncgen(data):
                with anyio.move_on_after(1, shield=True):
                    await data.aclose()
