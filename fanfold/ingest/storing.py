"""The sink that writes each record to several tables: to all of them, or to none."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fanfold.databases.database import Address, Database
from fanfold.databases.sqlite import parameter
from fanfold.databases.transaction import Traffic
from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.columns import ABSENT, Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, brief
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import About, Schema, fit
from fanfold.engine.sink import Destination, Writer
from fanfold.ingest.steps import LACKING, OWN, AsText
from fanfold.ingest.template import BOUND
from fanfold.sinks.sql import Sql


class Constant(NamedTuple):
    """The same value for every row."""

    value: Any


class Lookup(NamedTuple):
    """The one value that a query gives for a column's cell."""

    query: str
    column: str
    required: bool


#: Where a table's column gets its values. Text names a column of the rows.
Origin: TypeAlias = str | Constant | Lookup


@dataclass(frozen=True)
class Target:
    """A table, and what it takes from a row."""

    table: str
    origins: Mapping[str, Origin]
    types: Mapping[str, str]
    key: Sequence[str] = ()
    keep_on_null: bool | Sequence[str] = False
    whole: bool = False  #: whether it also takes each of the record's own fields
    as_text: bool = False  #: whether it takes those as text

    def asks(self, tables: Collection[str]) -> bool:
        """Whether one of its look-ups may read one of these tables."""
        return any(
            re.search(rf"(?<!\w){re.escape(table)}(?!\w)", origin.query, re.IGNORECASE)
            for origin in self.origins.values()
            if isinstance(origin, Lookup)
            for table in tables
        )


class Records(Destination):
    """Writes to the targets in order, each through a `Sql` sink.

    `hidden` names the rows' columns that are no fields of the record.
    """

    def __init__(
        self, database: Address, targets: Sequence[Target], hidden: Collection[str]
    ) -> None:
        self.database, self.targets, self.hidden = Database(database), targets, hidden
        self.sinks = [
            Sql(
                database,
                target.table,
                "upsert" if target.key else "append",
                target.key or None,
                types=target.types,
                add_columns=True,
                keep_on_null=target.keep_on_null,
            )
            for target in targets
        ]
        self.name = ", ".join(target.table for target in targets)

    def describe(self) -> list[About]:
        def expression(column: str, origin: Origin) -> list[Any]:
            if isinstance(origin, Constant):
                return ["param", column, ""]
            return ["col", origin] if isinstance(origin, str) else ["call", ["col", origin.column]]

        found = []
        for sink, target in zip(self.sinks, self.targets, strict=True):
            values = {name: expression(name, origin) for name, origin in target.origins.items()}
            gone = tuple(name for name in self.hidden if target.whole and name not in values)
            steps = [
                {"name": "lookup", "op": "set", "values": values, "only": not target.whole},
                {"op": "remove", "columns": gone},
            ]
            found.append({"dataset": sink.name, "steps": steps})
        return found

    def writer(self, schema: Schema, context: Context) -> Writer:
        return _RecordsWriter(self, schema, context)


