"""The running value of one aggregate in every group.

Cells are taken one at a time and in order, by Python's own arithmetic. Polars wraps large sums of
integers, and adds floats in an order that depends on the block.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.errors import brief
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Reject, invalid
from fanfold.steps.keys import empty_as_none
from fanfold.steps.ordering import CONVERT, MISLEADING, clash, text_order

_SUM_DIGITS, _MEAN_DIGITS = 100, 28  # of a Decimal


class Total:
    """`values` has an item for each group, by the group's number."""

    start: Any = None

    def __init__(self, step: str, name: str) -> None:
        self.step, self.name = step, name
        self.values: Any = []

    def cells(self, column: Column) -> Column:
        """The column as `check` and `add` take it."""
        return empty_as_none(column)

    def check(self, cells: Column) -> dict[int, Reject]:
        """The verdicts on the cells that can't be taken."""
        return {}

    def grow(self, count: int) -> None:
        """Make room for this many new groups."""
        self.values += [self.start] * count

    def add(self, groups: Sequence[int], cells: Column) -> None:
        """Take each cell into the group at the same index."""
        raise NotImplementedError

    def resume(self, values: Any, counts: Any) -> None:
        """Start from what the kernel has found. Call `thaw` before taking more cells."""
        self.values = values

    def thaw(self) -> None:
        """Make the kernel's columns lists."""
        self.values = list(cols.values(self.values))

    def results(self) -> Column:
        """Each group's answer."""
        results: Column = self.values
        return results


class Count(Total):
    start = 0

    def resume(self, values: Any, counts: Any) -> None:
        self.values = counts

    def add(self, groups: Sequence[int], cells: Column) -> None:
        counted: Iterable[int] = groups
        if cells.has_nulls() if cols.is_series(cells) else type(None) in map(type, cells):
            pairs = zip(groups, cols.values(cells), strict=True)
            counted = [group for group, cell in pairs if cell is not None]
        values = self.values
        for group, count in Counter(counted).items():
            values[group] += count


class Sum(Total):
    start = 0

    def check(self, cells: Column) -> dict[int, Reject]:
        if cols.is_series(cells) and cells.dtype.is_numeric():
            return {}
        items = cols.values(cells)
        wrong = {k for k in set(map(type, items)) - {type(None)} if not issubclass(k, Number)}
        return {
            index: invalid(f"{self.name}: {brief(cell)} is not a number; {CONVERT}")
            for index, cell in enumerate(items if wrong else ())
            if type(cell) in wrong
        }

    def add(self, groups: Sequence[int], cells: Column) -> None:
        values = self.values
        with _digits(_SUM_DIGITS):
            try:
                for group, cell in zip(groups, cols.values(cells), strict=True):
                    if cell is not None:
                        values[group] += cell
            except (TypeError, ArithmeticError) as error:
                raise clash(self.step, self.name, "added", values[group], cell) from error


class Mean(Sum):
    def __init__(self, step: str, name: str) -> None:
        super().__init__(step, name)
        self._counts = Count(step, name)

    def grow(self, count: int) -> None:
        super().grow(count)
        self._counts.grow(count)

    def add(self, groups: Sequence[int], cells: Column) -> None:
        super().add(groups, cells)
        self._counts.add(groups, cells)

    def resume(self, values: Any, counts: Any) -> None:
        self.values, self._counts.values = values, counts.to_list()

    def results(self) -> Column:
        with _digits(_MEAN_DIGITS):
            return list(map(_divided, cols.values(self.values), self._counts.values, strict=True))


class Min(Total):
    greatest = False

    def cells(self, column: Column) -> Column:
        return empty_as_none(column, nan=True)

    def check(self, cells: Column) -> dict[int, Reject]:
        if cols.is_series(cells) and (
            cells.dtype != pl.String or not cells.str.contains(MISLEADING).any()
        ):
            return {}
        misleads = re.compile(MISLEADING).fullmatch
        return {
            index: invalid(f"{self.name}: {brief(cell)} {text_order(cell)}")
            for index, cell in enumerate(cols.values(cells))
            if isinstance(cell, str) and misleads(cell)
        }

    def add(self, groups: Sequence[int], cells: Column) -> None:
        values, greatest = self.values, self.greatest
        try:
            for group, cell in zip(groups, cols.values(cells), strict=True):
                if cell is not None:
                    best = values[group]
                    if best is None or (best < cell if greatest else cell < best):
                        values[group] = cell
        except Exception as error:
            raise clash(self.step, self.name, "compared", best, cell) from error


class Max(Min):
    greatest = True


class Last(Total):
    def cells(self, column: Column) -> Column:
        return column

    def add(self, groups: Sequence[int], cells: Column) -> None:
        values = self.values
        for group, cell in zip(groups, cols.values(cells), strict=True):
            values[group] = cell

    def results(self) -> Column:
        return cols.absent_as_none(self.values)


class First(Last):
    """Is given only the first row of each new group."""


class Rows(Total):
    def grow(self, count: int) -> None:
        self.values += [[] for _ in range(count)]

    def add(self, groups: Sequence[int], cells: Column) -> None:
        for group, row in zip(groups, cells, strict=True):
            self.values[group].append(row)


TOTALS = {kind.__name__.lower(): kind for kind in (Count, Sum, Mean, Min, Max, First, Last)}


def _digits(count: int) -> Any:
    """Decimal arithmetic that is the same on every thread and in every worker."""
    import decimal

    return decimal.localcontext(decimal.Context(prec=count, rounding=decimal.ROUND_HALF_EVEN))


def _divided(total: Any, count: int) -> Any:
    try:
        return total / count if count else None
    except OverflowError:  # an integer beyond all floats
        return float("inf") if total > 0 else float("-inf")
