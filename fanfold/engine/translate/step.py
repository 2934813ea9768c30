"""The step that runs neighbouring translated functions."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Origin
from fanfold.engine.calls import FILTERED, RETURNED_NONE, RowCall
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.helped import loop_of
from fanfold.engine.ledger import Ledger, Tally
from fanfold.engine.rejections import Reject
from fanfold.engine.rowloop import RowLoop
from fanfold.engine.step import Step
from fanfold.engine.translate import Untranslatable

if TYPE_CHECKING:
    import polars

    from fanfold.engine.translate.evaluate import Guessed
    from fanfold.engine.translate.tree import Formula

FEWEST_ROWS = 200  # for fewer, the loop is quicker than Polars' fixed costs
MOST_DOUBT = 0.4  # the share of rows beyond which the loop takes the whole batch


def joined(calls: Sequence[RowCall]) -> list[Step]:
    """The steps that run these bound, neighbouring calls."""
    for at in range(1, len(calls)):
        # They were not neighbours in the plan: the later one has moved here.
        if calls[at].translated and not calls[at - 1].translated:
            return [*joined(calls[:at]), *joined(calls[at:])]
    return [ColumnCalls(calls) if calls[0].translated else loop_of(calls)]


class ColumnCalls(Step):
    """Runs calls on columns, up to the first that can't for this batch. The rest share a loop."""

    counts_itself = True

    def __init__(self, calls: Sequence[RowCall]) -> None:
        self.calls, self.name = calls, calls[0].name
        self._loops: dict[tuple[int, int], RowLoop] = {}
        self._formulas: dict[int, Formula] = {}

    def open(self, context: Context) -> None:
        self._context = context

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        ready = self._read() if len(batch) >= FEWEST_ROWS and batch.on_polars else 0
        for at, call in enumerate(self.calls):
            started = time.perf_counter()
            result = self._on_columns(at, batch, ledger) if at < ready else None
            if result is None:
                return self._loop(at, len(self.calls)).apply(batch, ledger)
            seconds = time.perf_counter() - started
            ledger.tallies.append(
                Tally(call.name, batch.origin.order, result.origin.order, seconds)
            )
            if not len(batch := result):
                break
        return batch

    def _loop(self, start: int, stop: int) -> RowLoop:
        if (start, stop) not in self._loops:
            loop = self._loops[start, stop] = loop_of(self.calls[start:stop])
            loop.open(self._context)
        return self._loops[start, stop]

    def _read(self) -> int:
        """Bring the formulas up to date with their captured variables. Gives their number."""
        for at, call in enumerate(takewhile(lambda call: call.translated, self.calls)):
            if at not in self._formulas or self._formulas[at].captured:
                try:
                    formula = call.formula()
                except Untranslatable:  # a variable now holds something that may do anything
                    return 0
                self._formulas[at] = formula
        return len(self._formulas)

    def _guess(self, at: int, batch: Batch) -> Guessed | None:
        from fanfold.engine.translate.evaluate import guess

        formula = self._formulas[at]
        columns: dict[str, polars.Series] = {}
        for name in set(formula.reads).intersection(batch.names):
            if (series := cols.exact_series(batch.get(name, exact=True))) is None:
                return None
            columns[name] = series
        return guess(formula, columns, len(batch))

    def _on_columns(self, at: int, batch: Batch, ledger: Ledger) -> Batch | None:
        """One call's result, or None, with nothing written, if the loop must do it."""
        call, guessed = self.calls[at], self._guess(at, batch)
        if guessed is None or guessed.doubt is True:
            return None
        writes, keep, doubt = guessed
        verdicts: dict[int, Reject] = {}
        dropped = FILTERED if call.kind == "test" else RETURNED_NONE
        mask: Column = Repeat(keep, len(batch)) if isinstance(keep, bool) else keep
        if not isinstance(doubt, bool) and doubt.any():
            if doubt.sum() > MOST_DOUBT * len(batch):
                return None
            indexes = doubt.arg_true().to_list()
            passed, verdicts = self._ask(at, batch, indexes)
            if len(passed) and tuple(passed.columns or ()) != _keys(batch, writes):
                return None  # not all rows get the same keys
            places = cols.values(passed.origin.order)
            writes = {n: _patched(c, places, passed.filled(n)) for n, c in writes.items()}
            mask = _patched(mask, indexes, [verdicts.get(index) != dropped for index in indexes])
            verdicts = {index: why for index, why in verdicts.items() if why != dropped}
        ledger.reject(call.name, batch, verdicts)
        if isinstance(mask, Repeat) and mask.value:
            return batch.put(writes, exact=True).without(verdicts.keys())
        mask = cols.to_series(mask)
        if not writes and not verdicts:
            return ledger.drop(call.name, batch, mask, dropped)
        ledger.drop(call.name, ledger.worth_keeping(batch, dropped.category), mask, dropped)
        return batch.put(writes, exact=True).keep(
            _patched(mask, [*verdicts], [False] * len(verdicts))
        )

    def _ask(self, at: int, batch: Batch, indexes: list[int]) -> tuple[Batch, dict[int, Reject]]:
        """Put some rows through the real function. Each that passes has its index as `order`."""
        nowhere, account = Repeat(None, len(indexes)), self._context.ledger()
        rows = Batch(batch.take(indexes).data, Origin(indexes, nowhere, nowhere))
        passed = self._loop(at, at + 1).apply(rows, account)
        verdicts: dict[int, Reject] = {}
        for gone in account.rejected:
            places = cols.values(gone.batch.origin.order)
            verdicts.update(zip(places, cols.values(gone.verdicts), strict=True))
        return passed, dict(sorted(verdicts.items()))


def _keys(batch: Batch, writes: dict[str, Column]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*batch.names, *writes)))


def _patched(column: Column, indexes: Sequence[int], answers: Column) -> Column:
    if not len(indexes):
        return column
    if (series := cols.exact_series(column)) is None:  # a constant that no series holds
        changes = dict(zip(indexes, cols.values(answers), strict=True))
        return [changes.get(index, value) for index, value in enumerate(column)]
    return cols.patch(series, indexes, cols.values(answers))
