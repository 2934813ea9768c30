"""How a value is spelled in a text format."""

from __future__ import annotations

import datetime as dt
import enum
import os
import re
from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from functools import cache
from typing import Any

import msgspec

from fanfold.engine.encoding import to_json

_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+\b.*>$")


def is_missing(value: object) -> bool:
    """Whether this is pandas' NaT or NA, which stand for None. NaT passes for a datetime."""
    return type(value).__name__ in ("NaTType", "NAType")


def check_microseconds(value: object, holder: str) -> None:
    """Refuse a pandas Timestamp or Timedelta that a column of microseconds would cut."""
    if getattr(value, "nanosecond", 0) > 0 or getattr(value, "nanoseconds", 0) > 0:  # NaT has NaN
        raise ValueError(
            f'{holder} would drop the nanoseconds, so use .round("us"), or keep them as text'
        )


def from_numpy(value: Any) -> Any:
    """An array or a scalar as Python's values. `tolist` alone makes integers of fine times."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)  # a dtype is slow to spell
    if kind in ("m", "M") and (unit := str(value.dtype)).endswith("64[ns]"):
        coarse = value.astype(unit.replace("[ns]", "[us]"))
        exact = (coarse.astype(unit).view("int64") == value.view("int64")).all()
        value = coarse if exact else value.astype("U40")
    return value.tolist()


def _other(value: Any) -> Any:
    """A stand-in for a value that JSON has no form for."""
    if is_missing(value):
        return None
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return from_numpy(value)
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, KeysView | ValuesView | ItemsView | deque):
        return list(value)
    if _ADDRESS.match(text := str(value)) and not isinstance(value, os.PathLike):
        hint = "; call it" if callable(value) else "; use list()" * isinstance(value, Iterator)
        raise TypeError(f"a {type(value).__name__} has no text but its address{hint}")
    return text


@cache
def json_encoder() -> msgspec.json.Encoder:
    """The encoder for rows and nested values."""
    return msgspec.json.Encoder(enc_hook=_other)


def cell_text(value: Any) -> str:
    """A value as a cell.

    >>> [cell_text(value) for value in (None, True, 0.1, dt.date(2024, 3, 1), {"a": [1]})]
    ['', 'true', '0.1', '2024-03-01', '{"a":[1]}']
    """
    kind = type(value)
    if kind is str or value is None:
        return value or ""
    if kind is bool:
        return "true" if value else "false"
    if kind is int or kind is float:
        return repr(value)
    if isinstance(value, enum.Enum):
        return cell_text(value.value)
    if is_missing(value):
        return ""
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return repr(float(value))
    if kind.__name__ == "Decimal":
        return format(value, "f") if abs(value.adjusted()) < 100 else str(value)
    encoded = to_json(value, json_encoder())
    return msgspec.json.decode(encoded, type=str) if encoded.startswith(b'"') else encoded.decode()


_PLAIN = {str, int, float, bool, bytes, list, dict, type(None)}
_PLAIN |= {dt.date, dt.datetime, dt.time, dt.timedelta}


def plain(value: Any) -> Any:
    """A value as one of the types that typed formats know. Anything else becomes its text."""
    if type(value) in _PLAIN or type(value).__name__ == "Decimal":
        return value
    if is_missing(value):
        return None
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, dt.datetime):  # such as pandas' Timestamp
        return dt.datetime.combine(value.date(), value.timetz())
    if isinstance(value, int | float | Mapping) or hasattr(value, "tolist"):
        return _other(value)
    return cell_text(value)
