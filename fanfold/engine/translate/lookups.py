"""Kernels that compare values, and that look into containers."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Iterable
from functools import partial
from types import NoneType
from typing import Any

import polars as pl

from fanfold.engine import columns as cols
from fanfold.engine.translate.numbers import EXACT, beyond, nans, real, whole
from fanfold.engine.translate.text import Pieces, character, position
from fanfold.engine.translate.tree import MEANINGS
from fanfold.engine.translate.values import (
    Answer,
    Items,
    Kernel,
    Mask,
    Unsure,
    Value,
    both,
    choose,
    either,
    flags,
    negate,
)

_NUMBERS = (int, float, bool)
_SCALARS = (*_NUMBERS, str, dt.date, dt.datetime, NoneType)
_CONTAINERS = (tuple, list, set, frozenset, dict)


def truth(a: Value) -> Mask:
    """The rows whose value is true."""
    if not a.varies:
        return bool(a.fixed(*_SCALARS, *_CONTAINERS))
    if a.kind is bool:
        return flags(a.series)
    if a.kind in (int, float, str):
        return flags(a.series != a.kind())
    return negate(a.none)


def _compare(op: str, a: Value, b: Value) -> Answer:
    """Polars takes NaN for equal to itself, and rounds a whole number that meets a float."""
    if float in (a.kind, b.kind):
        doubt = either(nans(a), nans(b), beyond(a, EXACT), beyond(b, EXACT))
        return flags(MEANINGS[op](real(a), real(b))), doubt
    if a.kind in _NUMBERS:
        return flags(MEANINGS[op](whole(a), whole(b))), False
    return flags(MEANINGS[op](a.of(str, dt.date, dt.datetime), b.of(a.kind))), False


def _equal(a: Value, b: Value) -> Answer:
    if a.kind not in _SCALARS or b.kind not in _SCALARS:
        raise Unsure
    alike = a.kind is b.kind is not NoneType or (a.kind in _NUMBERS and b.kind in _NUMBERS)
    equal, doubt = _compare("==", a, b) if alike else (False, False)
    return either(equal, both(a.none, b.none)), doubt


def _unequal(a: Value, b: Value) -> Answer:
    equal, doubt = _equal(a, b)
    return negate(equal), doubt


def _is(a: Value, b: Value) -> Answer:
    if b.data is None:
        return a.none, False
    return a.kind is bool and flags(a.series if b.data else ~a.series), False


def _options(a: Value, items: Iterable[Any]) -> dict[Any, Any]:
    """The items that a series' values may equal, by their form in that series."""
    if a.kind is int:
        numbers = (item for item in items if type(item) in _NUMBERS and item % 1 == 0)
        return {int(item): item for item in numbers if -(2**63) <= item < 2**63}
    a.of(str, dt.date, dt.datetime)
    return {item: item for item in items if type(item) is a.kind and not _is_aware(item)}


def _is_aware(item: Any) -> bool:
    return type(item) is dt.datetime and item.tzinfo is not None


def _like(a: Value, items: Iterable[Any]) -> pl.Series:
    return pl.Series(list(items), dtype=a.series.dtype)


def _contains(a: Value, container: Value) -> Answer:
    if container.kind is str:
        needle: Any = a.of(str) if a.varies else a.fixed(str)
        found = container.series.str.contains(needle, literal=True)
        return found, either(a.none, container.none)
    if container.kind is Items:
        others = container.data.values
    else:
        items = container.fixed(*_CONTAINERS)
        if a.varies and a.kind not in (float, bool) and len(items) > 2:
            among = flags(a.series.is_in(_like(a, _options(a, items)).implode()))
            return either(among, None in items and a.none), False
        if len(items) > 16 or a.kind not in _SCALARS:
            raise Unsure
        others = [Value(item, a.rows) for item in items]
    answers = [_equal(a, other) for other in others]
    return either(*(equal for equal, _ in answers)), either(*(doubt for _, doubt in answers))


def _look_up(table: Value, key: Value) -> tuple[Value, Mask]:
    """A dict's values, and the rows whose key it has."""
    entries = table.fixed(dict)
    options = {form: entries[item] for form, item in _options(key, entries).items()}
    kinds = Counter(map(type, options.values()))
    usual = max(kinds.keys() - {NoneType}, key=kinds.__getitem__, default=NoneType)
    fitting = {form: value for form, value in options.items() if type(value) in (usual, NoneType)}
    values = cols.exact_series(list(fitting.values()))
    if values is None or not fitting or not key.varies:
        raise Unsure

    def among(forms: Iterable[Any]) -> Mask:
        return bool(forms) and flags(key.series.is_in(_like(key, forms).implode()))

    found = key.series.replace_strict(
        _like(key, fitting), values, default=None, return_dtype=values.dtype
    )
    doubt = either(among(options.keys() - fitting.keys()), None in entries and key.none)
    return Value(found, key.rows, doubt), among(fitting)


def _get(table: Value, key: Value, default: Value | None = None) -> Answer:
    found, present = _look_up(table, key)
    if default is None or default.data is None:
        return found.data, found.doubt
    if isinstance(present, bool):
        return default.data, found.doubt
    data, mixed = choose(present, found, default)
    return data, either(mixed, found.doubt)


def _item(whole: Value, index: Value) -> Answer:
    if whole.kind is dict:
        found, present = _look_up(whole, index)
        return found.data, either(found.doubt, negate(present))
    at = position(index)
    if whole.kind is Items:
        if not -len(whole.data.values) <= at < len(whole.data.values):
            raise Unsure
        return whole.data.values[at].data, False
    series = whole.data.item(at) if whole.kind is Pieces else character(whole, at)
    return series, series.has_nulls() and series.is_null()


def _len(a: Value) -> Answer:
    if a.kind is Items:
        return len(a.data.values), False
    return a.data.count() if a.kind is Pieces else a.of(str).str.len_chars().cast(pl.Int64), False


def _part_of_date(name: str, a: Value) -> Answer:
    return getattr(a.of(dt.date, dt.datetime).dt, name)().cast(pl.Int64), False


KERNELS: dict[str, Kernel] = {
    **{op: partial(_compare, op) for op in ("<", "<=", ">", ">=")},
    **{name: partial(_part_of_date, name) for name in ("year", "month", "day")},
    **{"==": _equal, "!=": _unequal, "is": _is, "in": _contains},
    **{"get": _get, "item": _item, "len": _len},
    **dict.fromkeys(("tuple", "list"), lambda *items: (Items(items), False)),
}
