"""The state file: the latest job of each asset, and the asset as it was when planned."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from fanfold.engine.errors import Error
from fanfold.jobs.assets import Asset
from fanfold.jobs.graph import Graph
from fanfold.jobs.rounds import Job, Jobs

VERSION = 1
_KEPT_ROUNDS = 30  # whose logs stay
_PATIENCE = 60  # seconds to wait for another scheduler
_SCHEMA = (
    "CREATE TABLE rounds (number INTEGER PRIMARY KEY, planned TEXT DEFAULT CURRENT_TIMESTAMP)",
    "CREATE TABLE jobs (position INTEGER PRIMARY KEY, name TEXT UNIQUE, job TEXT, asset TEXT)",
    f"PRAGMA user_version = {VERSION}",
)
_decode = msgspec.json.Decoder(Job).decode


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Store:
    """The folder `.fanfold` of a root."""

    def __init__(self, root: Path) -> None:
        self.folder = root / ".fanfold"
        self.file = self.folder / "jobs.db"
        self.outcomes = self.folder / "outcomes"
        self._connection: sqlite3.Connection | None = None
        self._last: State | None = None
        self._stamp = 0

    def log(self, name: str, number: int) -> Path:
        """The output of a job in a round."""
        return self.folder / "logs" / str(number) / f"{name}.log"

    def clear_up(self, jobs: Jobs, number: int) -> None:
        """Before round `number`, remove the old files that these, the last jobs, don't need."""
        kept = {job.round for job in jobs.values()}.union(range(number - _KEPT_ROUNDS + 1, number))
        for folder in self.folder.glob("logs/*"):
            if folder.name.isdecimal() and int(folder.name) not in kept:
                shutil.rmtree(folder, ignore_errors=True)
        ids = {job.id for job in jobs.values()}
        for file in self.outcomes.glob("*"):
            if file.name not in ids:
                file.unlink()

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[State]:
        """The state. While one process may write it, every other scheduler waits.

        A writer must save each job that it changes, as the next transaction may reuse them.
        """
        state, self._last = self._last, None
        try:
            connection = self._connection = self._connection or self._connect()
            with connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                version = self._version(connection)
                if write and not version:
                    for statement in _SCHEMA:
                        connection.execute(statement)
                (stamp,) = connection.execute("PRAGMA data_version").fetchone()
                if state is None or stamp != self._stamp:  # another process has written
                    state = State(connection, empty=not version)
                yield state
            self._last, self._stamp = state if write else None, stamp
        except (sqlite3.Error, msgspec.DecodeError, OSError) as error:
            raise Error(f"Could not use the jobs' state in {self.file}: {error}") from None

    def close(self) -> None:
        """Close the state file."""
        if self._connection:
            self._connection.close()

    def _connect(self) -> sqlite3.Connection:
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700, exist_ok=True)  # jobs may print anything
            (self.folder / ".gitignore").write_text("*\n")
        connection = self._connection = sqlite3.connect(
            self.file, timeout=_PATIENCE, isolation_level=None
        )
        self._version(connection)  # first, as the mode would change a newer file
        connection.execute("PRAGMA journal_mode = PERSIST")  # as safe, and commits sooner
        return connection

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise Error(
                f"{self.file} has format version {version}, and this Fanfold reads "
                f"version {VERSION}. Upgrade Fanfold. The file is unchanged."
            )
        return version


class State:
    """The state within a transaction. `round` is 0 before the first."""

    def __init__(self, connection: sqlite3.Connection, empty: bool) -> None:
        self._connection = connection
        self.round = 0
        self.jobs: Jobs = {}
        if not empty:
            self.round = connection.execute("SELECT max(number) FROM rounds").fetchone()[0] or 0
            rows = connection.execute("SELECT name, job FROM jobs ORDER BY position")
            self.jobs = {name: _decode(job) for name, job in rows}

    def open_round(self, graph: Graph, jobs: Jobs) -> None:
        """Make these the jobs of the next round."""
        self.round, self.jobs = self.round + 1, jobs
        self._connection.execute("INSERT INTO rounds (number) VALUES (?)", [self.round])
        self._connection.execute("DELETE FROM jobs")
        self._connection.executemany(
            "INSERT INTO jobs (name, job, asset) VALUES (?, ?, ?)",
            ((name, _json(job), _json(graph.assets[name])) for name, job in jobs.items()),
        )

    def asset(self, name: str) -> Asset:
        """An asset as it was planned, with its variables not filled in."""
        found = self._connection.execute("SELECT asset FROM jobs WHERE name = ?", [name])
        return msgspec.json.decode(found.fetchone()[0], type=Asset)

    def save(self, jobs: Iterable[Job]) -> None:
        """Store jobs that have changed."""
        rows = [(_json(job), job.name) for job in jobs]
        self._connection.executemany("UPDATE jobs SET job = ? WHERE name = ?", rows)
