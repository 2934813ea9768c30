"""What `group_by` can work out for each group: `ff.count`, `ff.sum` and the others."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.engine.errors import UsageError, brief


@dataclass(frozen=True)
class Aggregate:
    """A keyword argument of `group_by`."""

    kind: str
    column: str | None

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) and (self.kind, self.column) != ("count", None):
            raise UsageError(f"ff.{self.kind} takes a column's name, not {brief(self.column)}.")


def count(col: str | None = None) -> Aggregate:
    """The number of rows, or of those whose `col` is not empty.

    >>> ff.rows([{"x": 1}, {"x": ""}]).group_by(rows=ff.count(), xs=ff.count("x")).to_list()
    [{'rows': 2, 'xs': 1}]
    """
    return Aggregate("count", col)


def sum(col: str) -> Aggregate:
    """The numbers added in the order of their rows; 0 if all cells are empty.

    Integers never overflow. A row whose cell is not a number is INVALID_FORMAT.

    >>> ff.rows([{"x": 1}, {"x": None}, {"x": 2}]).group_by(total=ff.sum("x")).to_list()
    [{'total': 3}]
    """
    return Aggregate("sum", col)


def mean(col: str) -> Aggregate:
    """The sum divided by the number of cells that are not empty; None if there is none.

    >>> ff.rows([{"x": 1}, {"x": None}, {"x": 2}]).group_by(mean=ff.mean("x")).to_list()
    [{'mean': 1.5}]
    """
    return Aggregate("mean", col)


def min(col: str) -> Aggregate:
    """The least value that is neither empty nor NaN; None if there is none.

    A number or a date such as 31/01/2024 that is still text is INVALID_FORMAT, as "10" would be
    less than "9".

    >>> ff.rows([{"x": 2}, {"x": ""}, {"x": 1}]).group_by(least=ff.min("x")).to_list()
    [{'least': 1}]
    """
    return Aggregate("min", col)


def max(col: str) -> Aggregate:
    """The greatest value, by the rules of `ff.min`.

    >>> ff.rows([{"x": 2}, {"x": ""}, {"x": 1}]).group_by(most=ff.max("x")).to_list()
    [{'most': 2}]
    """
    return Aggregate("max", col)


def first(col: str) -> Aggregate:
    """The cell of the group's first row, even if it is empty.

    >>> ff.rows([{"x": "a"}, {"x": "b"}]).group_by(x=ff.first("x")).to_list()
    [{'x': 'a'}]
    """
    return Aggregate("first", col)


def last(col: str) -> Aggregate:
    """The cell of the group's last row, even if it is empty.

    >>> ff.rows([{"x": "a"}, {"x": "b"}]).group_by(x=ff.last("x")).to_list()
    [{'x': 'b'}]
    """
    return Aggregate("last", col)
