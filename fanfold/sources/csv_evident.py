"""The layout of a CSV file whose first lines leave nothing to find out.

Weighing separators and titles takes longer than reading a small file. It can have only one
outcome if the first line is a row of names with one kind of separator, and every record after it
has as many cells.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from fanfold.sources.csv_records import Dialect, records
from fanfold.sources.header import column_names, looks_like_data

_LONGEST = 1 << 16  # characters of a header, which then has fewer columns than the limit


class Header(NamedTuple):
    """A first line that is surely one of names."""

    dialect: Dialect
    names: tuple[str, ...]
    cells: tuple[str, ...]


class _Shape(NamedTuple):
    header: Header
    quoted: re.Pattern[bytes]  #: a whole quoted cell
    content: re.Pattern[str]  #: a character that makes a row more than blank
    filler: bytes  #: all that says nothing of where cells end
    record: bytes  #: what is left of a record without those two


def evident(text: str, signs: str, quote: str | None, *, final: bool) -> Header | None:
    """The header that is the first line of some whole lines, with one of `signs` as separator."""
    end = text.find("\n", 0, _LONGEST) + 1
    if not end or (shape := _shape(text[:end], signs, quote)) is None:
        return None
    if not final and not shape.content.search(text, end):
        return None
    data = text.encode("utf-8", "surrogateescape")
    data = (data.replace(b"\r\n", b"\n") if b"\r" in data else data).rstrip(b"\n") + b"\n"
    bones = shape.quoted.sub(b"", data).translate(None, shape.filler)
    return shape.header if bones == shape.record * (len(bones) // len(shape.record)) else None


@lru_cache(maxsize=16)
def _shape(line: str, signs: str, quote: str | None) -> _Shape | None:
    found = [sign for sign in signs if sign in line]
    if len(found) != 1 or not (sign := found[0]).isascii() or sign in (quote, " "):
        return None
    dialect = Dialect(sign, quote)
    written = tuple(next(records(line, dialect)).cells or ())
    cells = [cell.strip() for cell in written]
    if len(cells) < 2 or not all(cells) or any(map(looks_like_data, cells)):
        return None
    if f"{sign} " in line or cells[0].endswith(":") or re.search("[\0\udc80-\udcff]|\r.", line):
        return None
    s, q = re.escape(sign), re.escape(quote or "")
    quoted = f"{q}(?<![^{s}\n]{q})[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q}(?=[{s}\n])" if q else "\\A"
    return _Shape(
        Header(dialect, column_names(cells), written),
        re.compile(quoted.encode()),
        re.compile(rf"[^\s{s}{q}]"),
        bytes(range(256)).translate(None, f"{sign}{quote or ''}\r\n".encode()),
        f"{sign * (len(cells) - 1)}\n".encode(),
    )
