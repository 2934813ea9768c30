"""The sink that writes each record to several tables: to all of them, or to none."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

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
from fanfold.ingest.targets import (
    Constant,
    Lookup,
    Origin,
    Target,
    needs_all_rows,
    needs_single_rows,
)
from fanfold.ingest.template import BOUND
from fanfold.sinks.sql import Sql

_MOST_PASSES = 8  # over one batch, after which its rows are written one by one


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
        self._singly = needs_single_rows(records.targets)
        self._at_once = needs_all_rows(records.targets)

    def open(self) -> None:
        for writer in self._writers:
            writer.open()
        transaction = Traffic.on(self._records.database, self._context).transaction
        assert transaction is not None
        self._raw = transaction.dialect.raw
        self._tables = [transaction.table(None, target.table) for target in self._records.targets]

    def write(self, batch: Batch, encoded: Any) -> Mapping[int, Reject]:
        with self._records.database.blamed(SinkError, f"Could not write to {self._records.name}"):
            refused = None if self._singly else self._write_whole(batch)
            if refused is None:
                rows = ((n, self._write_whole(batch.slice(n, n + 1))) for n in range(len(batch)))
                refused = {index: verdicts[0] for index, verdicts in rows if verdicts}
        self._written = self._written or len(refused) < len(batch)
        return dict(sorted(refused.items()))

    def _write_whole(self, batch: Batch) -> dict[int, Reject] | None:
        """When a table refuses a row that another has taken, undo all and go on without it.

        Gives None, with nothing written, if each row that is left out lets another fail.
        """
        if len(self._writers) == 1:
            return self._write_one(0, batch)
        barred: dict[int, tuple[int, Reject]] = {}  # with the number of the table that refused
        self._raw.execute("SAVEPOINT fanfold_records")
        shapes = [copy.deepcopy(vars(table)) for table in self._tables]
        result = None
        for _ in count() if self._at_once else range(_MOST_PASSES):
            self._context.check()
            refused = {index: verdict for index, (_, verdict) in barred.items()}
            number, verdicts = self._write_each(batch, refused)
            if not verdicts:
                result = refused
                break
            # What an earlier table refused may have clashed only with a row that now goes.
            first = min(verdicts)
            barred = {
                index: (by, verdict)
                for index, (by, verdict) in barred.items()
                if by >= number or index < first or verdict.category is not Category.RUNTIME_ERROR
            } | {index: (number, verdict) for index, verdict in verdicts.items()}
            self._raw.execute("ROLLBACK TO fanfold_records")
            for table, shape in zip(self._tables, shapes, strict=True):
                vars(table).update(copy.deepcopy(shape))  # the rollback took its new columns too
        self._raw.execute("RELEASE fanfold_records")
        return result

    def _write_each(
        self, batch: Batch, refused: dict[int, Reject]
    ) -> tuple[int, dict[int, Reject]]:
        """Adds to `refused`, up to a later table that refuses rows: gives its number and those."""
        for number in range(len(self._writers)):
            kept = [i for i in range(len(batch)) if i not in refused] if refused else None
            verdicts = self._write_one(number, batch.without(refused.keys()))
            verdicts = {kept[i] if kept else i: verdict for i, verdict in verdicts.items()}
            refused |= verdicts
            if number and verdicts:
                return number, verdicts
        return 0, {}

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
            gone = isinstance(source, str) and source in lacking
            if gone and fit(name, tuple(existing)) in existing:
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
