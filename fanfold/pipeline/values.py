"""The methods that change cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

from fanfold.pipeline.base import Base
from fanfold.steps import numbers, text
from fanfold.steps.numbers import NumberFormat


class ValueSteps(Base):
    """Steps on the cells of some columns."""

    def trim(self, *cols: str) -> Self:
        """Strip the spaces around text: in these columns, or in all.

        >>> ff.rows([{"name": " Zoë ", "qty": 1}]).trim().to_list()
        [{'name': 'Zoë', 'qty': 1}]
        """
        return self._then(text.Trim(cols))

    def replace_values(self, col: str, mapping: Mapping[Any, Any]) -> Self:
        """Replace the cells that are keys of `mapping`, and leave the others.

        >>> ff.rows([{"c": "UK"}, {"c": "FR"}]).replace_values("c", {"UK": "GB"}).to_list()
        [{'c': 'GB'}, {'c': 'FR'}]
        """
        return self._then(text.ReplaceValues(col, mapping))

    def as_int(
        self,
        *cols: str,
        nulls: str | Iterable[str] = (),
        decimal: str = ".",
        thousands: str | None = None,
        currency: str | None = None,
    ) -> Self:
        """Convert to `int`. An empty cell, or one of `nulls`, gives None.

        `12.0` is an integer. `12.5`, and anything else, is INVALID_FORMAT.

        >>> ff.rows([{"n": " 1,200 "}, {"n": "-"}]).as_int("n", thousands=",", nulls="-").to_list()
        [{'n': 1200}, {'n': None}]
        """
        return self._then(
            numbers.AsInt("as_int", cols, nulls, NumberFormat(decimal, thousands, currency))
        )

    def as_float(
        self,
        *cols: str,
        nulls: str | Iterable[str] = (),
        decimal: str = ".",
        thousands: str | None = None,
        currency: str | None = None,
    ) -> Self:
        """Convert to `float`, with the options of `as_int`.

        >>> ff.rows([{"price": "1,50 €"}]).as_float("price", decimal=",", currency="€").to_list()
        [{'price': 1.5}]
        """
        return self._then(
            numbers.AsFloat("as_float", cols, nulls, NumberFormat(decimal, thousands, currency))
        )
