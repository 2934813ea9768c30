"""PostgreSQL, through psycopg 3."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import psycopg
from psycopg import errors
from psycopg.adapt import PyFormat, Transformer

from fanfold.databases.database import quote
from fanfold.databases.dialect import Dialect, Table, Upsert, listed
from fanfold.databases.kinds import Field
from fanfold.databases.texts import (
    DAY,
    DAY_OR_MONTH,
    DECIMAL_COMMA,
    THOUSANDS,
    TIME_OF_DAY,
    ZONE,
    Doubt,
)
from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.decimals import Decimals
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Category, Reject
from fanfold.sinks.text import cell_text, check_microseconds

_TYPES = {
    "text": "text",
    "bool": "bool",
    "int": "int8",
    "float": "float8",
    "decimal": "numeric",
    "date": "date",
    "datetime": "timestamp",
    "instant": "timestamptz",
    "time": "time",
    "duration": "interval",
    "bytes": "bytea",
    "uuid": "uuid",
    "json": "jsonb",
}
_DOUBTS = {
    "int": [THOUSANDS],
    "date": [DAY_OR_MONTH, TIME_OF_DAY],
    "datetime": [DAY_OR_MONTH, ZONE],
    "instant": [DAY_OR_MONTH],
    "time": [DAY, ZONE],
    "money": [DECIMAL_COMMA],
    "name": [Doubt("(?s)^.{16}", "the column holds 63 bytes", lambda t: len(t.encode()) > 63)],
    "char": [Doubt("(?s)..|[^\x00-\x7f]", "the column holds one byte")],
}
_KINDS = {name: kind for kind, name in _TYPES.items()}
_KINDS |= {"cash": "money", "name": "name", "char": "char"}
# A domain has the output function of its base type, such as `int8out` or `date_out`, but not
# its `typelem`.
_COLUMNS = """
    SELECT attname, atthasdef OR attidentity <> '' OR own.typdefault IS NOT NULL,
        own.typoutput::text, own.typcategory, item.typoutput::text, item.typcategory
    FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
    LEFT JOIN pg_type item ON own.typcategory = 'A' AND item.oid = (
        WITH RECURSIVE bases AS (
            SELECT own.typbasetype, own.typelem UNION ALL
            SELECT t.typbasetype, t.typelem FROM bases JOIN pg_type t ON t.oid = bases.typbasetype
        ) SELECT typelem FROM bases WHERE typbasetype = 0
    )
    WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_SHAPE = """
    SELECT attname, atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = to_regclass(%s) ORDER BY attnum
"""
_ROW_ERRORS = (
    psycopg.IntegrityError,
    psycopg.DataError,
    errors.RaiseException,  # from a trigger
    errors.ProgramLimitExceeded,  # too long for an index
    errors.CardinalityViolation,  # two spellings of one key in an upsert
    UnicodeEncodeError,
)
_PARTS = 12  # into which refused rows are cut, to find the ones at fault
_MANY = 100  # rows, for which a faster way pays for its start


