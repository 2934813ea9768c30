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
from contextlib import ExitStack, suppress
from typing import Any

from fanfold.engine.context import Context
from fanfold.engine.errors import Error, WorkerError, blame, summary
from fanfold.engine.executors import Link
from fanfold.engine.executors.channel import Channel
from fanfold.engine.executors.echo import Echo, Habits
from fanfold.engine.messages import Committed, Failed, Order, Reply
from fanfold.engine.shipping import dumps, loads, send_importers_by_value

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
        send_importers_by_value()
        self._index, self._deliver = index, deliver
        self._known: set[str] = set()
        self._stopped = False
        self._outbox: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()
        self._outbox.put(dumps(Habits.here()))
        with blame(WorkerError, f"Could not start worker {index}. Try fewer workers"):
            self._start()

    def _start(self) -> None:
        flags = ["-O"] * sys.flags.optimize + ["-X", f"utf8={sys.flags.utf8_mode}"]
        with ExitStack() as undo, ExitStack() as given:
            ours, theirs = socket.socketpair()
            undo.enter_context(ours)
            given.enter_context(theirs)
            lifeline, self._lifeline = os.pipe()
            undo.callback(os.close, self._lifeline)
            given.callback(os.close, lifeline)
            ends = (theirs.fileno(), lifeline)
            self._process = subprocess.Popen(
                [sys.executable, *flags, "-c", _BOOT, *map(str, (*ends, *sys.path))],
                stdin=subprocess.DEVNULL,
                pass_fds=ends,
                env=worker_environment() | dict(os.environ),
                process_group=0,  # Ctrl-C is the parent's to handle
            )
            undo.callback(self._kill)
            self._channel = Channel(ours)
            self._threads = [
                threading.Thread(target=job, name=f"fanfold-link-{self._index}", daemon=True)
                for job in (self._write, self._read)
            ]
            undo.callback(self._outbox.put, None)
            for thread in self._threads:
                thread.start()
            undo.pop_all()

    def send(self, order: Order) -> None:
        self._outbox.put(dumps(order, self._known))

    def _write(self) -> None:
        with suppress(OSError):  # the reader reports a death
            while parts := self._outbox.get():
                self._channel.send(parts)
                del parts

    def _read(self) -> None:
        commits = 0  # a worker exits after its second
        try:
            while True:
                reply = loads(self._channel.receive())
                if isinstance(reply, Echo):
                    reply.play()
                else:
                    commits += isinstance(reply, Committed)
                    self._deliver(reply)
                del reply
        except (EOFError, OSError):
            if commits < 2:
                self._deliver(Failed(WorkerError(self._obituary())))
        except BaseException as error:  # nobody else would hear of it, and the run would hang
            lost = WorkerError(f"Could not hear from worker {self._index}: {summary(error)}")
            self._deliver(Failed(error if isinstance(error, Error) else lost))
            with suppress(EOFError, OSError):  # so that it can print while it aborts
                while self._channel.socket.recv(1 << 16):
                    pass

    def _obituary(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        code = self._process.returncode or 0
        name = {int(known): known.name for known in signal.Signals}.get(-code, f"signal {-code}")
        how = f"exited with status {code}" if code >= 0 else f"was killed by {name}"
        remedy = {
            "SIGKILL": "If memory ran out, use fewer workers.",
            "SIGTERM": "Another program sent it.",
        }.get(name, "Run with go(debug=True) to find the row.")
        return f"Worker {self._index} {how}. {remedy}"

    def halt(self) -> None:
        self._process.send_signal(signal.SIGURG)

    def stop(self) -> None:
        self._stopped = True
        self._process.terminate()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever it started
        self._process.wait()

    def join(self, deadline: float) -> None:
        self._outbox.put(None)
        try:
            self._threads[1].join(max(0, deadline - time.monotonic()))  # the socket closes on exit
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(max(0, deadline - time.monotonic()))
        finally:
            if self._stopped or self._process.returncode != 0:
                self._kill()
            with suppress(OSError):
                self._channel.socket.shutdown(socket.SHUT_RDWR)
            for thread in self._threads:
                thread.join(0.2)
            self._channel.socket.close()
            os.close(self._lifeline)
