"""Plans rounds and moves them on. `tick` takes one step, and `run` takes steps to the end."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from fanfold.engine.errors import Error, UsageError, check_count
from fanfold.engine.schema import suggest
from fanfold.engine.signals import unwinding_on_signals
from fanfold.jobs import rounds, variables
from fanfold.jobs.graph import Graph, Root
from fanfold.jobs.graph import load as load_graph
from fanfold.jobs.processes import Processes
from fanfold.jobs.rounds import Job
from fanfold.jobs.state import State, Store
from fanfold.jobs.supervisor import GRACE

_log = logging.getLogger("fanfold")
_POLL = 0.25  # seconds between looks at jobs that another scheduler started
_MOST_SPARES = 8


class _Scheduler:
    def __init__(self, root: Root) -> None:
        self.root = Path(root)
        if not self.root.is_dir():
            raise UsageError(f"There is no folder {root}.")
        self.store, self.processes = Store(self.root), Processes(self.root)
        self._news: list[Job] = []  # for OpenLineage
        self._sender = None
        if os.environ.get("FANFOLD_OPENLINEAGE") == "1":
            from fanfold.lineage.openlineage import Sender

            self._sender = Sender()

    def close(self) -> None:
        self.processes.close()
        self.store.close()
        if self._sender:
            self._sender.close()

    def announce(self) -> None:
        """Send an event for each job that has started or ended, once that is on record."""
        news, self._news = self._news, []
        for job in news:
            state = {"done": "succeeded", "cancelled": "aborted"}.get(job.state, job.state)
            if self._sender and job.id:
                self._sender.send(state, str(job.id), job.name)

    def harvest(self, state: State) -> list[Job]:
        """Bring the jobs up to date, and give those that changed."""
        running = (job for job in state.jobs.values() if job.state == "running")
        ended = list(filter(self.processes.harvest, running))
        self._news += ended
        return [*ended, *rounds.settle(state.jobs)]

    def open_round(self, state: State, graph: Graph, only: Collection[str], failed: bool) -> None:
        unreported = [job for job in self.harvest(state) if job.state == "failed"]
        if running := [job.name for job in state.jobs.values() if job.state == "running"]:
            raise Error(
                f"Jobs are still running in {self.root}: {', '.join(running)}. "
                "Let them end before you plan a new round."
            )
        only = [only] if isinstance(only, str) else only
        last, begun = state.jobs, any(job.started for job in _in_round(state))
        waiting = [job.name for job in last.values() if job.state == "waiting"]
        state.open_round(graph, rounds.new_round(graph, last, state.round + 1, only, failed))
        self.check_variables(state)
        self.store.clear_up(last, state.round)
        # The new round takes the place of these in `status`, so this is the last word of them.
        for job in unreported:
            _log.warning("In round %d, %s failed: %s", job.round, job.name, job.cause)
        if begun and waiting:
            _log.warning("Round %d ended before these ran: %s", state.round - 1, ", ".join(waiting))

    def check_variables(self, state: State) -> None:
        for job in state.jobs.values():
            if job.state == "waiting":
                variables.check(state.asset(job.name).texts, self.root / job.file)

    def step(self, state: State, load: int) -> list[Job]:
        """Harvest, and start what fits. The new jobs wait to be released after the commit."""
        changed = self.harvest(state)
        for job in list(rounds.startable(state.jobs, load)):
            self.processes.start(job, state.asset(job.name))
            changed.append(job)
            self._news.append(job)
        state.save(changed)
        return changed

    def interrupt(self, number: int) -> None:
        """End a round: cancel what waits, and stop what runs."""
        with self.store.transaction() as state:
            if state.round != number:
                return
            self.harvest(state)
            for job in state.jobs.values():
                if job.state == "waiting":
                    job.end("cancelled", "the run was interrupted")
            state.save(state.jobs.values())
        running = [replace(job) for job in state.jobs.values() if job.state == "running"]
        for job in running:
            self.processes.terminate(job)
        self.processes.abandon()
        ids, deadline = {job.id for job in running}, time.monotonic() + 2 * GRACE
        while running and time.monotonic() < deadline:
            self.processes.wait(0.02)
            running = [job for job in running if not self.processes.harvest(job)]
        with self.store.transaction() as state:
            self.harvest(state)
            for job in state.jobs.values():
                if job.id in ids and job.state == "failed":
                    job.end("cancelled", "the run was interrupted", job.ended)
            state.save(state.jobs.values())


def _load(load: int | None) -> int:
    check_count("The load", load)
    if load is None:
        from fanfold.engine.pool import usable_cpus

        return usable_cpus()
    return load


def _in_round(state: State) -> list[Job]:
    return [replace(job) for job in state.jobs.values() if job.round == state.round]


def plan(root: Root, *, only: Collection[str] = (), failed: bool = False) -> list[Job]:
    """Check the assets, open a new round, and give its jobs in order. Nothing starts.

    `only` keeps those assets and what they need. `failed` keeps what did not get done last time.
    """
    graph = load_graph(root)
    with closing(_Scheduler(root)) as scheduler:
        with scheduler.store.transaction() as state:
            scheduler.open_round(state, graph, only, failed)
        scheduler.announce()
    return _in_round(state)


def tick(root: Root, *, load: int | None = None) -> list[Job]:
    """Harvest ended jobs, start ready ones that fit, and give those that changed, at once.

    Where no round was ever planned, it plans the first.
    """
    load = _load(load)
    with closing(_Scheduler(root)) as scheduler:
        graph = None if scheduler.store.file.exists() else load_graph(root)
        with scheduler.store.transaction() as state:
            if not state.round:
                scheduler.open_round(state, graph or load_graph(root), (), False)
            scheduler.check_variables(state)  # cron's environment may not be the planner's
            changed = scheduler.step(state, load)
        scheduler.processes.release()
        scheduler.announce()
    return changed


def run(
    root: Root,
    *,
    load: int | None = None,
    only: Collection[str] = (),
    failed: bool = False,
    watch: Callable[[list[Job]], None] | None = None,
) -> list[Job]:
    """Plan a round, see it to its end, and give its jobs. Ctrl-C ends the running ones.

    `watch` gets the round's jobs whenever one changes, and a few times a second.
    """
    load, graph, number = _load(load), load_graph(root), 0
    with closing(_Scheduler(root)) as scheduler, unwinding_on_signals():
        try:
            while True:
                with scheduler.store.transaction() as state:
                    if not number:
                        scheduler.open_round(state, graph, only, failed)
                        number = state.round
                    elif state.round != number:
                        raise Error(f"Round {number} was replaced by a new plan in {root}.")
                    scheduler.step(state, load)
                scheduler.processes.release()
                scheduler.announce()
                jobs = _in_round(state)
                if watch:
                    watch(jobs)
                if not any(job.open for job in jobs):
                    return jobs
                waiting = sum(job.state == "waiting" and job.tasks > 0 for job in jobs)
                scheduler.processes.prepare(min(waiting, load + 1, _MOST_SPARES))
                scheduler.processes.wait(_POLL)
        except KeyboardInterrupt, SystemExit:
            if number:
                scheduler.interrupt(number)
                scheduler.announce()
            raise


def status(root: Root) -> list[Job]:
    """The latest job of each asset, as it stands now. This changes nothing."""
    with closing(_Scheduler(root)) as scheduler:
        if not scheduler.store.file.exists():
            return []
        with scheduler.store.transaction(write=False) as state:
            scheduler.harvest(state)
    return list(state.jobs.values())


def log_path(root: Root, name: str, *, round: int | None = None) -> Path:
    """The file with a job's output: its latest, or that of an earlier round."""
    jobs = {job.name: job for job in status(root)}
    if name not in jobs:
        raise UsageError(f"No job {name!r} was planned in {root}. {suggest(name, jobs)}")
    job = jobs[name]
    path = Store(Path(root)).log(name, job.round if round is None else round)
    if path.exists():
        return path
    if round not in (None, job.round):
        raise Error(f"There is no log of {name} from round {round}.")
    raise Error(f"{name} ran no task. It is {job.state}{f': {job.cause}' if job.cause else ''}.")
