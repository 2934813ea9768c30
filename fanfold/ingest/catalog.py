"""The bookkeeping tables, and the lock that lets one command at a time change a database."""

from __future__ import annotations

import datetime as dt
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from fanfold.databases.database import Database, quote, quote_in_query
from fanfold.engine.errors import SinkError, UsageError

if TYPE_CHECKING:
    from sqlalchemy import Connection

DATABASE = "sqlite:///fanfold.db"
VERSION = 1
_PATIENCE = 600  # seconds to wait for another command
_LOCK = int.from_bytes(b"ffingest")  # the key of PostgreSQL's advisory lock
_TABLES = (
    "CREATE TABLE fanfold_ingest_format (version INTEGER NOT NULL)",
    f"INSERT INTO fanfold_ingest_format VALUES ({VERSION})",
    """CREATE TABLE fanfold_data_sets (
        id INTEGER PRIMARY KEY, template TEXT NOT NULL, file TEXT NOT NULL,
        "rows" BIGINT NOT NULL, rejected BIGINT NOT NULL, loaded_at TEXT NOT NULL,
        state TEXT NOT NULL, sha256 TEXT NOT NULL
    )""",
    "CREATE INDEX fanfold_data_sets_content ON fanfold_data_sets (sha256)",
)


class DataSet(msgspec.Struct):
    """One file that was loaded."""

    id: int
    template: str
    file: str
    rows: int
    rejected: int  #: the rows that failed
    loaded_at: str  #: ISO 8601, in UTC
    state: str  #: "loaded", "deleted", or "replaced" by a load that truncates


def staging_table(data_set_id: int) -> str:
    """The table that holds a data set's rows. Its name needs no quotes."""
    return f"fanfold_staging_{data_set_id:d}"


@contextmanager
def opened(database: Database) -> Iterator[Catalog]:
    """A database's catalog. A fault of the database is raised as a SinkError."""
    if database.held is not None or database.backend not in ("sqlite", "postgresql"):
        raise UsageError("Give the URL of an SQLite or a PostgreSQL database, or its engine.")
    with database.blamed(SinkError, database.name), database.connect() as connection:
        yield Catalog(connection, database.name)


class Catalog:
    """Read it at any time, and change it inside `transaction`."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self.backend = connection.dialect.name

    def _run(self, statement: str, **values: Any) -> Any:
        from sqlalchemy import text

        return self.connection.execute(text(statement), values)

    def _has(self, table: str) -> bool:
        if self.backend == "sqlite":
            return bool(self._run("SELECT 1 FROM pragma_table_info(:name)", name=table).first())
        return self._run("SELECT to_regclass(:name)", name=quote(table)).scalar() is not None

    def _exists(self) -> bool:
        """Whether there are bookkeeping tables. Refuses those of a format that is not known."""
        if not self._has("fanfold_ingest_format"):
            return False
        version = self._run("SELECT max(version) FROM fanfold_ingest_format").scalar()
        if version != VERSION:
            raise SinkError(
                f"The data sets of {self.name} are kept in format {version}, and this Fanfold "
                f"knows only format {VERSION}. Nothing was changed. Upgrade Fanfold."
            )
        return True

    @contextmanager
    def transaction(self, *, commit: bool = True) -> Iterator[None]:
        """Hold the lock, with the bookkeeping tables in place. It is all kept, or none of it."""
        try:
            self._lock()
            for statement in () if self._exists() else _TABLES:
                self._run(statement)
            yield
            if commit:
                self.connection.commit()
            else:
                self._check_deferred()
        finally:
            self.connection.rollback()

    def _lock(self) -> None:
        started, told = time.monotonic(), False
        while not self._try_lock():
            self.connection.rollback()
            waited = time.monotonic() - started
            if waited > _PATIENCE:
                raise SinkError(f"{self.name} has been busy for {_PATIENCE} s. Try again later.")
            if waited > 2 and not told:
                told = True
                logging.getLogger("fanfold").warning("Waiting for another writer of %s", self.name)
            time.sleep(0.05)

    def _try_lock(self) -> bool:
        raw: Any = self.connection.connection.driver_connection
        if not self.connection.in_transaction():
            self.connection.begin()
        if self.backend == "postgresql":
            if raw.autocommit:
                raw.execute("BEGIN")
            return bool(self._run(f"SELECT pg_try_advisory_xact_lock({_LOCK})").scalar())
        (patience,) = raw.execute("PRAGMA busy_timeout").fetchone()
        raw.execute("PRAGMA busy_timeout = 0")  # SQLite's own wait is deaf to Ctrl-C
        try:
            if not raw.in_transaction:
                raw.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        finally:
            raw.execute(f"PRAGMA busy_timeout = {patience}")
        return bool(raw.in_transaction)

    def _check_deferred(self) -> None:
        """Fail as a commit would."""
        if self.backend == "postgresql":
            self._run("SET CONSTRAINTS ALL IMMEDIATE")
        elif broken := self._run(
            "SELECT name FROM sqlite_master, pragma_foreign_key_check(name)"
            " WHERE type = 'table' AND sql LIKE '%DEFERRED%'"
        ).first():
            raise SinkError(f"{self.name}: FOREIGN KEY constraint failed in {broken[0]}")

    def data_sets(self, **equal: object) -> list[DataSet]:
        """The data sets, oldest first, that have these values."""
        if not self._exists():
            return []
        names = ", ".join(map(quote, DataSet.__struct_fields__))
        where = " AND ".join(f"{name} = :{name}" for name in equal) or "TRUE"
        query = f"SELECT {names} FROM fanfold_data_sets WHERE {where} ORDER BY id"
        return [DataSet(*row) for row in self._run(query, **equal)]

    def add(self, template: str, file: str, sha256: str) -> DataSet:
        """Enter a data set, under a number that no other has had."""
        number = self._run("SELECT coalesce(max(id), 0) + 1 FROM fanfold_data_sets").scalar()
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        file = file.encode(errors="backslashreplace").decode()
        data_set = DataSet(number, template, file, 0, 0, now, "loaded")
        self._run(
            "INSERT INTO fanfold_data_sets VALUES"
            " (:id, :template, :file, :rows, :rejected, :loaded_at, :state, :sha256)",
            **msgspec.structs.asdict(data_set),
            sha256=sha256,
        )
        return data_set

    def update(self, data_set: DataSet) -> None:
        """Store its counts and its state. One that is no longer loaded loses its staging table."""
        self._run(
            'UPDATE fanfold_data_sets SET "rows" = :rows, rejected = :rejected, state = :state'
            " WHERE id = :id",
            **msgspec.structs.asdict(data_set),
        )
        if data_set.state != "loaded":
            self._run(f"DROP TABLE IF EXISTS {staging_table(data_set.id)}")

    def empty(self, table: str) -> None:
        """Delete a table's rows, if it exists."""
        if self._has(table):
            self._run(f"DELETE FROM {quote_in_query(table)}")
