"""Passes on a batch's results in portions, each with its share of the block's account."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.ledger import Ledger, Parcel, Tally
from fanfold.engine.rejections import Reject
from fanfold.engine.takeback import Takeback


class Portions:
    """For a step that counts itself, and gives what came of its rows in their order."""

    def __init__(self, step: str, batch: Batch, ledger: Ledger) -> None:
        self._step, self._batch, self._ledger = step, batch, ledger
        self._counted = 0
        self._rows: list[Row] = []  # those that are still dicts
        self._given: dict[str, Sequence[Any]] | None = None
        self._start = 0
        self._reset()

    def _reset(self) -> None:
        self._takeback = Takeback(self._batch, None)
        self._verdicts: dict[int, Reject] = {}
        self.parents: list[int] = []  #: for each row to pass on, the index of the one it came from

    def rows(self, start: int, stop: int) -> list[Row]:
        """The next of the batch's rows, as dicts. Those before them must all have been added."""
        self._pack()
        part, self._start = self._batch.slice(start, stop), start
        if not isinstance(part.data, dict) or not part.on_polars:
            return part.rows()
        self._given = {name: cols.values(column) for name, column in part.data.items()}
        return Batch(dict(self._given), part.origin).rows()

    def add(self, index: int, outcome: list[Row] | Reject) -> None:
        """Take what came of the row at `index`."""
        if isinstance(outcome, Reject):
            self._verdicts[index] = outcome
        else:
            self._rows += outcome
            self.parents += [index] * len(outcome)

    def _pack(self) -> None:
        """Turn dicts into columns while they are in the cache. Untouched cells cost the least."""
        rows, self._rows, given = self._rows, [], self._given
        if rows:
            if given is not None:
                places = [index - self._start for index in self.parents[-len(rows) :]]
                pick = itemgetter(*places, places[0])  # one more, so that it always gives a tuple
                given = {name: pick(cells)[:-1] for name, cells in given.items() if name in rows[0]}
            self._takeback.add_rows(rows, {}, given)

    def parcel(self, stop: int, *, last: bool) -> Parcel:
        """All that was added since the parcel before, when `stop` rows have been started."""
        self._pack()
        batch, order = self._batch, self._batch.origin.order
        ledger = self._ledger if last else self._ledger.split(order[stop - 1])
        parents = (Batch({}, batch.origin) if self._given is None else batch).take(self.parents)
        made = self._takeback.into(parents)
        ledger.reject(self._step, batch, self._verdicts)
        ledger.tallies.append(Tally(self._step, order[self._counted : stop], made.origin.order))
        self._counted = stop
        self._reset()
        return Parcel(made, ledger)
