"""`sort`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step, check_function, check_names, function_name
from fanfold.steps import spill
from fanfold.steps.base import label
from fanfold.steps.guarded import each_row, guarded, timed
from fanfold.steps.holding import holds_all_rows, release
from fanfold.steps.keys import empty_as_none
from fanfold.steps.ordering import Ordering
from fanfold.steps.runs import Keyed, Run, merge

FAN_IN = 48  #: the most runs that are merged at once
_PAGES = 64  # in the memory that the step may use
_MANY = 50_000  # rows, from which Polars is worth its import


class Sort(Step):
    """Holds rows until they fill its memory, then writes them as a sorted run."""

    def __init__(
        self,
        names: Iterable[object],
        descending: bool | Sequence[bool],
        key: Callable[[Any], Any] | None,
    ) -> None:
        self.names = check_names("sort", names, required=key is None)
        count = len(self.names) or 1
        flags = descending if isinstance(descending, list | tuple) else [descending] * count
        if len(flags) != count or not all(type(flag) is bool for flag in flags):
            raise UsageError(
                f"sort: descending must be True, False or a list of {count} of them, one for "
                f"each key, not {brief(descending)}."
            )
        if key is not None:
            check_function("sort(key=)", key)
        self.descending, self.key = tuple(map(bool, flags)), key
        self.per_row = key is not None
        self.label = label("sort", self.names or [function_name(key or str)])

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.refuse_in_spread(context)
        holds_all_rows(context)
        self.names = tuple(schema.find(name, self.name) for name in self.names)
        return schema

    def how(self) -> str:
        return "on columns, with its keys made row by row" if self.key else "on columns"

    def open(self, context: Context) -> None:
        self._context = context
        self._ordering = Ordering(self.name, self.names or ("the key",), self.descending)
        self._call = self.key and guarded(self.key, context)
        self._examples: list[dict[type, Any]] = [{} for _ in self.descending]
        self._held: list[Keyed] = []
        self._levels: list[list[Run]] = []  # a run of each level is FAN_IN runs of the one before
        self._used = self._bytes = self._rows = 0

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        keys = [empty_as_none(self.column(batch, name, ledger), nan=True) for name in self.names]
        rows = self._by_function(batch, keys, ledger) if self.key else Keyed(batch, keys)
        if len(rows.batch):
            self._check(rows.keys)
            self._hold(rows, ledger.weight)
        return EMPTY

    def _by_function(self, batch: Batch, cells: list[Column], ledger: Ledger) -> Keyed:
        call: Any = self._call
        with timed(ledger):
            keys = [[None if c is None else call(c) for c in cols.values(col)] for col in cells]
            keys = keys or [list(map(call, each_row(batch)))]
        verdicts = {i: k for key in keys[::-1] for i, k in enumerate(key) if type(k) is Reject}
        if verdicts:
            keys = [[k for index, k in enumerate(key) if index not in verdicts] for key in keys]
        passed = ledger.sift(self.name, batch, verdicts)
        return Keyed(passed, [empty_as_none(key, nan=True) for key in keys])

    def _check(self, keys: list[Column]) -> None:
        """Refuse types that can't be compared as they arrive, even if no tie would bring them
        together: whether one does depends on where the runs end."""
        for number, (key, examples) in enumerate(zip(keys, self._examples, strict=True)):
            cells = key.drop_nulls()[:1].to_list() if cols.is_series(key) else key
            for kind in dict.fromkeys(map(type, cells)):
                if kind not in examples and kind is not type(None):
                    value = next(cell for cell in cells if type(cell) is kind)
                    for example in examples.values():
                        self._ordering.less(number, example, value)
                    examples[kind] = value

    def _hold(self, rows: Keyed, weight: int) -> None:
        batch, keys = rows
        self._rows += len(batch)
        if (batch.on_polars or self._rows > _MANY) and (columns := batch.columns) is not None:
            batch, keys = Batch(columns, batch.origin).each(_packed), list(map(cols.packed, keys))
        size = spill.weigh(batch) + sum(map(spill.weigh_column, keys))
        self._held.append(Keyed(batch, keys))
        self._bytes += size
        self._used += max(size, weight)  # a few rows of a block may keep all its text in memory
        if self._used > spill.MEMORY:
            self._spill(self._sorted().pages, 0)

    @property
    def _page(self) -> int:
        return max(1, spill.MEMORY * self._rows // (_PAGES * self._bytes))

    def _sorted(self) -> Run:
        rows = Keyed.concat(self._held)
        self._held, self._used = [], 0
        order = self._ordering.indexes(rows.keys)
        firsts = cols.Selection(order[:: self._page], mask=False)
        heads = zip(*(cols.values(firsts.of(key)) for key in rows.keys), strict=True)
        return Run(rows.pages(order, self._page), list(map(list, heads)))

    def _spill(self, pages: Iterable[Keyed], level: int) -> None:
        if level == len(self._levels):
            self._levels.append([])
        runs = self._levels[level]
        runs.append(Run.spilled(pages, spill.Spool(self.name, self._context)))
        if len(runs) == FAN_IN:
            self._levels[level] = []
            self._spill(merge(runs, self._ordering, self._page), level + 1)

    def finish(self) -> Iterator[Parcel]:
        return release(self._in_order(), self._context)

    def _in_order(self) -> Iterator[Batch]:
        runs = [run for level in reversed(self._levels) for run in level]
        last = [self._sorted()] if self._held else []
        pages = merge(runs + last, self._ordering, self._page) if runs else ()
        start = 0
        for page in last[0].pages if last and not runs else pages:
            yield page.batch.renumbered(start)
            start += len(page.batch)


def _packed(column: Column) -> Column:
    return column if isinstance(column, Repeat) else cols.packed(column)
