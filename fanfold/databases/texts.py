"""Text that a database would take for a typed column, and silently guess at or cut."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column


class Doubt(NamedTuple):
    """One way to misread text."""

    pattern: str  #: finds it, alike in Python and in Polars
    advice: str
    confirm: Callable[[str], object] = bool  #: a closer look at what the pattern found


def misread(texts: Column, doubts: Iterable[Doubt]) -> dict[int, str]:
    """The advice for each text that one of the doubts holds for."""
    found: dict[int, str] = {}
    for pattern, advice, confirm in doubts:
        if cols.is_series(texts):
            hits = texts.str.contains(pattern).arg_true()
            suspects = list(zip(hits.to_list(), texts.gather(hits).to_list(), strict=True))
        else:
            search = re.compile(pattern).search
            suspects = [(n, text) for n, text in enumerate(texts) if text and search(text)]
        found = {n: advice for n, text in suspects if confirm(text)} | found
    return found


_ITEM = re.compile(r'(?s)"(?:[^"\\]|\\.)*+"?|(?:[^{},"\\]|\\.)++')


def array_items(text: str) -> list[str]:
    """The items, at any depth, in PostgreSQL's text for an array.

    >>> array_items('[0:1][0:0]={{ a b }, {"c,d"}}')
    ['a b', 'c,d']
    """
    items = filter(None, map(str.strip, _ITEM.findall(text.partition("{")[2])))
    return [re.sub(r'(?s)\\(.)|"', r"\1", item) for item in items]


THOUSANDS = Doubt(
    r"^\s*[-+]?[1-9][0-9]{0,2}\.[0-9]{3}\s*$",
    "the point may mark thousands, so convert it first, as with as_int",
)
DECIMAL_COMMA = Doubt(
    r"\..*,|,(?:[0-9]{0,2}(?:[^0-9]|$)|[0-9]{4})",
    "the comma would be dropped, so convert it first, as with as_decimal",
)
DAY_OR_MONTH = Doubt(
    r"^\s*(?:[0-9]{1,2}[-/. ][0-9]{1,2}[-/. ][0-9]|[0-9]{6}(?:\s|$))",
    "day and month are never guessed, so convert it first, as with as_date",
)

_CLOCK = r"(?:[0-9]{1,2}:[0-9][0-9:.]*|[Tt][0-9]{4}[0-9.]*| [0-9]{6}[0-9.]*)"
_clock = re.compile(f"{_CLOCK}(.*)", re.DOTALL).search
_MIDNIGHT = re.compile(r"(?i)[T ]?0[0:.]*(?![0-9:.]|\s*pm)|12:0[0:.]*\s*am")
_NO_ZONE = "am|pm|z|utc|gmt|ad|bc|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_ZONE = re.compile(rf"(?i)(?<![0-9])[-+]\s*[0:]*[1-9]|\b(?!(?:{_NO_ZONE})\b)[a-z]")

#: An offset of zero may go: such a column is commonly taken to hold UTC.
ZONE = Doubt(
    rf"{_CLOCK}(?:.*[A-Ya-y]|.*[-+]\s*[0:]*[1-9])",
    "the column would drop the time zone, so convert it first to the zone that the column holds",
    lambda text: (clock := _clock(text)) and _ZONE.search(clock[1]),
)
TIME_OF_DAY = Doubt(
    _CLOCK,
    "the column would drop the time of day, so convert it first, as with as_date",
    lambda text: (clock := _clock(text)) and not _MIDNIGHT.match(clock[0]),
)
DAY = Doubt(
    rf"^[^:]*[0-9][Tt ]+{_CLOCK}",
    "the column would drop the day, so convert it first to a time",
)
