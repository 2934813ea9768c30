"""A column that is made only if someone looks at its cells."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanfold.engine.columns import Column, Selection


class Late(Sequence[Any]):
    """It is a sequence like any other, so a step that knows nothing of it is only slower."""

    @abstractmethod
    def made(self) -> Column:
        """The cells, as an ordinary column."""

    @abstractmethod
    def chosen(self, which: Selection | slice) -> Column:
        """Some of its rows."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.made())

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.made()[index]
        return self if index == slice(0, len(self)) else self.chosen(index)

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self.made(),)


def _itself(column: Column) -> Column:
    return column


class Deferred(Late):
    """`make` gives the whole column."""

    def __init__(self, make: Callable[[], Column], length: int) -> None:
        self._make, self._length = make, length
        self._column: Column | None = None

    def __len__(self) -> int:
        return self._length

    def made(self) -> Column:
        if self._column is None:
            self._column = self._make()
        return self._column

    def chosen(self, which: Selection | slice) -> Column:
        if isinstance(which, slice):  # slices of slices would nest without end
            return self.made()[which]
        return Deferred(lambda: which.of(self.made()), which.length)
