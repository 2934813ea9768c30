"""The Arrow type that holds a column's values, and the array of that type."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.errors import need
from fanfold.engine.lazy import pl
from fanfold.sinks.text import check_microseconds, plain

_DIGITS = 38
_SIMPLE = {str, int, float, bool, type(None)}


def arrow() -> Any:
    """pyarrow."""
    return need("pyarrow", "parquet")


def _plain(column: Column) -> Sequence[Any]:
    values = cols.values(column)
    kinds = set(map(type, values))
    if any(hasattr(kind, "nanosecond") for kind in kinds):
        for value in values:
            check_microseconds(value, f"{value}: the column")
    return values if kinds <= _SIMPLE else list(map(plain, values))


def type_of(column: Column) -> Any:
    """The Arrow type for these values, or None if all are None. Arrow's own guess loses data."""
    pa = arrow()
    if cols.is_series(column):
        column = (
            [] if column.null_count() == len(column) else [column[column.is_null().arg_min() or 0]]
        )
    values = _plain(column)
    kinds = set(map(type, values)) - {type(None)}
    simple = {str: pa.large_string(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}
    simple |= {dt.date: pa.date32(), dt.timedelta: pa.duration("us")}
    found = [
        simple.get(kind) or _type_for(kind, [v for v in values if type(v) is kind])
        for kind in sorted(kinds, key=str)
    ]
    return reduce(common, found, None)


def _type_for(kind: type, values: list[Any]) -> Any:
    pa = arrow()
    if kind is int:
        fits = min(values) >= -(2**63) and max(values) < 2**63
        return pa.int64() if fits else pa.decimal128(_DIGITS, 0)
    if kind is Decimal:
        scale = max((-v.as_tuple().exponent for v in values if v.is_finite()), default=0)
        return pa.decimal128(_DIGITS, max(0, scale))
    if kind is list:
        return pa.list_(common(pa.null(), type_of(list(chain.from_iterable(values)))))
    if kind is dict:
        keys = dict.fromkeys(chain.from_iterable(values))
        if not all(isinstance(key, str) for key in keys):
            raise TypeError("a dict's keys must be text")
        return pa.struct({k: common(pa.null(), type_of([v.get(k) for v in values])) for k in keys})
    zones = {None if value.tzinfo is None else "UTC" for value in values}
    if kind is dt.time and zones != {None}:
        raise TypeError("a time of day can't have a time zone")
    types = [pa.time64("us") if kind is dt.time else pa.timestamp("us", zone) for zone in zones]
    return reduce(common, types)


def common(one: Any, other: Any) -> Any:
    """The type that holds the values of both."""
    pa = arrow()
    if one is None or other is None or pa.null() in (one, other) or one == other:
        return other if one is None or (other is not None and one == pa.null()) else one
    for a, b in ((one, other), (other, one)):
        if a == pa.int64() and (b == pa.float64() or pa.types.is_decimal(b)):
            return b
        if a == pa.date32() and b == pa.timestamp("us"):
            return b
    if pa.types.is_decimal(one) and pa.types.is_decimal(other):
        return pa.decimal128(_DIGITS, max(one.scale, other.scale))
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(common(one.value_type, other.value_type))
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        fields = {field.name: field.type for field in one}
        return pa.struct(fields | {f.name: common(fields.get(f.name), f.type) for f in other})
    raise TypeError(f"a Parquet column can't hold both {one} and {other}")


def array_of(column: Column, kind: Any) -> Any:
    """A column as an Arrow array of this type. Raises if a value would change."""
    pa = arrow()
    if not cols.is_series(column):
        simple = set(map(type, column)) <= _SIMPLE
        return pa.array(list(column) if simple else [_fitted(v, kind) for v in column], kind)
    if column.null_count() == len(column):
        return pa.nulls(len(column), kind)
    array = column.to_arrow(compat_level=pl.CompatLevel.oldest())
    return array if array.type == kind else array.cast(kind)


def _fitted(value: Any, kind: Any) -> Any:
    """A value as Arrow takes it for this type."""
    value = plain(value)
    if type(value) is list:
        return [_fitted(item, kind.value_type) for item in value]
    if type(value) is dict:
        return {key: _fitted(item, kind.field(key).type) for key, item in value.items()}
    if type(value) is dt.date and hasattr(kind, "tz"):
        return dt.datetime.combine(value, dt.time())
    return value
