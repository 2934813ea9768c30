"""Which worker gets a row under `spread(by=)`, and how the rows get back in order.

The choice is the same in every process and run. It ignores letter case, surrounding spaces and
the spelling of a number, so that keys still meet after a worker has tidied them.
"""

from __future__ import annotations

import datetime as dt
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, zip_longest
from numbers import Number
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.ledger import Former, Ledger, Parcel, upto
from fanfold.engine.numbering import highest, ranked_as_dealt, renumber


def workers_of(batch: Batch, by: Sequence[str], count: int) -> list[int]:
    """The index of each row's worker."""
    slots = [0] * len(batch)
    for name in by if len(batch) else ():
        column = batch.get(name)
        keys = cols.values(column)
        code = (
            {key: _code(key) for key in set(keys)}.__getitem__
            if cols.is_series(column) and not column.dtype.is_float()
            else _code
        )
        slots = [(slot + code(key)) % count for slot, key in zip(slots, keys, strict=True)]
    return slots


def _code(key: Any) -> int:
    """Equal for equal keys. Objects of unknown types all give 0, as `hash` differs by process."""
    if isinstance(key, str):
        key = key.strip().casefold()
        key = key if key[:1].isalpha() else _number_or(key)
        if isinstance(key, str):
            return zlib.crc32(key.encode("utf-8", "surrogatepass"))
    if isinstance(key, Number):
        # A checksum of the digits spreads keys such as 10, 20, 30 evenly.
        return zlib.crc32(str(hash(key)).encode()) if key == key else 0  # noqa: PLR0124
    if isinstance(key, dt.datetime) and key.utcoffset() is not None:
        return _code(key.timestamp())
    if isinstance(key, dt.date) or type(key).__name__ == "UUID":
        return _code(str(key))
    if isinstance(key, bytes):
        return zlib.crc32(key)
    if isinstance(key, tuple | list | dict):
        return sum(map(_code, key.values() if isinstance(key, dict) else key))
    return 0


def _number_or(text: str) -> str | int | float:
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return text


class Untied:
    """Gives rows that were made of one row an `order` each, as that is all that merging goes by."""

    def __init__(self) -> None:
        self._last, self._carried = -1, 0

    def __call__(self, parcel: Parcel) -> Parcel:
        orders, carried = cols.values(parcel.batch.origin.order), self._carried
        if not carried and len({self._last, *orders}) > len(orders):
            self._last = orders[-1] if orders else self._last
            return parcel
        self._carried += len(orders)
        ties = parcel.ledger.ties
        renumber(
            parcel, lambda old: [n + bisect_left(orders, n) + carried for n in cols.values(old)]
        )
        own = [order + index for index, order in enumerate(orders, carried)]
        parcel.ledger.ties = Former(own, list(map(ties.of, orders)) if ties else orders)
        return Parcel(
            Batch(parcel.batch.data, replace(parcel.batch.origin, order=own)), parcel.ledger
        )


def merged(parcels: list[Parcel], ledger: Ledger) -> Parcel:
    """One parcel of several workers' parcels, with the rows back in source order."""
    if any(parcel.ledger.dealt for parcel in parcels):
        parcels = ranked_as_dealt([Parcel(EMPTY, ledger), *parcels])[1:]
        ledger.local = True
    for parcel in parcels:
        ledger.absorb(parcel.ledger)
    return Parcel(Batch.concat([parcel.batch for parcel in parcels]).in_order(), ledger)


def interleaved(streams: list[Iterator[Parcel]], blank: Callable[[], Ledger]) -> Iterator[Parcel]:
    """Merge what workers give at their end, one `phase` after another."""
    phases = [
        (own for _, own in groupby(chain([Parcel(EMPTY, blank())], stream), _phase))
        for stream in streams
    ]
    for same in zip_longest(*phases):
        yield from _by_order([own for own in same if own is not None], blank)


def _phase(parcel: Parcel) -> int:
    return parcel.ledger.phase


def _by_order(streams: list[Iterator[Parcel]], blank: Callable[[], Ledger]) -> Iterator[Parcel]:
    """Merge streams whose rows rise in `order`, holding one batch of each at a time."""
    held: list[list[Parcel]] = [[] for _ in streams]  # only the last of each has rows
    while True:
        for own, stream in zip(held, streams, strict=True):
            while not (own and len(own[-1].batch)) and (parcel := next(stream, None)) is not None:
                own.append(parcel)
        ends = [_last_dealt(own[-1]) for own in held if own and len(own[-1].batch)]
        if not ends:
            yield merged([parcel for own in held for parcel in own], blank())
            return
        safe, parts = min(ends), []
        for own in held:
            waiting = []
            for parcel in own:
                batch, ledger = parcel.batch, parcel.ledger
                end = ledger.dealt.end_of(safe) if ledger.dealt else safe
                if highest(parcel) <= end:
                    parts.append(parcel)
                    continue
                count = upto(batch.origin.order, end)
                parts.append(Parcel(batch.slice(0, count), ledger.split(end)))
                waiting.append(Parcel(batch.slice(count, len(batch)), ledger))
            own[:] = waiting
        yield merged(parts, blank())


def _last_dealt(parcel: Parcel) -> int:
    dealt, last = parcel.ledger.dealt, parcel.batch.origin.order[-1]
    return dealt.of(last) if dealt else int(last)
