"""Sorted runs of rows, and their merge.

A run is cut into pages. The merge loads pages in the order of their first rows, a few at a time,
and sorts what it has loaded: every row before the first of the newest page is then in its place.
So whole columns are compared at once, and about a page of each run is in memory.
"""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.spill import Spool
from fanfold.steps.ordering import Ordering

_STRIDE = 16  # the fewest pages that the merge loads at a time


class Keyed(NamedTuple):
    """Rows with the keys that they are sorted by."""

    batch: Batch
    keys: list[Column]

    def take(self, indexes: Column) -> Keyed:
        """The rows at these indexes."""
        of = cols.Selection(indexes, mask=False).of
        return Keyed(self.batch.each(of), list(map(of, self.keys)))

    def pages(self, indexes: Column, size: int) -> Iterator[Keyed]:
        """The rows at these indexes, `size` at a time."""
        return (self.take(indexes[at : at + size]) for at in range(0, len(indexes), size))

    def head(self) -> list[Any]:
        """The keys of the first row."""
        return [key[0] for key in self.keys]

    @staticmethod
    def concat(parts: Sequence[Keyed]) -> Keyed:
        """Rows end to end, in one piece of memory for each column, to be taken in any order."""
        batch = Batch.concat([part.batch.each(_interned) for part in parts])
        keys = [cols.concat(columns) for columns in zip(*(p.keys for p in parts), strict=True)]
        return Keyed(batch.each(cols.rechunked), list(map(cols.rechunked, keys)))


class Run(NamedTuple):
    """Sorted pages that can be read once, and the keys of the first row of each."""

    pages: Iterable[Keyed]
    heads: list[list[Any]]

    @classmethod
    def spilled(cls, pages: Iterable[Keyed], spool: Spool[Keyed]) -> Run:
        """Write the pages to a file."""
        heads = []
        for page in pages:
            heads.append(page.head())
            spool.append(page)
        return cls(spool, heads)


def merge(runs: Sequence[Run], ordering: Ordering, size: int) -> Iterator[Keyed]:
    """The rows of all runs in order, in pages of `size`. Ties go to the earlier run."""
    owners = [number for number, run in enumerate(runs) for _ in run.heads]
    heads = list(zip(*(head for run in runs for head in run.heads), strict=True))
    turns = [owners[index] for index in cols.values(ordering.indexes(heads))]
    readers = [iter(run.pages) for run in runs]
    loaded: list[tuple[int, Keyed]] = []
    stride = max(_STRIDE, len(runs))
    for at in range(0, len(turns), stride):
        loaded += [(number, next(readers[number])) for number in turns[at : at + stride]]
        newest = loaded[-1]
        loaded.sort(key=lambda item: item[0])
        edges = [0, *accumulate(len(page.batch) for _, page in loaded)]
        rows = Keyed.concat([page for _, page in loaded])
        order = ordering.indexes(rows.keys)
        ready = len(order)
        if at + stride < len(turns):
            first = next(edges[n] for n, item in enumerate(loaded) if item is newest)
            ready = cols.values(order).index(first)
        waiting = sorted(cols.values(order[ready:]))
        # Taken from their own pages: taken from `rows`, they would keep all its text in memory.
        cuts = [bisect_left(waiting, edge) for edge in edges]
        loaded = [
            (number, page.take([index - edges[n] for index in waiting[cuts[n] : cuts[n + 1]]]))
            for n, (number, page) in enumerate(loaded)
            if cuts[n] < cuts[n + 1]
        ]
        yield from rows.pages(order[:ready], size)
        del rows
    for reader in readers:
        next(reader, None)  # which closes its file


def _interned(column: Column) -> Column:
    """Equal texts as one object, so that a file's name stays one value for all its rows."""
    if isinstance(column, Repeat) and type(column.value) is str:
        return Repeat(sys.intern(column.value), len(column))
    return column
