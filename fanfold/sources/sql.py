"""The source for a database query."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from fanfold.databases.database import Address, Database, quote_in_query
from fanfold.databases.kinds import plain
from fanfold.databases.tables import table_options
from fanfold.databases.transaction import Traffic
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError
from fanfold.engine.glance import refuse_glance
from fanfold.engine.schema import About, Schema
from fanfold.engine.source import Block, Parsed, Reading, ReadyBlock, Source
from fanfold.engine.spill import Spool
from fanfold.sources.header import column_names

if TYPE_CHECKING:
    from sqlalchemy import Connection

_MOST_ROWS = 5_000
_SLICE = 200
_CHANGES = re.compile(
    r"(?i)\b(insert|update|delete|merge|replace\s+into|call|exec|execute|nextval|setval)\b"
)
_PARAMETER = re.compile(r"(?<![:\w\\]):(\w+)\b(?!:)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/""")
_IN = re.compile(r"(?i)\b(not\s+)?in\s+:(\w+)")


class SqlSource(Source):
    """See `fanfold.sql`."""

    kind = "sql"

    def __init__(self, database: Address, query: Any, params: Mapping[str, Any] | None) -> None:
        if params is not None and not isinstance(params, Mapping):
            raise UsageError('params takes names, as in "... where id = :id", {"id": 7}.')
        self.database, self.query, self.params = Database(database), query, dict(params or {})
        self.name = self.database.name

    def describe(self) -> About:
        return {"dataset": f"({' '.join(str(self.query).split())}) in {self.name}"}

    def open(self, context: Context) -> Reading:
        self.database.check_exists()
        if _CHANGES.search(str(self.query)):
            refuse_glance(f"the query on {self.name}", "may change the database")
        held = self.database.held
        idle = held is not None and not held.in_transaction()
        query = _Query(self, context)
        if idle and not context.settings.preview:
            query.drain()  # its rollback must not come after what the caller writes meanwhile
        traffic = Traffic.on(self.database, context)
        traffic.queries.append(query.drain)
        if traffic.exclusive:
            traffic.clear()
        return Reading(self._blocks(query, context), Schema(query.names, open=False))

    def _blocks(self, query: _Query, context: Context) -> Generator[Block]:
        line = 1
        while columns := query.next():
            start, count = 0, len(columns[0])
            while start < count:
                fitting = max(context.pace.least_rows, context.pace.size // query.row_bytes)
                stop = min(count, start + fitting)
                span = stop - start
                part = columns if span == count else [column[start:stop] for column in columns]
                parsed = Parsed(dict(zip(query.names, part, strict=True)), range(line, line + span))
                weight = span * query.row_bytes
                yield ReadyBlock(source=self.name, span=span, weight=weight, parsed=parsed)
                start, line = stop, line + span


class _Query:
    """A running query, whose rows come from the server a part at a time."""

    def __init__(self, source: SqlSource, context: Context) -> None:
        self._source, self._context = source, context
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._readers: dict[int, Callable[[Any], Any]] = {}
        self._count, self.row_bytes = 16, 64
        context.cleanup.callback(self._close)
        with source.database.blamed(SourceError, f"Could not read {source.name}"):
            connection = self._stack.enter_context(source.database.connect())
            if not connection.in_transaction():
                self._stack.callback(connection.rollback)
            self._raw: Any = connection.connection.driver_connection
            self._is_sqlite = connection.dialect.driver == "pysqlite"
            options = {"stream_results": self._can_stream(connection), "max_row_buffer": 1000}
            statement, params = self._statement(connection)
            with self._waiting():
                self._result = connection.execute(statement, params, execution_options=options)
            self._stack.callback(self._result.close)
            if not self._result.returns_rows:
                raise SourceError(f"The query on {source.name} gives no rows. Give a SELECT.")
        # SQLAlchemy does nothing for such a query's rows but wrap them, which takes time.
        direct = self._is_sqlite and isinstance(source.query, str)
        self._rows: Any = self._result.cursor if direct else self._result
        self.names = tuple(column_names(list(self._result.keys())))
        self._parts: Iterator[list[list[Any]]] = self._fetch()

    def _can_stream(self, connection: Connection) -> bool:
        """PostgreSQL has cursors only in a transaction."""
        if connection.dialect.name != "postgresql" or not getattr(self._raw, "autocommit", False):
            return True
        if self._source.database.held is None:
            connection.execution_options(isolation_level="READ COMMITTED")
        return self._source.database.held is None

    def _waiting(self) -> AbstractContextManager[None]:
        if not self._is_sqlite or threading.current_thread() is not threading.main_thread():
            return nullcontext()
        from fanfold.databases.sqlite import interruptible

        return interruptible(self._raw)

    def _statement(self, connection: Connection) -> tuple[Any, dict[str, Any]]:
        import sqlalchemy as sa

        query, params = self._source.query, self._source.params
        if not isinstance(query, str):
            return query, params
        params = {name: plain(value) for name, value in params.items()}
        query = _QUOTED.sub(lambda quoted: _inert(quoted[0], params), query)
        if connection.dialect.name == "postgresql":
            query = _IN.sub(lambda test: _in_nothing(test, params), query)
        statement = sa.text(query)
        if self._is_sqlite:
            from fanfold.databases import sqlite

            bind = sqlite.parameter
            params = {
                n: [*map(bind, v)] if isinstance(v, list) else bind(v) for n, v in params.items()
            }
            bare = _PARAMETER.sub("(NULL)", query)  # a view takes no parameters
            declared = sqlite.declared_types(self._raw, bare.replace("\\:", ":"))
            self._readers = {n: r for n, r in enumerate(map(sqlite.reader, declared)) if r}
        lists = {name for name in _PARAMETER.findall(query) if isinstance(params.get(name), list)}
        return statement.bindparams(*(sa.bindparam(n, expanding=True) for n in lists)), params

    def _fetch(self) -> Iterator[list[list[Any]]]:
        source = self._source
        with source.database.blamed(SourceError, f"Could not read {source.name}"):
            while (columns := self._columns())[0]:
                for number, read in self._readers.items():
                    columns[number] = list(map(read, columns[number]))
                self.row_bytes = _row_bytes(columns)
                fitting = self._context.pace.largest // self.row_bytes
                self._count = max(1, min(_MOST_ROWS, fitting, 8 * self._count))
                yield columns
            self._stack.close()

    def _columns(self) -> list[list[Any]]:
        """Few row objects live at once: many would set the garbage collector walking everything."""
        columns: list[list[Any]] = [[] for _ in self.names]
        while len(columns[0]) < self._count:
            with self._waiting():
                rows = self._rows.fetchmany(min(self._count, _SLICE))
            if not rows:
                break
            for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
                column += cells
            del rows
        return columns

    def next(self) -> list[list[Any]] | None:
        """The columns of some more rows."""
        with self._lock:
            return next(self._parts, None)

    def drain(self) -> None:
        """Move the remaining rows to disk, and let the connection go."""
        with self._lock:
            spool = Spool[list[list[Any]]](self._source.name, self._context, self._context.cleanup)
            for part in self._parts:
                spool.append(part)
            self._parts = iter(spool)

    def _close(self) -> None:
        # The producer waits for the database. A cancel would spoil a caller's transaction.
        if self._lock.locked() and self._source.database.held is None:
            with suppress(Exception):
                self._raw.interrupt() if self._is_sqlite else self._raw.cancel()
        if self._lock.acquire(timeout=0.5):
            with suppress(Exception):  # the connection may be lost
                self._stack.close()
            self._lock.release()


def _inert(quoted: str, params: Mapping[str, Any]) -> str:
    """SQLAlchemy sees parameters in quotes and comments too, as in '{"a":1}'."""
    return _PARAMETER.sub(lambda found: "\\" * (found[1] not in params) + found[0], quoted)


def _in_nothing(test: re.Match[str], params: Mapping[str, Any]) -> str:
    """SQLAlchemy's empty list is one of integers, which PostgreSQL compares with nothing else."""
    if params.get(test[2]) != []:
        return test[0]
    return "<> ALL('{}')" if test[1] else "= ANY('{}')"


def _row_bytes(columns: Sequence[Sequence[Any]]) -> int:
    samples = [column[:: 1 + len(column) // 16] for column in columns]
    return 8 + sum(sum(map(sys.getsizeof, sample)) for sample in samples) // len(samples[0])


def table_source(location: str) -> SqlSource:
    """The source for every row of the table that a URL names."""
    found = table_options(location)
    name = quote_in_query(found.get("schema"), found["table"])
    return SqlSource(found["database"], f"SELECT * FROM {name}", None)
