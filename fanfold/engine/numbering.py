"""New `order` numbers for rows that come from another flow, so that they never fall."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.ledger import Former, Parcel

_FAR = 1 << 48  # only a parcel that holds both read rows and `LAST` spans more


def _orders(parcel: Parcel) -> list[Column]:
    ledger = parcel.ledger
    found = [parcel.batch.origin.order, *(r.batch.origin.order for r in ledger.rejected)]
    found += [order for tally in ledger.tallies for order in (tally.entered, tally.left)]
    return [order for order in found if len(order)]


def _used(parcel: Parcel) -> list[int]:
    return sorted(set().union(*map(cols.values, _orders(parcel))))


def highest(parcel: Parcel) -> int:
    """The last `order` of a parcel's rows and of those in its ledger, or -1."""
    return max((order[-1] for order in _orders(parcel)), default=-1)


def renumber(parcel: Parcel, change: Callable[[Column], Column]) -> Parcel:
    """Change each `order` of a parcel. Its ledger changes in place, and forgets its `ties`."""
    ledger, old = parcel.ledger, {id(order): order for order in _orders(parcel)}
    new = {key: change(order) for key, order in old.items()}

    def of(order: Column) -> Column:
        return new.get(id(order), order)

    def moved(batch: Batch) -> Batch:
        return Batch(batch.data, replace(batch.origin, order=of(batch.origin.order)))

    ledger.tallies = [replace(t, entered=of(t.entered), left=of(t.left)) for t in ledger.tallies]
    ledger.rejected = [replace(r, batch=moved(r.batch)) for r in ledger.rejected]
    ledger.dealt = ledger.dealt and Former(change(ledger.dealt.now), ledger.dealt.was)
    ledger.ties = None
    return Parcel(moved(parcel.batch), ledger)


def follow(parcel: Parcel, last: int) -> tuple[Parcel, int]:
    """The parcel numbered to come next after `last`, and the last number that it takes."""
    orders = _orders(parcel)
    if not orders:
        return parcel, last
    low, high = min(order[0] for order in orders), max(order[-1] for order in orders)
    if high - low < _FAR:
        if offset := last + 1 - low:
            ties, parcel = parcel.ledger.ties, renumber(parcel, partial(_shifted, offset))
            parcel.ledger.ties = ties and Former(_shifted(offset, ties.now), ties.was)
        return parcel, high + offset
    ranks = {number: rank for rank, number in enumerate(_used(parcel), last + 1)}
    return renumber(parcel, partial(_ranked, ranks)), last + len(ranks)


def remember_dealt(parcel: Parcel) -> None:
    """Call it before a worker numbers rows anew under `by=`, so that they can be merged."""
    if parcel.ledger.dealt is None:
        used = _used(parcel)
        parcel.ledger.dealt = Former(used, used)


def ranked_as_dealt(parcels: Sequence[Parcel]) -> list[Parcel]:
    """Several workers' parcels, numbered from 0 as one worker would have ordered them."""
    keys: list[dict[int, tuple[int, ...]]] = []
    for turn, parcel in enumerate(parcels):
        dealt, parcel.ledger.dealt = parcel.ledger.dealt, None
        keys.append({n: (dealt.of(n), turn, n) if dealt else (n,) for n in _used(parcel)})
    every = dict.fromkeys(key for own in keys for key in own.values())  # in runs, quick to sort
    ranks = {key: rank for rank, key in enumerate(sorted(every))}
    return [
        renumber(parcel, partial(_ranked, {n: ranks[key] for n, key in own.items()}))
        for parcel, own in zip(parcels, keys, strict=True)
    ]


def _ranked(ranks: dict[int, int], order: Column) -> Column:
    return list(map(ranks.__getitem__, cols.values(order)))


def _shifted(offset: int, order: Column) -> Column:
    if isinstance(order, range):
        return range(order.start + offset, order.stop + offset, order.step)
    if isinstance(order, Repeat):
        return Repeat(order.value + offset, len(order))
    return order + offset if cols.is_series(order) else [number + offset for number in order]
