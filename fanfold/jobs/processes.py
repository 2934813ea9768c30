"""Starts jobs' processes, and finds out how they ended.

A running job holds the lock on a file of its own, and leaves its outcome there. The system frees
a lock when its holders die, so neither a reboot nor a reused process id makes a job look alive.
"""

from __future__ import annotations

import fcntl
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fanfold.jobs import variables
from fanfold.jobs.assets import Asset, Task
from fanfold.jobs.rounds import Job
from fanfold.jobs.state import Store

_HERE = Path(__file__).absolute().parent
# This copy of Fanfold, even if it is not installed, and no module of the asset's in its place.
_OWN_TASK = (
    "import sys; sys.path.append(sys.argv.pop()); from fanfold.jobs.tasks import main; main()"
)


class Report(msgspec.Struct, omit_defaults=True):
    """What one of Fanfold's own tasks tells of itself."""

    rows: int | None = None
    failed_rows: int = 0
    stats: list[dict[str, Any]] = []
    error: str | None = None


class _Outcome(msgspec.Struct):
    ended: float
    attempts: int
    cause: str | None
    reports: list[Report]


class _Supervisor(NamedTuple):
    job_id: str
    process: subprocess.Popen[bytes]
    channel: socket.socket  #: takes its order, and closes as it exits


class Processes:
    """The processes of a root's jobs. Those that were started here can be waited for."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._store = Store(self._root)
        self._spares: list[_Supervisor] = []
        self._unsent: list[tuple[socket.socket, bytes]] = []
        self._children = selectors.DefaultSelector()

    def _spawn(self) -> _Supervisor:
        self._store.outcomes.mkdir(exist_ok=True)
        job_id, (ours, theirs) = str(uuid.uuid4()), socket.socketpair()
        with theirs, open(self._store.outcomes / job_id, "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", _HERE / "supervisor.py", str(lock.fileno())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        return _Supervisor(job_id, process, ours)

    def prepare(self, count: int) -> None:
        """Have processes ready for the next jobs, which then need not wait for Python to start."""
        self._spares = [each for each in self._spares if each.process.poll() is None]
        with suppress(OSError):  # `start` reports it, if it lasts
            while len(self._spares) < count:
                self._spares.append(self._spawn())

    def start(self, job: Job, asset: Asset) -> None:
        """Give a job a process, which does nothing until `release`."""
        folder, log = (self._root / job.file).parent, self._store.log(job.name, job.round)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch()
        self.prepare(0)
        child = self._spares.pop(0) if self._spares else self._spawn()
        job.state, job.started = "running", datetime.now(UTC)
        job.id, job.pid = child.job_id, child.process.pid
        report = f"{self._file(job)}.report"
        order = {
            "folder": str(folder),
            "log": str(log),
            "environment": _environment(job, folder),
            "timeout": asset.timeout,
            "retries": asset.retries,
            "retry_delay": asset.retry_delay,
            "report": report,
            "tasks": [_order(n, task, asset, report) for n, task in enumerate(asset.tasks, 1)],
        }
        self._children.register(child.channel, selectors.EVENT_READ, child)
        self._unsent.append((child.channel, json.dumps(order).encode() + b"\n"))

    def release(self) -> None:
        """Let the started jobs run, now that their start is on record."""
        while self._unsent:
            channel, order = self._unsent.pop(0)
            with suppress(OSError):  # it has died, as the next harvest will find
                channel.sendall(order)

    def abandon(self) -> None:
        """Let the started jobs that were not released exit, having done nothing."""
        for channel, _ in self._unsent:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_WR)
        self._unsent.clear()

    def wait(self, seconds: float) -> None:
        """Sleep until a job that was started here ends, or the time is up."""
        for key, _ in self._children.select(seconds):
            self._children.unregister(key.fileobj)
            key.data.channel.close()
            key.data.process.wait()

    def close(self) -> None:
        """Leave the running jobs to themselves."""
        for key in self._children.get_map().values():
            key.data.channel.close()
            key.data.process.poll()
        for spare in self._spares:
            spare.channel.close()
            spare.process.kill()
            spare.process.wait()
        self._children.close()

    def harvest(self, job: Job) -> bool:
        """End a running job whose process has ended. Tells whether it did."""
        if self._alive(job):
            return False
        try:
            outcome = msgspec.json.decode(self._file(job).read_bytes(), type=_Outcome)
        except FileNotFoundError, msgspec.DecodeError:
            job.end("failed", "its process died: it was killed, or the machine restarted")
            return True
        ended = datetime.fromtimestamp(outcome.ended, UTC)
        job.end("failed" if outcome.cause else "done", outcome.cause, ended)
        job.attempts = outcome.attempts
        job.stats = [stats for report in outcome.reports for stats in report.stats]
        if counted := [report for report in outcome.reports if report.rows is not None]:
            job.rows = sum(report.rows or 0 for report in counted)
            job.failed_rows = sum(report.failed_rows for report in counted)
        return True

    def terminate(self, job: Job) -> None:
        """Ask a running job to end its tasks."""
        if job.pid and self._alive(job):
            with suppress(ProcessLookupError):
                os.kill(job.pid, signal.SIGTERM)

    def _file(self, job: Job) -> Path:
        return self._store.outcomes / str(job.id)

    def _alive(self, job: Job) -> bool:
        try:
            with open(self._file(job), "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False


def _environment(job: Job, folder: Path) -> dict[str, str]:
    path, own = os.get_exec_path(), os.path.dirname(sys.executable)
    return os.environ | {
        # Cron activates no virtual environment, yet `python` should be the one with Fanfold.
        "PATH": os.pathsep.join(path if own in path else [own, *path]),
        "PWD": str(folder),
        "PYTHONUNBUFFERED": "1",  # so that the log is in order, and whole after a kill
        # SQLite has one writer at a time, so jobs that share a database must take turns.
        "FANFOLD_SQLITE_TIMEOUT": os.environ.get("FANFOLD_SQLITE_TIMEOUT") or "3600",
        "FANFOLD_JOB": job.name,
        "FANFOLD_JOB_ID": str(job.id),
        "FANFOLD_ROUND": str(job.round),
    }


def _order(number: int, task: Task, asset: Asset, report: str) -> dict[str, Any]:
    own = {}
    if task.command:
        arguments = list(map(variables.expand, task.command))
    else:
        arguments = [sys.executable, "-P", "-c", _OWN_TASK, str(_HERE.parent.parent)]
        told = [msgspec.to_builtins(task), variables.names(asset.texts), report]
        own = {"FANFOLD_TASK": json.dumps(told)}  # not an argument, which every user could read
    return {"name": f"task {number} ({task.label})", "arguments": arguments, "variables": own}
