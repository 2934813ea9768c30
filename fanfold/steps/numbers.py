"""`as_int`, `as_float`, `as_decimal` and `as_bool`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import TYPE_CHECKING, Any

from fanfold.engine.cells import Guess, map_cells
from fanfold.engine.columns import Column, is_series, to_series
from fanfold.engine.decimals import Decimals
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Reject, invalid
from fanfold.steps.base import Conversion, Nulls
from fanfold.steps.patterns import literal

if TYPE_CHECKING:
    import polars

_SPACES = " \u00a0\u202f"
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_DECIMAL_PLACES = 100  # each side of the point, so that 1e-999999999 is never written out
_EXACT = 2**53  # a float holds every whole number up to this
_TRUTHS = dict.fromkeys(["true", "yes", "y", "t", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "f", "0"], False
)


@dataclass(frozen=True)
class NumberFormat:
    """How numbers are written."""

    decimal: str = "."
    thousands: str | None = None
    currency: str | None = None
    assumed: bool = field(default=False, compare=False)  #: whether nobody has said what "." is

    @classmethod
    def of(cls, decimal: str | None, thousands: str | None, currency: str | None) -> NumberFormat:
        """The format for a conversion's options."""
        sign = "." if decimal is None else decimal
        return cls(sign, thousands, currency, assumed=decimal is None and not thousands)

    def __post_init__(self) -> None:
        for sign in (self.decimal, *filter(None, [self.thousands])):
            if not isinstance(sign, str) or len(sign) != 1 or sign.isalnum() or sign in "+-":
                raise UsageError(
                    f'decimal= and thousands= take one sign, such as ",", not {sign!r}.'
                )
        if self.decimal == self.thousands:
            raise UsageError(
                f"decimal= and thousands= are both {self.decimal!r}. "
                'Set decimal="," if 1.234,5 is meant.'
            )
        if self.currency and not (
            isinstance(self.currency, str)
            and re.fullmatch(r"(?!\s)[^-+\d]+(?<!\s)", self.currency)
            and self.currency not in (self.decimal, self.thousands)
        ):
            raise UsageError(f'currency= takes one sign, such as "$", not {self.currency!r}.')

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        whole = "[0-9]*"
        if self.thousands:
            t = f"[{_SPACES}]" if self.thousands in _SPACES else re.escape(self.thousands)
            whole = f"[1-9][0-9]{{0,2}}(?:{t}[0-9]{{3}})+|{whole}"
        return re.compile(
            f"([-+]?)({whole})(?:{re.escape(self.decimal)}([0-9]*))?([eE][-+]?[0-9]+)?"
        )

    def parts(self, text: str) -> tuple[str, str, str, str] | None:
        """The sign, whole digits, decimals and exponent of a stripped text, if it is a number.

        >>> NumberFormat(",", ".", "€").parts("-1.234,50 €")
        ('-', '1234', '50', '')
        """
        if self.currency:
            sign = text[0] if text.startswith(("-", "+")) else ""
            rest = text[len(sign) :]
            bare = rest.removeprefix(self.currency)
            text = sign + (
                bare.lstrip() if bare != rest else rest.removesuffix(self.currency).rstrip()
            )
        match = self._pattern.fullmatch(text)
        if match is None or not (match[2] or match[3]):
            return None
        whole = re.sub("[^0-9]", "", match[2]) if self.thousands else match[2]
        return match[1], whole or "0", match[3] or "", match[4] or ""

    def plain(self, texts: polars.Series, *, decimals: bool = True) -> polars.Series:
        """Numbers in their usual spelling as -1234.50, and null for all other texts."""
        whole = "0|[1-9][0-9]{0,30}"
        if self.thousands:
            whole += f"|[1-9][0-9]{{0,2}}(?:{literal(self.thousands)}[0-9]{{3}}){{1,9}}"
        number = f"(?:{whole})" + f"(?:{literal(self.decimal)}[0-9]{{1,30}})?" * decimals
        cell = pl.first()
        if self.currency:
            sign = literal(self.currency)
            number = f"-?{sign}{number}|(?:{sign} ?)?-?{number}|-?{number} ?{sign}"
            cell = cell.str.replace(self.currency, "", literal=True).str.strip_chars(" ")
        else:
            number = f"-?{number}"
        for old, new in ((self.thousands, ""), (self.decimal, ".")):
            if old and old != new:
                cell = cell.str.replace_all(old, new, literal=True)
        usual = pl.first().str.contains(f"^(?:{number})$")
        return texts.to_frame().select(pl.when(usual).then(cell)).to_series()


_USUAL = {
    'thousands=","': NumberFormat(".", ","),
    'decimal="," (and thousands=".")': NumberFormat(",", "."),
}


