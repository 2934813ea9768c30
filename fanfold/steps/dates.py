"""`as_date` and `as_datetime`."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from fanfold.engine.errors import UsageError, brief
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import invalid
from fanfold.steps.base import Conversion, Nulls
from fanfold.steps.patterns import literal

if TYPE_CHECKING:
    import polars

ISO = "ISO"
_LONGEST = 200  # characters in a cell that is worth trying, and caching
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[-+]\d\d(:?[0-5]\d)?)?)?", re.ASCII
)
#: "%.f" is Polars' fraction of a second. A format that has it is ten times slower.
_ISO_TIMES = [f"%Y-%m-%d{gap}%H:%M{end}" for end in (":%S", ":%S%.f", "") for gap in " T"]
_TOKEN = re.compile(r"%\.f|%.|.", re.DOTALL)
#: Polars also reads a year of two digits, the year 0 and the second 60, so cells are checked.
_DIGITS = {
    "%Y": "[1-9][0-9]{3}",
    "%m": "[01][0-9]",
    "%d": "[0-3][0-9]",
    "%H": "(?:[01][0-9]|2[0-3])",
    "%M": "[0-5][0-9]",
    "%S": "[0-5][0-9]",
    "%.f": r"\.[0-9]{1,6}",
}
_SIGNS = "-/.:,"
_RUN = re.compile("(%[YymdHMS]){2}")
_NEEDS = (
    ("", "YyGcx", "has no year (%Y), or is not written as for strptime"),
    ("d", "mbB", "has a day but no month: %m is the month, and %M the minute"),
    ("I", "p", "has %I but no %p: the hour from 00 to 23 is %H"),
)
#: Usual spellings, and the formats to offer for each. \1 is the sign between the parts.
_OFFERS = {
    r"\d\d?([-/.])\d\d?\1\d{4}\b": r'"%d\1%m\1%Y" or "%m\1%d\1%Y"',
    r"\d\d?([-/.])\d\d?\1\d\d\b": r'"%d\1%m\1%y" or "%m\1%d\1%y"',
    r"\d{4}([-/.])\d\d?\1\d\d?\b": r'"%Y\1%m\1%d"',
    r"\d\d?([- ])[A-Za-z]{3}\1\d{4}\b": r'"%d\1%b\1%Y"',
    r"\d\d? [A-Za-z]{4,} \d{4}\b": '"%d %B %Y"',
    r"[A-Za-z]{3} \d\d?, \d{4}\b": '"%b %d, %Y"',
    r"\d{8}\b": '"%Y%m%d"',
}


def _check(step: str, form: object) -> str:
    if not isinstance(form, str):
        raise UsageError(f'{step}: formats= takes text such as "%d/%m/%Y", not {brief(form)}.')
    if form.upper() == ISO:
        return ISO
    try:
        dt.datetime.strptime("", form)
    except (ValueError, re.error) as error:
        if "does not match" not in str(error):
            raise UsageError(f"{step}: strptime can't use the format {form!r}: {error}.") from None
    used = set(re.findall("%(.)", form))
    if "Z" in used:  # strptime drops the zone, and knows only the names of this machine's
        raise UsageError(f"{step}: %Z would lose the zone. Use %z for an offset such as +02:00.")
    for given, needed, fault in _NEEDS:
        if (not given or given in used) and used.isdisjoint(needed):
            raise UsageError(f'{step}: the format {form!r} {fault}. An example: "%d/%m/%Y %H:%M".')
    return form


@lru_cache(maxsize=1 << 15)
def _strptime(text: str, form: str) -> dt.datetime | None:
    try:
        value = dt.datetime.strptime(text, form)
    except ValueError:
        return None
    if _RUN.search(form):  # strptime would read 2024111 as 1 November, and not 11 January
        padded = value.strftime(re.sub("%[fz]", "", form))
        if sum(map(str.isdigit, text)) < sum(map(str.isdigit, padded)):
            return None
    return value


def _read(text: str, form: str) -> dt.datetime | None:
    if form != ISO:
        return _strptime(text, form)
    try:
        return dt.datetime.fromisoformat(text) if _ISO.fullmatch(text) else None
    except ValueError:
        return None


def _pattern(form: str) -> str | None:
    """For a format of only digits and signs, the cells that Polars reads as Python does."""
    tokens = _TOKEN.findall(form)
    whole = {"%Y", "%m", "%d"} <= set(tokens) and form == form.strip()
    time = "".join(token[1] for token in tokens if token in ("%H", "%M", "%S"))
    if (
        whole
        and time in ("", "HM", "HMS")
        and all(t in _DIGITS or t in _SIGNS + " T" for t in tokens)
    ):
        return f"^{''.join(_DIGITS.get(token) or literal(token) for token in tokens)}$"
    return None


def _apart(form: str, other: str) -> bool:
    """Whether `other` can read no cell that the `_pattern` of `form` matches, by their signs."""
    ours, theirs = (
        Counter(sign for sign in text if sign in _SIGNS)
        for text in (form, "--" if other == ISO else other)
    )
    return bool(theirs - ours or (_pattern(other) and ours - theirs))


class AsDatetime(Conversion):
    """Tries every format, so that a cell which two of them read differently is never guessed."""

    what = "a date and time"
    dtype = "Datetime"
    iso_forms: tuple[str, ...] = (*_ISO_TIMES, "%Y-%m-%d")  #: those that the kernel tries

    def __init__(
        self, verb: str, names: Iterable[object], nulls: Nulls, formats: str | Sequence[str]
    ) -> None:
        super().__init__(verb, names, nulls)
        listed = formats if isinstance(formats, list | tuple) and formats else [formats]
        self.formats = tuple(dict.fromkeys(_check(verb, form) for form in listed))
        self._patterns = {
            form: pattern
            for given in self.formats
            for form in (self.iso_forms if given == ISO else [given])
            if (pattern := _pattern(form))
            and all(_apart(form, other) for other in self.formats if other != given)
        }

    def text(self, name: str) -> list[Any]:
        cell = super().text(name)
        if ISO in self.formats:
            return cell if len(self.formats) == 1 else ["call", cell]
        forms = [["lit", form] for form in self.formats]
        return ["strptime", cell, ["array", *forms] if forms[1:] else forms[0]]

    def read(self, text: str, form: str) -> Any:
        """The value of a text in one format, or None."""
        return _read(text, form)

    def from_text(self, text: str) -> Any:
        found = None
        for form in self.formats if len(text) <= _LONGEST else ():
            if (value := self.read(text, form)) is not None:
                if found is not None and value != found:
                    return invalid(
                        f"{brief(text)} may be {found} or {value}; keep only one of the formats "
                        "that read it"
                    )
                found = found or value
        return found

    def from_other(self, value: Any) -> Any:
        if isinstance(value, dt.date) and not isinstance(value, dt.datetime):
            return dt.datetime.combine(value, dt.time())
        return value if isinstance(value, dt.datetime) else None

    def hint(self, text: str) -> str:
        if len(text) > _LONGEST:
            return f"it has over {_LONGEST} characters"
        if remedy := super().hint(text):
            return remedy
        if re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", text):
            return "if it is a spreadsheet's day number, export the column as dates"
        if self.formats != (ISO,):
            return f"the formats are {', '.join(map(repr, self.formats))}"
        if _ISO.fullmatch(text):
            return "for its time, use as_datetime" if _read(text, ISO) else "there is none such"
        for spelling, offer in _OFFERS.items():
            if match := re.match(spelling, text):
                rest = ", followed by the format of its time" * (match.end() < len(text))
                return f"say how it is written, with formats={match.expand(offer)}{rest}"
        return 'say how it is written, as in formats="%B %d, %Y"'

    def parse(self, texts: polars.Series) -> polars.Series | None:
        dtype = pl.Date if self.dtype == "Date" else pl.Datetime("us")
        result, empty = None, texts.null_count() + (texts == "").sum()
        for form, pattern in self._patterns.items():
            fits = texts.str.contains(pattern).fill_null(False)
            if fits.any():
                chosen = texts if fits.all() else texts.set(~fits, None)
                found = chosen.str.strptime(dtype, form, strict=False, cache=False)
                result = found if result is None else found.zip_with(fits, result)
                if result.null_count() == empty:
                    break
        return result


class AsDate(AsDatetime):
    """An ISO cell may have a time only if that is midnight: any other would be lost unasked."""

    what = "a date"
    dtype = "Date"
    iso_forms = ("%Y-%m-%d",)

    def read(self, text: str, form: str) -> dt.date | None:
        value = _read(text, form)
        return (
            None if value is None or (form == ISO and value.time() != dt.time()) else value.date()
        )

    def from_other(self, value: Any) -> dt.date | None:
        if isinstance(value, dt.datetime):
            return value.date()
        return value if isinstance(value, dt.date) else None
