"""The kinds of value that a column holds, and which values fit which column."""

from __future__ import annotations

import datetime as dt
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.decimals import Decimals
from fanfold.sinks.text import from_numpy, is_missing

#: In the order to test them, as a bool is an int and a datetime is a date.
_KINDS: dict[type, str] = {
    str: "text",
    bool: "bool",
    int: "int",
    float: "float",
    Decimal: "decimal",
    dt.datetime: "datetime",
    dt.date: "date",
    dt.time: "time",
    dt.timedelta: "duration",
    bytes: "bytes",
    UUID: "uuid",
    dict: "json",
    list: "json",
}
#: What `types=` takes. "instant" is a datetime with a time zone.
NAMES = (*dict.fromkeys(_KINDS.values()), "instant")
#: "long" is an int that 64 bits hold and a float does not.
NUMBERS = frozenset({"int", "long", "float", "decimal"})
_EXACT = 1 << 53
_DTYPES = {"String": "text", "Boolean": "bool", "Float64": "float", "Date": "date"}
_DTYPES["Datetime"] = "datetime"
#: A database would take these, as (column, value), and silently cut the value.
_CUT = {("date", "datetime"), ("date", "instant"), ("datetime", "instant")}
_CUT |= {("time", "datetime"), ("time", "instant"), ("float", "long")}


@dataclass
class Field:
    """A column of a table."""

    name: str
    #: None until a value shows it. A declared type with no kind is "other", or a dialect's word.
    kind: str | None
    inferred: bool = False  #: whether this run chose its type, and may still widen it
    has_default: bool = False
    scale: int = 0  #: the decimal places of its first value
    item: Field | None = None  #: stands for each item of an array, if they have a kind

    def takes(self, kind: str) -> bool:
        """Whether to give the database such a value. A declared column's type is its to check."""
        if not self.inferred:
            return (self.kind, kind) not in _CUT
        pair = {self.kind, kind}
        return self.kind in (kind, "text") or pair <= NUMBERS or pair == {"date", "datetime"}


def widened(old: str | None, new: str) -> str:
    """The kind of a column that was `old` and meets a `new` value.

    >>> widened("int", "float"), widened("long", "float"), widened("int", "text")
    ('float', 'decimal', 'int')
    """
    if old is None or old == new:
        return new
    if {old, new} <= NUMBERS:
        return new if old == "int" else old if new == "int" else "decimal"
    return "datetime" if {old, new} == {"date", "datetime"} else old


def plain(value: Any) -> Any:
    """An enum's value, NumPy's number as Python's, any mapping as a dict, a tuple as a list."""
    if type(value) in _KINDS or value is None:
        return value
    if is_missing(value):
        return None
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if hasattr(value, "tolist"):
        return from_numpy(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    return dict(value) if isinstance(value, Mapping) else value


def kind_of(value: Any) -> str:
    """The kind of a plain value that is not None. Any other object is written as its text."""
    kind = _KINDS.get(type(value)) or next(
        (kind for base, kind in _KINDS.items() if isinstance(value, base)), "object"
    )
    if kind == "int":
        return _whole(value, value)
    if kind in ("datetime", "time") and value.utcoffset() is not None:
        return "instant" if kind == "datetime" else "object"
    return kind


def _whole(least: Any, most: Any) -> str:
    if least >= -_EXACT and most <= _EXACT:
        return "int"
    return "long" if least >= -(1 << 63) and most < 1 << 63 else "decimal"


def native_kind(column: Column) -> str | None:
    """The one kind of all values, if they can be stored as a column. "" if all are None."""
    if isinstance(column, Decimals):
        return "decimal" if column.texts.null_count() < len(column) else ""
    if isinstance(column, range) and column:
        column = [column[0], column[-1]]
    elif isinstance(column, cols.Repeat):
        column = column[:1]
    if cols.is_series(column):
        if column.null_count() == len(column):
            return ""
        return _DTYPES.get(str(column.dtype.base_type())) or _whole(column.min(), column.max())
    types = set(map(type, column)) - {NoneType}
    if types == {int}:
        kind = _whole(min(filter(None, column), default=0), max(filter(None, column), default=0))
        return None if kind == "decimal" else kind
    if len(types) == 1 and types <= {str, bool, float, dt.date}:
        return _KINDS[types.pop()]
    return None if types else ""
