"""The database sink."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

from fanfold.databases import kinds
from fanfold.databases.database import Address, Database
from fanfold.databases.loader import Loader, Rules
from fanfold.databases.tables import table_options
from fanfold.databases.transaction import Traffic, Transaction
from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, UsageError, check_choice
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import Schema
from fanfold.engine.sink import Destination, Writer
from fanfold.engine.spill import Spool
from fanfold.engine.step import check_names
from fanfold.sinks.text import cell_text


class Sql(Destination):
    """Loads a table of SQLite or PostgreSQL in one transaction, and creates it if it is missing.

    `database` is a URL, or a SQLAlchemy engine or connection. On a connection that is in a
    transaction the run is a savepoint, and you commit. A row that the database refuses is one
    failed row.

    `mode="replace"` first deletes the table's rows, and `"upsert"` updates the row with the same
    `key`, where `keep_on_null` (True, or some columns) lets no None replace a stored value.
    `key` is also a new table's primary key. A new column's type follows its values, unless
    `types` names it. A table that exists gains columns only by `add_columns` or `"replace"`.

    >>> ff.rows([{"id": 1}]).save(Sql("sqlite:///shop.db", "orders")).to_list()
    [{'table': 'orders', 'rows': 1}]
    """

    def __init__(
        self,
        database: Address,
        table: str,
        mode: Literal["append", "replace", "upsert"] = "append",
        key: str | Sequence[str] | None = None,
        *,
        schema: str | None = None,
        types: Mapping[str, str] | None = None,
        add_columns: bool = False,
        keep_on_null: bool | Sequence[str] = False,
    ) -> None:
        check_choice("mode", mode, ("append", "replace", "upsert"))
        for name, kind in (types or {}).items():
            check_choice(f"types[{name!r}]", kind, kinds.NAMES)
        keys = () if key is None else check_names("Sql(key=)", [key])
        if mode == "upsert" and not keys:
            raise UsageError('mode="upsert" needs the columns that find a row, as in key="id".')
        if not isinstance(keep_on_null, bool):
            keep_on_null = check_names("Sql(keep_on_null=)", [keep_on_null], required=False)
        self.database, self.schema, self.table, self.mode = Database(database), schema, table, mode
        self.rules = Rules(
            mode == "upsert",
            keys,
            dict(types or {}),
            add_columns or mode == "replace",
            keep_on_null,
        )
        self.name = f"{f'{schema}.' if schema else ''}{table} in {self.database.name}"

    def writer(self, schema: Schema, context: Context) -> Writer:
        if context.seat is not None or context.in_worker:
            raise UsageError(
                f"Inside spread, each worker would load {self.name} in a transaction of its own. "
                "Save after the spread."
            )
        for name in (*self.rules.key, *self.rules.types):
            schema.find(name, f"Sql({self.table})")
        in_handler = bool(context.last_columns)
        return (_RejectionsWriter if in_handler else _SqlWriter)(self, schema, context)


class _SqlWriter(Writer):
    rejects = True

    def __init__(self, sink: Sql, schema: Schema, context: Context) -> None:
        self._sink, self._names, self._context = sink, schema.names, context
        self._rules, self._rows = sink.rules, 0
        self._transaction: Transaction | None = None

    def _doing(self, what: str) -> AbstractContextManager[None]:
        return self._sink.database.blamed(SinkError, f"Could not {what} {self._sink.name}")

    def _join(self) -> Transaction:
        database = self._sink.database
        traffic = Traffic.on(database, self._context)
        if database.backend == "sqlite" or database.held or self._rules.add_columns:
            traffic.clear()
        self._transaction = traffic.join(database, self._context)
        self.together = names = self._transaction.sinks
        if self._sink.name not in names:
            names.append(self._sink.name)
        return self._transaction

    def open(self) -> None:
        with self._doing("open"):
            transaction = self._join()
            table = transaction.table(self._sink.schema, self._sink.table)
            self._loader = Loader(transaction.dialect, table, self._rules)
            if self._sink.mode == "replace":
                self._loader.empty()

    def write(self, batch: Batch, encoded: Any) -> Mapping[int, Reject]:
        try:
            with self._doing("write to"):
                refused = self._loader.load(batch)
        except SinkError as error:
            if "ON CONFLICT" in str(error):
                error.args = (f"{error}. An upsert needs a primary key or unique index on key=.",)
            raise
        self._rows += len(batch) - len(refused)
        return refused

    def finish(self) -> list[Row]:
        assert self._transaction is not None
        with self._doing("finish"):
            self._loader.ensure(self._names)
            self._transaction.verify()
        return [{"table": self._sink.table, "rows": self._rows}]

    def commit(self) -> None:
        assert self._transaction is not None
        with self._doing("commit"):
            self._transaction.commit()

    def abort(self) -> None:
        if self._transaction is not None:
            self._transaction.abort()


class _RejectionsWriter(_SqlWriter):
    """Loads at the end, as rejections are kept even when the shared transaction is rolled back.

    Values go as text: one column may hold both a converted value and one that would not convert.
    """

    def open(self) -> None:
        types = {"rejection_line": "int"} if "rejection_line" in self._names else {}
        self._rules = dataclasses.replace(
            self._rules, types={**types, **self._rules.types}, add_columns=True
        )
        self._spool = Spool[list[Row]](self._sink.name, self._context, self._context.cleanup)
        with self._doing("open"):
            self._join()

    def write(self, batch: Batch, encoded: Any) -> Mapping[int, Reject]:
        self._spool.append([{k: _text(v) for k, v in row.items()} for row in batch.rows()])
        return {}

    def finish(self) -> list[Row]:
        super().open()
        for rows in self._spool:
            for verdict in super().write(Batch.made(rows, self._sink.name), None).values():
                raise SinkError(f"{self._sink.name} refused a rejection: {verdict.reason}")
        return super().finish()


def _text(value: object) -> str | None:
    """Text that any database holds, as what it could not hold may be why the row is here."""
    if value is None:
        return None
    return cell_text(value).replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def table_sink(location: str) -> Sql:
    """The sink for the table that a URL names."""
    return Sql(**table_options(location, "mode", "key"))
