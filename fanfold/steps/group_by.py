"""`group_by`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch, Origin
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, check_names
from fanfold.steps.aggregates import Aggregate
from fanfold.steps.base import label
from fanfold.steps.group_kernel import GroupKernel
from fanfold.steps.holding import holds_all_rows, release
from fanfold.steps.keys import check_seat, covering_seat, row_keys
from fanfold.steps.totals import TOTALS, First, Rows, Total

_BATCH = 20_000  # groups that leave together


class GroupBy(Step):
    """Numbers the groups as they appear. A group's row has the origin of its first row."""

    remembers = True

    def __init__(self, names: Iterable[object], aggregates: Mapping[str, Aggregate]) -> None:
        self.names = check_names("group_by", names, required=not aggregates)
        for name, aggregate in aggregates.items():
            if not isinstance(aggregate, Aggregate):
                raise UsageError(
                    f"group_by: {name}= takes an aggregate, such as ff.count() or "
                    f'ff.sum("qty"), not {brief(aggregate)}.'
                )
        self.aggregates, self.label = dict(aggregates), label("group_by", self.names)

    def bind(self, schema: Schema, context: Context) -> Schema:
        found = (schema.target(schema.find(name, self.name)) for name in self.names)
        self.names = tuple(dict.fromkeys(found))
        if not self.names:
            self.refuse_in_spread(context)
        self._seat = covering_seat(self, self.names, context)
        holds_all_rows(context)
        self._inputs = {name: name for name in self.names}
        for name in self.aggregates or ["rows"]:
            if name in self.names:
                raise UsageError(f"{self.name}: {name} would be both a key and a result.")
        for name, aggregate in self.aggregates.items():
            if aggregate.column is not None:
                self._inputs[name] = schema.find(aggregate.column, self.name)
        return Schema((*self.names, *(self.aggregates or ["rows"])), open=False)

    def how(self) -> str:
        return "on columns" if self.aggregates else "row by row, with every column"

    def use(self) -> Use | None:
        return Use(tuple(self._inputs.values()), drops=True) if self.aggregates else None

    def describe(self, schema: Schema) -> About:
        values: dict[str, Any] = {
            name: [aggregate.kind, *([["col", self._inputs[name]]] if name in self._inputs else [])]
            for name, aggregate in self.aggregates.items()
        }
        rows = {"rows": ["call", ["unknown"]]}
        return {"op": "group", "columns": self.names, "values": values or rows}

    def open(self, context: Context) -> None:
        self._context = context
        self._numbers: defaultdict[Hashable, int] = defaultdict(count().__next__)
        self._origins: tuple[list[int], list[Any], list[Any]] = ([], [], [])
        self._totals: dict[str, Total] = {name: First(self.name, name) for name in self.names}
        for name, aggregate in self.aggregates.items():
            self._totals[name] = TOTALS[aggregate.kind](self.name, self._inputs.get(name, ""))
        if not self.aggregates:
            self._totals["rows"] = Rows(self.name, "")
        kinds = dict.fromkeys(self.names, "key") | {n: a.kind for n, a in self.aggregates.items()}
        self._kernel = GroupKernel(kinds) if self.aggregates else None

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        columns = {c: self.column(batch, c, ledger) for c in dict.fromkeys(self._inputs.values())}
        cells = {n: self._totals[n].cells(columns[c]) for n, c in self._inputs.items()}
        verdicts: dict[int, Reject] = {}
        for name in cells:
            verdicts = self._totals[name].check(cells[name]) | verdicts
        if verdicts:  # a row counts in all of its group's aggregates or in none
            cells = Batch(cells, batch.origin).without(verdicts.keys()).columns or {}
            batch = ledger.sift(self.name, batch, verdicts)
        if not len(batch):
            return EMPTY
        if self._kernel is not None:
            if batch.on_polars and self._kernel.add(cells, batch.origin):
                return EMPTY
            self._leave_kernel()
        self._add(batch, cells)
        return EMPTY

    def _from_kernel(self) -> Origin | None:
        """Move the kernel's groups, if it has any, to the totals."""
        kernel, self._kernel = self._kernel, None
        if kernel is None or (groups := kernel.groups()) is None:
            return None
        found, origin = groups
        check_seat(self, Batch({name: found[name][0] for name in self.names}, origin), self._seat)
        for name, total in self._totals.items():
            total.resume(*found[name])
        return origin

    def _leave_kernel(self) -> None:
        """Go on in Python, from where the kernel has got to."""
        if (origin := self._from_kernel()) is not None:
            keys = row_keys(
                [self._totals[name].results() for name in self.names], len(origin.order)
            )
            for key in keys:
                self._numbers[key]  # which numbers it
            self._hold_origin(origin)
            for total in self._totals.values():
                total.thaw()

    def _hold_origin(self, origin: Origin) -> None:
        columns = origin.order, origin.line, origin.source
        for held, column in zip(self._origins, columns, strict=True):
            held += cols.values(column)

    def _add(self, batch: Batch, cells: dict[str, Column]) -> None:
        known = len(self._numbers)
        keys = row_keys([cells[name] for name in self.names], len(batch))
        groups = list(map(self._numbers.__getitem__, keys))
        new = range(known, len(self._numbers))
        at = 0
        firsts = cols.Selection([at := groups.index(group, at) for group in new], mask=False).of
        if new:
            if self._seat is not None:
                check_seat(self, batch.each(firsts), self._seat)
            self._hold_origin(Batch({}, batch.origin).each(firsts).origin)
        for name, total in self._totals.items():
            total.grow(len(new))
            if isinstance(total, First):
                total.add(new, firsts(cells[name]) if new else ())
            elif isinstance(total, Rows):
                total.add(groups, batch.rows())
            else:
                total.add(groups, cells.get(name, Repeat(True, len(batch))))

    def finish(self) -> Iterator[Parcel]:
        origin = self._from_kernel() or Origin(*self._origins)
        if not self.names and not len(origin.order):  # the totals of no rows
            origin = Origin.made(self.name, 1)
            for total in self._totals.values():
                total.grow(1)
        self._numbers.clear()
        groups = Batch({name: total.results() for name, total in self._totals.items()}, origin)
        batches = (groups.slice(at, at + _BATCH) for at in range(0, len(groups), _BATCH))
        yield from release(self.name, batches, self._context)
