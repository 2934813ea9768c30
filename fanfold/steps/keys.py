"""Rows' keys, for the steps that compare rows with each other."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import repeat
from numbers import Number
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.cells import Guess, run_guess
from fanfold.engine.columns import Column, Repeat, side_by_side
from fanfold.engine.context import Context, Seat
from fanfold.engine.decimals import Decimals
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.lazy import pl
from fanfold.engine.partition import workers_of
from fanfold.engine.schema import fold
from fanfold.engine.step import Step

if TYPE_CHECKING:
    import polars

_GLUE = "\x1f"
_SLICE = 8192  # rows that one core glues
_SIMPLE = {str, int, bool, type(None)}
_NAN = ("nan", float)


def hashable(value: Any) -> Hashable:
    """A stand-in that is equal for equal values. All NaNs are equal, and absent is None."""
    if type(value) in _SIMPLE:
        return value  # type: ignore[no-any-return]
    if value is cols.ABSENT:
        return None
    if isinstance(value, Mapping):
        return frozenset((key, hashable(item)) for key, item in value.items()), dict
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value)), isinstance(value, list)
    if isinstance(value, set):
        return frozenset(value)
    if not isinstance(value, Hashable):
        raise UsageError(f"{brief(value)} can't be a key, as it can't be hashed. Convert it first.")
    return value if value == value else _NAN  # noqa: PLR0124


def key_column(column: Column) -> Sequence[Hashable]:
    """A column's cells, ready for a set."""
    values = cols.values(column)
    simple = isinstance(column, Decimals) or (
        not column.dtype.is_float() if cols.is_series(column) else set(map(type, values)) <= _SIMPLE
    )
    return values if simple else list(map(hashable, values))


def row_keys(columns: Sequence[Column], length: int) -> Sequence[Hashable]:
    """Each row's key: equal for two rows if their cells in these columns are."""
    if len(columns) < 2:
        return key_column(columns[0]) if columns else Repeat(None, length)
    series = [column for column in columns if cols.is_series(column)]
    if any(column.dtype != pl.String for column in series):
        return list(zip(*map(key_column, columns), strict=True))

    def plain(indexes: polars.Series | None) -> list[Hashable]:
        chosen = columns if indexes is None else [column.gather(indexes) for column in series]
        return list(map(one_key, zip(*map(key_column, chosen), strict=True)))

    return cols.values(run_guess(glued(series) if len(series) == len(columns) else None, plain)[0])


def glued(texts: Sequence[polars.Series]) -> Guess:
    """`one_key` of each row of these texts, and a mask of the rows for which it may not be."""
    glue = pl.concat_str(pl.all(), separator=_GLUE)
    slices = [rows.lazy().select(glue) for rows in side_by_side(texts).iter_slices(_SLICE)]
    joined, glues = texts[0].clear(), 0
    for part in pl.collect_all(slices, engine="in-memory"):
        glues += int((cols.bytes_of(part.to_series().cast(pl.Binary)) == ord(_GLUE)).sum())
        joined.append(part.to_series())
    if glues == len(joined) * (len(texts) - 1) and not joined.has_nulls():
        return joined, None
    return joined, joined.str.count_matches(_GLUE, literal=True).ne_missing(len(texts) - 1)


def one_key(cells: tuple[Any, ...]) -> Hashable:
    """The key of several hashable cells. Texts become one text, which takes far less memory."""
    if all(map(isinstance, cells, repeat(str))):
        text = _GLUE.join(cells)
        if text.count(_GLUE) == len(cells) - 1:
            return text
    return cells


def key_series(columns: Sequence[Column]) -> list[polars.Series] | None:
    """The keys as series that Polars compares as Python does. It doesn't floats, for NaN."""
    found = [series for series in map(cols.exact_series, columns) if series is not None]
    exact = len(found) == len(columns) and not any(series.dtype.is_float() for series in found)
    return found if exact else None


def hashes_of(keys: list[polars.Series]) -> polars.Series:
    """A hash of each row of `key_series`."""
    return keys[0].hash() if len(keys) == 1 else side_by_side(keys).hash_rows()


def empty_as_none(column: Column, *, nan: bool = False) -> Column:
    """The column with None in each empty cell, and with `nan` in place of each NaN too."""
    if cols.is_series(column):
        if column.dtype == pl.String and (empty := column == "").any():
            return column.set(empty, None)
        has_nan = nan and column.dtype.is_float() and column.is_nan().any()
        return column.fill_nan(None) if has_nan else column
    if isinstance(column, Decimals):  # they are finite
        return list(column)
    kinds = set(map(type, column))
    if kinds <= _SIMPLE and (str not in kinds or "" not in column):
        return column
    if nan and any(issubclass(kind, Number) for kind in kinds - _SIMPLE):
        column = [None if isinstance(v, Number) and v != v else v for v in column]  # noqa: PLR0124
    return [None if cols.is_empty(value) else value for value in column]


def covering_seat(step: Step, names: Sequence[str], context: Context) -> Seat | None:
    """For `bind`: refuse a keyed step inside `spread`, unless `by=` brings equal keys together."""
    seat = context.seat
    covered = (
        seat is not None
        and seat.by
        and (not names or set(map(fold, seat.by)) <= set(map(fold, names)))
    )
    if not covered:
        step.refuse_in_spread(context, f", or give spread by={(names or ['column'])[0]!r}")
    return seat


def check_seat(step: Step, batch: Batch, seat: Seat | None) -> None:
    """Refuse rows whose key a worker has changed, so that its equals may be in another worker."""
    if seat is not None and set(workers_of(batch, seat.by, seat.count)) - {seat.index}:
        raise UsageError(
            f"{step.name}: a step inside spread has changed {', '.join(seat.by)}, so equal keys "
            "may be in different workers. Change it before spread, or move this step to collect."
        )
