"""`reduce`, `flatten_window` and `fill_down_by`: functions that see rows beside earlier ones."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, islice, pairwise
from types import AsyncGeneratorType, CoroutineType
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.access import returns_only_none
from fanfold.engine.batch import EMPTY, Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.detaching import to_hold
from fanfold.engine.errors import UsageError, blame, brief
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step, check_function, check_names, function_name, is_async
from fanfold.steps.guarded import each_row, guarded, timed
from fanfold.steps.keys import key_column

_PIECE = 512  # rows
_WAITING = CoroutineType, AsyncGeneratorType
_NO_ROWS = Reject("the function returned no rows for this row's window", Category.IGNORE_ROW)


class _Stateful(Step):
    per_row = True

    def __init__(self, verb: str, function: Callable[..., Any], result: str) -> None:
        check_function(verb, function)
        name = function_name(function)
        if returns_only_none(function):
            raise UsageError(f"{verb}: {name} can only return None. It must return {result}.")
        self.function, self.label = function, f"{verb}({name})"

    def how(self) -> str:
        return "row by row, with every column"


class Reduce(_Stateful):
    """Holds one value."""

    remembers = True

    def __init__(self, function: Callable[[Any, Row], Any], initial: Any) -> None:
        super().__init__("reduce", function, "the new total")
        self.initial = initial

    def bind(self, schema: Schema, context: Context) -> Schema:
        return Schema()

    def open(self, context: Context) -> None:
        self._call = guarded(self.function, context)
        with blame(UsageError, f"{self.name} needs a copy of its initial value for each run"):
            self._total = copy.deepcopy(self.initial)

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        call, total, verdicts = self._call, self._total, {}
        with timed(ledger):
            for index, row in enumerate(each_row(batch)):
                result = call(total, row)
                if type(result) is Reject:
                    verdicts[index] = result
                else:
                    total = result
        self._total = total
        ledger.reject(self.name, batch, verdicts)
        return EMPTY

    def finish(self) -> list[Batch]:
        total = self._total
        is_row = isinstance(total, Mapping) and all(isinstance(key, str) for key in total)
        return [Batch.made([dict(total) if is_row else {"value": total}], self.name)]


class FlattenWindow(_Stateful):
    """Holds the rows of the window that has not ended yet."""

    def __init__(self, name: str, function: Callable[[list[Row]], Any]) -> None:
        super().__init__("flatten_window", function, "the rows to pass on")
        (self.key,) = check_names("flatten_window", [[name]])
        self.label = f"flatten_window({name})"

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.refuse_in_spread(context)
        self.key = schema.find(self.key, self.name)
        return schema.opened()

    def open(self, context: Context) -> None:
        self._context = context
        self._call = guarded(_listing(self.function), context)
        self._held: list[Batch] = []
        self._last: Any = None

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        keys = key_column(self.column(batch, self.key, ledger))
        pairs = pairwise([self._last if self._held else keys[0], *keys])
        starts = [index for index, (before, key) in enumerate(pairs) if before != key]
        self._last = keys[-1]
        if not starts:
            self._held.append(to_hold(batch))
            return EMPTY
        ended = Batch.concat([*self._held, batch.slice(0, starts[-1])])
        self._held = [batch.slice(starts[-1], len(batch))]
        # A window takes the place, in the flow, of the row that ends it. Only that row is sure to
        # be in this ledger, so only then does a halting limit cut it alike at any block size.
        orders, shift = cols.values(batch.origin.order), len(ended) - starts[-1]
        return self._flatten(ended, {start + shift: orders[start] for start in starts}, ledger)

    def finish(self) -> Iterator[Parcel]:
        if self._held:
            ended, ledger = Batch.concat(self._held), self._context.ledger()
            made = self._flatten(ended, {len(ended): ended.origin.order[-1]}, ledger)
            yield Parcel(made, ledger)

    def _flatten(self, batch: Batch, ends: dict[int, int], ledger: Ledger) -> Batch:
        """`ends` has the index at which each window stops, and the `order` of its rows."""
        rows, call, on_polars = each_row(batch), self._call, batch.on_polars
        pieces: list[Batch] = []
        made: list[Row] = []
        orders: list[int] = []
        parents: list[int] = []
        verdicts: dict[int, Reject] = {}
        with timed(ledger):
            for stop, order in ends.items():
                start = len(orders)
                orders += [order] * (stop - start)
                window = list(islice(rows, stop - start))
                result: Any = call(window.copy()) or _NO_ROWS
                if type(result) is Reject:
                    verdicts |= dict.fromkeys(range(start, stop), result)
                    continue
                indexes = dict(zip(map(id, window), count(start)))
                for identity, row in result:  # a new row gets the line of the window's first
                    parents.append(indexes.get(identity, start))
                    made.append(row)
                if on_polars and len(made) >= _PIECE:
                    pieces.append(_packed(Batch.made(made, self.name)))
                    made = []
        batch = Batch(batch.data, replace(batch.origin, order=orders))
        ledger.reject(self.name, batch, verdicts)
        rest = Batch.made(made, self.name)
        data = Batch.concat([*pieces, _packed(rest)]).data if pieces else made
        return Batch(data, Batch({}, batch.origin).take(parents).origin)


def _packed(batch: Batch) -> Batch:
    """Rows as series where that is exact. It is quick while they are in the processor's cache."""
    if (columns := batch.columns) is None:
        return batch
    return Batch({name: cols.packed(column) for name, column in columns.items()}, batch.origin)


