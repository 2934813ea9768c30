"""A worker's process. It is never forked, and never runs the user's script."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from fanfold.engine.executors.channel import Channel

_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from fanfold.engine.executors.child import main; main(*map(int, sys.argv[1:3]))"
)
_ONE_THREAD = ("POLARS_MAX_THREADS", "VECLIB_MAXIMUM_THREADS") + tuple(
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
)
_HASH_SEED = str(int.from_bytes(os.urandom(3)) + 1)  # so that `hash` agrees between workers


def worker_environment() -> dict[str, str]:
    """The variables that every worker gets: ours, unless the user has set them."""
    ours = dict.fromkeys(_ONE_THREAD, "1") | {"PYTHONHASHSEED": _HASH_SEED}
    return {name: os.environ.get(name, value) for name, value in ours.items()}


def python_flags() -> list[str]:
    """The options of this Python that change what code means."""
    return ["-O"] * sys.flags.optimize + ["-X", f"utf8={sys.flags.utf8_mode}"]


class Child:
    """The process, and the socket to it. It dies when this process does."""

    def __init__(
        self,
        flags: Sequence[str],
        path: Sequence[str],
        variables: Mapping[str, str],
        folder: str | None = None,
    ) -> None:
        with ExitStack() as undo, ExitStack() as given:
            ours, theirs = socket.socketpair()
            undo.enter_context(ours)
            given.enter_context(theirs)
            lifeline, self._lifeline = os.pipe()
            undo.callback(os.close, self._lifeline)
            given.callback(os.close, lifeline)
            ends = (theirs.fileno(), lifeline)
            self._process = subprocess.Popen(
                [sys.executable, *flags, "-c", _BOOT, *map(str, (*ends, *path))],
                stdin=subprocess.DEVNULL,
                pass_fds=ends,
                cwd=folder,
                env={**os.environ, **variables},
                process_group=0,  # Ctrl-C is the parent's to handle
            )
            undo.callback(self._kill)
            self.channel = Channel(ours)
            undo.pop_all()
        self._stopped = False

    def send(self, parts: Sequence[Any]) -> None:
        """Send one message. Raises OSError if the process has gone."""
        self.channel.send(parts)

    def receive(self) -> list[bytes]:
        """Wait for one message. Raises EOFError or OSError if the process has gone."""
        return self.channel.receive()

    def fate(self) -> str:
        """How the process ended, and what to do about it."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        code = self._process.returncode or 0
        name = {int(known): known.name for known in signal.Signals}.get(-code, f"signal {-code}")
        how = f"exited with status {code}" if code >= 0 else f"was killed by {name}"
        remedy = {
            "SIGKILL": "If memory ran out, use fewer workers.",
            "SIGTERM": "Another program sent it.",
        }.get(name, "Run with go(debug=True) to find the row.")
        return f"{how}. {remedy}"

    def halt(self) -> None:
        """See `Link.halt`."""
        self._process.send_signal(signal.SIGURG)

    def stop(self) -> None:
        """See `Link.stop`."""
        self._stopped = True
        self._process.terminate()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever it started
        self._process.wait()

    def end(self, seconds: float) -> None:
        """Give the process so long to exit, and then force it. `send` and `receive` then raise."""
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)
        finally:
            if self._stopped or self._process.returncode != 0:
                self._kill()
            with suppress(OSError):
                self.channel.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Free the descriptors, once no thread uses them."""
        self.channel.socket.close()
        os.close(self._lifeline)
