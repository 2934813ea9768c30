"""Workers as fresh Python processes."""

from __future__ import annotations

import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from fanfold.engine.context import Context
from fanfold.engine.errors import Error, WorkerError, blame, summary
from fanfold.engine.executors import Link
from fanfold.engine.executors.echo import Echo, Habits
from fanfold.engine.executors.spawn import Child, python_flags, worker_environment
from fanfold.engine.messages import Committed, Died, Failed, Order, Reply
from fanfold.engine.shipping import dumps, loads, send_importers_by_value


class Process(Protocol):
    """A `Child`, here or on another machine."""

    def send(self, parts: Sequence[Any]) -> None: ...
    def receive(self) -> list[bytes]: ...
    def fate(self) -> str: ...
    def halt(self) -> None: ...
    def stop(self) -> None: ...
    def end(self, seconds: float) -> None: ...
    def close(self) -> None: ...


def _local() -> Process:
    return Child(python_flags(), sys.path, worker_environment())


class ProcessLink(Link):
    """A worker in a process of its own, with a thread here for each direction."""

    def __init__(
        self,
        index: int,
        deliver: Callable[[Reply], None],
        context: Context,
        spawn: Callable[[], Process] = _local,
    ) -> None:
        send_importers_by_value()
        self._index, self._deliver = index, deliver
        self._known: set[str] = set()
        self._outbox: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()
        self._outbox.put(dumps(Habits.here()))
        self._threads = [
            threading.Thread(target=job, name=f"fanfold-link-{index}", daemon=True)
            for job in (self._write, self._read)
        ]
        refused = blame(WorkerError, f"Could not start worker {index}. Try fewer workers")
        with refused, ExitStack() as undo:
            self._process = spawn()
            undo.callback(self._process.close)
            undo.callback(self._process.end, 0)
            undo.callback(self._outbox.put, None)
            for thread in self._threads:
                thread.start()
            undo.pop_all()

    def send(self, order: Order) -> None:
        self._outbox.put(dumps(order, self._known))

    def _write(self) -> None:
        with suppress(OSError):  # the reader reports a death
            while parts := self._outbox.get():
                self._process.send(parts)
                del parts

    def _read(self) -> None:
        commits = 0  # a worker exits after its second
        try:
            while True:
                reply = loads(self._process.receive())
                if isinstance(reply, Echo):
                    reply.play()
                else:
                    commits += isinstance(reply, Committed)
                    self._deliver(reply)
                del reply
        except EOFError, OSError:
            if commits < 2:
                self._deliver(Died(WorkerError(f"Worker {self._index} {self._process.fate()}")))
        except BaseException as error:  # nobody else would hear of it, and the run would hang
            lost = WorkerError(f"Could not hear from worker {self._index}: {summary(error)}")
            self._deliver(Failed(error if isinstance(error, Error) else lost))
            with suppress(EOFError, OSError):  # so that it can print while it aborts
                while True:
                    self._process.receive()

    def halt(self) -> None:
        self._process.halt()

    def stop(self) -> None:
        self._process.stop()

    def join(self, deadline: float) -> None:
        self._outbox.put(None)
        others = [thread for thread in self._threads if thread is not threading.current_thread()]
        with ExitStack() as steps:  # each is taken, last first, even after a second Ctrl-C
            steps.callback(self._process.close)
            for thread in others:
                steps.callback(thread.join, 0.2)
            steps.callback(lambda: self._process.end(max(0, deadline - time.monotonic())))
            for reader in others[1:]:  # the socket closes on exit
                reader.join(max(0, deadline - time.monotonic()))
