"""The methods that change cells."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from fanfold.pipeline.base import Base
from fanfold.steps import dates, empties, fields, numbers, text
from fanfold.steps.base import Nulls
from fanfold.steps.numbers import NumberFormat


class ValueSteps(Base):
    """Steps on the cells of some columns."""

    def trim(self, *cols: str) -> Self:
        """Strip the spaces around text: in these columns, or in all.

        >>> ff.rows([{"name": " Zoë ", "qty": 1}]).trim().to_list()
        [{'name': 'Zoë', 'qty': 1}]
        """
        return self._then(text.Trim(cols))

    def replace_all(
        self, col: str, pattern: str | re.Pattern[str], repl: str | Callable[[re.Match[str]], str]
    ) -> Self:
        """Replace every match of a regular expression, as `re.sub` does.

        None stays None. Any other cell that is not text is INVALID_FORMAT.

        >>> ff.rows([{"phone": "(030) 12-34"}]).replace_all("phone", "[^0-9]", "").to_list()
        [{'phone': '0301234'}]
        """
        return self._then(text.ReplaceAll(col, pattern, repl))

    def replace_values(self, col: str, mapping: Mapping[Any, Any]) -> Self:
        """Replace the cells that are keys of `mapping`, and leave the others.

        >>> ff.rows([{"c": "UK"}, {"c": "FR"}]).replace_values("c", {"UK": "GB"}).to_list()
        [{'c': 'GB'}, {'c': 'FR'}]
        """
        return self._then(text.ReplaceValues(col, mapping))

    def as_int(
        self,
        *cols: str,
        nulls: Nulls = (),
        decimal: str | None = None,
        thousands: str | None = None,
        currency: str | None = None,
    ) -> Self:
        """Convert to `int`. An empty cell, or one of `nulls`, gives None.

        `12.0` is an integer. `12.5`, and anything else, is INVALID_FORMAT. The decimal sign
        is a point by default, but `1.000` may be a thousand: it fails until `decimal` or
        `thousands` is given.

        >>> ff.rows([{"n": " 1,200 "}, {"n": "-"}]).as_int("n", thousands=",", nulls="-").to_list()
        [{'n': 1200}, {'n': None}]
        """
        return self._then(
            numbers.AsInt("as_int", cols, nulls, NumberFormat.of(decimal, thousands, currency))
        )

    def as_float(
        self,
        *cols: str,
        nulls: Nulls = (),
        decimal: str | None = None,
        thousands: str | None = None,
        currency: str | None = None,
    ) -> Self:
        """Convert to `float`, with the options of `as_int`.

        >>> ff.rows([{"price": "1,50 €"}]).as_float("price", decimal=",", currency="€").to_list()
        [{'price': 1.5}]
        """
        return self._then(
            numbers.AsFloat("as_float", cols, nulls, NumberFormat.of(decimal, thousands, currency))
        )

    def as_decimal(
        self,
        *cols: str,
        nulls: Nulls = (),
        decimal: str | None = None,
        thousands: str | None = None,
        currency: str | None = None,
    ) -> Self:
        """Convert to `Decimal`, digit for digit, with the options of `as_int`. Use it for money.

        >>> ff.rows([{"due": "$1,200.50"}]).as_decimal("due", thousands=",", currency="$").to_list()
        [{'due': Decimal('1200.50')}]
        """
        return self._then(
            numbers.AsDecimal(
                "as_decimal", cols, nulls, NumberFormat.of(decimal, thousands, currency)
            )
        )

    def as_bool(self, *cols: str, nulls: Nulls = ()) -> Self:
        """Convert true, yes, y, t, 1 and their opposites, in any letter case, to `bool`.

        >>> ff.rows([{"paid": "Yes"}, {"paid": "0"}, {"paid": ""}]).as_bool("paid").to_list()
        [{'paid': True}, {'paid': False}, {'paid': None}]
        """
        return self._then(numbers.AsBool("as_bool", cols, nulls))

    def as_date(
        self, *cols: str, formats: str | Sequence[str] = dates.ISO, nulls: Nulls = ()
    ) -> Self:
        """Convert to `date`. Each of `formats` is "ISO" or a format of `strptime`.

        Day and month are never guessed: a cell that two formats read differently is
        INVALID_FORMAT, like one that none reads.

        >>> ff.rows([{"day": "03/04/2024"}]).as_date("day", formats="%d/%m/%Y").to_list()
        [{'day': datetime.date(2024, 4, 3)}]
        """
        return self._then(dates.AsDate("as_date", cols, nulls, formats))

    def as_datetime(
        self, *cols: str, formats: str | Sequence[str] = dates.ISO, nulls: Nulls = ()
    ) -> Self:
        """Convert to `datetime`, with the options of `as_date`. An offset is kept as written.

        >>> ff.rows([{"at": "2024-04-03 09:30"}]).as_datetime("at").to_list()
        [{'at': datetime.datetime(2024, 4, 3, 9, 30)}]
        """
        return self._then(dates.AsDatetime("as_datetime", cols, nulls, formats))

    def default_values(self, defaults: Mapping[str, Any]) -> Self:
        """Fill the cells that are None, "" or absent, by column. Zero and False stay.

        >>> ff.rows([{"qty": ""}, {"qty": 0}]).default_values({"qty": 1}).to_list()
        [{'qty': 1}, {'qty': 0}]
        """
        return self._then(empties.DefaultValues(defaults))

    def defaults_by(self, others: Mapping[str, str]) -> Self:
        """Fill each column's empty cells from another column of the row, in the order given.

        >>> ff.rows([{"ship": "", "bill": "Oslo"}]).defaults_by({"ship": "bill"}).to_list()
        [{'ship': 'Oslo', 'bill': 'Oslo'}]
        """
        return self._then(empties.DefaultsBy(others))

    def require(self, *cols: str) -> Self:
        """Fail, as MISSING_DATA, the rows in which one of these is None, "" or absent.

        >>> ff.rows([{"id": 0}, {"id": ""}]).require("id").on_rejection("failed.csv").to_list()
        [{'id': 0}]
        """
        return self._then(empties.Require(cols))

    def validate(self, model: type) -> Self:
        """Convert and check the columns that a msgspec Struct or a dataclass has as fields.

        Rows stay dicts, and keep their other columns.

        >>> import dataclasses
        >>> @dataclasses.dataclass
        ... class Order:
        ...     qty: int
        ...     gift: bool = False
        >>> ff.rows([{"id": "A1", "qty": "2"}]).validate(Order).to_list()
        [{'id': 'A1', 'qty': 2, 'gift': False}]
        """
        from fanfold.steps.validate import Validate

        return self._then(Validate(model))

    def with_origin(self, *, source: str | None = "source", line: str | None = "line") -> Self:
        r"""Put each row's file and physical line into new columns. None leaves one out.

        >>> ff.csv(io.BytesIO(b"id,qty\n\nA1,2\n")).with_origin(source=None).to_list()
        [{'id': 'A1', 'qty': '2', 'line': 3}]
        """
        return self._then(fields.WithOrigin(source, line))
