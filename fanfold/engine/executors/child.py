"""The start of a worker process."""

from __future__ import annotations

import fcntl
import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from fanfold.engine.context import Context, Settings
from fanfold.engine.errors import Stopped
from fanfold.engine.executors.channel import Channel
from fanfold.engine.shipping import dumps, loads
from fanfold.engine.worker import serve


def main(connection: int, lifeline: int) -> None:
    """Serve the parent at the other end of these two descriptors."""
    for descriptor in (connection, lifeline):
        os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=connection))
    context = Context(Settings())
    context.cleanup.callback(context.loop.close)

    def stop(*_: object) -> None:
        if not context.stop.is_set():
            context.stop.set()
            raise Stopped

    def receive() -> Any:
        try:
            return loads(channel.receive())
        except (EOFError, OSError):
            raise Stopped from None

    def send(reply: object) -> None:
        parts = dumps(reply)
        with suppress(OSError):  # `receive` finds that the parent has gone
            channel.send(parts)
        if reply == "open":
            gc.freeze()  # the collector need not walk the imports and the factory's tables

    with suppress(Stopped):
        signal.signal(signal.SIGTERM, stop)
        _die_with_parent(lifeline, stop)
        receive().adopt(send)
        serve(receive, send, context)
        context.stop.set()
    gc.unfreeze()
    sys.stdout.flush()
    sys.stderr.flush()


def _die_with_parent(lifeline: int, stop: Any) -> None:
    """Have the kernel send SIGIO when the parent's end of the pipe closes.

    On Linux that kills the process and its children, even if it is stuck in C code.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else stop)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
