"""Refuses to match values that look alike but are never equal, such as "2" and 2."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from numbers import Number

from fanfold.engine.errors import UsageError, brief

_CONVERTERS = (
    (str, "text"),
    (bool, "as_bool"),
    (int, "as_int"),
    (float, "as_float"),
    (Number, "as_decimal"),
    (dt.datetime, "as_datetime"),
    (dt.date, "as_date"),
)
#: 19.99 is not Decimal("19.99"), and no date is a datetime.
_UNLIKE = {"as_float": "as_decimal", "as_date": "as_datetime"}
_UNLIKE |= {other: one for one, other in _UNLIKE.items()}
_known: dict[type, str | None] = {}


def _converter(kind: type) -> str | None:
    if kind not in _known:
        _known[kind] = next((name for base, name in _CONVERTERS if issubclass(kind, base)), None)
    return _known[kind]


class Comparand:
    """The values that a column's cells are matched against."""

    def __init__(self, values: Iterable[object]) -> None:
        filled = [v for v in values if not (isinstance(v, str) and not v)]
        found = {_converter(type(v)): v for v in filled}
        self._zoned = {v.tzinfo is not None for v in filled if isinstance(v, dt.datetime)}
        found.pop(None, None)
        self._texts = "text" in found
        self._others = {name: value for name, value in found.items() if name != "text"}

    def clashes(self, kind: type) -> bool:
        """Whether no filled cell of this type could match."""
        converter = _converter(kind)
        if converter == "text":
            return bool(self._others) and not self._texts
        return converter is not None and self._texts and not self._others

    def check(self, cell: object, column: str, step: str) -> None:
        """Raise if this cell is of a type that can't match."""
        if not isinstance(cell, str):
            self._check_alike(cell, column, step)
        if not self.clashes(type(cell)) or cell == "":
            return
        if isinstance(cell, str):
            converter, wanted = next(iter(self._others.items()))
            remedy = f"Put .{converter}({column!r}) before this step, or match against text."
            raise UsageError(
                f"{step}: {column} holds text, such as {brief(cell)}, "
                f"which never equals {brief(wanted)}. {remedy}"
            )
        raise UsageError(
            f"{step}: {column} holds values such as {brief(cell)}, which never match text. Match "
            f"before .{_converter(type(cell))}({column!r}), or against values of that type."
        )

    def _check_alike(self, cell: object, column: str, step: str) -> None:
        own = _converter(type(cell))
        if own not in _UNLIKE or self._texts:
            return
        if self._others.keys() == {unlike := _UNLIKE[own]}:
            other, remedy = unlike, f"Use {own} on both sides, or {unlike} on both"
        elif isinstance(cell, dt.datetime) and self._zoned == {cell.tzinfo is None}:
            other, remedy = own, "Give both sides a time zone, or neither"
        else:
            return
        raise UsageError(
            f"{step}: {column} holds values such as {brief(cell)}, which can't be matched against "
            f"values such as {brief(self._others[other])}. {remedy}."
        )
