"""The account of one block. It travels with the block's rows, and the collector settles it."""

from __future__ import annotations

import sys
from array import array
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress, repeat
from operator import attrgetter, eq
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.detaching import to_hold
from fanfold.engine.rejections import FAILED, Category, Reject

_FEW = 2000  # rows that travel as Python objects, so that the parent needs no Polars
#: Stands for the verdict on a row that is only counted: see `Ledger.most_shown`.
UNSHOWN = Reject("", Category.SCRIPT_ERROR)


@dataclass(frozen=True, slots=True)
class Wanted:
    """What the rejection handlers, and the run, need of the accounts."""

    categories: frozenset[Category] = frozenset()
    original: bool = False
    places: bool = False  #: whether a report wants the file and line of every rejected row
    #: If no failed row can end the run: how many that no handler takes are shown.
    shown: int | None = None
    halts: bool = False  #: whether a `limit` may cut the accounts short


@dataclass(frozen=True, slots=True)
class Tally:
    """The rows that entered and left a step, by their `order`, so that it can be cut."""

    step: str
    entered: Column = ()
    left: Column = ()
    seconds: float = 0.0
    source: bool = False  #: whether the rows that entered count as read
    shared: bool = False  #: whether workers spent the time, on behalf of a collector's step


@dataclass(frozen=True, slots=True)
class Rejected:
    """Rows that one step rejected in one category, as they entered it."""

    step: str
    category: Category
    batch: Batch
    verdicts: Column  #: a Reject for each row

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain tuples pickle several times as fast as named ones."""
        fields = self.step, self.category, self.batch
        if isinstance(self.verdicts, Repeat):
            return Rejected, (*fields, self.verdicts)
        return _unpacked, (*fields, [(v.reason, v.exception, v.raw) for v in self.verdicts])


def _unpacked(step: str, category: Category, batch: Batch, texts: list[Any]) -> Rejected:
    verdicts = [Reject(reason, category, exception, raw) for reason, exception, raw in texts]
    return Rejected(step, category, batch, verdicts)


class Former(NamedTuple):
    """The `order` that rows had before they got new ones. Neither column ever falls."""

    now: Column
    was: Column

    def of(self, order: int) -> int:
        """What an `order` was. One that isn't listed goes with the one before it."""
        return int(self.was[upto(self.now, order) - 1])

    def end_of(self, was: int) -> int:
        """The highest `order` that may have come of those up to `was`."""
        count = upto(self.was, was)
        return int(self.now[count]) - 1 if count < len(self.now) else sys.maxsize


