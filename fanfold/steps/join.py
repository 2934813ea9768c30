"""`join` and `intersect`: steps that look each row's key up in another pipeline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.columns import ABSENT, Column
from fanfold.engine.context import ASKED_INDEX, Context
from fanfold.engine.detaching import to_hold
from fanfold.engine.errors import ColumnError, UsageError, brief, check_choice
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.nesting import Inflow
from fanfold.engine.plan import Plan
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import About, Schema, fit, suggest
from fanfold.engine.step import Step, check_names
from fanfold.steps.base import label
from fanfold.steps.copies import copied
from fanfold.steps.lookup import Table
from fanfold.steps.matching import Comparand

_MOST_ROWS = 50_000  # in a batch that repeated keys make, unless one row alone has more matches

On = str | Sequence[str] | Mapping[str, str]


class _Lookup(Step):
    """Reads the right side before the first row. Inside `spread`, worker 0 reads it for all."""

    takes_cells = False  #: whether it needs more of the right side than the keys

    def __init__(self, verb: str, right: Plan, on: On) -> None:
        self.nested = (right,)
        self.left = check_names(
            f"{verb}(on=)", [list(on) if isinstance(on, Mapping) else on], required=False
        )
        if not self.left:
            raise UsageError(f'{verb} needs a key, as in {verb}(other, on="id").')
        self.right = tuple(on.values()) if isinstance(on, Mapping) else self.left
        for name in self.right:
            check_names(f"{verb}(on=)", [[name]])
        self.label = label(verb, self.left)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.left = tuple(schema.find(name, self.name) for name in self.left)
        source = self.nested[0].source
        seat = context.seat if context.in_worker else None
        mark = _mark(self.nested[0], seat.index) if seat and ASKED_INDEX.get() else None
        self._key = (context.owner, self.name, source and source.name, mark)
        self._common = context.common if seat else {}
        self._inflow: Inflow | None = None
        if context.in_worker and source and source.name == "standard input":
            raise UsageError(f"{self.name}: workers have no standard input. Join before spread.")
        if self._key not in self._common:
            self._inflow = Inflow(self.name, context, goes_on=False)
            context.cleanup.callback(self._inflow.close)
            self._common[self._key] = self._inflow.bind(self.nested[0])
            self._inflow.enrol()
        self._schema: Schema = self._common[self._key]
        side = f"{self.name}, right side"
        self.right = tuple(self._schema.find(name, side) for name in self.right)
        return schema

    def how(self) -> str:
        return f"on columns, holding the right {'side' if self.takes_cells else 'keys'}"

    def describe(self, schema: Schema) -> About:
        on = list(zip(self.left, self.right, strict=True))
        return {"op": "join", "kind": "semi", "on": on}

    def open(self, context: Context) -> None:
        self._samples: list[list[Any]] = []
        if self._inflow is not None:
            self._inflow.open(context)
            context.preludes.append(self._load)

    def _load(self) -> Iterator[Parcel]:
        inflow, self._inflow = self._inflow, None
        if inflow is None:
            return
        batches: list[Batch] = []
        seen: dict[str, None] = {}
        for parcel in inflow.parcels():
            batch = parcel.batch
            seen |= dict.fromkeys(batch.names if len(batch) else ())
            batches.append(to_hold(batch if self.takes_cells else batch.rekey(self._keys_only)))
            yield Parcel(EMPTY, parcel.ledger)
        rows = Batch.concat(batches)
        del batches
        keys = [rows.get(name) for name in self.right]
        for name, key in zip(self.right, keys, strict=True):
            if len(rows) and not cols.is_series(key) and all(cell is ABSENT for cell in key):
                hint = suggest(name, seen)
                raise ColumnError(f"{self.name}: the right side has no column {name!r}. {hint}")
        names = self._besides_keys(rows.names if len(rows) else self._schema.names)
        table = Table(keys, {name: rows.filled(name) for name in names if self.takes_cells})
        self.check(table, rows)
        self._common[self._key, "rows"] = table

    def _keys_only(self, names: tuple[str, ...]) -> dict[str, str]:
        return {name: found for name in self.right if (found := fit(name, names)) in names}

    def _besides_keys(self, names: tuple[str, ...]) -> list[str]:
        keys = self._keys_only(names).values()
        return [name for name in names if name not in keys]

    def check(self, table: Table, rows: Batch) -> None:
        """Refuse a right side that breaks a rule of the step's."""

    def apply(self, batch: Batch, ledger: Ledger) -> Batch | Iterator[Batch | Parcel]:
        if self._inflow is not None:  # no prelude runs in a handler, or in a worker that differs
            for parcel in self._load():
                ledger.absorb(parcel.ledger)
        table: Table = self._common[self._key, "rows"]
        self._samples = self._samples or list(map(_samples, table.keys))
        keys = [self.column(batch, name, ledger) for name in self.left]
        for number, key in enumerate(keys):
            self._check_types(number, _samples(key))
        first = table.find(keys)
        length = table.length
        found = first < length if cols.is_series(first) else [n < length for n in first]
        return self.combine(batch, table, first, found, ledger)

    def _check_types(self, number: int, cells: list[Any]) -> None:
        left, right, others = self.left[number], self.right[number], self._samples[number]
        for cell in cells:
            if not isinstance(cell, str) and any(isinstance(other, str) for other in others):
                if Comparand(others).clashes(type(cell)):
                    text = next(other for other in others if isinstance(other, str))
                    Comparand([cell]).check(text, right, f"{self.name}, right side")
            else:
                Comparand(others).check(cell, left, self.name)

    def combine(
        self, batch: Batch, table: Table, first: Column, found: Column, ledger: Ledger
    ) -> Batch | Iterator[Batch]:
        """The rows to pass on. `found` says which have a match, and `first` where it is."""
        raise NotImplementedError

    def keep(self, batch: Batch, mask: Column, ledger: Ledger, how_many: str = "no") -> Batch:
        """Drop the rows whose flag is False."""
        reason = f"{how_many} row of the right side has this {', '.join(self.left)}"
        return ledger.drop(self.name, batch, mask, Reject(reason, Category.IGNORE_ROW))

    def finish(self) -> Iterable[Batch | Parcel]:
        return self._load()