def _listing(function: Callable[[list[Row]], Any]) -> Callable[[list[Row]], Any]:
    """The function with its result read whole, so that a generator's error fails the window."""
    waits = is_async(function)

    async def later(result: Any) -> Any:
        if isinstance(result, AsyncGeneratorType):
            return _listed([row async for row in result])
        return _listed(await result)

    def call(window: list[Row]) -> Any:
        result = function(window)
        return later(result) if waits or type(result) in _WAITING else _listed(result)

    return call


def _listed(result: Any) -> list[tuple[int, Row]] | Reject | None:
    """Each row's identity and a copy of it, as the function may use its dict again."""
    if result is None or type(result) is Reject:
        return result
    if type(result) is dict:
        return [(id(result), result.copy())]
    found = []
    many = type(result) is list or (
        isinstance(result, Iterable) and not isinstance(result, Mapping | str | bytes)
    )
    for row in result if many else [result]:
        if type(row) is not dict and not isinstance(row, Mapping):
            reason = f"the function gave {brief(row)}; return rows, a row, None or ff.reject(...)"
            return row if type(row) is Reject else Reject(reason, Category.SCRIPT_ERROR)
        found.append((id(row), dict(row)))
    return found


class FillDown(_Stateful):
    """Holds the last row that passed."""

    def __init__(self, function: Callable[[Row, Row], Any]) -> None:
        super().__init__("fill_down_by", function, "whether to fill the row")

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.refuse_in_spread(context)
        return schema

    def open(self, context: Context) -> None:
        self._call = guarded(self.function, context)
        self._previous: Row | None = None

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        call, previous, is_empty = self._call, self._previous, cols.is_empty
        fills: dict[int, Row] = {}
        verdicts: dict[int, Reject] = {}
        with timed(ledger):
            for index, row in enumerate(each_row(batch)):
                answer = previous is not None and call(row, previous)
                if type(answer) is Reject:
                    verdicts[index] = answer
                    continue
                if answer and previous:
                    fill = {
                        name: value
                        for name, value in previous.items()
                        if (type(cell := row.get(name)) is not str or not cell)
                        and is_empty(cell)
                        and not is_empty(value)
                    }
                    if fill:
                        fills[index] = fill
                        row.update(fill)
                previous = row
        self._previous = previous
        return ledger.sift(self.name, batch, verdicts, _filled(batch, fills) if fills else batch)


def _filled(batch: Batch, fills: dict[int, Row]) -> Batch:
    """The batch with new cells in the rows at these indexes."""
    names = {name for fill in fills.values() for name in fill}
    old = {n: c for n, c in (batch.columns or {}).items() if n in names and cols.is_series(c)}
    if len(old) < len(names):
        rows = batch.rows()
        for index, fill in fills.items():
            rows[index].update(fill)
        return Batch(rows, batch.origin)
    new = {}
    for name, series in old.items():
        cells = {index: fill[name] for index, fill in fills.items() if name in fill}
        new[name] = cols.patch(series, list(cells), list(cells.values()))
    return batch.put(new, exact=True)
