"""Passes on a batch's results in portions, each with its share of the block's account."""

from __future__ import annotations

from fanfold.engine.batch import Batch, Row
from fanfold.engine.ledger import Ledger, Parcel, Tally
from fanfold.engine.rejections import Reject


class Portions:
    """For a step that counts itself, and gives what came of its rows in their order."""

    def __init__(self, step: str, batch: Batch, ledger: Ledger) -> None:
        self._step, self._batch, self._ledger = step, batch, ledger
        self._bare = Batch({}, batch.origin)
        self._counted = 0
        self.rows: list[Row] = []
        self.parents: list[int] = []  #: for each of `rows`, the index of the row it came from
        self.verdicts: dict[int, Reject] = {}

    def add(self, index: int, outcome: list[Row] | Reject) -> None:
        """Take what came of the row at `index`."""
        if isinstance(outcome, Reject):
            self.verdicts[index] = outcome
        else:
            self.rows += outcome
            self.parents += [index] * len(outcome)

    def parcel(self, stop: int, *, last: bool) -> Parcel:
        """All that was added since the parcel before, when `stop` rows have been started."""
        order = self._batch.origin.order
        ledger = self._ledger if last else self._ledger.split(order[stop - 1])
        made = Batch(self.rows, self._bare.take(self.parents).origin)
        ledger.reject(self._step, self._batch, self.verdicts)
        ledger.tallies.append(Tally(self._step, order[self._counted : stop], made.origin.order))
        self._counted, self.rows, self.parents, self.verdicts = stop, [], [], {}
        return Parcel(made, ledger)
