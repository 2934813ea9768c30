"""The workers of one `spread`, as the parent sees them."""

from __future__ import annotations

import os
import time
from bisect import insort
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold.engine.context import Context, Seat
from fanfold.engine.executors import GRACE, Link, link_class
from fanfold.engine.ledger import Parcel
from fanfold.engine.messages import (
    Bind,
    Bound,
    Build,
    Committed,
    Failed,
    Finished,
    Folder,
    Order,
    Reply,
    Start,
)
from fanfold.engine.partition import interleaved
from fanfold.engine.plan import Spread
from fanfold.engine.producer import Producer, Stream
from fanfold.engine.queues import Queues
from fanfold.engine.schema import Schema
from fanfold.engine.staging import sweep
from fanfold.engine.stats import WorkerStats
from fanfold.engine.step import Step

if TYPE_CHECKING:
    from fanfold.engine.executors.ray import Cluster

_EXIT = 10.0  # seconds that a worker may take to exit after a run that succeeded


def usable_cpus() -> int:
    """The CPUs that this process may use, by its affinity and its container's quota."""
    count = os.process_cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except OSError, ValueError:  # no quota
        return count
    return min(count, -(-quota // period))


def _cluster_for(spec: Spread, context: Context) -> Cluster | None:
    if spec.executor != "ray":
        return None
    from fanfold.engine.executors.ray import Cluster
    from fanfold.engine.outposts import Outposts

    cluster, key = Cluster(spec, usable_cpus(), context), (Outposts, context.owner)
    if context.shared.setdefault(key, cluster) is cluster:
        context.cleanup.callback(context.shared.pop, key)
    return cluster


@dataclass(eq=False)
class _Files:
    """The files of a pool's workers, as one of the run's outlets."""

    replaces: Path | None
    publish: Callable[[list[str]], None]

    def commit(self, published: list[str]) -> None:
        self.publish(published)

    def abort(self) -> None:
        """The pool stops its workers, and they abort."""


class Pool:
    """Starts the workers at once, so that they load while the source opens."""

    idle = True
    replaces: Path | None = None

    def __init__(self, spec: Spread, context: Context) -> None:
        self.spec, self._context = spec, context
        self._cluster = cluster = _cluster_for(spec, context)
        self.count = cluster.count if cluster else spec.workers or usable_cpus()
        self.stats: list[WorkerStats] = []
        self._links: list[Link] = []
        self._queues = Queues(self.count, spec.queue_size, self._send, context)
        self._producer: Producer | None = None
        self._folders: set[Path] = set()
        self._outputs: set[Path] = set()
        self._deadline: float | None = None
        self._finishing = self._committed = False
        context.cleanup.callback(self._close)
        start = cluster.start if cluster else link_class(spec.executor)
        if spec.restarts:
            from fanfold.engine.restarts import RestartingLink

            start = partial(RestartingLink, start=start, restarts=spec.restarts)
        for index in range(self.count):
            self._links.append(start(index, partial(self._deliver, index), context))
        for index in range(self.count):
            self._send(
                index,
                Build(
                    spec.factory, Seat(index, self.count, spec.by, spec.restarts), context.settings
                ),
            )

    def _send(self, index: int, order: Order) -> None:
        self._links[index].send(order)

    def _tell_all(self, order: Order) -> None:
        for link in self._links:
            link.send(order)

    def _deliver(self, index: int, reply: Reply) -> None:
        if isinstance(reply, Failed):
            self._context.fail(reply.error)
            self._queues.wake()
        elif isinstance(reply, Folder):
            self._folders.add(reply.parent)
        else:
            self._queues.deliver(index, reply)

    def bind(self, head: list[Step], tail: list[Step], schema: Schema) -> Schema:
        """Have each worker bind its steps between `head` and `tail`. Gives the columns after."""
        context = self._context
        self._by = tuple(schema.find(name, "spread(by=)") for name in self.spec.by)
        self._send(0, Bind(head, tail, schema, dict(context.entries)))
        answers: list[Bound] = [self._queues.take(0)]
        #: What the workers' steps do with the columns.
        self.uses = answers[0].uses
        self._shares = bool(answers[0].common)
        for index in range(1, self.count):
            self._send(index, Bind(head, tail, schema, dict(context.entries), answers[0].common))
        answers += [self._queues.take(index) for index in range(1, self.count)]
        for bound in answers:
            context.inputs |= bound.inputs
            context.entries |= {n: e for n, e in bound.entries.items() if n not in context.entries}
            context.handlers += bound.handlers
            context.pace.least_rows = max(context.pace.least_rows, bound.least_rows)
            if bound.per_row:
                context.pace.start_small()
            self._outputs |= bound.outputs
            for path in bound.outputs:
                context.claim(path)
        names = [name for bound in answers for name in bound.schema.names]
        return Schema(open=any(bound.schema.open for bound in answers)).plus(*names)

    def open(self, upstream: Stream, encode: Step | None) -> None:
        """Open the workers' steps."""
        self._upstream = upstream
        self._context.outlets.append(self)
        if self._outputs:
            path = min(self._outputs & self._context.inputs or self._outputs)
            self._context.outlets.append(_Files(path, self._commit_files))
        self._tell_all(Start(self._context.wanted, None if self._by else encode))
        for index in range(self.count):
            self._queues.take(index)
        if self._shares:
            self._context.preludes.append(self._prelude)

    def _prelude(self) -> Iterator[Parcel]:
        """Have worker 0 read what all workers need, and pass it on."""
        self._send(0, "prelude")
        while isinstance(reply := self._queues.take(0), Parcel):
            yield reply
        for index in range(1, self.count):
            self._send(index, reply)

    def __iter__(self) -> Iterator[Parcel]:
        self._producer = Producer(self._upstream, self._queues, self._by, self._context)
        yield from self._queues.results(ordered=self.spec.ordered)
        if self._by:  # groups that the workers held come out in first-seen order
            yield from interleaved(self._finish(), self._context.ledger)
        else:
            yield from chain.from_iterable(self._finish())

    def _finish(self) -> list[Iterator[Parcel]]:
        """What each worker gives once its input has ended."""
        if not self._finishing:
            self._finishing = True
            self._tell_all("end")
        return [self._last_of(index) for index in range(self.count)]

    def _last_of(self, index: int) -> Iterator[Parcel]:
        while all(stats.index != index for stats in self.stats):
            reply = self._queues.take(index)
            if isinstance(reply, Finished):
                insort(self.stats, reply.stats, key=lambda stats: stats.index)
            elif isinstance(reply, Parcel):
                yield reply

    def halt(self) -> None:
        self._queues.close()
        for link in self._links:
            link.halt()
        if self._producer is not None:
            self._producer.join(patient=True)
        self._upstream.halt()
        for _ in chain.from_iterable(self._finish()):
            pass

    def commit(self, published: list[str]) -> None:
        """Commit the workers' sinks. Their files wait for their turn among the run's."""
        if not self._finishing and not self._outputs:
            return  # a nested flow that a limit left unread: `abort` lets its workers go
        self._commit_round(published)
        if not self._outputs:
            self._commit_files(published)

    def _commit_files(self, published: list[str]) -> None:
        self._commit_round(published)
        self._committed = True

    def _commit_round(self, published: list[str]) -> None:
        for index, link in enumerate(self._links):
            link.send("commit")
            reply: Committed = self._queues.take(index)
            published += reply.published
            if reply.error is not None:
                raise reply.error

    def abort(self) -> None:
        if self._deadline is None:
            self._deadline = time.monotonic() + (_EXIT if self._committed else GRACE)
            self._queues.close()
            for link in () if self._committed else self._links:
                link.stop()

    def _close(self) -> None:
        with ExitStack() as steps:  # each is taken, last first, even after a second Ctrl-C
            steps.callback(self._sweep)
            if self._producer is not None:
                steps.callback(self._producer.join, patient=False)
            for link in self._links:
                steps.callback(lambda link: link.join(self._deadline or 0), link)
            self.abort()

    def _sweep(self) -> None:
        for parent in list(self._folders):
            sweep(parent, self._cluster.tag if self._cluster else None)
