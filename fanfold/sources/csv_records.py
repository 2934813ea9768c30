"""What CSV means here: the plain parser, and where a record surely ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fanfold.sources.stream import LONGEST, last_line_end

_LINE = re.compile(r"([^\r\n]*+)(?:\r\n?|\n)?")
LINE_END = re.compile(r"\r\n?|\n")
BOM = "\ufeff"
_TRIES = 32


@dataclass(frozen=True)
class Dialect:
    """How cells are set apart."""

    separator: str = ","
    quote: str | None = '"'
    escape: str | None = None
    spaced: bool = False  #: spaces after a separator are not part of the cell


class Record(NamedTuple):
    """`cells` is None if a quote was not closed, and empty for a blank line."""

    cells: list[str] | None
    start: int
    end: int
    lines: int


class _Patterns(NamedTuple):
    opening: re.Pattern[str]
    quoted: re.Pattern[str]
    bare: re.Pattern[str]
    escaped: re.Pattern[str]
    doubled: re.Pattern[str]


@lru_cache(maxsize=32)
def _patterns(dialect: Dialect) -> _Patterns:
    s, e = re.escape(dialect.separator), re.escape(dialect.escape or "")
    q = re.escape(dialect.quote or "")
    pair = f"|{e}." if e else ""
    texts = (
        " *" if dialect.spaced else "",
        f"{q}((?:[^{q}{e}]++|{q}{q}{pair})*+){q}" if q else "(?!)",
        f"(?:[^{s}{e}\r\n]++{pair}{f'|{e}' if e else ''})*+",
        f"{e}(.)" if e else "(?!)()",
        f"(?:{q}(?={q}){f'|{e}' if e else ''})(.)",
    )
    return _Patterns(*(re.compile(text, re.DOTALL) for text in texts))


def records(text: str, dialect: Dialect, *, final: bool = True) -> Iterator[Record]:
    """The records of a text. Unless it is `final`, stops at one that may go on after it."""
    separator, quote, escape = dialect.separator, dialect.quote or "\n", dialect.escape or "\n"
    start, size = 0, len(text)
    while start < size:
        match = _LINE.match(text, start)
        assert match
        line = match[1]
        if quote in line or escape in line:
            record = _quoted_record(text, start, dialect, final)
            if record is None:
                return
        else:
            cells = line.split(separator) if line else []
            cells = [cell.lstrip(" ") for cell in cells] if dialect.spaced else cells
            record = Record(cells, start, match.end(), 1)
        yield record
        start = record.end


def _quoted_record(text: str, start: int, dialect: Dialect, final: bool) -> Record | None:
    patterns, quote = _patterns(dialect), dialect.quote or "\0\0"
    cells: list[str] | None = []
    at = start
    while cells is not None:
        at = _end(patterns.opening, text, at) if dialect.spaced else at
        if dialect.quote is None or not text.startswith(quote, at):
            end = _end(patterns.bare, text, at)
            cells.append(
                patterns.escaped.sub(r"\1", text[at:end]) if dialect.escape else text[at:end]
            )
        elif not (match := patterns.quoted.match(text, at, at + LONGEST)):
            if not final and len(text) < at + LONGEST:
                return None
            cells = None
            break
        elif text[(end := match.end()) : end + 1] in (dialect.separator, "\r", "\n", ""):
            cell = match[1]
            cells.append(
                patterns.doubled.sub(r"\1", cell)
                if dialect.escape
                else cell.replace(quote * 2, quote)
            )
        elif LINE_END.search(match[1]):
            cells = None
            break
        else:  # "Exit" lamp
            end = _end(patterns.bare, text, end)
            cells.append(text[at:end])
        at = end
        if not text.startswith(dialect.separator, at):
            break
        at += 1
    if not final and at == len(text):
        return None  # the last line end was escaped
    end = _end(_LINE, text, at)
    return Record(cells, start, end, len(LINE_END.findall(text, start, end)) or 1)


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def boundary(dialect: Dialect, data: bytes, start: int, stop: int, final: bool, first: bool) -> int:
    """See `stream.Boundary`. Counting quotes would be fooled by a stray one."""
    if not first and dialect.escape is None:
        end = stop
        for _ in range(_TRIES):
            if end == start:
                break
            if (opening := _doubt(dialect, data, start, end)) is None:
                return end
            end = last_line_end(data, start, opening)
    text, end = data[start:stop].decode("utf-8", "surrogateescape"), 0
    for record in records(text, dialect, final=final):
        end = record.end
        if first:
            break
    return start + len(text[:end].encode("utf-8", "surrogateescape"))


def _doubt(dialect: Dialect, data: bytes, start: int, at: int) -> int | None:
    """Where a cell that runs over this line's start would open. None if the quotes rule one out.

    Inside a cell, quotes come in pairs. So if one does run over, the nearest odd run of quotes
    before opens it, at a cell's start; and the nearest after closes it, at a cell's end.
    """
    if dialect.quote is None:
        return None
    quote, separator = dialect.quote.encode(), dialect.separator.encode()
    opening = at
    while True:
        end = data.rfind(quote, start, opening) + 1
        if not end:
            return None
        head = data[max(start, end - 64) : end]
        before = head.rstrip(quote)
        opening = end - len(head) + len(before)
        if not before:
            break
        if (end - opening) % 2:
            if not before.endswith((separator, b"\r", b"\n", *[b" "] * dialect.spaced)):
                return None
            break
    q = re.escape(quote)
    closing = re.compile(b"(?:[^%b]++|%b%b)*+%b" % (q, q, q, q)).match(data, at)
    if closing is None or closing.end() + len(separator) > len(data):
        return opening
    return opening if data.startswith((separator, b"\r", b"\n"), closing.end()) else None
