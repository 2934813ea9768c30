"""SQLite. It stores only text, numbers and bytes, so a column's declared type tells the rest."""

from __future__ import annotations

import datetime as dt
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import partial
from operator import length_hint
from typing import Any
from uuid import UUID

import msgspec

from fanfold.databases.database import quote
from fanfold.databases.dialect import Dialect, Table, Upsert, listed
from fanfold.databases.kinds import Field, kind_of, plain
from fanfold.databases.texts import DAY_OR_MONTH, THOUSANDS, Doubt
from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.decimals import Decimals
from fanfold.engine.rejections import Category, Reject
from fanfold.sinks.text import cell_text

_TYPES = {
    "text": "TEXT",
    "bool": "BOOLEAN",
    "int": "BIGINT",
    "float": "DOUBLE",
    "decimal": "DECIMAL",
    "date": "DATE",
    "datetime": "DATETIME",
    "instant": "TIMESTAMP",
    "time": "TIME",
    "duration": "DURATION",
    "bytes": "BLOB",
    "uuid": "UUID",
    "json": "JSON",
}
_NUMERIC = ("decimal", "other")
_SPARE = "fanfold_widening"
_NUMBER = r"^\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?\s*$"
_NANOSECONDS = re.compile(r"\.[0-9]{6}0*[1-9]")
_ROUND = "SQLite keeps 15 digits of a number, so round this one, or make its column text or float"
# In a column that is not text, SQLite makes a number of any text that spells one.
_DIGITS = Doubt(
    r"^\s*[-+]?[0-9.]{16}|[0-9.][eE]",
    _ROUND,
    lambda text: re.match(_NUMBER, text) and stored(Decimal(text), "decimal") is None,
)
_CODE = Doubt(
    _NUMBER,
    "SQLite takes a column of type STRING for one of numbers, so declare it TEXT",
    lambda text: not re.fullmatch("0|-?[1-9][0-9]{0,17}", text),
)
_DOUBTS = {
    **{kind: [DAY_OR_MONTH] for kind in ("date", "datetime", "instant")},
    **{kind: [_DIGITS] for kind in _NUMERIC},
    "int": [THOUSANDS, _DIGITS],
    "string": [_CODE],
}


class Sqlite(Dialect):
    """Loads by `executemany`."""

    types = _TYPES
    doubts = _DOUBTS

    @property
    def autocommits(self) -> bool:
        on = self.raw.isolation_level is None or getattr(self.raw, "autocommit", None) is True
        return on and not self.raw.in_transaction

    def begin(self) -> None:
        if not self.raw.in_transaction:  # the driver would begin only at the first INSERT
            self.raw.execute("BEGIN IMMEDIATE")

    def reflect(self, table: Table) -> list[Field]:
        query = "SELECT name, type, dflt_value FROM pragma_table_info(?, ?)"
        return [
            Field(name, _kind(declared.upper()), has_default=default is not None)
            for name, declared, default in self.raw.execute(query, (table.name, table.schema))
        ]

    def type_of(self, column: Field) -> str:
        if column.kind == "decimal" and column.scale:
            return f"DECIMAL(38, {column.scale})"
        return super().type_of(column)

    def retype(self, table: Table, changed: Sequence[Field]) -> None:
        run = self.raw.execute
        if table.created:
            run(f"CREATE TEMP TABLE {_SPARE} AS SELECT * FROM {table.sql}")
            run(f"DROP TABLE {table.sql}")
            self.create(table)
            run(f"INSERT INTO {table.sql} SELECT * FROM {_SPARE}")
            run(f"DROP TABLE {_SPARE}")
            return
        for column in changed:  # the table is the user's, with indexes and triggers to keep
            self.add(table, replace(column, name=_SPARE))
            run(f"UPDATE {table.sql} SET {_SPARE} = {quote(column.name)}")
            run(f"ALTER TABLE {table.sql} DROP COLUMN {quote(column.name)}")
            run(f"ALTER TABLE {table.sql} RENAME COLUMN {_SPARE} TO {quote(column.name)}")

    def store_column(self, column: Column, kind: str, target: Field) -> Column | None:
        if isinstance(column, Decimals):
            # A float holds 15 digits, and a DECIMAL column makes a whole one an integer.
            short = not (column.texts.str.len_bytes() > 15).any()
            return column.texts.cast(float) if short and target.kind in _NUMERIC else None
        if not cols.is_series(column):
            nan = kind == "float" and any(value != value for value in column)  # noqa: PLR0124
            return None if nan or kind == "date" else column
        if kind == "date":
            return column.cast(str)
        if kind == "datetime":
            return column.dt.to_string("%Y-%m-%d %H:%M:%S%.6f").str.strip_suffix(".000000")
        return None if kind == "float" and column.is_nan().any() else column

    def store(self, value: Any, kind: str, target: Field) -> Any:
        if (ready := stored(value, kind)) is not None:
            return ready
        if target.kind == "int":
            raise ValueError("the column holds whole numbers of at most 64 bits")
        if target.kind == "float":
            return float(value)
        if target.kind == "any":
            return str(value)
        # SQLite would round text here, and would sort bytes above every number.
        raise ValueError(f'{_ROUND}, as by types={{{target.name!r}: "text"}}')

    def load(
        self, table: Table, columns: Mapping[str, Column], upsert: Upsert | None
    ) -> dict[int, Reject]:
        statement = (
            f"INSERT INTO {table.sql} AS stored ({listed(columns)}) "
            f"VALUES ({', '.join('?' * len(columns))}) "
            + (upsert.clause(list(columns)) if upsert else "")
        )
        first, *others = map(cols.values, columns.values())
        unread = iter(list(first))  # tells which row the driver had reached
        rows = zip(unread, *others, strict=True)
        refused: dict[int, Reject] = {}
        while True:
            try:
                self.raw.executemany(statement, rows)
                return refused
            except (sqlite3.IntegrityError, sqlite3.DataError, UnicodeEncodeError) as error:
                if not self.raw.in_transaction:  # the table says ON CONFLICT ROLLBACK
                    raise
                refused[len(first) - length_hint(unread) - 1] = _verdict(error)


