"""The rules of a round: which jobs are in it, which are cancelled, and which start next."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from fanfold.engine.errors import UsageError
from fanfold.jobs.graph import Graph

type State = Literal["waiting", "running", "done", "failed", "cancelled"]
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Job(msgspec.Struct):
    """An asset's part in a round."""

    name: str
    state: State = "waiting"
    round: int = 0
    file: str = ""  #: its asset.toml, from the root
    depends: list[str] = []
    points: int = 1
    tasks: int = 0
    started: datetime | None = None
    ended: datetime | None = None
    seconds: float | None = None
    attempts: int = 0
    rows: int | None = None  #: loaded by its pipeline and ingest tasks
    failed_rows: int | None = None
    cause: str | None = None  #: of a failure or a cancellation
    stats: list[dict[str, Any]] = []  #: of each pipeline, and each file ingested
    id: str | None = None  #: a UUID, given as it starts
    pid: int | None = None  #: while it runs

    @property
    def open(self) -> bool:
        """Whether it has yet to end."""
        return self.state in ("waiting", "running")

    def end(self, state: State, cause: str | None = None, at: datetime | None = None) -> None:
        """Give it its last state."""
        self.state, self.cause, self.ended, self.pid = state, cause, at or datetime.now(UTC), None
        if self.started:
            self.seconds = round((self.ended - self.started).total_seconds(), 3)


#: By name, each after those that it depends on.
type Jobs = dict[str, Job]


def new_round(graph: Graph, last: Jobs, number: int, only: Collection[str], failed: bool) -> Jobs:
    """The jobs of the next round, with the last outcome of each asset that is left out."""
    chosen = graph.needed_for(only or graph.assets)
    if failed:
        if not last:
            raise UsageError(f"Nothing has run in {graph.root}, so nothing has failed.")
        done = {name for name, job in last.items() if job.state == "done"}
        # A done job between two others runs too: else the later would not wait for the earlier.
        stale: set[str] = set()
        for name, asset in graph.assets.items():
            if name not in done or stale.intersection(asset.depends):
                stale.add(name)
        chosen = graph.needed_for((chosen & last.keys()) - done, stale.__contains__)
    jobs: Jobs = {}
    for name, asset in graph.assets.items():
        if name in chosen:
            file = os.path.relpath(graph.files[name], graph.root)
            jobs[name] = Job(name, "waiting", number, file, asset.depends, asset.points)
            jobs[name].tasks = len(asset.tasks)
        elif job := last.get(name):
            if job.open:
                job.end("cancelled", f"round {number} was planned without it")
            jobs[name] = job
    return jobs


def settle(jobs: Jobs) -> Iterator[Job]:
    """End the waiting jobs that need no process: those after a failure, and those with no task."""
    for job in jobs.values():
        if job.state == "waiting":
            needs = [jobs[name] for name in job.depends]
            if lost := next((j for j in needs if j.state in ("failed", "cancelled")), None):
                inherited = lost.state == "cancelled"
                job.end("cancelled", lost.cause if inherited else f"{lost.name} failed")
                yield job
            elif not job.tasks and all(other.state == "done" for other in needs):
                job.started = datetime.now(UTC)
                job.end("done", at=job.started)
                yield job


def startable(jobs: Jobs, load: int) -> Iterator[Job]:
    """The ready jobs that fit. They start in the order they became ready, so none starves."""
    used = sum(job.points for job in jobs.values() if job.state == "running")
    done = {name: job.ended or _LONG_AGO for name, job in jobs.items() if job.state == "done"}
    waiting = (job for job in jobs.values() if job.state == "waiting")
    ready = [job for job in waiting if all(name in done for name in job.depends)]
    ready.sort(key=lambda job: max(map(done.__getitem__, job.depends), default=_LONG_AGO))
    for job in ready:
        if used and used + job.points > load:
            return
        used += job.points
        yield job
