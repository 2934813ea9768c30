"""A column: a Polars series where one holds the values exactly, otherwise a Python sequence."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import chain, compress, repeat
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeGuard

from fanfold.engine.decimals import Decimals
from fanfold.engine.deferred import Late
from fanfold.engine.lazy import pl

if TYPE_CHECKING:
    import polars

#: A series here is String, Int64, Float64, Boolean, Date or a Datetime in microseconds with no
#: time zone. Columns are never changed.
type Column = polars.Series | Sequence[Any]

_DTYPES = {str: "String", int: "Int64", float: "Float64", bool: "Boolean", dt.date: "Date"}
_DTYPES[dt.datetime] = "Datetime"


class _Absent(Enum):
    ABSENT = "absent"


#: Stands in `Batch.get` for a key that a row lacks, which is not the same as None.
ABSENT = _Absent.ABSENT


class Repeat(Sequence[Any]):
    """One value in every row."""

    __slots__ = ("length", "value")

    def __init__(self, value: Any, length: int) -> None:
        self.value, self.length = value, length

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return repeat(self.value, self.length)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self.length)[index]
        return Repeat(self.value, len(chosen)) if isinstance(chosen, range) else self.value


def is_series(column: object) -> TypeGuard[polars.Series]:
    """Tell a series from a Python sequence without importing Polars."""
    return type(column).__module__.startswith("polars.") and isinstance(column, pl.Series)


def values(column: Column, span: range | None = None) -> Sequence[Any]:
    """The column, or these neighbouring rows of it, as Python objects."""
    if isinstance(column, Late):
        return values(column.made(), span)
    if is_series(column):
        return (column if span is None else column.slice(span.start, len(span))).to_list()
    part: Any = column if span is None else column[span.start : span.stop]
    return list(part) if isinstance(part, Decimals) else part


def exact_series(column: Column) -> polars.Series | None:
    """The column as a series that gives back the same values and types, if there is one."""
    if is_series(column):
        return column
    if isinstance(column, Decimals):
        return None
    if isinstance(column, Late):
        return exact_series(column.made())
    if isinstance(column, range):
        return pl.int_range(column.start, column.stop, column.step, eager=True)
    if isinstance(column, Repeat):
        one = exact_series([column.value])
        return None if one is None else one.new_from_index(0, len(column))
    kinds = set(map(type, column)) - {NoneType}
    dtype = _DTYPES.get(kinds.pop() if kinds else str)
    if kinds or dtype is None:
        return None
    if dtype == "Datetime" and any(v.tzinfo is not None or v.fold for v in filter(None, column)):
        return None
    try:
        return pl.Series(column, dtype=getattr(pl, dtype))
    except TypeError, OverflowError, UnicodeError:  # beyond 64 bits, or a lone surrogate
        return None


def packed(column: Column) -> Column:
    """The column as a series if that is exact, or else as it is."""
    series = exact_series(column)
    return column if series is None else series


def rechunked(column: Column) -> Column:
    """The column in one piece of memory, from which rows are quick to take in any order."""
    return column.rechunk() if is_series(column) else column


def absent_as_none(column: Column) -> Column:
    """The column with None for the rows that lack it."""
    return column if is_series(column) else [None if v is ABSENT else v for v in column]


def from_series(series: polars.Series) -> Column:
    """Any series as a column."""
    exact = str(series.dtype) in _DTYPES.values() or series.dtype == pl.Datetime("us")
    return series if exact else series.to_list()


def to_series(column: Column) -> polars.Series:
    """The column for a user's frame: of a Polars type where that is exact, else of objects."""
    if (series := exact_series(column)) is not None:
        return series
    items = list(column)
    if len(set(map(type, items)) - {NoneType}) == 1:
        try:
            series = pl.Series(items)
            if repr(series.to_list()) == repr(items):
                return series
        except Exception, pl.exceptions.PanicException:
            pass  # no Polars type holds them
    return pl.Series(items, dtype=pl.Object)


class Selection:
    """Some rows of a batch, given as a mask or as indexes, to take from each of its columns."""

    def __init__(self, chosen: Column, *, mask: bool) -> None:
        self._chosen, self._mask = chosen, mask
        self._series: polars.Series | None = chosen if is_series(chosen) else None
        self._list: Sequence[Any] | None = None
        if not mask:
            self.length = len(chosen)
        else:
            self.length = int(chosen.sum()) if is_series(chosen) else sum(chosen)

    def of(self, column: Column) -> Column:
        """The chosen rows of a column."""
        if isinstance(column, Repeat):
            return Repeat(column.value, self.length)
        if isinstance(column, Late):
            return column.chosen(self)
        if isinstance(column, Decimals):
            return Decimals(to_series(self.of(column.texts)))
        if isinstance(column, range) and self._series is not None:
            column = to_series(column)
        if is_series(column):
            if self._series is None:
                dtype = pl.Boolean if self._mask else pl.get_index_type()
                self._series = pl.Series(self._chosen, dtype=dtype)
            # `gather` would plan a query, which takes ten times as long on a few rows.
            return column.filter(self._series) if self._mask else column[self._series]
        if self._list is None:
            self._list = values(self._chosen)
        if self._mask:
            return list(compress(column, self._list))
        return list(map(column.__getitem__, self._list))


def invert(mask: Column) -> Column:
    """The opposite of a mask."""
    return ~mask if is_series(mask) else [not flag for flag in mask]


def concat(parts: Sequence[Column]) -> Column:
    """Columns end to end. No value changes its type."""
    if len(parts) == 1:
        return parts[0]
    if parts and len(texts := [p.texts for p in parts if isinstance(p, Decimals)]) == len(parts):
        return Decimals(pl.concat(texts))
    if any(map(is_series, parts)):
        series = [s for s in map(exact_series, parts) if s is not None]
        dtypes = {s.dtype for s in series if s.null_count() < len(s)}
        if len(series) == len(parts) and len(dtypes) == 1:
            dtype = dtypes.pop()
            return pl.concat([s if s.dtype == dtype else s.cast(dtype) for s in series])
    repeats = [part for part in parts if isinstance(part, Repeat)]
    if len(repeats) == len(parts) and all(p.value is repeats[0].value for p in repeats) and parts:
        return Repeat(repeats[0].value, sum(map(len, parts)))
    return list(chain.from_iterable(map(values, parts)))


def patch(series: polars.Series, indexes: Sequence[int], answers: Sequence[Any]) -> Column:
    """The series with `answers` at the ascending `indexes`. No value changes its type."""
    if not indexes:
        return series
    fitted = exact_series(answers)
    if fitted is not None and (fitted.dtype == series.dtype or fitted.null_count() == len(fitted)):
        return series.clone().scatter(indexes, fitted.cast(series.dtype))
    items = series.to_list()
    for index, answer in zip(indexes, answers, strict=True):
        items[index] = answer
    return items


def is_plain(value: object) -> bool:
    """Whether a value is immutable, and the same in any process."""
    return value is None or type(value) in _DTYPES


def is_empty(value: object) -> bool:
    """Whether a cell is absent, None or "". Zero and False are not empty."""
    return value is None or value is ABSENT or (isinstance(value, str) and not value)


def side_by_side(columns: Iterable[polars.Series]) -> polars.DataFrame:
    """A frame of these series, named by their positions."""
    return pl.DataFrame({str(number): column for number, column in enumerate(columns)})


def bytes_of(cells: polars.Series) -> polars.Series:
    """Each byte of some binary cells, as a number."""
    lists = cells.cast(pl.List(pl.UInt8))
    return lists[0] if len(lists) == 1 and not lists.has_nulls() else lists.explode()
