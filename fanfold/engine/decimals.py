"""A column of Decimals that stays text until someone asks for the objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars


class Decimals(Sequence[Any]):
    """`texts` holds `format(value, "f")` of each cell, or null.

    Polars' own type gives all cells one number of places, so 1.5 would come back as 1.50.
    """

    __slots__ = ("texts",)

    def __init__(self, texts: polars.Series) -> None:
        self.texts = texts

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Any]:
        if self.texts.null_count():
            return (text and Decimal(text) for text in self.texts.to_list())
        return map(Decimal, self.texts.to_list())

    def __getitem__(self, index: Any) -> Any:
        found = self.texts[index]
        return Decimals(found) if isinstance(index, slice) else found and Decimal(found)