class NumberStep(Conversion):
    """Converts text by its `parts`, and numbers of other types by their value."""

    what = "a number"

    def __init__(
        self, verb: str, names: Iterable[object], nulls: Nulls, written: NumberFormat
    ) -> None:
        super().__init__(verb, names, nulls)
        self.written = written

    def text(self, name: str) -> list[Any]:
        cell, written = super().text(name), self.written
        for old, new in ((written.currency, ""), (written.thousands, ""), (written.decimal, ".")):
            if old and old != new:
                cell = ["replace", cell, ["lit", old], ["lit", new]]
        return cell

    def from_number(self, number: Any) -> Any:
        """The value of a number, or None if it has none."""
        raise NotImplementedError

    def from_other(self, value: Any) -> Any:
        is_number = isinstance(value, Number) and not isinstance(value, bool)
        return self.from_number(value) if is_number else None

    def hint(self, text: str) -> str:
        if (parts := self.written.parts(text)) is None:
            offers = [options for options, usual in _USUAL.items() if usual.parts(text)]
            if offers and ("," in text or not self.written.thousands):
                return f"say how it is written, with {' or '.join(offers)}"
            return super().hint(text) or "check decimal=, thousands= and currency="
        if parts[3]:
            return "a spreadsheet writes an exponent when it has dropped digits; see as_float"
        return "it has too many digits" if len(text) >= _DECIMAL_PLACES else ""


class AsInt(NumberStep):
    """An exponent is refused: a spreadsheet writes one when it has dropped digits."""

    what = "a whole number"

    def from_text(self, text: str) -> int | Reject | None:
        if (parts := self.written.parts(text)) is None or parts[3]:
            return None
        sign, whole, decimals, _ = parts
        if len(decimals) == 3 and self.written.assumed and len(whole) <= 3 and whole[0] != "0":
            return invalid(
                f"{brief(text)} may mean {sign}{whole}{decimals}; if so, set "
                'decimal="," and thousands=".", and if its point starts decimals, decimal="."'
            )
        return None if decimals.strip("0") else int(sign + whole)

    def from_number(self, number: Any) -> int | Reject | None:
        if int(number) != number:
            return None
        if isinstance(number, float) and abs(number) > _EXACT:
            return invalid(f"{number!r} is a float that has lost its last digits; store it as text")
        return int(number)

    def parse(self, texts: polars.Series) -> polars.Series:
        if self.written.thousands or self.written.currency:
            texts = self.written.plain(texts, decimals=False)
        return texts.cast(pl.Int64, strict=False)

    def kernel(self, series: polars.Series) -> Guess | None:
        done = series.dtype == pl.Int64 and len(self.nulls) == 1
        return (series, None) if done else super().kernel(series)


class AsFloat(NumberStep):
    """Also reads "nan" and "inf", as the CSV sink writes them."""

    def from_text(self, text: str) -> float | None:
        if (parts := self.written.parts(text)) is None:
            return float(text) if _NOT_FINITE.fullmatch(text) else None
        number = float("{}{}.{}{}".format(*parts))
        return number if math.isfinite(number) else None

    def from_number(self, number: Any) -> float:
        return float(number)

    def hint(self, text: str) -> str:
        return "it is too large" if self.written.parts(text) else super().hint(text)

    def parse(self, texts: polars.Series) -> polars.Series:
        if self.written != NumberFormat():
            return self.written.plain(texts).cast(pl.Float64, strict=False)
        numbers = texts.cast(pl.Float64, strict=False)
        finite = numbers.is_finite()
        return numbers if finite.all() else numbers.set(~finite.fill_null(True), None)

    def kernel(self, series: polars.Series) -> Guess | None:
        if series.dtype in (pl.Int64, pl.Float64) and len(self.nulls) == 1:
            return series.cast(pl.Float64), None
        return super().kernel(series)


class AsDecimal(NumberStep):
    """Keeps the digits as written. A float gives the digits that it is printed with."""

    what = "an exact number"

    def from_text(self, text: str) -> Decimal | None:
        if (parts := self.written.parts(text)) is None:
            return None
        sign, whole, decimals, exponent = parts
        places = len(decimals) - int(exponent[1:] or 0)
        if not 0 <= places < _DECIMAL_PLACES or len(whole) > _DECIMAL_PLACES:
            return None
        number = Decimal(f"{sign}{whole}.{decimals}{exponent}")
        return number if number.adjusted() < _DECIMAL_PLACES else None

    def from_number(self, number: Any) -> Decimal | None:
        result = Decimal(str(number))
        return result if result.is_finite() else None

    def parse(self, texts: polars.Series) -> polars.Series:
        """Gives text, for `cells` to wrap."""
        return self.written.plain(texts)

    def cells(self, column: Column) -> tuple[Column, dict[int, Reject]]:
        if not is_series(column) or column.dtype != pl.String:
            return super().cells(column)

        def digits(cell: str | None) -> Any:
            value = self.convert(cell)
            return format(value, "f") if isinstance(value, Decimal) else value

        texts, verdicts = map_cells(column, digits, self.kernel)
        return Decimals(to_series(texts)), verdicts


class AsBool(Conversion):
    """Such a column has few distinct cells, so it needs no kernel."""

    what = "true or false"

    def from_text(self, text: str) -> bool | None:
        return _TRUTHS.get(text.lower())

    def from_other(self, value: Any) -> bool | None:
        return bool(value) if value in (0, 1) else None

    def hint(self, text: str) -> str:
        return "map it with replace_values, or list it in nulls="
