"""The one loop in which neighbouring Python functions run.

A function gets a plain dict. Where `access` proves which keys all of them touch, the dict holds
only those, and only the keys that they may write are taken back into columns.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from itertools import chain, compress, pairwise

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.calls import RowCall
from fanfold.engine.columns import Column
from fanfold.engine.context import Context
from fanfold.engine.dicts import dicts
from fanfold.engine.ledger import UNSHOWN, Ledger, Tally
from fanfold.engine.loopcode import loop_for
from fanfold.engine.rejections import Category, Reject, raised
from fanfold.engine.step import Step
from fanfold.engine.takeback import Takeback, merged

_CELLS = 8192  # Python objects made at a time: so few stay in the processor's cache
_ROWS = 256  # at least, at a time: each slice of a series has a fixed cost
_SAMPLE = 16  # rows of a batch on which each call is timed, to share out the loop's time

#: The row's index, the call's number, its verdict, and the dict that it was given.
_Miss = tuple[int, int, Reject, Row | None]
#: Takes the call's number, its exception, the row's index, that dict, and whether a call made it.
_Judge = Callable[[int, Exception, int, Row | None, bool], Reject]


def _judge(batch: Batch, calls: int, most: int | None, *, narrow: bool) -> _Judge:
    """Gives the verdict on a call's exception at once, so that its frames can go."""
    counts, data = [0] * calls, batch.data

    def judge(number: int, error: Exception, index: int, row: Row | None, made: bool) -> Reject:
        counts[number] += 1
        if most is not None and counts[number] > most:
            return UNSHOWN
        if row is not None and (made or not narrow):
            return raised(error, row)
        return raised(error, chain(data if isinstance(data, dict) else data[index], row or ()))

    return judge


class RowLoop(Step):
    """Runs calls row by row: all of them on one row, then all on the next."""

    per_row = True
    counts_itself = True

    def __init__(self, calls: Sequence[RowCall]) -> None:
        self.calls = calls
        self.name = calls[0].name
        accesses = [call.access for call in calls if call.access is not None]
        self._accesses = accesses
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
        given = self._given(batch)
        narrow = self._proved and given is not None
        takeback = Takeback(batch, self._writes if narrow else None)
        misses: list[_Miss] = []
        most = ledger.most_shown(Category.SCRIPT_ERROR)
        judge = _judge(batch, len(self.calls), most, narrow=narrow)
        spent = [1e-9] * len(self.calls)
        stride = max(_ROWS, _CELLS // max(4, len(batch.names if given is None else given)))
        for start, stop in pairwise([0, *range(_SAMPLE, len(batch), stride), len(batch)]):
            self._context.check()
            self._run(batch, given, range(start, stop), takeback, judge, misses, spent)
        result = takeback.into(self._settle(batch, misses, ledger, spent, started, narrow=narrow))
        ledger.row_seconds += time.perf_counter() - started
        return result

    def _given(self, batch: Batch) -> dict[str, Column] | None:
        """The columns to build the dicts from, or None to use the batch's own rows."""
        if not isinstance(batch.data, dict) or not (self._proved or batch.on_polars):
            return None
        whole = self._reads_all or not self._proved
        return {name: c for name, c in batch.data.items() if whole or name in self._keys}

    def _run(
        self,
        batch: Batch,
        given: dict[str, Column] | None,
        span: range,
        takeback: Takeback,
        judge: _Judge,
        misses: list[_Miss],
        spent: list[float],
    ) -> None:
        """Put one slice of the batch through the calls."""
        lists = {n: cols.values(c, span) for n, c in (given or {}).items()}
        part = batch.slice(span.start, span.stop) if given is None else None
        rows = dicts(lists, len(span)) if part is None else part.rows()
        # Once a row has shown which keys are written, these proofs say so for all the others.
        alike = all(a.same_keys or a.writes.keys() <= lists.keys() for a in self._accesses)
        names = takeback.written if alike else None
        loop = loop_for(self._shape, None if names is None else len(names), not span.start)
        context, before = self._context, len(misses)
        out, replaced = loop(
            *(rows, span.start, names or (), self._functions),
            *([call.target for call in self.calls], misses, spent),
            () if context.settings.debug else Exception,
            judge,
            lambda coroutine: context.wait(lambda: coroutine),
        )
        if names is not None:
            takeback.add_columns(len(span) - len(misses) + before, out, replaced)
            return
        if not self._proved and (gone := {miss[0] for miss in misses[before:]}):
            kept = [index not in gone for index in span]
            lists = {name: list(compress(values, kept)) for name, values in lists.items()}
        takeback.add_rows(out, replaced, None if given is None else lists)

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
        verdicts = [miss[2] for miss in misses]
        if not first and any(map(ledger.keeps, {verdict.category for verdict in verdicts})):
            rows = [miss[3] or {} for miss in misses]
            whole = list(map(dict, rows))
            entered = merged(entered, rows) if narrow else Batch(whole, entered.origin)
        ledger.reject(step, entered, dict(enumerate(verdicts)))
