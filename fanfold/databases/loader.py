"""Fits batches to a table, and the table to the batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from typing import Any

from fanfold.databases.dialect import Dialect, Table, Upsert
from fanfold.databases.kinds import Field, kind_of, native_kind, plain, widened
from fanfold.databases.texts import array_items, misread
from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.columns import Column
from fanfold.engine.errors import SinkError, UsageError, brief
from fanfold.engine.rejections import Category, Reject, invalid
from fanfold.engine.schema import fit, suggest
from fanfold.sinks.text import cell_text


@dataclass(frozen=True)
class Rules:
    """The options of `Sql` that say how rows are written."""

    upsert: bool
    key: tuple[str, ...]
    types: Mapping[str, str]
    add_columns: bool
    keep_on_null: tuple[str, ...] | bool


class Loader:
    """What it does for a row depends on the rows before it, never on where a batch ends."""

    def __init__(self, dialect: Dialect, table: Table, rules: Rules) -> None:
        self._dialect, self._table, self._rules = dialect, table, rules
        self._declared = () if table.created else tuple(table.fields)

    def load(self, batch: Batch) -> dict[int, Reject]:
        """Write the rows. Returns those that failed."""
        self._table.loaded = True
        refused: dict[int, Reject] = {}
        for start, part in self._alike(batch):
            refused |= {start + index: verdict for index, verdict in self._load(part).items()}
        return refused

    def empty(self) -> None:
        """Delete the rows from before the run, once for all of the run's sinks."""
        table = self._table
        if table.loaded and not table.emptied:
            raise UsageError(
                f"Replacing {table.name} would delete rows that this run has loaded. Give all "
                "sinks on that table the same mode."
            )
        if table.fields and not table.emptied:
            self._dialect.raw.execute(f"DELETE FROM {table.sql}")
        table.emptied = True

    def ensure(self, names: Sequence[str]) -> None:
        """Make the table, if no row has."""
        if not self._table.fields and (names := names or tuple(self._rules.types)):
            self._shape({name: [] for name in names}, dict.fromkeys(names, ""))

    def _alike(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        """Runs of rows with the same keys, where an absent key is not as good as None."""
        defaults = any(field.has_default for field in self._table.fields.values())
        respelt = self._declared and not set(batch.names) <= set(self._table.fields)
        if batch.columns is not None or not (self._rules.upsert or defaults or respelt):
            yield 0, batch
            return
        start = 0
        for _, run in groupby(map(frozenset, batch.data)):
            stop = start + len(list(run))
            yield start, batch.slice(start, stop)
            start = stop

    def _load(self, batch: Batch) -> dict[int, Reject]:
        columns: dict[str, Column] = {}
        for name in batch.names:
            self._dialect.check_name(name)
            if (target := fit(name, self._declared)) in columns:
                raise SinkError(f"Two keys of a row stand for the column {target!r}. Remove one.")
            columns[target] = batch.filled(name)
        key = [fit(name, tuple(columns)) for name in self._rules.key]
        lacking = [name for name in key if name not in columns]
        if lacking or not columns:
            reason = f"the key {lacking[0]} is empty" if lacking else "the row has no fields"
            return dict.fromkeys(range(len(batch)), Reject(reason, Category.MISSING_DATA))
        kinds = {name: native_kind(column) for name, column in columns.items()}
        columns |= {n: list(map(plain, columns[n])) for n, kind in kinds.items() if kind is None}
        self._shape(columns, kinds)
        refused: dict[int, Reject] = {}
        for name in key:
            for index, value in enumerate(cols.values(columns[name])):
                if value is None or value == "":
                    refused[index] = Reject(f"the key {name} is empty", Category.MISSING_DATA)
        columns = {
            name: self._fitted(column, kinds[name], self._table.fields[name], refused)
            for name, column in columns.items()
        }
        kept: Sequence[int] = range(len(batch))
        if refused:
            kept = [index for index in kept if index not in refused]
            columns = {n: cols.Selection(kept, mask=False).of(c) for n, c in columns.items()}
        if kept:
            verdicts = self._dialect.load(self._table, columns, self._upsert(key, tuple(columns)))
            refused |= {kept[index]: verdict for index, verdict in verdicts.items()}
        return dict(sorted(refused.items()))

    def _upsert(self, key: Sequence[str], names: tuple[str, ...]) -> Upsert | None:
        keep = self._rules.keep_on_null
        kept = names if keep is True else [fit(name, names) for name in keep or ()]
        return Upsert(key, kept) if self._rules.upsert else None

    def _shape(self, columns: Mapping[str, Column], kinds: Mapping[str, str | None]) -> None:
        """Create the table, or add and widen columns, so that it holds these values."""
        table, dialect, rules = self._table, self._dialect, self._rules
        exists, names = bool(table.fields), tuple(columns)
        given = {fit(name, names): kind for name, kind in rules.types.items()}
        changed = []
        for name, column in columns.items():
            field = table.fields.get(name) or Field(name, given.get(name), name not in given)
            if field.inferred:
                before = dialect.type_of(field)
                _learn(field, column, kinds[name])
                if name in table.fields and dialect.type_of(field) != before:
                    changed.append(field)
            if name in table.fields:
                continue
            if self._declared and not rules.add_columns:
                raise SinkError(
                    f"The table {table.name} has no column {name!r}. "
                    f"{suggest(name, self._declared)} Rename or remove the field, or pass "
                    "add_columns=True."
                )
            table.fields[name] = field
            if exists:
                dialect.add(table, field)
        if not exists:
            table.created, table.key = True, tuple(fit(name, names) for name in rules.key)
            dialect.create(table)
        elif changed:
            dialect.retype(table, changed)

    def _fitted(
        self, column: Column, kind: str | None, field: Field, refused: dict[int, Reject]
    ) -> Column:
        """The values as the dialect loads them. Adds the rows that don't fit to `refused`."""
        as_text = field.kind == "text"
        if kind == "" or (kind == "text" and (as_text or field.kind == "any")):
            return column
        if kind and not as_text and field.takes(kind):
            if kind == "text":
                for n, advice in self._misread(column, field).items():
                    refused.setdefault(n, invalid(f"{field.name}: {brief(column[n])}: {advice}"))
                return _blanks_as_none(column)
            if (ready := self._dialect.store_column(column, kind, field)) is not None:
                return ready
        fitted = []
        for index, value in enumerate(cols.values(column)):
            try:
                fitted.append(None if value is None else self._value(value, field))
            except (ValueError, TypeError) as error:
                fitted.append(None)
                refused.setdefault(index, invalid(f"{field.name}: {brief(value)}: {error}"))
        return fitted

    def _value(self, value: Any, field: Field) -> Any:
        if field.kind == "text":
            return cell_text(value)
        kind = kind_of(value)
        if kind == "text" and not value and field.kind != "any":
            return None
        if not field.takes(kind):
            held = "int" if field.kind == "long" else field.kind
            remedy = f', or pass types={{{field.name!r}: "text"}}' if field.inferred else ""
            raise ValueError(f"the column holds {held} values, so convert this one{remedy}")
        if kind in ("text", "object") and (found := self._misread([cell_text(value)], field)):
            raise ValueError(found[0])
        if field.item and isinstance(value, list):
            value = self._items(value, field.item)
        return self._dialect.store(value, kind, field)

    def _items(self, value: Any, item: Field) -> Any:
        """An array's items, each checked and spelt as for a column of their type."""
        if isinstance(value := plain(value), list):
            return [self._items(each, item) for each in value]
        return None if value is None else self._value(value, item)

    def _misread(self, texts: Column, field: Field) -> dict[int, str]:
        doubts = self._dialect.doubts.get(str((field.item or field).kind), ())
        if not (field.item and doubts):
            return misread(texts, doubts)
        found = (misread(array_items(text or ""), doubts) for text in cols.values(texts))
        return {n: advice[min(advice)] for n, advice in enumerate(found) if advice}


def _learn(field: Field, column: Column, kind: str | None) -> None:
    """The first value sets a column's kind. Later ones may only widen it."""
    if kind == "decimal" and field.kind is None:
        field.scale = _scale(next(value for value in column if value is not None))
    if kind:
        field.kind = widened(field.kind, kind)
    elif kind is None and (present := [value for value in column if value is not None]):
        if field.kind is None:
            field.scale = _scale(present[0])
        for each in dict.fromkeys(map(kind_of, present)):
            field.kind = widened(field.kind, "text" if each == "object" else each)


def _scale(value: object) -> int:
    exponent = value.as_tuple().exponent if isinstance(value, Decimal) else 0
    return min(max(-exponent, 0), 38) if isinstance(exponent, int) else 0


def _blanks_as_none(column: Column) -> Column:
    if cols.is_series(column):
        return column.replace("", None)
    return [value or None for value in column]
