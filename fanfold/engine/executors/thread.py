"""Workers as threads: they share what the factory captures, and the interpreter lock."""

from __future__ import annotations

import contextvars
import queue
import threading
import time
from collections.abc import Callable

from fanfold.engine.context import Context
from fanfold.engine.errors import Stopped
from fanfold.engine.executors import Link
from fanfold.engine.messages import Order, Reply
from fanfold.engine.worker import serve


class ThreadLink(Link):
    """A worker on a thread of this process."""

    def __init__(self, index: int, deliver: Callable[[Reply], None], context: Context) -> None:
        self._inbox: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._context = Context(context.settings, context.loop, inputs=context.inputs)
        self._halted = threading.Event()
        # A daemon, as nothing can end a thread that is stuck in the user's code.
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(serve, self._receive, deliver, self._context, self._halted),
            name=f"fanfold-worker-{index}",
            daemon=True,
        )
        self._thread.start()

    def _receive(self) -> Order:
        order = self._inbox.get()
        if order is None or self._context.stop.is_set():
            raise Stopped
        return order

    def send(self, order: Order) -> None:
        self._inbox.put(order)

    def halt(self) -> None:
        self._halted.set()

    def stop(self) -> None:
        self._context.stop.set()
        self._inbox.put(None)

    def join(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))
        if self._thread.is_alive():
            self._context.cleanup.close()  # its staging files, at least
