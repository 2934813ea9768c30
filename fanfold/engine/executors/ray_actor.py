"""The actor of one worker. It runs the same process as the process executor, and relays to it.

In a process of its own the user's code has the main thread, so signals can stop it in good order,
and its memory and its crashes are not Ray's.
"""

from __future__ import annotations

import os
import pickle
import platform
import select
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanfold import __version__
from fanfold.engine.executors.neighbours import Modules, unpack
from fanfold.engine.executors.spawn import Child
from fanfold.engine.staging import PrivateFolder

_BATCH = 8 << 20  # bytes of messages, after which one answer takes no more
_LINGER = 5  # ms that a block's rows wait for the word that it is done, to spare that a call


def versions() -> str:
    """What must be the same on every node. Code travels as bytecode, which each Python changes."""
    return f"Python {'.'.join(platform.python_version_tuple()[:2])} and Fanfold {__version__}"


def outside(parts: Sequence[Any]) -> list[pickle.PickleBuffer]:
    """A message's parts, such that Ray copies them straight to its object store."""
    return list(map(pickle.PickleBuffer, parts))


class Relay:
    """Each method may run while the others wait."""

    _scratch: PrivateFolder | None = None

    def _folder(self) -> Path:
        self._scratch = self._scratch or PrivateFolder(Path(tempfile.gettempdir()))
        return self._scratch.path

    def greet(self) -> tuple[str, str, str]:
        """The versions here, the node's name and its id. Every version of Fanfold answers this."""
        import ray

        return versions(), platform.node(), ray.get_runtime_context().get_node_id()

    def start(
        self, flags: list[str], modules: Modules, variables: dict[str, str], folder: str
    ) -> bool:
        """Start the process. Returns whether this node has the driver's current folder."""
        path = [*unpack(modules, self._folder), *sys.path]
        there = os.path.isdir(folder)
        self._child = Child(flags, path, variables, folder if there else None)
        self._ready = select.poll()
        self._ready.register(self._child.channel.socket, select.POLLIN)
        return there

    def send(self, parts: list[Any]) -> None:
        """Pass on one message."""
        with suppress(OSError):  # `receive` reports a death
            self._child.send([memoryview(part) for part in parts])

    def receive(self) -> list[list[pickle.PickleBuffer]]:
        """Wait for a message, and give all that are ready: none, once the process has gone."""
        messages: list[list[pickle.PickleBuffer]] = []
        size = 0
        with suppress(EOFError, OSError):
            while size < _BATCH:
                parts = self._child.receive()
                size += sum(map(len, parts))
                messages.append(outside(parts))
                if not self._ready.poll(_LINGER if len(messages) == 1 else 0):
                    break
        return messages

    def call(self, job: bytes) -> Any:
        """Do a job for the source, beside the worker. If it fails, the source does it itself."""
        with suppress(Exception):
            return pickle.loads(job)()

    def fate(self) -> str:
        """See `Child.fate`."""
        return self._child.fate()

    def halt(self) -> None:
        """See `Child.halt`."""
        self._child.halt()

    def stop(self) -> None:
        """See `Child.stop`."""
        self._child.stop()

    def end(self, seconds: float) -> None:
        """See `Child.end`."""
        try:
            self._child.end(seconds)
        finally:
            if self._scratch:
                self._scratch.remove()
