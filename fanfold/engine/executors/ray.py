"""Workers on a Ray cluster, an actor each. Ray places them, carries messages and sees deaths."""

from __future__ import annotations

import importlib
import itertools
import math
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from fanfold.engine.context import OWN_DISK_VARIABLE, POLL, Context
from fanfold.engine.errors import WorkerError, redact
from fanfold.engine.executors import Link, neighbours
from fanfold.engine.executors.process import ProcessLink
from fanfold.engine.executors.ray_actor import Relay, outside, versions
from fanfold.engine.executors.ray_session import connected
from fanfold.engine.executors.spawn import python_flags, worker_environment
from fanfold.engine.messages import Reply
from fanfold.engine.plan import Spread
from fanfold.engine.staging import TAG_VARIABLE

PLACING = 60.0  #: the seconds that Ray has to find a worker its place
_SECONDS = 0.25  # of user code in a block: each call through Ray costs both ends milliseconds
_OPTIONS = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
_SAME = "Install the same Python and Fanfold on every node."


class _Setting(NamedTuple):
    """What each worker's process starts with."""

    flags: list[str]
    modules: Any  #: in Ray's object store
    variables: dict[str, str]
    folder: str
    shared_storage: bool | None
    home: str  #: the id of the driver's node


class Cluster:
    """Where the workers of one `spread` run."""

    def __init__(self, spec: Spread, cpus: int, context: Context) -> None:
        """`cpus` are those of a private Ray, if one must be started."""
        self.shared_storage = spec.shared_storage
        self.tag = os.urandom(4).hex()  #: in the names of the workers' private folders
        self._needs, self._context = dict(spec.resources or {}), context
        context.pace.seconds = _SECONDS
        modules = neighbours.gather()
        self._ray = ray = context.cleanup.enter_context(connected(cpus, context))
        each = self._needs | {"CPU": self._needs.get("CPU") or 1}
        self.count = spec.workers or max(1, int(_room(ray, each)))
        self._check_room(self.count)
        self._free = int(ray.available_resources().get("CPU", 0))
        self._free -= context.shared.get(Cluster, 0)  # Ray may not have counted another spread's
        self._actor = ray.remote(
            max_concurrency=8, scheduling_strategy="SPREAD", enable_task_events=False
        )(Relay)
        variables = worker_environment() | {TAG_VARIABLE: self.tag}
        home = ray.get_runtime_context().get_node_id()
        self._setting = _Setting(
            python_flags(), ray.put(modules), variables, os.getcwd(), self.shared_storage, home
        )
        self._children: dict[int, _FarChild] = {}
        self._turns = itertools.count()

    def _check_room(self, count: int) -> None:
        room = _room(self._ray, self._needs)
        if room < count:
            has = self._ray.cluster_resources()
            total = {name: has.get(name, 0) for name in self._needs}
            raise WorkerError(
                f"The cluster has room for {room} workers with resources={self._needs}, not for "
                f"{count}: its nodes have {total} in all. Ask for less, or add nodes."
            )

    def start(self, index: int, deliver: Callable[[Reply], None], context: Context) -> Link:
        """See `Starter`."""
        return ProcessLink(index, deliver, context, partial(self._spawn, index))

    def _spawn(self, index: int) -> _FarChild:
        needs, replacing = dict(self._needs), index in self._children
        if replacing:
            self._check_room(self.count)
        if "CPU" not in needs:  # with none free, it shares one: as a process would
            needs["CPU"] = int(self._free > 0 and not replacing)
            self._free -= 1
            self._context.shared[Cluster] = self._context.shared.get(Cluster, 0) + needs["CPU"]
        options = {option: needs.pop(name) for name, option in _OPTIONS.items() if name in needs}
        actor = self._actor.options(resources=needs, **options).remote()
        self._children[index] = _FarChild(self._ray, actor, self._setting)
        if index == self.count - 1:  # `ray.shutdown` imports this: better while the actors start
            with suppress(ImportError):
                importlib.import_module("ray.dag")
        return self._children[index]

    def call[T](self, job: Callable[[], T]) -> Callable[[], T | None]:
        """See `Outposts.call`."""
        return self._children[next(self._turns) % self.count].call(job, self._context)


def _room(ray: Any, needs: Mapping[str, float]) -> float:
    """How many workers with these needs the nodes that are alive could hold."""
    asked = {name: amount for name, amount in needs.items() if amount}
    if not asked:
        return math.inf
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return sum(min(int(has.get(n, 0) / a + 1e-6) for n, a in asked.items()) for has in nodes)


