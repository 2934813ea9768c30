"""`as_int` and `as_float`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import TYPE_CHECKING, Any

from fanfold.engine.cells import Guess
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Reject, invalid
from fanfold.steps.base import CellStep

if TYPE_CHECKING:
    import polars

_SPACES = " \u00a0\u202f"
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)


def null_texts(nulls: str | Iterable[str]) -> frozenset[str]:
    """The texts that mean None, the empty one among them."""
    return frozenset(
        {"", *(str(t).strip() for t in ([nulls] if isinstance(nulls, str) else nulls))}
    )


@dataclass(frozen=True)
class NumberFormat:
    """How numbers are written."""

    decimal: str = "."
    thousands: str | None = None
    currency: str | None = None

    def __post_init__(self) -> None:
        for sign in (self.decimal, *filter(None, [self.thousands])):
            if len(sign) != 1 or sign.isalnum() or sign in "+-":
                raise UsageError(
                    f'decimal= and thousands= take one sign, such as ",", not {sign!r}.'
                )
        if self.decimal == self.thousands:
            raise UsageError(
                f"decimal= and thousands= are both {self.decimal!r}. "
                'Set decimal="," if 1.234,5 is meant.'
            )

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


class NumberStep(CellStep):
    """Converts text by its `parts`, and numbers of other types by their value."""

    what = "a number"

    def __init__(
        self, verb: str, names: Iterable[object], nulls: str | Iterable[str], written: NumberFormat
    ) -> None:
        super().__init__(verb, names)
        self.nulls, self.written = null_texts(nulls), written

    def from_text(self, text: str) -> Any:
        """The value of a stripped text, or None if it has none."""
        raise NotImplementedError

    def from_number(self, number: Any) -> Any:
        """The value of a number, or None if it has none."""
        raise NotImplementedError

    def convert(self, value: Any) -> Any:
        result = None
        try:
            if isinstance(value, str):
                if (text := value.strip()) in self.nulls:
                    return None
                result = self.from_text(text)
            elif value is None:
                return None
            elif isinstance(value, Number) and not isinstance(value, bool):
                result = self.from_number(value)
        except (ArithmeticError, TypeError, ValueError):  # NaN, or too many digits
            pass
        return self._refusal(value) if result is None else result

    def _refusal(self, value: object) -> Reject:
        hint = ""
        if isinstance(value, str) and not any(map(str.isdigit, value)):
            hint = "; if it means no value, list it in nulls="
        elif isinstance(value, str) and self.written.parts(value.strip()) is None:
            hint = "; check decimal=, thousands= and currency="
        return invalid(f"{brief(value)} is not {self.what}{hint}")

    def cast(self, series: polars.Series, dtype: Any) -> Guess:
        """Polars' reading of text, which is sure where it finds a finite number."""
        result = series.cast(dtype, strict=False)
        unsure = (
            (~result.is_finite()).fill_null(True) if result.dtype.is_float() else result.is_null()
        )
        if len(self.nulls) > 1:
            unsure |= series.is_in(list(self.nulls))
        if result.null_count():
            unsure &= (series != "").fill_null(False)
        return result, unsure


class AsInt(NumberStep):
    """An exponent is refused: a spreadsheet writes one when it has dropped digits."""

    what = "a whole number"

    def from_text(self, text: str) -> int | None:
        parts = self.written.parts(text)
        return (
            None if parts is None or parts[2].strip("0") or parts[3] else int(parts[0] + parts[1])
        )

    def from_number(self, number: Any) -> int | None:
        return int(number) if int(number) == number else None

    def kernel(self, series: polars.Series) -> Guess | None:
        if series.dtype == pl.Int64:
            return series, None
        return self.cast(series, pl.Int64) if series.dtype == pl.String else None


class AsFloat(NumberStep):
    """Also reads "nan" and "inf", as the CSV sink writes them."""

    def from_text(self, text: str) -> float | None:
        if (parts := self.written.parts(text)) is None:
            return float(text) if _NOT_FINITE.fullmatch(text) else None
        number = float("{}{}.{}{}".format(*parts))
        return number if math.isfinite(number) else None

    def from_number(self, number: Any) -> float:
        return float(number)

    def kernel(self, series: polars.Series) -> Guess | None:
        if series.dtype.is_numeric():
            return series.cast(pl.Float64), None
        plain = series.dtype == pl.String and self.written.decimal == "."
        return self.cast(series, pl.Float64) if plain else None
