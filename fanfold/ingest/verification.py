"""Compares two tables, which may be in different databases."""

from __future__ import annotations

import datetime as dt
import json
import math
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import fanfold as ff
from fanfold.connecting import sql
from fanfold.databases.database import Address, Database, quote_in_query
from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError
from fanfold.engine.schema import Schema, fit, fold, suggest
from fanfold.engine.sink import Destination, Writer
from fanfold.ingest.catalog import DATABASE
from fanfold.sinks.text import cell_text

_SHOWN = 10


@dataclass(frozen=True)
class Side:
    """One of the two tables, and what only it has."""

    table: str
    rows: int
    extra_columns: list[str]
    extra_rows: int
    examples: list[Row]  #: the first few of the extra rows


@dataclass(frozen=True)
class Differences:
    """How two tables differ. It is true if they do."""

    first: Side
    second: Side
    columns: list[str]  #: those that both have, with other values

    def __bool__(self) -> bool:
        return any(side.extra_columns or side.extra_rows for side in (self.first, self.second))

    def __str__(self) -> str:
        one, other = self.first, self.second
        if not self:
            return f"{one.table} and {other.table} are the same: {one.rows:,} rows."
        lines = [f"{one.table} ({one.rows:,} rows) and {other.table} ({other.rows:,} rows) differ."]
        lines += [f"Columns whose values differ: {', '.join(self.columns)}"] * bool(self.columns)
        for side in (one, other):
            if side.extra_columns:
                lines.append(f"Columns only in {side.table}: {', '.join(side.extra_columns)}")
            if side.extra_rows:
                lines.append(f"Rows only in {side.table}: {side.extra_rows:,}")
                lines += [f"  {json.dumps(row, ensure_ascii=False)}" for row in side.examples]
        return "\n".join(lines)


def verify(
    table: str,
    other: str,
    *,
    db: Address = DATABASE,
    other_db: Address | None = None,
    exclude: Iterable[str] | str = (),
) -> Differences:
    """Compare two tables' columns, and their rows in any order. A repeated row counts each time."""
    tables = [_Table(db, table), _Table(db if other_db is None else other_db, other)]
    every = [name for each in tables for name in each.columns]
    for name in [exclude] if isinstance(exclude, str) else exclude:
        if fold(name) not in map(fold, every):
            raise UsageError(f"Neither table has a column {name!r}. {suggest(name, every)}")
        for each in tables:
            each.columns = tuple(column for column in each.columns if fold(column) != fold(name))
    left, right = (each.columns for each in tables)
    pairs = {name: fit(name, right) for name in left if fit(name, right) in right}
    if not left and not right:
        raise UsageError("Every column is excluded, so there is nothing to compare.")
    shared = (list(pairs), list(pairs.values()))
    with closing(sqlite3.connect("")) as scratch:  # on disk, and gone when it is closed
        scratch.execute("CREATE TABLE seen (cells TEXT, side INTEGER)")
        tallies = [_Tally(scratch, sign, n) for sign, n in zip((1, -1), shared, strict=True)]
        counts = [
            t.read().save(tally).go().loaded for t, tally in zip(tables, tallies, strict=True)
        ]
        extra, examples = [0, 0], (list[Row](), list[Row]())
        for cells, surplus in scratch.execute(
            "SELECT cells, sum(side) FROM seen GROUP BY cells HAVING sum(side) ORDER BY min(rowid)"
        ):
            n = int(surplus < 0)
            extra[n] += abs(surplus)
            if len(examples[n]) < _SHOWN:
                examples[n].append(dict(zip(shared[n], json.loads(f"[{cells}]"), strict=True)))
    first, second = (
        Side(
            t.name if other_db is None else f"{t.name} in {t.database.name}",
            counts[n],
            [name for name in t.columns if name not in shared[n]],
            extra[n],
            examples[n],
        )
        for n, t in enumerate(tables)
    )
    sums = zip(pairs, tallies[0].sums, tallies[1].sums, strict=True)
    differing = [name for name, a, b in sums if a != b] if counts[0] == counts[1] else []
    return Differences(first, second, differing)


class _Table:
    """A table or view by its name in any letter case, or as schema.table."""

    def __init__(self, address: Address, name: str) -> None:
        self._address, self.name = address, name
        self.database = database = Database(address)
        database.check_exists()
        import sqlalchemy as sa

        with database.blamed(SourceError, database.name), database.connect() as connection:
            inspector = sa.inspect(connection)
            prefix, _, rest = name.partition(".")
            schema = prefix if rest and prefix in inspector.get_schema_names() else None
            names = (*inspector.get_table_names(schema), *inspector.get_view_names(schema))
            if (table := fit(rest if schema else name, names)) not in names:
                raise UsageError(f"{database.name} has no table {name!r}. {suggest(table, names)}")
            self._query = f"SELECT * FROM {quote_in_query(schema, table)}"
            self.columns = tuple(connection.execute(sa.text(f"{self._query} LIMIT 0")).keys())

    def read(self) -> ff.Pipeline:
        return sql(self._address, self._query)


class _Tally(Destination, Writer):
    """Enters each row as text that is equal where the values are, and sums each column's hashes."""

    name = "comparison"

    def __init__(self, scratch: sqlite3.Connection, sign: int, names: Sequence[str]) -> None:
        self._scratch, self._insert = scratch, f"INSERT INTO seen VALUES (?, {sign})"
        self._names, self.sums = names, [0] * len(names)

    def writer(self, schema: Schema, context: Context) -> Writer:
        self._names = [schema.find(name, "verify") for name in self._names]
        return self

    def write(self, batch: Batch, encoded: Any) -> None:
        columns = [_all_spelt(cols.values(batch.filled(name))) for name in self._names]
        self.sums = [old + sum(map(hash, c)) for old, c in zip(self.sums, columns, strict=True)]
        self._scratch.executemany(self._insert, zip(map(",".join, zip(*columns, strict=True))))


def _all_spelt(values: Sequence[Any]) -> list[str]:
    kinds = set(map(type, values))
    if kinds == {str}:
        return list(map(json.encoder.encode_basestring, values))
    if len(kinds - {type(None)}) > 1 or not all(kind.__hash__ for kind in kinds):
        return list(map(_spelt, values))
    return list(map({value: _spelt(value) for value in set(values)}.__getitem__, values))


def _spelt(value: Any) -> str:
    """A value as JSON, alike for the forms in which databases give it: 1, 1.0 and true are one."""
    if type(value) is str:
        return json.encoder.encode_basestring(value)
    if value is None:
        return "null"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return f'"{float(value)}"'
        digits = format(Decimal(str(value)), "f")
        return (digits.rstrip("0").rstrip(".") if "." in digits else digits) if value else "0"
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True, default=cell_text)
    if isinstance(value, dt.datetime):
        return f'"{value.astimezone(dt.UTC) if value.tzinfo else value}"'
    return json.dumps(cell_text(value))
