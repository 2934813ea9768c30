"""Kernels for arithmetic."""

from __future__ import annotations

from functools import partial

import polars as pl

from fanfold.engine.translate import text
from fanfold.engine.translate.tree import MEANINGS
from fanfold.engine.translate.values import Answer, Kernel, Mask, Unsure, Value, either, flags

EXACT = 2**53  #: a float holds every whole number up to this
_SAFE = 2**62  # an estimate below this proves that 64 bits hold the result


def _is_whole(*values: Value) -> bool:
    return all(value.kind in (int, bool) for value in values)


def whole(value: Value) -> pl.Series:
    """Whole numbers, with True as 1."""
    return value.of(int) if value.kind is not bool else value.series.cast(pl.Int64)


def real(value: Value) -> pl.Series:
    """Any numbers as floats, rounded as Python's `float` does."""
    return value.series if value.kind is float else value.of(int, bool).cast(pl.Float64)


def beyond(value: Value, limit: int) -> Mask:
    """The rows that hold a whole number of a greater magnitude."""
    if value.kind is not int or value.peak <= limit:
        return False
    return flags((value.series > limit) | (value.series < -limit))


def nans(value: Value) -> Mask:
    """The rows that hold NaN."""
    if value.kind is not float:
        return False
    return flags(value.data.is_nan()) if value.varies else value.data != value.data


def _zeros(value: Value) -> Mask:
    return flags(real(value) == 0.0) if value.varies else bool(value.data == 0)


def _outside(series: pl.Series, limit: float) -> Mask:
    """The floats that are not within a limit. Polars takes NaN for the largest."""
    return flags(series.abs() >= float(limit))


def _ring(op: str, a: Value, b: Value) -> Answer:
    """Add, subtract or multiply."""
    if op == "+" and a.kind is str:
        return text.concat(a, b)
    compute = MEANINGS[op]
    if not _is_whole(a, b):
        return compute(real(a), real(b)), False
    most = a.peak * b.peak if op == "*" else a.peak + b.peak
    return compute(whole(a), whole(b)), most > _SAFE and _outside(compute(real(a), real(b)), _SAFE)


def _divide(a: Value, b: Value) -> Answer:
    rounded = _is_whole(a, b) and either(beyond(a, EXACT), beyond(b, EXACT))
    return real(a) / real(b), either(_zeros(b), rounded)


def _whole_division(op: str, a: Value, b: Value) -> Answer:
    """Polars' `//` and `%` differ from Python's on floats."""
    return MEANINGS[op](whole(a), whole(b)), either(_zeros(b), beyond(a, _SAFE))


def _power(a: Value, exponent: Value) -> Answer:
    """Only of whole numbers: the C library decides how a float's power is rounded."""
    count, base = exponent.fixed(int), whole(a)
    if not 0 < count < 16:
        raise Unsure
    result = base
    for _ in range(count - 1):
        result = result * base
    return result, beyond(a, int(_SAFE ** (1 / count)))


def _signed(op: str, a: Value) -> Answer:
    series = a.series if a.kind is float else whole(a)
    return series.abs() if op == "abs" else -series, beyond(a, _SAFE)


def _to_whole(op: str, a: Value) -> Answer:
    if a.kind is not float:
        return whole(a), False
    rounded = a.series if op == "int" else getattr(a.series, op)()
    return _parsed(rounded, pl.Int64)


def _parsed(series: pl.Series, dtype: type[pl.DataType]) -> Answer:
    result = series.cast(dtype, strict=False)
    return result, result.has_nulls() and result.is_null()


def _int(a: Value) -> Answer:
    if a.kind is not str:
        return _to_whole("int", a)
    result, unread = _parsed(a.series, pl.Int64)
    return result, either(unread, flags(a.series.str.len_bytes() > 20))  # Python limits digits


def _float(a: Value) -> Answer:
    if a.kind is not str:
        return real(a), False
    result, unread = _parsed(a.series, pl.Float64)
    return result, either(unread, flags(result.is_nan()))


def _scaled(a: Value, digits: int) -> tuple[pl.Series, Mask]:
    """The nearest whole number of tenths, hundredths... It is sure away from the halves."""
    scaled = real(a) * Value(10.0**digits, a.rows).series
    nearest = scaled.round()
    return nearest, either(_outside(scaled, 2**42), _outside(scaled - nearest, 0.499))


def _round(a: Value, digits: Value | None = None) -> Answer:
    if digits is None:
        return _to_whole("round", a)
    if not 0 <= (count := digits.fixed(int)) <= 15:
        raise Unsure
    if a.kind is not float:
        return whole(a), False
    nearest, doubt = _scaled(a, count)
    return nearest / Value(10.0**count, a.rows).series, doubt


def _sqrt(a: Value) -> Answer:
    return real(a).sqrt(), flags(real(a) < 0.0)


def _format(a: Value, spec: Value) -> Answer:
    written: str = spec.fixed(str)
    if not written.startswith("."):
        digits = a.of(int).cast(pl.String)
        return digits.str.zfill(int(written.rstrip("d") or 0)), False
    count = int(written[1:-1])
    nearest, doubt = _scaled(a, count)
    units = pl.first().abs().cast(pl.Int64, strict=False).cast(pl.String).str.zfill(count + 1)
    sign = pl.when(1.0 / pl.first() < 0).then(pl.lit("-")).otherwise(pl.lit(""))  # of -0.0 too
    parts = [units.str.head(-count), pl.lit("."), units.str.tail(count)] if count else [units]
    return nearest.to_frame().select(pl.concat_str(sign, *parts)).to_series(), doubt


KERNELS: dict[str, Kernel] = {
    **{op: partial(_ring, op) for op in "+-*"},
    **{op: partial(_whole_division, op) for op in ("//", "%")},
    **{op: partial(_signed, op) for op in ("abs", "neg")},
    **{op: partial(_to_whole, op) for op in ("floor", "ceil")},
    **{"/": _divide, "**": _power, "int": _int, "float": _float, "round": _round},
    **{"sqrt": _sqrt, "format": _format, "isnan": lambda a: (real(a).is_nan(), False)},
}
