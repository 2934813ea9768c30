"""A join's right side, held in memory, and the search for the rows that have a key."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.lazy import pl
from fanfold.steps.copies import copied_column, may_change
from fanfold.steps.keys import hashable, hashes_of, key_column, key_series

if TYPE_CHECKING:
    import polars

_STEPS = 12  # along the hashes, before a binary search takes over
_NOT_KEYS = frozenset({None, "", hashable(float("nan"))})


class Table:
    """Rows by their number. One more, numbered `length`, is all None and stands for no match."""

    def __init__(self, keys: Sequence[Column], cells: dict[str, Column]) -> None:
        self.keys, self.length = list(map(cols.rechunked, keys)), len(keys[0])
        self.names = tuple(cells)
        self._cells = {
            n: cols.rechunked(cols.concat([column, [None]])) for n, column in cells.items()
        }
        self._changeable = {name for name, column in cells.items() if may_change(column)}

    def find(self, keys: Sequence[Column]) -> Column:
        """For each key, the number of the first row that has it, or `length`."""
        if any(map(cols.is_series, (*keys, *self.keys))) and self._sorted is not None:
            found = self._sorted.find(keys)
            if found is not None:
                return found
        return list(map(self._first.get, _plain_keys(keys), repeat(self.length)))

    @cached_property
    def repeats(self) -> dict[int, list[int]]:
        """For the first row of each key that several have, the numbers of them all."""
        if any(map(cols.is_series, self.keys)) and self._sorted and self._sorted.unique:
            return {}
        found: dict[int, list[int]] = {}
        for number, first in enumerate(cols.values(self.find(self.keys))):
            if first < number:
                found.setdefault(first, [first]).append(number)
        return found

    def pairs(self, first: Column, most: int) -> Iterator[tuple[polars.Series, polars.Series]]:
        """For what `find` gave, an index into it and a row's number for each match.

        They come about `most` at a time, and one key's matches are never split.
        """
        slots, groups = self._groups
        found = cols.to_series(first)
        matches = groups.gather(slots.gather(found))
        ends = matches.list.len().fill_null(1).cast(pl.Int64).cum_sum()
        frame = pl.DataFrame({"first": found, "all": matches}).with_row_index("left")
        start = done = 0
        while start < len(frame):
            stop = min(int(ends.search_sorted(done + most, "left")) + 1, len(frame))
            part = frame[start:stop].explode("all")
            yield part["left"], part["all"].fill_null(part["first"])
            start, done = stop, ends[stop - 1]

    @cached_property
    def _groups(self) -> tuple[polars.Series, polars.Series]:
        """The lists of `repeats`, and for each row that is first in one, which that is."""
        slots = pl.repeat(None, self.length + 1, dtype=pl.Int64, eager=True)
        slots = slots.scatter(list(self.repeats), list(range(len(self.repeats))))
        rows = pl.DataFrame(
            {
                "first": [first for first, group in self.repeats.items() for _ in group],
                "all": [number for group in self.repeats.values() for number in group],
            }
        )
        return slots, rows.group_by("first", maintain_order=True).agg("all")["all"]

    def cells(self, numbers: Column) -> dict[str, Column]:
        """The columns of these rows. Each gets its own copy of a list or dict."""
        take = cols.Selection(numbers, mask=False).of
        columns = self._packed if cols.is_series(numbers) else self._cells
        return {
            name: copied_column(take(column)) if name in self._changeable else take(column)
            for name, column in columns.items()
        }

    @cached_property
    def _packed(self) -> dict[str, Column]:
        return {name: cols.packed(column) for name, column in self._cells.items()}

    @cached_property
    def _first(self) -> dict[Hashable, int]:
        keys = _plain_keys(self.keys)
        first = dict(zip(reversed(keys), reversed(range(self.length)), strict=True))
        blank: Iterable[Any] = _NOT_KEYS
        if len(self.keys) > 1:
            blank = [key for key in first if not _NOT_KEYS.isdisjoint(key)]
        for key in blank:
            first.pop(key, None)
        return first

    @cached_property
    def _sorted(self) -> _Sorted | None:
        series = key_series(self.keys)
        index = None if series is None else _Sorted(series)
        return index if index and index.sound else None


class _Sorted:
    """A search of the keys' sorted hashes, after which the keys themselves are compared.

    Polars' own join would go through the whole right side again for each block.
    """

    def __init__(self, keys: list[polars.Series]) -> None:
        self._keys, self._length = keys, len(keys[0])
        filled = keys[0].is_not_null()
        for key in keys:
            filled &= (key != "").fill_null(False) if key.dtype == pl.String else key.is_not_null()
        rows = pl.DataFrame({"hash": hashes_of(keys)}).with_row_index("row").filter(filled)
        rows = rows.sort("hash", maintain_order=True).rechunk()
        firsts = rows.filter(rows["hash"].ne_missing(rows["hash"].shift()))
        self.unique = len(firsts) == len(rows)
        # The last entry stops every search, and has no row.
        self._hashes = pl.concat(
            [firsts["hash"], pl.Series([2**64 - 1], dtype=pl.UInt64)]
        ).rechunk()
        self._rows = pl.concat(
            [firsts["row"].cast(pl.Int64), pl.Series([None], dtype=pl.Int64)]
        ).rechunk()
        # Hashes spread evenly, so their top bits say where to start: a binary search through
        # millions would miss the processor's cache at each turn.
        bits = len(firsts).bit_length() + 1
        self._width = pl.Series([1 << (64 - bits)], dtype=pl.UInt64)
        edges = pl.int_range(1 << bits, dtype=pl.UInt64, eager=True) * self._width
        self._starts = self._hashes.search_sorted(edges, "left")
        #: False if there are no keys, or two that differ share a hash: one would hide the other.
        self.sound = bool(len(rows)) and (
            self.unique or (self._search(keys) < self._length).sum() == len(rows)
        )

    def find(self, keys: Sequence[Column]) -> polars.Series | None:
        """As `Table.find`, or None unless the keys have the types of the table's."""
        series = key_series(keys)
        if series is None:
            return None
        if any(key.null_count() == len(key) for key in series):
            return pl.repeat(self._length, len(series[0]), dtype=pl.Int64, eager=True)
        same = all(a.dtype == b.dtype for a, b in zip(series, self._keys, strict=True))
        return self._search(series) if same else None

    def _search(self, keys: list[polars.Series]) -> polars.Series:
        hashes = hashes_of(keys)
        at = self._starts.gather(hashes // self._width)
        for _ in range(_STEPS):
            behind = self._hashes.gather(at) < hashes
            if not behind.any():
                break
            at += behind.cast(at.dtype)
        else:
            at = self._hashes.search_sorted(hashes, "left")
        rows = self._rows.gather(at)
        equal = [key == own.gather(rows) for key, own in zip(keys, self._keys, strict=True)]
        for more in equal[1:]:
            equal[0] &= more
        return rows.set(~equal[0].fill_null(False), self._length)


def _plain_keys(columns: Sequence[Column]) -> Sequence[Any]:
    cells = list(map(key_column, columns))
    return cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
