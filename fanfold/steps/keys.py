"""Rows' keys, for the steps that compare rows with each other."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.context import Context, Seat
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.partition import workers_of
from fanfold.engine.schema import fold
from fanfold.engine.step import Step

_SIMPLE = {str, int, bool, type(None)}
_NAN = ("nan", float)


def hashable(value: Any) -> Hashable:
    """A stand-in that is equal for equal values. All NaNs are equal, and absent is None."""
    if type(value) in _SIMPLE:
        return value  # type: ignore[no-any-return]
    if value is cols.ABSENT:
        return None
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items()), dict
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value)), isinstance(value, list)
    if isinstance(value, set):
        return frozenset(value)
    if not isinstance(value, Hashable):
        raise UsageError(f"{brief(value)} can't be a key, as it can't be hashed. Convert it first.")
    return value if value == value else _NAN  # noqa: PLR0124


def key_column(column: cols.Column) -> Sequence[Hashable]:
    """A column's cells, ready for a set."""
    values = cols.values(column)
    simple = (
        not column.dtype.is_float() if cols.is_series(column) else set(map(type, values)) <= _SIMPLE
    )
    return values if simple else list(map(hashable, values))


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
