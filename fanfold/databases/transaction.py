"""The one transaction that a run's sinks on a database share."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from fanfold.databases.database import Database
from fanfold.databases.dialect import Dialect, Table
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError

if TYPE_CHECKING:
    from sqlalchemy import Connection


class Traffic:
    """What one run does on one database."""

    def __init__(self) -> None:
        self.transaction: Transaction | None = None
        #: For each open query, a function that reads it to its end and so frees its locks.
        self.queries: list[Callable[[], None]] = []
        self.exclusive = False  #: whether an open query would stand in a sink's way

    @staticmethod
    def on(database: Database, context: Context) -> Traffic:
        """The run's own."""
        traffic: Traffic = context.shared.setdefault((Traffic, database.key), Traffic())
        return traffic

    def clear(self) -> None:
        """Get the run's own queries out of the way, from now on."""
        self.exclusive = True
        while self.queries:
            self.queries.pop()()

    def join(self, database: Database, context: Context) -> Transaction:
        """The open transaction, or a new one."""
        if self.transaction is None or not self.transaction.live:
            self.transaction = Transaction(database, context)
        elif self.transaction.held is not database.held:
            raise UsageError(
                f"The sinks on {database.name} share one transaction. If one of them is given a "
                "connection, give all of them that connection."
            )
        return self.transaction


class Transaction:
    """Inside a caller's transaction it is a savepoint, and the caller commits."""

    def __init__(self, database: Database, context: Context) -> None:
        self.held = database.held
        self.sinks: list[str] = []  #: the names of those that have joined
        self._tables: dict[tuple[str | None, str], Table] = {}
        with ExitStack() as stack:
            self._connection = connection = stack.enter_context(database.connect())
            self.dialect = _dialect(connection, context)
            self._ours = not connection.in_transaction() or self.dialect.autocommits
            if not connection.in_transaction():
                connection.begin()
            if self._ours:
                stack.callback(self._roll_back)
            self.dialect.begin()
            self.dialect.raw.execute(f"SAVEPOINT {self.dialect.id}")
            self._stack = stack.pop_all()
        self.live = True

    def table(self, schema: str | None, name: str) -> Table:
        """A table, which all sinks that write it see alike."""
        if (schema, name) not in self._tables:
            self.dialect.check_name(name)
            table = self._tables[schema, name] = Table(schema, name)
            table.fields = {field.name: field for field in self.dialect.reflect(table)}
        return self._tables[schema, name]

    def verify(self) -> None:
        """Fail now, before any sink commits, if a deferred constraint is broken."""
        if self._ours:
            self.dialect.verify()

    def commit(self) -> None:
        """Commit, unless another sink has."""
        if self.live:
            self.dialect.raw.execute(f"RELEASE {self.dialect.id}")
            if self._ours:
                self._connection.commit()
            self.live = False
            self._stack.close()

    def abort(self) -> None:
        """Undo all that the run's sinks did."""
        if self.live:
            self.live = False
            with self._stack:
                if not self._ours:
                    self.dialect.raw.execute(f"ROLLBACK TO {self.dialect.id}")
                    self.dialect.raw.execute(f"RELEASE {self.dialect.id}")

    def _roll_back(self) -> None:
        with suppress(Exception):  # a connection that is lost has been rolled back by the server
            self._connection.rollback()


def _dialect(connection: Connection, context: Context) -> Dialect:
    raw, driver = connection.connection.driver_connection, connection.dialect.driver
    if driver == "pysqlite":
        from fanfold.databases.sqlite import Sqlite

        return Sqlite(raw, context.check)
    if driver == "psycopg":
        from fanfold.databases.postgresql import Postgresql

        return Postgresql(raw, context.check)
    raise UsageError(
        f"Sql writes to sqlite:// and postgresql+psycopg://, not to {connection.dialect.name}+"
        f"{driver}://. For another database, subclass ff.Sink."
    )