class Postgresql(Dialect):
    """Loads by `COPY`. Every value travels as text, which the column's own type reads."""

    types = _TYPES
    doubts = _DOUBTS
    longest_name = 63

    @property
    def autocommits(self) -> bool:
        idle = self.raw.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        return bool(self.raw.autocommit and idle)

    def begin(self) -> None:
        if self.autocommits:
            self.raw.execute("BEGIN")

    def verify(self) -> None:
        self.raw.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def reflect(self, table: Table) -> list[Field]:
        fields = []
        for name, default, *types in self._about(table, _COLUMNS):
            item = _kind(*types[2:]) if types[2] else "other"
            each = None if item in ("other", "array") else Field(name, item)
            fields.append(Field(name, _kind(*types[:2]), has_default=default, item=each))
        return fields

    def _about(self, table: Table, query: str) -> list[tuple[Any, ...]]:
        cursor = psycopg.Cursor(self.raw, row_factory=psycopg.rows.tuple_row)
        return cursor.execute(query, [table.sql]).fetchall()

    def retype(self, table: Table, changed: Sequence[Field]) -> None:
        # By way of text, as a float cast straight to numeric keeps only 15 digits.
        changes = (
            f"ALTER {quote(f.name)} TYPE {self.type_of(f)} "
            f"USING {quote(f.name)}::text::{self.type_of(f)}"
            for f in changed
        )
        self.raw.execute(f"ALTER TABLE {table.sql} {', '.join(changes)}")

    def store_column(self, column: Column, kind: str, target: Field) -> Column | None:
        if isinstance(column, Decimals):
            return column.texts
        # Polars and psycopg spell a bool and a float differently, but mean the same.
        return column if kind not in ("bool", "float") or target.kind == kind else None

    def store(self, value: Any, kind: str, target: Field) -> str:
        if kind in ("datetime", "instant", "duration"):
            check_microseconds(value, "PostgreSQL")
        if kind == "bytes":
            return f"\\x{value.hex()}"
        if kind == "duration":
            return f"{value.days} days +{value.seconds}.{value.microseconds:06} seconds"
        if target.kind == "array" and isinstance(value, list):
            try:
                dumper = Transformer().get_dumper(value, PyFormat.TEXT)
                return bytes(dumper.dump(value) or b"").decode()
            except psycopg.Error as error:  # items of several types, or of one that it lacks
                raise ValueError(error) from None
        return cell_text(value)

    def load(
        self, table: Table, columns: Mapping[str, Column], upsert: Upsert | None
    ) -> dict[int, Reject]:
        refused: dict[int, Reject] = {}
        count = len(next(iter(columns.values())))
        spare = self._spare(table, columns) if upsert and count >= _MANY else None
        pending = [range(count)]
        self.raw.execute("SAVEPOINT fanfold_rows")
        while pending:
            self.check()
            rows = pending.pop()
            try:
                part = {name: column[rows.start : rows.stop] for name, column in columns.items()}
                if upsert:
                    self._upsert(table, part, upsert, spare)
                else:
                    self._copy(table.sql, part)
            except _ROW_ERRORS as error:
                self.raw.execute("ROLLBACK TO fanfold_rows")
                if len(rows) == 1:
                    refused[rows.start] = _verdict(error)
                else:
                    pending += reversed(_parts(rows, error))
            else:
                if pending:
                    self.raw.execute("RELEASE fanfold_rows; SAVEPOINT fanfold_rows")
        self.raw.execute("RELEASE fanfold_rows")
        return refused

    def _copy(self, target: str, columns: Mapping[str, Column]) -> None:
        statement = f"COPY {target} ({listed(columns)}) FROM STDIN"
        if (data := _as_csv(list(columns.values()))) is not None:
            with self.raw.cursor().copy(f"{statement} (FORMAT csv, ENCODING 'UTF8')") as copy:
                copy.write(data)
            return
        with self.raw.cursor().copy(statement) as copy:
            for row in zip(*map(cols.values, columns.values()), strict=True):
                copy.write_row(row)

    def _spare(self, table: Table, names: Collection[str]) -> str:
        """An empty table like this one. Runs share it, as each holds a lock until the commit."""
        shape = (*names, self._about(table, _SHAPE))
        spare = f"fanfold_{hashlib.sha256(repr(shape).encode()).hexdigest()[:32]}"
        self.raw.execute(  # each time, as a rollback to a savepoint may have taken it
            f"CREATE TEMP TABLE IF NOT EXISTS {spare} ON COMMIT DROP AS "
            f"SELECT {listed(names)} FROM {table.sql} WITH NO DATA"
        )
        return spare

    def _upsert(
        self, table: Table, columns: Mapping[str, Column], upsert: Upsert, spare: str | None
    ) -> None:
        start = f"INSERT INTO {table.sql} AS stored ({listed(columns)}) OVERRIDING SYSTEM VALUE"
        end = upsert.clause(list(columns))
        keys = list(zip(*(cols.values(columns[name]) for name in upsert.key), strict=True))
        if spare and len(set(keys)) == len(keys) >= _MANY:
            self._copy(spare, columns)
            self.raw.execute(f"{start} SELECT * FROM {spare} {end}; TRUNCATE {spare}")
            return
        # One statement may not change a row twice.
        marks = ", ".join(f"${n + 1}" for n in range(len(columns)))
        texts = (
            [v if v is None else cell_text(v) for v in cols.values(c)] for c in columns.values()
        )
        rows = zip(*texts, strict=True)
        psycopg.RawCursor(self.raw).executemany(f"{start} VALUES ({marks}) {end}", rows)


def _kind(output: str, family: str) -> str:
    """Of a type with this output function and category."""
    declared = re.sub("_?out$", "", output)
    return _KINDS.get(declared) or {"S": "text", "A": "array"}.get(family, "other")


def _parts(rows: range, error: Exception) -> list[range]:
    """Refused rows in smaller parts. The line that COPY names is only a hint of where to cut."""
    context = error.diag.context if isinstance(error, psycopg.Error) else None
    line = re.search(r"^COPY .*?, \w+ (\d+)", context or "", re.MULTILINE)
    if line and len(rows) < _MANY and 0 <= (at := int(line[1]) - 1) < len(rows):
        return [part for part in (rows[:at], rows[at : at + 1], rows[at + 1 :]) if part]
    size = max(-(-len(rows) // _PARTS), _MANY - 1 if len(rows) >= _MANY else 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _as_csv(columns: Sequence[Column]) -> memoryview | None:
    """The rows as Polars writes them, where that pays. Only a null is unquoted and empty."""
    if len(columns[0]) < _MANY or not any(map(cols.is_series, columns)):
        return None
    series = {str(number): cols.exact_series(column) for number, column in enumerate(columns)}
    if any(each is None for each in series.values()):
        return None
    file = io.BytesIO()
    pl.DataFrame(series).write_csv(file, include_header=False, quote_style="non_numeric")
    return file.getbuffer()


def _verdict(error: Exception) -> Reject:
    if not isinstance(error, psycopg.Error) or not error.diag.message_primary:
        return Reject(str(error), Category.INVALID_FORMAT)
    told = error.diag
    reason = str(told.message_primary)
    if isinstance(error, errors.NotNullViolation):
        return Reject(reason, Category.MISSING_DATA)
    if isinstance(error, psycopg.DataError):
        column = (told.context or "").partition(", column ")[2].partition(': "')[0]
        return Reject(f"{column}: {reason}".removeprefix(": "), Category.INVALID_FORMAT)
    detail = told.message_detail or ""
    return Reject(f"{reason}: {detail}" if "=" in detail[:200] else reason, Category.RUNTIME_ERROR)
