"""When failed rows end a run."""

from __future__ import annotations

import math
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.errors import RowError, UsageError, brief, brief_cell, redact
from fanfold.engine.ledger import Ledger, Rejected, upto
from fanfold.engine.rejections import FAILED, Category, Reject

_STREAK = 50
_LOGGED = 5
_RATE_AFTER = 10_000  # rows from a source of unknown size, which may never end
_WAYS = (
    'To go on past failed rows, keep them with .on_rejection("rejected.csv"), or allow some '
    "with go(max_errors=N). On the command line: --rejects PATH, or --max-errors N."
)


class Failure(NamedTuple):
    """One failed row."""

    order: int
    rejected: Rejected
    position: int

    def describe(self) -> str:
        """Its place, step and reason."""
        origin, verdict = self.rejected.batch.origin, self.rejected.verdicts[self.position]
        place = f"{origin.source[self.position]}, line {origin.line[self.position]}"
        reason = redact(verdict.reason)
        return f"{place}: {self.rejected.step} failed ({verdict.category}): {reason}"

    def error(self, why: str, *, first: bool = False) -> RowError:
        """The error that ends the run at this row; or that names it, after `why`."""
        batch = self.rejected.batch.slice(self.position, self.position + 1)
        verdict: Reject = self.rejected.verdicts[self.position]
        row = None if verdict.raw is not None else batch.rows()[0]
        lines = [self.describe()]
        if verdict.raw is not None:
            lines.append(f"The record: {brief(verdict.raw)}")
        elif verdict.exception is not None:
            cells = (f"{n!r}: {brief_cell(n, v)}" for n, v in list((row or {}).items())[:20])
            lines += [f"The row: {{{', '.join(cells)}}}", "", verdict.exception, ""]
        error = RowError("\n".join([why, *lines] if first else [*lines, why]))
        error.source, error.line = batch.origin.source[0], batch.origin.line[0]
        error.step, error.category, error.reason = (
            self.rejected.step,
            verdict.category,
            verdict.reason,
        )
        error.row = row
        return error


def failures(ledger: Ledger) -> list[Failure]:
    """A ledger's failed rows, in source order."""
    found = [
        Failure(order, rejected, position)
        for rejected in ledger.rejected
        if rejected.category in FAILED
        for position, order in enumerate(cols.values(rejected.batch.origin.order))
    ]
    return sorted(found, key=lambda failure: failure.order)


class Tolerance:
    """Judges each ledger in turn. The row that ends a run doesn't depend on the block size."""

    def __init__(self, max_errors: float | None, max_error_rate: float | None) -> None:
        if max_errors is not None and not (isinstance(max_errors, int | float) and max_errors >= 0):
            raise UsageError(f"max_errors must be a number from 0 up, not {max_errors!r}.")
        if max_error_rate is not None and not (
            isinstance(max_error_rate, int | float) and 0 <= max_error_rate <= 1
        ):
            raise UsageError(f"max_error_rate must be from 0 to 1, not {max_error_rate!r}.")
        self._limited = max_errors is not None or max_error_rate is not None
        self._most = math.inf if max_errors is None else max_errors
        self._rate = max_error_rate
        self.shown = _LOGGED if self._limited and self._most == math.inf else None  #: see `Wanted`
        self.handled: frozenset[Category] = frozenset()
        self._failed = self._logged = 0
        self._first: Failure | None = None
        self._streaks: dict[str, int | None] = {}  # None once a row has not failed

    def foresee(self, ledger: Ledger) -> tuple[Failure, str] | None:
        """The row of this ledger that ends the run, and why. Changes nothing."""
        failed = [rejected for rejected in ledger.rejected if rejected.category in FAILED]
        if not failed:
            return None
        if self._limited:
            if self._failed + sum(len(rejected.batch) for rejected in failed) <= self._most:
                return None
            why = f"That is more failed rows than max_errors={self._most} allows."
            return failures(ledger)[int(self._most) - self._failed], why
        ends = [
            (Failure(rejected.batch.origin.order[0], rejected, 0), _WAYS)
            for rejected in failed
            if rejected.category not in self.handled
        ]
        for step in {rejected.step for rejected in failed}:
            streak = self._streaks.get(step, 0)
            if streak is not None and streak + len(lead := _leading(ledger, step)) >= _STREAK:
                why = (
                    f"{step} failed each of its first {_STREAK} rows, so the fault is probably "
                    "not in the rows. To go on anyway, set max_errors (math.inf for no limit)."
                )
                ends.append((lead[_STREAK - streak - 1], why))
        return min(ends, key=lambda end: end[0].order, default=None)

    def learn(self, ledger: Ledger) -> None:
        """Count a ledger's failed rows, and log the first few that no handler takes."""
        failed = [rejected for rejected in ledger.rejected if rejected.category in FAILED]
        self._failed += sum(len(rejected.batch) for rejected in failed)
        if failed and self._first is None:
            self._first = failures(ledger)[0]
        for step in {tally.step for tally in ledger.tallies if len(tally.entered)}:
            if (streak := self._streaks.get(step, 0)) is not None:
                entered = sum(len(tally.entered) for tally in ledger.tallies if tally.step == step)
                lost = sum(len(rejected.batch) for rejected in failed if rejected.step == step)
                self._streaks[step] = streak + lost if lost == entered else None
        unhandled = any(rejected.category not in self.handled for rejected in failed)
        if self._limited and unhandled and self._logged < _LOGGED:
            import logging

            for failure in failures(ledger):
                if failure.rejected.category not in self.handled and self._logged < _LOGGED:
                    self._logged += 1
                    logging.getLogger("fanfold").warning("%s", failure.describe())

    def check_rate(self, read: int, *, ended: bool) -> None:
        """Raise if too large a share of the rows has failed."""
        due = self._first is not None and (ended or read >= _RATE_AFTER)
        if due and self._first and self._rate is not None and self._failed > self._rate * read:
            why = f"{self._failed:,} of {read:,} rows failed, above max_error_rate={self._rate}."
            raise self._first.error(why, first=True)

    def check_loaded(self, loaded: int) -> None:
        """Raise if the sinks would commit nothing because rows failed."""
        if not loaded and self._first is not None and not self._limited:
            why = (
                f"No row is left to save, and {self._failed:,} failed, so the old output stays. "
                "To save anyway, set max_errors. The first failure:"
            )
            raise self._first.error(why, first=True)


def _leading(ledger: Ledger, step: str) -> list[Failure]:
    """The step's failures before the first of its rows that did not fail."""
    own = [failure for failure in failures(ledger) if failure.rejected.step == step]
    last = own[:_STREAK][-1].order
    heads = (t.entered[: upto(t.entered, last)] for t in ledger.tallies if t.step == step)
    # Rows that were made of one row share an order, and lead only if all of them failed.
    passed = Counter(order for head in heads for order in cols.values(head))
    passed -= Counter(failure.order for failure in own)
    first = min(passed, default=last + 1)
    return list(takewhile(lambda failure: failure.order < first, own))
