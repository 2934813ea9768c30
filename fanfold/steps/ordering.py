"""The order of rows by their keys: stable, and with None last in either direction."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cmp_to_key
from typing import Any, NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.lazy import pl

NUMERAL = r"^ *[-+]?([0-9]+([.,][0-9]+)?|[.,][0-9]+)([eE][-+]?[0-9]+)? *$"


def misleads(cells: Sequence[Any]) -> bool:
    """Whether nearly all these cells are numbers as text, in another order than the numbers."""
    is_numeral = re.compile(NUMERAL).fullmatch
    texts = sorted(cell for cell in cells if isinstance(cell, str) and is_numeral(cell))
    numbers = [float(text.replace(",", ".")) for text in texts]
    return len(texts) >= 0.9 * len(cells) and numbers != sorted(numbers)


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
            frame = pl.DataFrame({str(number): key for number, key in enumerate(series)})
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