class _RecordsWriter(Writer):
    rejects = True

    def __init__(self, records: Records, schema: Schema, context: Context) -> None:
        self._records, self._context, self._written = records, context, False
        fields = tuple(name for name in schema.names if name not in records.hidden)
        self._writers = [
            sink.writer(Schema((*(fields * t.whole), *t.origins), t.whole and schema.open), context)
            for sink, t in zip(records.sinks, records.targets, strict=True)
        ]
        # A look-up in a table that is not yet written must see the records before its own.
        names = [target.table for target in records.targets]
        self._singly = any(target.asks(names[n:]) for n, target in enumerate(records.targets))

    def open(self) -> None:
        for writer in self._writers:
            writer.open()
        transaction = Traffic.on(self._records.database, self._context).transaction
        assert transaction is not None
        self._raw = transaction.dialect.raw
        self._tables = [transaction.table(None, target.table) for target in self._records.targets]

    def write(self, batch: Batch, encoded: Any) -> Mapping[int, Reject]:
        refused: dict[int, Reject] = {}
        size = 1 if self._singly else len(batch)
        with self._records.database.blamed(SinkError, f"Could not write to {self._records.name}"):
            for start in range(0, len(batch), size):
                self._context.check()
                verdicts = self._write_whole(batch.slice(start, start + size))
                refused |= {start + index: verdict for index, verdict in verdicts.items()}
        self._written = self._written or len(refused) < len(batch)
        return dict(sorted(refused.items()))

    def _write_whole(self, batch: Batch) -> dict[int, Reject]:
        """When a table refuses a row that another has taken, undo all and go on without it."""
        if len(self._writers) == 1:
            return self._write_one(0, batch)
        barred: dict[int, Reject] = {}
        self._raw.execute("SAVEPOINT fanfold_records")
        shapes = [copy.deepcopy(vars(table)) for table in self._tables]
        while True:
            refused = dict(barred)
            for number in range(len(self._writers)):
                kept = [i for i in range(len(batch)) if i not in refused] if refused else None
                verdicts = self._write_one(number, batch.without(refused.keys()))
                verdicts = {kept[i] if kept else i: verdict for i, verdict in verdicts.items()}
                refused |= verdicts
                if number and verdicts:
                    barred |= verdicts
                    break
            else:
                self._raw.execute("RELEASE fanfold_records")
                return refused
            self._raw.execute("ROLLBACK TO fanfold_records")
            for table, shape in zip(self._tables, shapes, strict=True):
                vars(table).update(copy.deepcopy(shape))  # the rollback took its new columns too

    def _write_one(self, number: int, batch: Batch) -> dict[int, Reject]:
        if not len(batch):
            return {}
        target, refused = self._records.targets[number], dict[int, Reject]()
        rows = self._rows(target, self._tables[number].fields, batch, refused)
        kept = [i for i in range(len(batch)) if i not in refused] if refused else range(len(batch))
        if kept:
            verdicts = self._writers[number].write(rows.without(refused.keys()), None) or {}
            refused |= {kept[index]: verdict for index, verdict in verdicts.items()}
        return {i: v._replace(reason=f"{target.table}: {v.reason}") for i, v in refused.items()}

    def _rows(
        self, target: Target, existing: Collection[str], batch: Batch, refused: dict[int, Reject]
    ) -> Batch:
        """The rows as one table takes them. Adds those whose look-up fails to `refused`."""
        columns = {name: batch.filled(name) for name in OWN if name in existing}
        for name, origin in target.origins.items():
            if isinstance(origin, Lookup):
                columns[name] = self._look_up(name, origin, batch, refused)
            elif isinstance(origin, Constant):
                columns[name] = Repeat(origin.value, len(batch))
            else:
                columns[name] = batch.filled(origin)
        # What the file has no column for stays as it is stored, or gets the table's default.
        lacking = self._context.shared.get(LACKING, ())
        for name, origin in target.origins.items():
            source = origin.column if isinstance(origin, Lookup) else origin
            known = fit(name, tuple(existing)) in existing
            if known and isinstance(source, str) and source in lacking:
                del columns[name]
        if target.whole:
            hidden = self._records.hidden
            rows = batch.rekey(lambda keys: {key: key for key in keys if key not in hidden})
            if target.as_text:
                rows = _as_text(rows)
            rows = rows.put(columns, exact=True)
        else:
            rows = Batch(columns, batch.origin)
        keep, names = target.keep_on_null, rows.names
        kept = names if keep is True else [fit(name, names) for name in keep or ()]
        return rows.put({name: _emptied(rows.get(name, exact=True)) for name in kept}, exact=True)

    def _look_up(
        self, name: str, lookup: Lookup, batch: Batch, refused: dict[int, Reject]
    ) -> Column:
        database, answers = self._records.database, dict[str, Any]()
        sqlite = database.backend == "sqlite"
        query = BOUND.sub("?1" if sqlite else "$1", lookup.query)
        if sqlite:
            cursor = self._raw.cursor()
        else:
            from psycopg import RawCursor

            cursor = RawCursor(self._raw)

        def ask(value: Any) -> Any:
            if cols.is_empty(value):
                return None
            self._context.check()
            bound = parameter(value) if sqlite else value
            found = cursor.execute(query, [bound]).fetchmany(2)
            if len(found) > 1:
                reason = f"{name}: the look-up finds several rows for {brief(value)}"
                return Reject(reason, Category.RUNTIME_ERROR)
            if not found and lookup.required:
                reason = f"{name}: the look-up finds nothing for {brief(value)}"
                return Reject(reason, Category.MISSING_DATA)
            return found[0][0] if found else None

        column = []
        with database.blamed(SinkError, f"The look-up for {name} failed"):
            for index, value in enumerate(cols.values(batch.filled(lookup.column))):
                if (key := repr(value)) not in answers:
                    answers[key] = ask(value)
                if isinstance(answers[key], Reject):
                    refused.setdefault(index, answers[key])
                column.append(None if index in refused else answers[key])
            cursor.close()
        return column

    def finish(self) -> list[Row]:
        *tables, staging = self._writers
        for writer, target in zip(tables, self._records.targets, strict=False):
            # Made with no rows to show its types, a table would hold text for good.
            if self._written or (target.origins and target.origins.keys() <= target.types.keys()):
                writer.finish()
        staging.finish()
        return []

    def commit(self) -> None:
        for writer in self._writers:
            writer.commit()

    def abort(self) -> None:
        for writer in self._writers:
            writer.abort()


def _as_text(rows: Batch) -> Batch:
    cells = AsText(["any"]).cells
    return rows.put({n: cells(rows.get(n, exact=True))[0] for n in rows.names}, exact=True)


def _emptied(column: Column) -> Column:
    """The column with None for "", which `keep_on_null` must not store either."""
    return [v if v is ABSENT or not cols.is_empty(v) else None for v in cols.values(column)]
