"""The one loop in which neighbouring Python functions run.

A function gets a plain dict. Where `access` proves which keys all of them touch, the dict holds
only those, and only the keys that they may write are taken back into columns.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row, shared_keys
from fanfold.engine.calls import FILTERED, RowCall, as_row
from fanfold.engine.columns import Column
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.ledger import Ledger, Tally
from fanfold.engine.rejections import Reject, raised
from fanfold.engine.step import Step

_CELLS = 8192  # Python objects made at a time: so few stay in the processor's cache
_SAMPLE = 16  # rows of a batch on which each call is timed, to share out the loop's time

#: The row's index, the call's number, its verdict or exception, and the dict that it was given.
_Miss = tuple[int, int, Reject | Exception, Row | None]


class RowLoop(Step):
    """Runs calls row by row: all of them on one row, then all on the next."""

    per_row = True
    counts_itself = True

    def __init__(self, calls: Sequence[RowCall]) -> None:
        self.calls = calls
        self.name = calls[0].name
        accesses = [call.access for call in calls if call.access is not None]
        self._proved = len(accesses) == len(calls)
        self._reads_all = any(access.reads_all for access in accesses)
        self._writes = {key for access in accesses for key in access.writes}
        self._keys = self._writes.union(*(access.reads for access in accesses))
        self._writes.update(call.target for call in calls if call.kind == "field")
        self._shape = tuple((c.kind, c.access is None or bool(c.access.writes)) for c in calls)

    def open(self, context: Context) -> None:
        self._context = context
        self._functions = [call.caller(context) for call in self.calls]

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        started = time.perf_counter()
        columns = batch.data if self._proved and isinstance(batch.data, dict) else None
        if columns is not None and not self._reads_all:
            columns = {name: column for name, column in columns.items() if name in self._keys}
        taken = _Taken(self._writes, columns, batch.on_polars)
        misses: list[_Miss] = []
        spent = [1e-9] * len(self.calls)
        stride = max(32, _CELLS // max(4, len(batch.names if columns is None else columns)))
        sample = _SAMPLE if len(self.calls) > 1 else 0
        edges = [*range(0, sample and 1), *range(sample, len(batch), stride), len(batch)]
        for start, stop in zip(edges, edges[1:], strict=False):
            self._context.check()
            keys = tuple(columns or ())
            if columns is None:
                cells: Any = batch.slice(start, stop).rows()
            else:
                lists = [cols.values(column[start:stop]) for column in columns.values()]
                cells = zip(*lists, strict=True) if lists else [()] * (stop - start)
            loop = _loop(self._shape, None if columns is None else len(keys), start < sample)
            catch = () if self._context.settings.debug else Exception
            targets = [call.target for call in self.calls]
            taken.add(*loop(cells, start, keys, self._functions, targets, misses, spent, catch))
        passed = self._settle(batch, misses, ledger, spent, started, narrow=columns is not None)
        result = taken.into(passed)
        ledger.row_seconds += time.perf_counter() - started
        return result

    def _settle(
        self,
        batch: Batch,
        misses: list[_Miss],
        ledger: Ledger,
        spent: list[float],
        started: float,
        *,
        narrow: bool,
    ) -> Batch:
        """Write each call's rejections and tally. Returns the rows that passed, unchanged."""
        gone: set[int] = set()
        passed, orders = batch, [batch.origin.order]
        for number, call in enumerate(self.calls):
            own = [miss for miss in misses if miss[1] == number]
            if own:
                self._reject(call.name, batch, own, ledger, first=number == 0, narrow=narrow)
                gone.update(miss[0] for miss in own)
                passed = batch.without(gone)
            orders.append(passed.origin.order)
        seconds = (time.perf_counter() - started) / sum(spent)
        for number, call in enumerate(self.calls):
            tally = Tally(call.name, orders[number], orders[number + 1], seconds * spent[number])
            ledger.tallies.append(tally)
        return passed

    def _reject(
        self,
        step: str,
        batch: Batch,
        misses: list[_Miss],
        ledger: Ledger,
        *,
        first: bool,
        narrow: bool,
    ) -> None:
        entered = batch.take([miss[0] for miss in misses])
        names = entered.names
        verdicts = [
            why if isinstance(why, Reject) else raised(why, (*names, *(row or ())))
            for _, _, why, row in misses
        ]
        if not first and any(map(ledger.keeps, {verdict.category for verdict in verdicts})):
            rows = [miss[3] or {} for miss in misses]
            entered = (
                _merged(entered, rows) if narrow else Batch(list(map(dict, rows)), entered.origin)
            )
        ledger.reject(step, entered, dict(enumerate(verdicts)))


class _Whole(dict[str, Any]):
    """Marks a dict that a function returned in place of its row: it needs no other column."""


def _merged(batch: Batch, rows: list[Row]) -> Batch:
    pairs = zip(batch.rows(), rows, strict=True)
    return Batch(
        [dict(row) if type(row) is _Whole else old | row for old, row in pairs], batch.origin
    )


