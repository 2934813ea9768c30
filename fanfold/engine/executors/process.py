"""Workers as fresh Python processes. They are never forked, and never run the user's script."""

from __future__ import annotations

import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fanfold.engine.context import Context
from fanfold.engine.errors import WorkerError
from fanfold.engine.executors import Link
from fanfold.engine.executors.channel import Channel
from fanfold.engine.executors.echo import Echo, Habits
from fanfold.engine.messages import Committed, Failed, Order, Reply
from fanfold.engine.shipping import dumps, loads

_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from fanfold.engine.executors.child import main; main(*map(int, sys.argv[1:3]))"
)
_ONE_THREAD = ("POLARS_MAX_THREADS", "VECLIB_MAXIMUM_THREADS") + tuple(
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
)
_HASH_SEED = str(int.from_bytes(os.urandom(3)) + 1)  # so that `hash` agrees between workers


def worker_environment() -> dict[str, str]:
    """The variables that a worker gets unless the user has set them."""
    return dict.fromkeys(_ONE_THREAD, "1") | {"PYTHONHASHSEED": _HASH_SEED}


class ProcessLink(Link):
    """A worker in a process of its own, with a thread here for each direction."""

    def __init__(self, index: int, deliver: Callable[[Reply], None], context: Context) -> None:
        self._index, self._deliver = index, deliver
        self._outbox: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()
        self._outbox.put(dumps(Habits.here()))
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        ends = (theirs.fileno(), lifeline)
        flags = ["-O"] * sys.flags.optimize + ["-X", f"utf8={sys.flags.utf8_mode}"]
        try:
            self._process = subprocess.Popen(
                [sys.executable, *flags, "-c", _BOOT, *map(str, (*ends, *sys.path))],
                stdin=subprocess.DEVNULL,
                pass_fds=ends,
                env=worker_environment() | dict(os.environ),
                process_group=0,  # Ctrl-C is the parent's to handle
            )
        finally:
            theirs.close()
            os.close(lifeline)
        self._channel = Channel(ours)
        self._threads = [
            threading.Thread(target=job, name=f"fanfold-link-{index}", daemon=True)
            for job in (self._write, self._read)
        ]
        for thread in self._threads:
            thread.start()

    def send(self, order: Order) -> None:
        self._outbox.put(dumps(order))

    def _write(self) -> None:
        with suppress(OSError):  # the reader reports a death
            while parts := self._outbox.get():
                self._channel.send(parts)
                del parts

    def _read(self) -> None:
        ended = False
        try:
            while True:
                reply = loads(self._channel.receive())
                if isinstance(reply, Echo):
                    reply.play()
                else:
                    ended = ended or isinstance(reply, Committed)
                    self._deliver(reply)
                del reply
        except (EOFError, OSError):
            if not ended:
                self._deliver(Failed(WorkerError(self._obituary())))
        except WorkerError as error:
            self._deliver(Failed(error))

    def _obituary(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        code = self._process.returncode or 0
        how = f"exited with status {code}" if code >= 0 else f"was killed by signal {-code}"
        if code == -signal.SIGKILL:
            return f"Worker {self._index} {how} (SIGKILL). If memory ran out, use fewer workers."
        return f"Worker {self._index} {how}. Run with go(debug=True) to find the row."

    def stop(self) -> None:
        self._process.terminate()

    def join(self, deadline: float) -> None:
        self._outbox.put(None)
        self._threads[1].join(max(0, deadline - time.monotonic()))  # the socket closes on exit
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        if self._process.returncode != 0:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with whatever it started
            self._process.wait()
        with suppress(OSError):
            self._channel.socket.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join(0.2)
        self._channel.socket.close()
        os.close(self._lifeline)