def _mark(plan: Plan, worker: int) -> bytes | int:
    """Equal in two workers only if they have built the same plan, with the same values in it."""
    import hashlib

    import cloudpickle

    try:
        return hashlib.sha256(cloudpickle.dumps(plan)).digest()
    except Exception:  # it holds a connection or the like, which is this worker's own
        return worker


def _samples(column: Column) -> list[Any]:
    """One filled cell of each type in a column."""
    if cols.is_series(column):
        if not len(column) or not cols.is_empty(column[0]):
            return column[:1].to_list()
        column = column.drop_nulls().unique(maintain_order=True)[:2].to_list()
    kinds = set(map(type, column))
    cells = (
        next((c for c in column if type(c) is k and not cols.is_empty(c)), None) for k in kinds
    )
    return sorted((cell for cell in cells if cell is not None), key=lambda c: type(c).__name__)


class Intersect(_Lookup):
    """Keeps the rows that have a match, or marks them."""

    def __init__(self, right: Plan, on: On, mark: str | None) -> None:
        super().__init__("intersect", right, on)
        if mark is not None and not isinstance(mark, str):
            raise UsageError(f'mark takes a column name, as in mark="known", not {brief(mark)}.')
        self.mark = mark

    def bind(self, schema: Schema, context: Context) -> Schema:
        schema = super().bind(schema, context)
        self.mark = None if self.mark is None else schema.target(self.mark)
        return schema if self.mark is None else schema.plus(self.mark)

    def describe(self, schema: Schema) -> About:
        return super().describe(schema) | {"mark": self.mark}

    def combine(
        self, batch: Batch, table: Table, first: Column, found: Column, ledger: Ledger
    ) -> Batch:
        if self.mark is None:
            return self.keep(batch, found, ledger)
        return batch.put({self.mark: found}, exact=True)


class Join(_Lookup):
    """Adds the cells of each match, in the left side's order and then the right's."""

    def __init__(self, right: Plan, on: On, how: str, suffix: str, validate: str | None) -> None:
        super().__init__("join", right, on)
        check_choice("how", how, ("inner", "left", "anti"))
        if validate is not None:
            check_choice("validate", validate, ("m:1",))
        if not isinstance(suffix, str) or not suffix:
            raise UsageError(f'suffix must be text, such as "_right", not {brief(suffix)}.')
        self.kind, self.suffix, self.validate = how, suffix, validate
        self.takes_cells = how != "anti"

    def bind(self, schema: Schema, context: Context) -> Schema:
        schema = super().bind(schema, context)
        self._known = () if schema.open else schema.names
        if not self.takes_cells:
            return schema
        added = self._new_names(schema.names, self._besides_keys(self._schema.names))
        return (schema.opened() if self._schema.open else schema).plus(*added)

    def describe(self, schema: Schema) -> About:
        return super().describe(schema) | {"kind": self.kind, "suffix": self.suffix}

    def _new_names(self, left: Sequence[str], right: Sequence[str]) -> list[str]:
        """The names of the right side's columns. No cell is lost to another of its name."""
        own = {*left, *self._known}
        taken, names = {*own, *right}, []
        for name in right:
            if name in own:
                while name in taken:
                    name = f"{name}{self.suffix}"
                taken.add(name)
            names.append(name)
        return names

    def check(self, table: Table, rows: Batch) -> None:
        if self.validate and table.repeats:
            numbers, origin = next(iter(table.repeats.values()))[:2], rows.origin
            key = ", ".join(
                f"{name} {brief(column[numbers[0]])}"
                for name, column in zip(self.right, table.keys, strict=True)
            )
            places = " and ".join(f"{origin.source[n]}, line {origin.line[n]}" for n in numbers)
            raise UsageError(
                f'{self.name}: validate="m:1", but the right side has {key} more than once: '
                f"{places}. Add .unique({', '.join(map(repr, self.right))}) to it, or leave out "
                "validate to get a row for each match."
            )

    def combine(
        self, batch: Batch, table: Table, first: Column, found: Column, ledger: Ledger
    ) -> Batch | Iterator[Batch]:
        if self.kind == "anti":
            return self.keep(batch, cols.invert(found), ledger, "a")
        if self.kind == "inner":
            first = cols.Selection(found, mask=True).of(first)
            batch = self.keep(batch, found, ledger)
        if not table.repeats or not len(batch):
            return self._widened(batch, table, first)
        return (
            self._widened(copied(batch.take(left)), table, right)
            for left, right in table.pairs(first, _MOST_ROWS)
        )

    def _widened(self, batch: Batch, table: Table, numbers: Column) -> Batch:
        cells = table.cells(numbers)
        if not cells:
            return batch
        if (columns := batch.columns) is not None:
            names = self._new_names(tuple(columns), table.names)
            return Batch(columns | dict(zip(names, cells.values(), strict=True)), batch.origin)
        rows = batch.rows()
        naming = {keys: self._new_names(keys, table.names) for keys in set(map(tuple, rows))}
        added = zip(*map(cols.values, cells.values()), strict=True)
        for row, values in zip(rows, added, strict=True):
            row.update(zip(naming[tuple(row)], values, strict=True))
        return Batch(rows, batch.origin)
