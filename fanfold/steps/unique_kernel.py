"""The keys that `unique` has seen, in Polars frames, while those compare as Python does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fanfold.engine.columns import Column, side_by_side
from fanfold.engine.detaching import detached_frame
from fanfold.engine.lazy import pl
from fanfold.steps.keys import glued, hashes_of, key_series

if TYPE_CHECKING:
    import polars

ROWS = 1_000_000  #: the fewest keys that wait to be folded
_FEW = 3  # columns
_RATIO = 3  # of the lengths of neighbouring runs


def _frame(keys: Sequence[Column], like: polars.DataFrame | None) -> polars.DataFrame | None:
    if not (series := key_series(keys)):
        return None
    if len(series) > _FEW and all(key.dtype == pl.String for key in series):
        text, unsure = glued(series)  # a cell of its own would take 16 bytes more
        series = [text] if unsure is None else series
    frame = side_by_side(series)
    return frame if like is None or frame.schema == like.schema else None


class _Run(NamedTuple):
    hashes: polars.DataFrame  #: each key's `hash`, in order, and its `row`
    keys: polars.DataFrame

    def plus(self, later: _Run) -> _Run:
        shifted = later.hashes.with_columns(pl.col("row") + len(self.keys))
        index = self.hashes.merge_sorted(shifted, "hash").rechunk()
        return _Run(index, pl.concat([self.keys, later.keys], rechunk=True))


class FirstKeys:
    """A few runs of sorted hashes. Polars' own look-up would read all keys again for each block."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def add(self, columns: Sequence[Column]) -> polars.Series | None:
        """Whether each key is new. None, with nothing added, if it is not sure."""
        keys = _frame(columns, self._runs[0].keys if self._runs else None)
        if keys is None:
            return None
        index = pl.DataFrame({"hash": hashes_of(keys.get_columns())}).with_row_index("row")
        index = index.sort("hash", maintain_order=True)
        again = index["hash"].eq_missing(index["hash"].shift())
        if not _same(keys, index["row"].filter(again), keys, index["row"].shift().filter(again)):
            return None
        index = index.filter(~again)
        for run in self._runs:
            at = run.hashes["hash"].search_sorted(index["hash"], "left").clip(0, len(run.keys) - 1)
            seen = run.hashes["hash"][at] == index["hash"]
            if not _same(
                keys, index["row"].filter(seen), run.keys, run.hashes["row"][at.filter(seen)]
            ):
                return None
            index = index.filter(~seen)
        new = pl.repeat(False, len(keys), eager=True).scatter(index["row"], True)
        if len(index):
            places = (new.cum_sum() - 1)[index["row"]]
            last = _Run(index.with_columns(row=places), detached_frame(keys.filter(new)))
            while self._runs and len(self._runs[-1].keys) < _RATIO * len(last.keys):
                last = self._runs.pop().plus(last)
            self._runs.append(last)
        return new

    def held(self) -> Iterator[list[polars.Series]]:
        """The keys, some at a time."""
        return (run.keys.get_columns() for run in self._runs)


def _same(
    a: polars.DataFrame, rows: polars.Series, b: polars.DataFrame, others: polars.Series
) -> bool:
    """Whether rows that share a hash have the same key."""
    pairs = zip(a.iter_columns(), b.iter_columns(), strict=True) if len(rows) else ()
    return all(one[rows].eq_missing(other[others]).all() for one, other in pairs)


class LastKeys:
    """Each key with the number of its last row."""

    def __init__(self) -> None:
        self._frames: list[polars.DataFrame] = []
        self._folded = self._waiting = 0

    def add(self, columns: Sequence[Column], first: int) -> bool:
        """Take the keys of the rows numbered from `first`, unless it is not sure of them."""
        keys = _frame(columns, self._frames[0].drop("row") if self._frames else None)
        if keys is None:
            return False
        if self._waiting >= max(ROWS, 2 * self._folded):  # so that all folds take linear time
            self._frames = [detached_frame(self._fold())]
            self._folded, self._waiting = len(self._frames[0]), 0
        numbers = pl.int_range(first, first + len(keys))
        self._frames.append(detached_frame(keys).with_columns(row=numbers))
        self._waiting += len(keys)
        return True

    def _fold(self) -> polars.DataFrame:
        frame = pl.concat(self._frames)
        return frame.unique(frame.columns[:-1], keep="last")

    def held(self) -> tuple[list[polars.Series], polars.Series] | None:
        """The keys, and their numbers."""
        if not self._frames:
            return None
        *keys, numbers = self._fold().get_columns()
        return keys, numbers