class _Taken:
    """Gathers the loop's output: as the written columns, for as long as all rows are alike."""

    def __init__(self, writes: set[str], given: dict[str, Column] | None, polars: bool) -> None:
        self._writes, self._given, self._polars = writes, given, polars
        self._pieces: list[tuple[int, dict[str, Column] | list[Row]]] = []

    def add(self, rows: list[Row], replaced: list[int]) -> None:
        """Take the rows that passed. Those at the `replaced` indexes are whole new rows."""
        if not rows:
            return
        if self._given is not None and not replaced and (names := self._written(rows)) is not None:
            self._pieces.append((len(rows), {n: list(map(itemgetter(n), rows)) for n in names}))
            return
        for index in replaced if self._given is not None else ():
            rows[index] = _Whole(rows[index])
        self._pieces.append((len(rows), rows))

    def _written(self, rows: list[Row]) -> list[str] | None:
        names = [name for name in rows[0] if name in self._writes]
        if len(self._writes.difference(self._given or ())) < 2:  # then a length tells the keys
            return names if len(set(map(len, rows))) == 1 else None
        return names if shared_keys(rows) is not None else None

    def into(self, passed: Batch) -> Batch:
        """The rows that passed, with the functions' changes."""
        tables = [data for _, data in self._pieces if isinstance(data, dict)]
        if len(tables) == len(self._pieces) and (names := shared_keys(tables)) is not None:
            written = {name: cols.concat([table[name] for table in tables]) for name in names}
            return passed.put(self._packed(written), exact=True)
        if self._given is None:
            return Batch([row for _, rows in self._pieces for row in rows], passed.origin)  # type: ignore[misc]
        parts, start = [], 0
        for length, data in self._pieces:
            part = passed.slice(start, start + length)
            start += length
            if isinstance(data, dict):
                parts.append(part.put(data, exact=True))
            elif all(type(row) is _Whole for row in data):
                parts.append(Batch(list(map(dict, data)), part.origin))
            else:
                parts.append(_merged(part, data))
        return Batch.concat(parts)

    def _packed(self, written: dict[str, Column]) -> dict[str, Column]:
        return {n: cols.packed(c) for n, c in written.items()} if self._polars else written


_CALLS = {
    "row": """
            result = f{n}(row)
            if result is not row:
                result = as_row(result)
                if type(result) is Reject:
                    miss((index, {n}, result, {entered})); continue
                row = result; whole = index""",
    "test": """
            result = f{n}(row)
            if result is not True:
                if type(result) is Reject or not result:
                    miss((index, {n}, result if type(result) is Reject else FILTERED, {entered}))
                    continue""",
    "field": """
            result = f{n}(row)
            if type(result) is Reject:
                miss((index, {n}, result, {entered})); continue
            row[t{n}] = result""",
}


@lru_cache(maxsize=128)
def _loop(
    shape: tuple[tuple[str, bool], ...], width: int | None, timed: bool
) -> Callable[..., Any]:
    """Generate the loop for calls of these kinds, on dicts or on tuples of `width` cells.

    Names and functions reach it as arguments: no user text becomes code.
    """

    def each(letter: str, count: int) -> str:
        return "[" + ", ".join(f"{letter}{n}" for n in range(count)) + "]"

    # Storing into one dict and copying it beats a display from about six keys up.
    wide = width is not None and width > 5
    if width is None:
        cells, build = "row", "pass"
    elif wide:
        cells, build = "[" + ", ".join(f"model[k{n}]" for n in range(width)) + "]", "row = copy()"
    else:
        cells = each("v", width)
        build = "row = {" + ", ".join(f"k{n}: v{n}" for n in range(width)) + "}"
    text = f"""
def loop(cells, index, keys, functions, targets, misses, spent, catch):
    {each("k", width or 0)} = keys
    {each("f", len(shape))} = functions
    {each("t", len(shape))} = targets
    out = []; keep = out.append; replaced = []; whole = -1; model = {{}}; copy = model.copy
    def miss(found):
        index, number, why, row = found
        misses.append((index, number, why, Whole(row) if number and whole == index else row))
    index -= 1
    for {cells} in cells:
        index += 1
        {build}"""
    for n, (kind, changes) in enumerate(shape):
        # The first call's row, as it entered, is still in the batch.
        entered = "None" if n == 0 else "before" if changes else "row"
        text += "\n        before = row.copy()" if entered == "before" else ""
        text += "\n        began = clock()" if timed else ""
        text += "\n        try:" + _CALLS[kind].format(n=n, entered=entered)
        text += f"""
        except UsageError:
            raise
        except catch as error:
            miss((index, {n}, error, {entered})); continue"""
        text += f"\n        finally: spent[{n}] += clock() - began" if timed else ""
    text += """
        if whole == index: replaced.append(len(out))
        keep(row)
    return out, replaced"""
    scope: dict[str, Any] = {"as_row": as_row, "Reject": Reject, "FILTERED": FILTERED}
    scope |= {"UsageError": UsageError, "clock": time.perf_counter, "Whole": _Whole}
    exec(compile(text, "<fanfold row loop>", "exec"), scope)
    loop: Callable[..., Any] = scope["loop"]
    return loop
