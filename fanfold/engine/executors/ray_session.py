"""The connection to Ray, which the runs of a process share."""

from __future__ import annotations

import logging
import os
import queue
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from fanfold.engine.context import POLL, Context
from fanfold.engine.errors import WorkerError, need, summary
from fanfold.engine.staging import PrivateFolder

#: For a private Ray: it listens on loopback only, and reports to nobody. Ray reads the first
#: when it is imported, and its processes read both.
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
_STORE_EACH = 64 << 20  # bytes of a private object store for each CPU
_ON_A_NODE = "Run on a node of the cluster, with the head's address, such as 10.0.0.1:6379."

_lock = threading.Lock()
_users = 0
_ours: _Connection | None = None


@contextmanager
def connected(cpus: int, context: Context) -> Iterator[Any]:
    """The `ray` module, connected. A connection that we make ends with the last run to use it."""
    global _users, _ours
    ray = need("ray", "ray")
    if ray.util.client.ray.is_connected():
        raise WorkerError(f"This program has joined Ray through Ray Client. {_ON_A_NODE}")
    try:
        with _lock:
            _users += 1
            if _ours is None and not ray.is_initialized():
                _ours = _Connection(ray, cpus)
                _ours.wait(context)
        yield ray
    finally:
        with _lock:
            _users -= 1
            if not _users and _ours is not None:
                ending, _ours = _ours, None
                ending.close()


class _Connection:
    """Held by a thread of its own, as Ray's processes die with the thread that starts them."""

    def __init__(self, ray: Any, cpus: int) -> None:
        self._ray, self._cpus, self._address = ray, cpus, _address(ray)
        self._outcome: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._hold, name="fanfold-ray", daemon=True)
        self._thread.start()

    def _hold(self) -> None:
        with ExitStack() as stack:
            try:
                options = {"address": self._address} if self._address else self._private(stack)
                stack.callback(self._ray.shutdown)
                # Ray's handler would print a stack for the SIGTERM that ends a run in good order.
                self._override(stack, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True)
                with _variables({} if self._address else _PRIVATE):
                    self._ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
            except Exception as error:
                self._outcome.put(error)
            else:
                self._outcome.put(None)
                self._done.wait()

    def _override(self, stack: ExitStack, name: str, value: bool) -> None:
        """Change a setting that Ray took from the environment when it was imported."""
        constants = self._ray._private.ray_constants
        stack.callback(setattr, constants, name, getattr(constants, name))
        setattr(constants, name, value)

    def _private(self, stack: ExitStack) -> dict[str, Any]:
        folder = PrivateFolder(Path("/tmp"))  # TMPDIR may be too long for Ray's sockets
        stack.callback(folder.remove)
        self._override(stack, "ENABLE_RAY_CLUSTER", False)
        return {
            "address": "local",
            "num_cpus": self._cpus,
            "include_dashboard": False,
            "object_store_memory": _STORE_EACH * (self._cpus + 2),
            "_temp_dir": str(folder.path),
        }

    def wait(self, context: Context) -> None:
        while True:
            context.check()
            with suppress(queue.Empty):
                error = self._outcome.get(timeout=POLL)
                break
        if error is not None:
            what = f"join the Ray at {self._address}" if self._address else "start Ray"
            raise WorkerError(f"Could not {what}: {summary(error)}") from error

    def close(self) -> None:
        self._done.set()
        self._thread.join(15)


def _address(ray: Any) -> str | None:
    """RAY_ADDRESS, or else that of a Ray that `ray start` has left running on this machine."""
    named = os.environ.get("RAY_ADDRESS")
    if named == "local":
        return None
    if named and "://" in named:
        raise WorkerError(f"RAY_ADDRESS is a URL, for Ray Client or Ray Jobs. {_ON_A_NODE}")
    if named and (":" not in named or _listens(named)):
        return named
    if named:  # Ray itself would try for minutes
        raise WorkerError(
            f"No Ray answers at RAY_ADDRESS={named}. Start it, or unset that to use this machine."
        )
    started: str | None = ray._private.utils.read_ray_address()
    return started if started and _listens(started) else None


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    with suppress(OSError, ValueError), socket.create_connection((host.strip("[]"), int(port)), 5):
        return True
    return False


@contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