@dataclass
class Ledger:
    """What became of each row of a block."""

    wanted: Wanted
    tallies: list[Tally] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    weight: int = 0  #: the block's size in bytes
    consumed: int = 0  #: the bytes of input that it stands for, before decompression
    row_seconds: float = 0.0  #: time in user code that is called once a row: it sets the pace
    notes: list[str] = field(default_factory=list)
    absent: list[tuple[str, str, int]] = field(default_factory=list)  #: step, column, rows
    results: list[Row] = field(default_factory=list)  #: what sinks returned
    #: Sinks that opened after the run began: for a worker's, the file that it will replace.
    late_sinks: list[Path | None] = field(default_factory=list)
    local: bool = False  #: whether a worker numbered the rows, so that they clash with others'
    #: Set by a worker that numbers rows under `by=`: the dealt rows that they were made of.
    dealt: Former | None = None
    #: Set where rows that were made of one row have got an `order` each: the one they shared.
    ties: Former | None = None
    #: How many steps that hold all rows had begun to give them. With each, `order` starts anew.
    phase: int = 0

    def drop(self, step: str, batch: Batch, keep: Column, verdict: Reject) -> Batch:
        """Reject, all for one reason, the rows whose flag is False. Returns the others."""
        passed = batch.keep(keep)
        if len(passed) < len(batch):
            gone = self.worth_keeping(batch, verdict.category).keep(cols.invert(keep))
            self._add(step, verdict.category, gone, Repeat(verdict, len(gone)))
        return passed

    def reject(self, step: str, batch: Batch, verdicts: Mapping[int, Reject]) -> None:
        """Record the rejection of the rows at these indexes."""
        every = sorted(verdicts)
        kinds = list(map(attrgetter("category"), map(verdicts.__getitem__, every)))
        for category in dict.fromkeys(kinds):
            indexes = list(compress(every, map(eq, kinds, repeat(category))))
            most = self.most_shown(category)
            shown, counted = indexes[:most], indexes[most:] if most else []
            gone = self.worth_keeping(batch, category).take(shown)
            self._add(step, category, gone, [verdicts[i] for i in shown])
            if counted:
                unshown = Repeat(UNSHOWN._replace(category=category), len(counted))
                self._add(step, category, batch.bare().take(counted), unshown)

    def _add(self, step: str, category: Category, rows: Batch, verdicts: Column) -> None:
        if category in self.wanted.categories:  # a handler may hold them
            rows = to_hold(rows)
        self.rejected.append(Rejected(step, category, rows, verdicts))

    def most_shown(self, category: Category) -> int | None:
        """How many of a step's first failed rows are needed. The others are only counted."""
        unhandled = category in FAILED and category not in self.wanted.categories
        return self.wanted.shown if unhandled else None

    def sift(
        self, step: str, batch: Batch, verdicts: Mapping[int, Reject], result: Batch | None = None
    ) -> Batch:
        """Reject the rows at these indexes. Returns the others, from `result` if it is given."""
        self.reject(step, batch, verdicts)
        return (batch if result is None else result).without(verdicts.keys())

    def keeps(self, category: Category) -> bool:
        """Whether rows of this category are needed, or only counted."""
        return category in FAILED or category in self.wanted.categories

    def worth_keeping(self, batch: Batch, category: Category) -> Batch:
        """As much of these rows as is needed if they are rejected."""
        if self.keeps(category):
            return batch
        origin = batch.origin
        return Batch({}, replace(origin, original=None)) if self.wanted.places else batch.bare()

    def split(self, order: int) -> Ledger:
        """Move the account of the rows up to `order` to a new ledger."""
        head = Ledger(self.wanted, local=self.local, ties=self.ties)
        if self.dealt:
            now, was = self.dealt
            count = upto(now, order)
            start = max(count - 1, 0)  # more may yet be made of the head's last row
            head.dealt = Former(now[:count], was[:count])
            self.dealt = Former(now[start:], was[start:])
        tallies, rejected, self.tallies, self.rejected = self.tallies, self.rejected, [], []
        for t in tallies:
            entered, left = upto(t.entered, order), upto(t.left, order)
            head.tallies.append(replace(t, entered=t.entered[:entered], left=t.left[:left]))
            self.tallies.append(
                replace(t, entered=t.entered[entered:], left=t.left[left:], seconds=0)
            )
        for r in rejected:
            count = upto(r.batch.origin.order, order)
            for ledger, start, stop in ((head, 0, count), (self, count, len(r.batch))):
                if start < stop:
                    part = replace(
                        r, batch=r.batch.slice(start, stop), verdicts=r.verdicts[start:stop]
                    )
                    ledger.rejected.append(part)
        return head

    def cut(self, order: int) -> None:
        """Forget the rows after `order`, as if they had not been read."""
        head = self.split(order)
        self.tallies, self.rejected = head.tallies, head.rejected

    def absorb(self, other: Ledger) -> None:
        """Add another account to this one."""
        self.tallies += other.tallies
        self.rejected += other.rejected
        self.weight += other.weight
        self.consumed += other.consumed
        self.row_seconds += other.row_seconds
        self.notes += other.notes
        self.absent += other.absent
        self.results += other.results
        self.late_sinks += other.late_sinks
        self.local = self.local or other.local

    def __getstate__(self) -> dict[str, Any]:
        packed: dict[int, Column] = {}  # what left one step entered the next

        def pack(order: Column) -> Column:
            if id(order) not in packed:
                packed[id(order)] = compact(order)
            return packed[id(order)]

        def plain(rejected: Rejected) -> Rejected:
            small = len(rejected.batch) <= _FEW or not rejected.batch.names
            return replace(rejected, batch=rejected.batch.each(cols.values)) if small else rejected

        tallies = [replace(t, entered=pack(t.entered), left=pack(t.left)) for t in self.tallies]
        return vars(self) | {"tallies": tallies, "rejected": list(map(plain, self.rejected))}


@dataclass(slots=True)
class Parcel:
    """Rows on their way, with the account of how they got here."""

    batch: Batch
    ledger: Ledger


def compact(order: Column) -> Column:
    """A column of whole numbers in a form that travels cheaply, and arrives without Polars."""
    return array("q", order.to_list()) if cols.is_series(order) else order


def upto(orders: Column, order: int) -> int:
    """How many rows come no later than `order`."""
    return bisect_right(orders, order)