class _FarChild:
    """A `Child` that an actor holds. One call at a time goes each way, so messages keep order."""

    def __init__(self, ray: Any, actor: Any, setting: _Setting) -> None:
        self._ray, self._actor, self._setting = ray, actor, setting
        self.name = ""
        self._greeting = actor.greet.remote()
        self._started, self._over = threading.Event(), threading.Event()
        self._messages: deque[list[Any]] = deque()
        self._sending: Any = None
        self._receiving: Any = None
        self._loss = ""

    def _get(self, answer: Any, seconds: float = math.inf, context: Context | None = None) -> Any:
        """Wait for an actor's answer. Raises EOFError if none will come, or TimeoutError."""
        deadline, errors = time.monotonic() + seconds, self._ray.exceptions
        while not self._over.is_set():
            try:
                return self._ray.get(answer, timeout=POLL)
            except errors.GetTimeoutError:
                if time.monotonic() > deadline:
                    raise TimeoutError from None
                if context is not None:
                    context.check()
            except errors.RayError as error:
                raise EOFError(_gist(error)) from None
        raise EOFError

    def _start(self) -> None:
        try:
            theirs, self.name, node = self._get(self._greeting, PLACING)
        except TimeoutError:
            raise WorkerError(
                f"Ray found no place for a worker in {PLACING:.0f} s, as other work holds what it "
                "needs. See `ray status`, and ask for fewer workers or smaller resources=."
            ) from None
        except EOFError as error:
            self._loss = f"could not start on Ray. {error} {_SAME}"
            raise
        if theirs != versions():
            raise WorkerError(f"Node {self.name} has {theirs}, and this is {versions()}. {_SAME}")
        flags, modules, variables, folder, shared, home = self._setting
        if node != home and not shared:
            variables = variables | {OWN_DISK_VARIABLE: self.name}
        there = self._get(self._actor.start.remote(flags, modules, variables, folder))
        self._started.set()
        if shared and not there:
            raise WorkerError(
                f"Node {self.name} has no folder {folder}. With shared_storage=True, "
                "run from a folder that every node has at the same path."
            )

    def receive(self) -> list[bytes]:
        try:
            if self._greeting is not None:
                try:
                    self._start()
                finally:
                    self._greeting = None
            if not self._started.is_set():
                raise EOFError
            if not self._messages:
                self._messages += self._get(self._receiving or self._actor.receive.remote())
                if not self._messages or self._over.is_set():
                    raise EOFError
                self._receiving = self._actor.receive.remote()
        except EOFError as error:
            if error.args and not self._loss:
                self._loss = f"was lost on node {self.name}. Ray says: {error}"
            raise
        return list(map(bytes, self._messages.popleft()))

    def send(self, parts: Sequence[Any]) -> None:
        while not self._started.wait(POLL) and not self._over.is_set():
            pass
        try:
            if self._sending is not None:
                self._get(self._sending)
        except EOFError as error:
            if error.args:  # this message may be lost while the actor lives: the reader must know
                self._loss = self._loss or f"was lost on node {self.name}. Ray says: {error}"
            self._over.set()
        if self._over.is_set():
            raise BrokenPipeError
        self._sending = self._actor.send.remote(outside(parts))

    def call[T](self, job: Callable[[], T], context: Context) -> Callable[[], T | None]:
        answer = None if self._over.is_set() else self._actor.call.remote(pickle.dumps(job))

        def result() -> T | None:
            try:
                return self._get(answer, context=context)  # type: ignore[no-any-return]
            except EOFError:
                return None

        return result

    def fate(self) -> str:
        if not self._loss and not self._over.is_set():
            with suppress(EOFError, TimeoutError):
                how, _, remedy = self._get(self._actor.fate.remote(), 1).partition(". ")
                return f"{how} on node {self.name}. {remedy}"
        return self._loss or f"was lost on node {self.name}."

    def halt(self) -> None:
        if self._started.is_set():
            self._actor.halt.remote()

    def stop(self) -> None:
        if self._started.is_set():
            self._actor.stop.remote()
        else:
            self._over.set()

    def end(self, seconds: float) -> None:
        try:
            if self._started.is_set() and not self._loss:
                with suppress(EOFError, TimeoutError):
                    self._get(self._actor.end.remote(seconds), seconds + 0.5)
        finally:
            self._over.set()
            self._ray.kill(self._actor)

    def close(self) -> None:
        self._sending = self._receiving = None


def _gist(error: Exception) -> str:
    """Ray's errors run to many lines, of which the last has the cause."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    return redact(lines[-1][:400].rstrip(".")) + "."
