"""Pulls an iterable on a thread or task of its own, so that no row waits for the one after it."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable
from typing import Any

from fanfold.engine.context import POLL, Context

_LINGER = 0.005  # seconds that rows wait for others to fill their block


class Feed:
    """Holds at most the number of items that was last asked for."""

    def __init__(
        self, data: Iterable[Any] | AsyncIterable[Any], copy: Callable[[Any], Any], context: Context
    ) -> None:
        self._copy, self._context = copy, context
        self._items: deque[Any] = deque()
        self._want = 1
        self._some, self._full, self._room = threading.Event(), threading.Event(), threading.Event()
        self._ended = False
        self._error: BaseException | None = None
        if isinstance(data, AsyncIterable):
            task = context.loop.start(lambda: self._pull_async(data))
            context.cleanup.callback(task.cancel)
        else:
            # A daemon, as the iterable may never give another item.
            run = contextvars.copy_context().run
            threading.Thread(
                target=run, args=(self._pull, data), name="fanfold-feed", daemon=True
            ).start()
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
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    async def _pull_async(self, data: AsyncIterable[Any]) -> None:
        import anyio.to_thread

        try:
            async for item in data:
                if self._add(item):
                    while self._crowded():
                        await anyio.to_thread.run_sync(self._room.wait, POLL)
                if self._context.stop.is_set():
                    break
        except Exception as error:
            self._end(error)
        else:
            self._end(None)
