"""New `order` numbers for rows that come from another flow, so that they never fall."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.ledger import Parcel

_FAR = 1 << 48  # only a parcel that holds both read rows and `LAST` spans more


def _orders(parcel: Parcel) -> list[Column]:
    ledger = parcel.ledger
    found = [parcel.batch.origin.order, *(r.batch.origin.order for r in ledger.rejected)]
    found += [order for tally in ledger.tallies for order in (tally.entered, tally.left)]
    return [order for order in found if len(order)]


def highest(parcel: Parcel) -> int:
    """The last `order` of a parcel's rows and of those in its ledger, or -1."""
    return max((order[-1] for order in _orders(parcel)), default=-1)


def renumber(parcel: Parcel, change: Callable[[Column], Column]) -> Parcel:
    """Change each `order` of a parcel. Its ledger changes in place."""
    ledger, old = parcel.ledger, {id(order): order for order in _orders(parcel)}
    new = {key: change(order) for key, order in old.items()}

    def of(order: Column) -> Column:
        return new.get(id(order), order)

    def moved(batch: Batch) -> Batch:
        return Batch(batch.data, replace(batch.origin, order=of(batch.origin.order)))

    ledger.tallies = [replace(t, entered=of(t.entered), left=of(t.left)) for t in ledger.tallies]
    ledger.rejected = [replace(r, batch=moved(r.batch)) for r in ledger.rejected]
    return Parcel(moved(parcel.batch), ledger)


def follow(parcel: Parcel, last: int) -> tuple[Parcel, int]:
    """The parcel numbered to come next after `last`, and the last number that it takes."""
    orders = _orders(parcel)
    if not orders:
        return parcel, last
    low, high = min(order[0] for order in orders), max(order[-1] for order in orders)
    if high - low < _FAR:
        offset = last + 1 - low
        return renumber(parcel, partial(_shifted, offset)) if offset else parcel, high + offset
    used = sorted({number for order in orders for number in cols.values(order)})
    ranks = {number: rank for rank, number in enumerate(used, last + 1)}
    return renumber(parcel, lambda order: [ranks[n] for n in cols.values(order)]), last + len(used)


def _shifted(offset: int, order: Column) -> Column:
    if isinstance(order, range):
        return range(order.start + offset, order.stop + offset, order.step)
    if isinstance(order, Repeat):
        return Repeat(order.value + offset, len(order))
    return order + offset if cols.is_series(order) else [number + offset for number in order]
