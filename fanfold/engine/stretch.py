"""Neighbouring cells of CSV records, left as text so that a sink can copy them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from fanfold.engine.deferred import Late

if TYPE_CHECKING:
    import polars

    from fanfold.engine.columns import Column, Selection


@dataclass(eq=False)
class Stretch:
    """`texts` has `width` cells of each row, spelt exactly as the CSV sink would spell them."""

    texts: polars.Series
    separator: str
    width: int
    known: Mapping[int, Column]  #: the values at some positions
    split: Callable[[polars.Series], Sequence[Column]]  #: gives those at all positions
    _child: tuple[object, Stretch] | None = field(default=None, init=False)

    def column(self, position: int) -> Column:
        """The values at one position."""
        if position not in self.known:
            found = self.split(self.texts) if len(self.texts) else [()] * self.width
            self.known = dict(enumerate(found))
        return self.known[position]

    def some(self, which: Selection | slice) -> Stretch:
        """These rows. Each column that asks in turn gets the same stretch."""
        child = self._child
        if child is None or child[0] != which:
            take: Any = (lambda column: column[which]) if isinstance(which, slice) else which.of
            known = {position: take(column) for position, column in self.known.items()}
            child = self._child = which, replace(self, texts=take(self.texts), known=known)
        return child[1]


class Spelt(Late):
    """The cells at one position of a stretch."""

    def __init__(self, stretch: Stretch, position: int) -> None:
        self.stretch, self.position = stretch, position

    def __len__(self) -> int:
        return len(self.stretch.texts)

    def made(self) -> Column:
        return self.stretch.column(self.position)

    def chosen(self, which: Selection | slice) -> Late:
        return Spelt(self.stretch.some(which), self.position)


def gathered(columns: Sequence[Column], separator: str) -> list[Column | Stretch]:
    """The columns, with each stretch that they hold whole and in order in place of its own."""
    found: list[Column | Stretch] = []
    for column in columns:
        found.append(column)
        if isinstance(column, Spelt) and column.position + 1 == (stretch := column.stretch).width:
            own = found[-stretch.width :]
            places = [c.position for c in own if isinstance(c, Spelt) and c.stretch is stretch]
            if stretch.separator == separator and places == list(range(stretch.width)):
                found[-stretch.width :] = [stretch]
    return found
