"""`sort`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine import spill
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, check_function, check_names, function_name
from fanfold.steps.base import label
from fanfold.steps.guarded import each_row, guarded, timed
from fanfold.steps.helper import Helper
from fanfold.steps.holding import holds_all_rows, release
from fanfold.steps.keys import empty_as_none
from fanfold.steps.ordering import Ordering, TextWatch
from fanfold.steps.runs import Keyed, Run, merge

if TYPE_CHECKING:
    from concurrent.futures import Future

FAN_IN = 48  #: the most runs that are merged at once
_PAGES = 64  # in the memory that the step may use
_AHEAD = 16  # pages
_MANY = 50_000  # rows, from which Polars is worth its import


class Sort(Step):
    """Holds rows until they fill its memory, then writes them as a sorted run."""

    def __init__(
        self,
        names: Iterable[object],
        descending: bool | Sequence[bool],
        key: Callable[[Any], Any] | None,
        as_text: bool,
    ) -> None:
        self.names = check_names("sort", names, required=key is None)
        width = len(self.names) or 1
        flags = descending if isinstance(descending, list | tuple) else [descending] * width
        if len(flags) != width or not all(type(flag) is bool for flag in flags):
            raise UsageError(
                f"sort: descending must be True, False or a list of {width} of them, one for "
                f"each key, not {brief(descending)}."
            )
        if key is not None:
            check_function("sort(key=)", key)
        self.descending, self.key = tuple(map(bool, flags)), key
        self.per_row, self.watched = key is not None, key is None and not as_text
        self.label = label("sort", self.names or [function_name(key or str)])

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.refuse_in_spread(context)
        holds_all_rows(context)
        self.names = tuple(schema.find(name, self.name) for name in self.names)
        return schema

    def how(self) -> str:
        return "on columns, with its keys made row by row" if self.key else "on columns"

    def describe(self, schema: Schema) -> About:
        cells: list[Any] = [["col", name] for name in self.names] or [["unknown"]]
        keys = [["call", cell] if self.key else cell for cell in cells]
        pairs = list(map(list, zip(keys, self.descending, strict=True)))
        return {"op": "sort", "keys": pairs, "function": self.key}

    def open(self, context: Context) -> None:
        self._context = context
        self._ordering = Ordering(self.name, self.names or ("the key",), self.descending)
        self._call = self.key and guarded(self.key, context)
        self._examples: list[dict[type, Any]] = [{} for _ in self.descending]
        self._watches = [TextWatch(self.name, name) for name in self.names if self.watched]
        self._held: list[Keyed] = []
        # A run of each level is FAN_IN runs of the one before.
        self._levels: dict[int, list[Run]] = {}
        self._files = context.cleanup.enter_context(ExitStack())  # closed after the helper ends
        # It sorts and spills while the run reads, and merges while the run writes.
        self._helper = Helper("sort", context)
        self._spilling: Future[None] | None = None
        self._used = self._bytes = self._rows = 0

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        keys = [empty_as_none(self.column(batch, name, ledger), nan=True) for name in self.names]
        rows = self._by_function(batch, keys, ledger) if self.key else Keyed(batch, keys)
        for watch, key in zip(self._watches, keys, strict=False):
            watch.take(key)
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
            self._settle()
            held, self._held, self._used = self._held, [], 0
            page = self._page
            self._spilling = self._helper.start(lambda: self._spill(self._sorted(held, page), page))

    @property
    def _page(self) -> int:
        return max(1, spill.MEMORY * self._rows // (_PAGES * self._bytes))

    def _settle(self) -> None:
        """Wait until the last run is in its file."""
        if self._spilling is not None:
            self._spilling.result()

    def _sorted(self, held: list[Keyed], page: int) -> Run:
        rows = Keyed.concat(held)
        held.clear()
        order = self._ordering.indexes(rows.keys)
        firsts = cols.Selection(order[::page], mask=False)
        heads = zip(*(cols.values(firsts.of(key)) for key in rows.keys), strict=True)
        return Run(rows.pages(order, page), list(map(list, heads)))

    def _spill(self, run: Run, page: int) -> None:
        pages = run.pages
        for level in count():
            runs = self._levels.setdefault(level, [])
            runs.append(Run.spilled(pages, spill.Spool(self.name, self._context, self._files)))
            if len(runs) < FAN_IN:
                return
            self._levels[level], pages = [], merge(runs, self._ordering, page)

    def finish(self) -> Iterator[Parcel]:
        for watch in self._watches:
            watch.check()
        yield from release(self.name, self._in_order(), self._context)

    def _in_order(self) -> Iterator[Batch]:
        last = [self._sorted(self._held, self._page)] if self._held else []
        self._settle()
        runs = [run for level in reversed(self._levels.values()) for run in level]
        pages = last[0].pages if last else ()
        if runs:
            pages = _ahead(merge(runs + last, self._ordering, self._page), self._helper)
        start = 0
        for page in pages:
            yield page.batch.renumbered(start)
            start += len(page.batch)


def _ahead(pages: Iterator[Keyed], helper: Helper) -> Iterator[Keyed]:
    """The pages, each made a little before it is needed."""
    step = partial(next, pages, None)
    coming = deque(helper.start(step) for _ in range(_AHEAD))
    while (page := coming.popleft().result()) is not None:
        coming.append(helper.start(step))
        yield page


def _packed(column: Column) -> Column:
    return column if isinstance(column, Repeat) else cols.packed(column)
