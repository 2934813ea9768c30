"""Kernels for text."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from functools import partial
from types import NoneType

import polars as pl

from fanfold.engine.translate.values import (
    Answer,
    Items,
    Kernel,
    Mask,
    Unsure,
    Value,
    either,
    flags,
)

#: What Python takes for a space. Polars leaves out U+001C to U+001F.
SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
SPACES += "".join(map(chr, range(0x2000, 0x200B)))
# Python and Polars know different versions of Unicode. The cases of these letters are old.
_NEW_CASE = "[^\x00-\u017f\u0386-\u03a1\u03a4-\u03ce\u0400-\u06ff\u2000-\u20bf\u3000-\u9fff]"
_CLASSES = {
    "isdigit": "^[0-9]+$",
    "isalpha": "^[A-Za-z]+$",
    "isalnum": "^[A-Za-z0-9]+$",
    "isspace": "^[\t-\r\x1c- ]+$",
    "isupper": "^[^a-z]*[A-Z][^a-z]*$",
    "islower": "^[^A-Z]*[a-z][^A-Z]*$",
}
_FAR = 2**31  # an index that Polars' types may not hold


def _unusual(series: pl.Series, pattern: str = "[^\x00-\x7f]") -> Mask:
    """The rows that hold a character of this class, which has none of ASCII."""
    if series.str.len_bytes().sum() == series.str.len_chars().sum():
        return False
    return flags(series.str.contains(pattern))


def position(index: Value) -> int:
    """A constant index."""
    if abs(number := int(index.fixed(int))) >= _FAR:
        raise Unsure
    return number


@dataclass
class Pieces:
    """The data of `text.split(separator, cuts)`, which is worked out only as far as it is used."""

    text: pl.Series
    separator: str | None
    cuts: int

    def _all(self) -> pl.Series:
        if self.separator is None:
            return self.text.str.extract_all(f"[^{SPACES}]+")
        return self.text.str.split(self.separator)

    def count(self) -> pl.Series:
        counts = self._all().list.len().cast(pl.Int64)
        return counts if self.cuts < 0 else counts.clip(upper_bound=self.cuts + 1)

    def item(self, index: int) -> pl.Series:
        """Null where there is no such piece."""
        if self.cuts < 0 or 0 <= index < self.cuts:
            return self._all().list.get(index, null_on_oob=True)
        if index not in (self.cuts, -1) or self.separator is None or self.cuts > 16:
            raise Unsure
        fields = self.text.str.splitn(self.separator, self.cuts + 1).struct.unnest()
        last = pl.last() if index >= 0 else pl.coalesce(fields.columns[::-1])
        return fields.select(last).to_series()


def _needle(value: Value) -> str:
    """Text to look for. Polars and Python differ on where empty text is found."""
    needle: str = value.fixed(str)
    if not needle:
        raise Unsure
    return needle


def _split(a: Value, separator: Value | None = None, cuts: Value | None = None) -> Answer:
    return Pieces(
        a.of(str),
        None if separator is None else _needle(separator),
        -1 if cuts is None else position(cuts),
    ), False


def _partition(a: Value, separator: Value) -> Answer:
    needle = _needle(separator)
    before, after = a.of(str).str.splitn(needle, 2).struct.unnest()
    middle = Value(needle, a.rows).series.zip_with(after.is_not_null(), Value("", a.rows).series)
    return Items(tuple(Value(s, a.rows) for s in (before, middle, after.fill_null("")))), False


def _cased(method: str, a: Value) -> Answer:
    series = a.of(str)
    if method in ("lower", "upper"):
        return getattr(series.str, f"to_{method}case")(), _unusual(series, _NEW_CASE)
    if method == "casefold":
        return series.str.to_lowercase(), _unusual(series)
    # These have their own titles, as ß has, or are words to only one of the two.
    doubt = flags(series.str.contains("[^ A-Za-zÀ-ÖØ-Þà-öø-ÿ,-]"))
    if method == "title":
        return series.str.to_titlecase(), doubt
    first, rest = series.str.head(1), series.str.slice(1)
    return first.str.to_uppercase() + rest.str.to_lowercase(), _unusual(
        series, "[^\x00-\x7fÀ-Þà-ÿ]"
    )


def _strip(method: str, a: Value, characters: Value | None = None) -> Answer:
    chosen = SPACES if characters is None else _needle(characters)
    return getattr(a.of(str).str, method)(chosen), False


def _has_end(method: str, a: Value, ends: Value) -> Answer:
    options = ends.fixed(str, tuple)
    options = [options] if isinstance(options, str) else options
    if any(type(option) is not str for option in options):
        raise Unsure
    test = getattr(a.of(str).str, method)
    return either(*(flags(test(option)) for option in options)), False


def _remove_end(method: str, a: Value, end: Value) -> Answer:
    return getattr(a.of(str).str, method)(_needle(end)), False


def _replace(a: Value, old: Value, new: Value) -> Answer:
    return a.of(str).str.replace_all(_needle(old), new.fixed(str), literal=True), False


def _zfill(a: Value, width: Value) -> Answer:
    series = a.of(str)
    if not 0 <= (count := position(width)) <= 1000:
        raise Unsure
    return series.str.zfill(count), either(_unusual(series), flags(series.str.starts_with("+")))


def _count(a: Value, part: Value) -> Answer:
    return a.of(str).str.count_matches(_needle(part), literal=True).cast(pl.Int64), False


def _find(a: Value, part: Value) -> Answer:
    found = a.of(str).str.find(_needle(part), literal=True)  # in bytes
    return found.cast(pl.Int64).fill_null(-1), _unusual(a.series)


def _is_of_class(pattern: str, a: Value) -> Answer:
    return a.of(str).str.contains(pattern), _unusual(a.series)


def concat(*parts: Value) -> Answer:
    """Texts end to end."""
    frame = pl.DataFrame({str(n): part.of(str) for n, part in enumerate(parts)})
    return frame.select(pl.concat_str(pl.all())).to_series(), False


def _join(separator: Value, items: Value) -> Answer:
    if isinstance(pieces := items.data, Pieces) and pieces.cuts < 0:
        return pieces._all().list.join(separator.fixed(str)), False
    values = items.fixed(Items).values
    separator.of(str)
    parts = [part for value in values for part in (separator, value)][1:]
    return concat(*parts)[0], either(*(value.none for value in values))


def _str(a: Value) -> Answer:
    doubt: Mask = False
    if a.kind is bool:
        result = Value("True", a.rows).series.zip_with(a.series, Value("False", a.rows).series)
        result = result.zip_with(a.series.is_not_null(), Value("None", a.rows).series)
    else:
        result = a.of(str, int, float, dt.date).cast(pl.String)
    if a.kind is float:  # they spell exponents differently
        size = a.series.abs()
        doubt = flags((size >= 1e15) | ((size < 1e-4) & (size != 0.0)))
    return result.fill_null("None") if result.has_nulls() else result, doubt


def _slice(a: Value, start: Value, stop: Value) -> Answer:
    series = a.of(str)
    first, last = (None if end.kind is NoneType else position(end) for end in (start, stop))
    if first is None or first >= 0:
        series = series if last is None else series.str.head(last)
        return series.str.slice(first) if first else series, False
    series = series.str.tail(-first)
    if last is None or last < 0:
        return series if last is None else series.str.head(last), False
    raise Unsure


def character(a: Value, index: int) -> pl.Series:
    """Null where the text is too short."""
    series = a.of(str)
    present = series.str.len_chars() > (index if index >= 0 else -index - 1)
    return series.str.slice(index, 1).zip_with(present, series.clear(a.rows))


KERNELS: dict[str, Kernel] = {
    **{m: partial(_cased, m) for m in ("lower", "upper", "casefold", "title", "capitalize")},
    **{name: partial(_is_of_class, pattern) for name, pattern in _CLASSES.items()},
    "strip": partial(_strip, "strip_chars"),
    "lstrip": partial(_strip, "strip_chars_start"),
    "rstrip": partial(_strip, "strip_chars_end"),
    "startswith": partial(_has_end, "starts_with"),
    "endswith": partial(_has_end, "ends_with"),
    "removeprefix": partial(_remove_end, "strip_prefix"),
    "removesuffix": partial(_remove_end, "strip_suffix"),
    **{"split": _split, "partition": _partition, "replace": _replace, "zfill": _zfill},
    **{"count": _count, "find": _find, "concat": concat, "join": _join, "str": _str},
    "slice": _slice,
}