def _verdict(error: Exception) -> Reject:
    reason = str(error)
    if reason.startswith("NOT NULL"):
        return Reject(reason, Category.MISSING_DATA)
    broken = "constraint" in reason
    return Reject(reason, Category.RUNTIME_ERROR if broken else Category.INVALID_FORMAT)


def _kind(declared: str) -> str:
    """By SQLite's rules of affinity."""
    if "INT" in declared:
        return "int"
    if re.search("CHAR|CLOB|TEXT", declared):
        return "text"
    if declared in ("", "ANY"):
        return "any"
    if declared.startswith("STRING"):
        return "string"
    return "float" if re.search("REAL|FLOA|DOUB", declared) else "other"


def stored(value: Any, kind: str) -> Any:
    """A plain value in one of SQLite's storage classes, or None for a number that none holds."""
    if kind in ("text", "bool", "int", "long", "bytes"):
        return value
    if kind in ("float", "decimal") and Decimal(value).is_nan():
        raise ValueError("SQLite can't hold NaN, so make it None")
    if kind == "float":
        return value
    if kind == "decimal":
        if -(1 << 63) <= value < 1 << 63 and value == int(value):
            return int(value)
        number = float(Decimal(value))
        # SQLite stores a whole float that fits 64 bits as that integer, which has other digits.
        return number if Decimal(repr(number)) == value and abs(number) != 1 << 63 else None
    return value.isoformat(" ") if kind in ("datetime", "instant") else cell_text(value)


def parameter(value: Any) -> Any:
    """A value to bind in a query. A number with too many digits is the nearest float."""
    if (value := plain(value)) is None:
        return None
    ready = stored(value, kind_of(value))
    return float(value) if ready is None else ready


def _decimal(scale: int, value: Any) -> Decimal:
    number = Decimal(value.decode() if isinstance(value, bytes) else str(value))
    exponent = number.as_tuple().exponent
    short = isinstance(exponent, int) and -scale < exponent <= 0
    return Decimal(f"{number:.{scale}f}") if short else number


def _time(kind: type[dt.datetime | dt.time], value: str) -> dt.datetime | dt.time | str:
    """`fromisoformat` would silently drop nanoseconds."""
    return value if _NANOSECONDS.search(value) else kind.fromisoformat(value)


def _date(value: str) -> object:
    return dt.date.fromisoformat(value) if len(value) <= 10 else _time(dt.datetime, value)


_READERS: dict[str, Callable[[Any], Any]] = {
    "BOOLEAN": {0: False, 1: True}.__getitem__,
    "DATE": _date,
    "DATETIME": partial(_time, dt.datetime),
    "TIMESTAMP": partial(_time, dt.datetime),
    "TIME": partial(_time, dt.time),
    "DURATION": partial(msgspec.convert, type=dt.timedelta),
    "UUID": UUID,
    "JSON": msgspec.json.decode,
}


def reader(declared: str) -> Callable[[Any], Any] | None:
    """What restores a value of a column so declared. A value of another form stays as stored."""
    declared = declared.upper()
    decimal = re.fullmatch(r"(?:DECIMAL|NUMERIC) *(?:\(\d+(?:, *(\d\d?))?\))?", declared)
    read = partial(_decimal, int(decimal[1] or 0)) if decimal else _READERS.get(declared)
    if read is None:
        return None

    def restore(value: Any) -> Any:
        try:
            return None if value is None else read(value)
        except ValueError, TypeError, LookupError, ArithmeticError, AttributeError:
            return value

    return restore


def declared_types(raw: Any, query: str) -> list[str]:
    """The declared type of each column of a query that has no parameters.

    The driver tells these only to converters, which are registered for the whole process.
    """
    try:
        raw.execute(f"CREATE TEMP VIEW fanfold_query AS {query}")
    except sqlite3.Error:  # no SELECT, such as a PRAGMA; or wrong, as running it will report
        return []
    try:
        return [row[2] for row in raw.execute("PRAGMA temp.table_info(fanfold_query)")]
    except sqlite3.Error:
        return []
    finally:
        raw.execute("DROP VIEW temp.fanfold_query")


@contextmanager
def interruptible(raw: Any) -> Iterator[None]:
    """Let Ctrl-C end a long query. Python handles signals only while it runs code of its own."""
    raw.set_progress_handler(lambda: False, 200_000)
    try:
        yield
    except Exception as error:
        # The driver swallows what the handler raised, and reports only this.
        if getattr(getattr(error, "orig", error), "sqlite_errorname", "") == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        raise
    finally:
        raw.set_progress_handler(None, 0)
