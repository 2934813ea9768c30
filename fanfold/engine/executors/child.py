"""The start of a worker process."""

from __future__ import annotations

import fcntl
import gc
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.context import Context, Settings
from fanfold.engine.errors import Stopped, WorkerError, brief
from fanfold.engine.executors.channel import Channel
from fanfold.engine.executors.echo import Habits, stop_forwarding
from fanfold.engine.ledger import Parcel, Rejected, compact
from fanfold.engine.messages import Build
from fanfold.engine.shipping import dumps, loads, travels
from fanfold.engine.signals import die_of
from fanfold.engine.worker import serve


def main(connection: int, lifeline: int) -> None:
    """Serve the parent at the other end of these two descriptors."""
    for descriptor in (connection, lifeline):
        os.set_inheritable(descriptor, False)
    context = Context(Settings())
    context.cleanup.callback(context.loop.close)
    parent = _Parent(Channel(socket.socket(fileno=connection)), context)
    os.register_at_fork(after_in_child=parent.disown)
    halted = threading.Event()
    signal.signal(signal.SIGURG, lambda *_: halted.set())
    with suppress(Stopped):
        signal.signal(signal.SIGTERM, parent.stop)
        _die_with_parent(lifeline, parent.stop)
        parent.greet()
        serve(parent.receive, parent.send, context, halted)
    gc.unfreeze()
    sys.stdout.flush()
    sys.stderr.flush()
    if parent.terminated:
        die_of(signal.SIGTERM)


class _Parent:
    """The worker's end of its link."""

    def __init__(self, channel: Channel, context: Context) -> None:
        self._channel, self._context = channel, context
        self._sending = self._put_off = self.terminated = False
        self._habits: Habits | None = None

    def greet(self) -> None:
        habits: Habits = self.receive()
        habits.adopt(self.send)
        self._habits = habits

    def stop(self, *_: object) -> None:
        self.terminated = True
        if not self._context.stop.is_set():
            self._context.stop.set()
            self._put_off = self._sending  # half a message would garble all that follow
            if not self._put_off:
                raise Stopped

    def receive(self) -> Any:
        self._context.check()  # the user's code may have swallowed Stopped
        try:
            parts = self._channel.receive()
        except EOFError, OSError:
            raise Stopped from None
        order = loads(parts)
        if self._habits and isinstance(order, Build):
            self._habits.drop_twin_handlers()
        return order

    def send(self, reply: object) -> None:
        if isinstance(reply, Parcel) and (batch := reply.batch).encoded and not batch.data:
            # A parcel of only bytes then arrives without Polars.
            batch.origin = replace(batch.origin, order=compact(batch.origin.order))
        try:
            parts = dumps(reply)
        except WorkerError:
            if not isinstance(reply, Parcel) or not reply.ledger.rejected:
                raise
            reply.ledger.rejected = list(map(_sendable, reply.ledger.rejected))
            parts = dumps(reply)
        on_main = threading.current_thread() is threading.main_thread()
        self._sending = self._sending or on_main
        with suppress(OSError):  # `receive` finds that the parent has gone
            self._channel.send(parts)
        if on_main:
            self._sending = False
            if self._put_off:
                self._put_off = False
                raise Stopped
        if reply == "open":
            gc.freeze()  # the collector need not walk the imports and the factory's tables

    def disown(self) -> None:
        """For a process that the user's code forks: holding the socket, it would hide our death."""
        self._channel.socket.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        stop_forwarding()


def _sendable(rejected: Rejected) -> Rejected:
    """Rejected rows may hold what was never meant to leave the worker. That goes as its text."""

    def value(cell: Any) -> Any:
        if travels(cell):
            return cell
        return {k: value(v) for k, v in cell.items()} if type(cell) is dict else brief(cell)

    def column(cells: cols.Column) -> cols.Column:
        return cells if travels(cells) else list(map(value, cols.values(cells)))

    return replace(rejected, batch=rejected.batch.each(column))


def _die_with_parent(lifeline: int, stop: Any) -> None:
    """Have the kernel send SIGIO when the parent's end of the pipe closes.

    On Linux that kills the process and its children, even if it is stuck in C code.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else stop)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
