"""What kernels work on: a node's value for all rows of a batch, and masks of rows."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import polars as pl

from fanfold.engine import columns as cols

#: A flag for each row, with no nulls. True and False stand for all rows.
type Mask = pl.Series | bool
#: A kernel's data, and the rows for which it may be wrong.
type Answer = tuple[Any, Mask]
type Kernel = Callable[..., Answer]


class Unsure(Exception):
    """No row's answer is known, as for operands of types that a kernel doesn't take."""


def either(*masks: Mask) -> Mask:
    """The rows that are in any mask."""
    if any(mask is True for mask in masks):
        return True
    distinct: dict[int, Mask] = {id(mask): mask for mask in masks if mask is not False}
    return reduce(operator.or_, distinct.values()) if distinct else False


def both(a: Mask, b: Mask) -> Mask:
    """The rows that are in both masks."""
    if isinstance(a, bool):
        return a and b
    return (b and a) if isinstance(b, bool) else a & b


def negate(mask: Mask) -> Mask:
    """The other rows."""
    return not mask if isinstance(mask, bool) else ~mask


def flags(series: pl.Series) -> Mask:
    """A Boolean series as a mask, with False for null."""
    if not series.any():
        return False
    return series.fill_null(False) if series.has_nulls() else series


def where(test: Mask, then: Mask, otherwise: Mask) -> Mask:
    """`then` for the rows in `test`, and `otherwise` for the others."""
    if then is otherwise:
        return then
    return either(both(test, then), otherwise is not False and both(negate(test), otherwise))


@dataclass
class Value:
    """A series, in which null is None, or one Python value that all rows share.

    A row that is in doubt may hold anything of the series' type.
    """

    data: Any
    rows: int
    doubt: Mask = False

    @cached_property
    def varies(self) -> bool:
        return isinstance(self.data, pl.Series)

    @cached_property
    def kind(self) -> type:
        """The Python type of the values that are not None."""
        return self.data.dtype.to_python() if self.varies else type(self.data)

    @cached_property
    def series(self) -> pl.Series:
        """A constant is written out, as Polars rounds differently with a scalar."""
        series = self.data if self.varies else cols.exact_series(cols.Repeat(self.data, self.rows))
        if series is None:
            raise Unsure
        return series

    @cached_property
    def none(self) -> Mask:
        """The rows that hold None."""
        return self.data.has_nulls() and self.data.is_null() if self.varies else self.data is None

    @cached_property
    def peak(self) -> int:
        """The largest magnitude of whole numbers."""
        ends = (self.data.min(), self.data.max()) if self.varies else (self.data,)
        return max(abs(end or 0) for end in ends)

    def of(self, *kinds: type) -> pl.Series:
        """The series, which must be of one of these kinds."""
        if self.kind not in kinds:
            raise Unsure
        return self.series

    def fixed(self, *kinds: type) -> Any:
        """The constant, which must be of one of these kinds."""
        if self.varies or self.kind not in kinds:
            raise Unsure
        return self.data


@dataclass
class Items:
    """The data of a list or a tuple that is written out."""

    values: tuple[Value, ...]


def choose(test: pl.Series, then: Value, otherwise: Value) -> Answer:
    """Each row's value from one side. If the types differ, the rarer side is left in doubt."""
    if then.data is None and otherwise.data is None:
        return None, False
    if then.data is None or otherwise.data is None:
        filled = (otherwise if then.data is None else then).series
        return filled.zip_with(~test if then.data is None else test, filled.clear(len(test))), False
    if then.kind is otherwise.kind:
        return then.series.zip_with(test, otherwise.series), False
    return (then.data, ~test) if 2 * test.sum() >= len(test) else (otherwise.data, test)
