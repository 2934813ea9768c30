"""The order of rows by their keys: stable, and with None last in either direction."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cmp_to_key
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.lazy import pl

CONVERT = "convert the column first, with as_int, as_float or as_decimal"
_DIGITS = r"([0-9]+|[0-9]{1,3}([.,'][0-9]{3})+)([.,][0-9]+)?|[.,][0-9]+"
_NUMBER = rf"[-+]?[$€£¥]? ?-?({_DIGITS})([eE][-+]?[0-9]+)?( ?[$€£¥%])?"
_DAY = r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}( [0-9:]+( ?[AaPp][Mm])?)?"
#: Numbers, and dates that end in their year: the order of their text is not their own.
MISLEADING = rf"^ *({_NUMBER}|{_DAY}) *$"
_SAMPLE = 500  # first cells of a key, which tell whether it holds such text


def text_order(text: str) -> str:
    """What is wrong with comparing a text that is MISLEADING, and the remedy."""
    if re.fullmatch(_DAY, text.strip()):
        return "is text, where '01/02/2025' < '02/01/2024'; convert the column first, with as_date"
    return f"is text, where '10' < '9'; {CONVERT}"


class TextWatch:
    """Refuses a sort key that is numbers or dates as text, if that would misplace them."""

    def __init__(self, step: str, name: str) -> None:
        self._step, self._name = step, name
        self._seen = self._misleading = 0
        self._ends: list[str] = []  # the least and the greatest text of each length

    @property
    def _suspect(self) -> bool:
        return self._seen - self._misleading <= 0.1 * self._seen

    def take(self, key: Column) -> None:
        """Look at more cells. The empty ones are None."""
        if self._seen == _SAMPLE and not self._suspect:
            return
        cells = key.drop_nulls() if cols.is_series(key) else [c for c in key if c is not None]
        first = cols.values(cells[: _SAMPLE - self._seen])
        self._seen += len(first)
        self._misleading += len(_misleading(first))
        if cols.is_series(cells):
            if cells.dtype != pl.String:
                return
            groups = cells.to_frame("text").group_by(pl.col("text").str.len_chars().alias("size"))
            ends = groups.agg(least=pl.min("text"), most=pl.max("text"))
            cells = [*ends["least"], *ends["most"]]
        texts = sorted([*self._ends, *(c for c in cells if isinstance(c, str))], key=len)
        sizes = (list(group) for _, group in groupby(texts, len))
        self._ends = [end(group) for group in sizes for end in (min, max)]

    def check(self) -> None:
        """Raise if the order of the texts is not that of what they stand for."""
        for one, other in pairwise(sorted(set(_misleading(self._ends))) if self._suspect else ()):
            is_day = any(re.fullmatch(_DAY, text.strip()) for text in (one, other))
            if is_day or _number(one) > _number(other):
                raise UsageError(
                    f"{self._step}: {self._name} {text_order(one)}. To sort it as text, with "
                    f"{brief(one)} before {brief(other)}, give as_text=True."
                )


def _misleading(cells: Sequence[Any]) -> list[str]:
    fits = re.compile(MISLEADING).fullmatch
    return [cell for cell in cells if isinstance(cell, str) and fits(cell)]


def _number(text: str) -> float:
    """The last sign is the decimal one, unless it repeats."""
    plain = re.sub(r"[^-0-9.,eE]", "", text).replace("--", "-")
    point = max(".,", key=plain.rfind)
    plain = re.sub("[.,]", lambda sign: "." * (sign[0] == point and plain.count(point) == 1), plain)
    return float(plain)


def clash(step: str, name: str, verb: str, one: Any, other: Any) -> UsageError:
    """The error for two values of a column that don't go together."""
    shown = [f"{brief(value)} ({type(value).__name__})" for value in (one, other)]
    return UsageError(
        f"{step}: {name} holds {shown[0]} and {shown[1]}, which can't be {verb}. Give all its "
        "values one type first, as with as_int, as_float, as_decimal or as_date."
    )


class Ordering(NamedTuple):
    """A step's keys and their directions."""

    step: str
    names: tuple[str, ...]
    descending: tuple[bool, ...]

    def indexes(self, keys: Sequence[Column]) -> Column:
        """The indexes of the rows, in order."""
        series = [key for key in keys if cols.is_series(key)]
        if len(series) == len(keys):
            frame = cols.side_by_side(series)
            order = pl.arg_sort_by(
                frame.columns, descending=self.descending, nulls_last=True, maintain_order=True
            )
            return frame.select(order).to_series()
        indexes = list(range(len(keys[0])))
        for number in reversed(range(len(keys))):  # each pass keeps the order of the one before
            indexes = self._by_one(number, cols.values(keys[number]), indexes)
        return indexes

    def _by_one(self, number: int, cells: Sequence[Any], indexes: list[int]) -> list[int]:
        filled = [index for index in indexes if cells[index] is not None]
        empty = [index for index in indexes if cells[index] is None]
        reverse = self.descending[number]
        try:
            return sorted(filled, key=cells.__getitem__, reverse=reverse) + empty
        except Exception:  # again, slowly, to find the two values
            slow: Any = cmp_to_key(lambda a, b: -self.less(number, a, b))
            return sorted(filled, key=lambda index: slow(cells[index]), reverse=reverse) + empty

    def less(self, number: int, one: Any, other: Any) -> bool:
        """Compare two values of one key, or say why they can't be."""
        try:
            return bool(one < other)
        except Exception as error:
            raise clash(self.step, self.names[number], "compared", one, other) from error
