"""`limit`."""

from __future__ import annotations

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.ledger import Ledger, Tally, upto
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step
from fanfold.steps.holding import follows_holder


class Limit(Step):
    """Passes the first rows. Then it stops the reading, or else drops the rest."""

    counts_itself = True

    def __init__(self, count: int, halt: bool) -> None:
        if type(count) is not int or count < 0:
            raise UsageError(f"limit takes a whole number from 0 up, not {count!r}.")
        self.count, self.halt, self.label = count, halt, f"limit({count})"

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.refuse_in_spread(context)
        # An earlier sink must get all its rows, not as many as happened to be read ahead.
        self.halt = (
            self.halt and not context.aside and not any(e.writes for e in context.entries.values())
        )
        # Rows that `sort` has read and counted must be accounted for. With steps in between,
        # halting still spares their work.
        self.halt = self.halt and not follows_holder(context)
        if self.halt:
            context.pace.start_small()
        return schema

    def describe(self, schema: Schema) -> About:
        return {"op": "limit", "count": self.count}

    def open(self, context: Context) -> None:
        self._left = self.count
        self.halted = self.halt and not self.count

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        left, self._left = self._left, max(0, self._left - len(batch))
        entered = batch
        if self.halt and len(batch) >= left:
            self.halted, last = True, batch.origin.order[left - 1]
            if ties := ledger.ties:
                last = ties.now[upto(ties.was, ties.of(last)) - 1]
            ledger.cut(last)
            entered = batch.slice(0, upto(batch.origin.order, last))  # one row may have made many
        keep = [True] * min(left, len(entered)) + [False] * (len(entered) - left)
        passed = ledger.drop(
            self.name, entered, keep, Reject("past the limit", Category.IGNORE_ROW)
        )
        ledger.tallies.append(Tally(self.name, entered.origin.order, passed.origin.order))
        return passed
