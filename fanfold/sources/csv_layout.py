"""Takes a CSV file's titles and header from its stream, and says how to read the rest."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fanfold.engine.errors import SourceError, brief
from fanfold.sources.csv_evident import evident
from fanfold.sources.csv_guess import SEPARATORS, Guess, choose
from fanfold.sources.csv_records import LINE_END, Dialect, Record
from fanfold.sources.doubts import Line, check_first_row
from fanfold.sources.header import (
    MOST_COLUMNS,
    MOST_TITLES,
    check_header,
    column_names,
    is_blank,
)
from fanfold.sources.stream import LONGEST, TextStream, count_lines

_SAMPLE_BYTES = 1 << 16
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
#: How other formats start, whose files get the extension .csv, or come through a pipe.
_OTHER = {
    "JSON": re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:'),
    "HTML or XML": re.compile(r"\s*<(?:!doctype|\?xml|html|table)[\s>]", re.IGNORECASE),
    "a workbook or a zip archive": re.compile("PK\x03\x04|.{1,4}\x11.{1,3}\x1a", re.DOTALL),
    "Parquet": re.compile("PAR1\x15"),
}
UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Hints:
    """What the user has said of the file."""

    separator: str | None
    quote: str | None
    escape: str | None
    header: bool
    field_names: tuple[str, ...] | None
    skip: int | None
    encoding: str
    errors: str


@dataclass(frozen=True)
class Layout:
    """How to read the records after the header."""

    dialect: Dialect
    names: tuple[str, ...]
    header: tuple[str, ...] = ()  #: its cells, if there are enough to know it again by
    spare: int = 0  #: the empty cells that may end a record
    notes: tuple[str, ...] = ()


def read_layout(stream: TextStream, hints: Hints) -> Layout:
    """Take the titles and the header from the stream."""
    for _ in range(hints.skip or 0):
        skip_line(stream)
    separator = hints.separator
    text, final = _sample(stream, _SAMPLE_BYTES)
    for kind, start in _OTHER.items() if hints.header and not separator else ():
        if start.match(text):
            raise SourceError(
                f"{stream.name} looks like {kind}, not CSV: it starts {text[:30]!r}. Name its "
                "format with format=, or fetch it again. If it is CSV, give its separator=."
            )
    if declared := _SEP_LINE.match(text):
        separator = separator or declared[1]
        skip_line(stream)
        text, final = _sample(stream, _SAMPLE_BYTES)
    size = _SAMPLE_BYTES
    while True:
        plain = hints.header and not hints.escape and len(separator or "") < 2
        if plain and (found := evident(text, separator or SEPARATORS, hints.quote, final=final)):
            check_header(f"{stream.name}, line {stream.line}", found.names, hints.field_names)
            _drop(stream, text[: text.index("\n") + 1])
            return Layout(*found)
        guess = choose(text, final, separator, hints, stream)
        if len(guess.table) > 1 or final or (guess.table and stream.stalled):
            break
        held = len(stream.data) - stream.start
        if min(size, held) > 2 * LONGEST or (guess.table and held - len(text) > LONGEST):
            if guess.table:
                break  # the next line is refused in its turn
            raise stream.too_long("header")
        size = max(size + 1, 2 * len(text), held + 1 if stream.stalled else 2 * min(size, held))
        text, final = _sample(stream, size, content=False)
    if not hints.header:
        return Layout(guess.dialect, hints.field_names or ())
    if not guess.table:
        _drop(stream, text)
        return Layout(guess.dialect, ())
    layout = _layout(guess, text, hints, stream)
    _drop(stream, text[: guess.table[0].end])
    return layout


def _sample(stream: TextStream, size: int, *, content: bool = True) -> tuple[str, bool]:
    """At least one whole line, and whether the input ends there.

    If we are `content`, a slow input that has given some lines is not asked for more.
    """
    while True:
        if not (content and stream.stalled and stream.whole_lines(size) > stream.start):
            stream.fill(size, patience=0.25)
        stop = stream.whole_lines(size)
        final = stream.ended and stop == len(stream.data)
        if stop > stream.start or final:
            return stream.data[stream.start : stop].decode("utf-8", "surrogateescape"), final
        size *= 1 if stream.stalled else 2


def skip_line(stream: TextStream) -> None:
    """Take one line from the stream."""
    text, _ = _sample(stream, 256)
    _drop(stream, text[: end.end()] if (end := LINE_END.search(text)) else text)


def _drop(stream: TextStream, text: str) -> None:
    """Pass over the stream's next text. Unlike `take`, this leaves the progress to a block."""
    data = text.encode("utf-8", "surrogateescape")
    stream.start, stream.line = stream.start + len(data), stream.line + count_lines(data)


def _layout(guess: Guess, text: str, hints: Hints, stream: TextStream) -> Layout:
    header = guess.table[0]
    above = len(LINE_END.findall(text, 0, header.start))
    place, line = f"{stream.name}, line {stream.line + above}", text[header.start : header.end]
    if "\0" in text[: header.end] or (hints.errors == "strict" and UNDECODED.search(line)):
        raise SourceError(
            f"{place}: the header is not {hints.encoding.removesuffix('-sig')} text. Give the "
            'file\'s encoding, such as encoding="cp1252" or encoding="utf-16" (--encoding).'
        )
    if guess.doubt:
        first = (guess.titles or guess.table)[0]
        skip = stream.line - 1 + (above if guess.titles else above + header.lines)
        other = ";" if guess.dialect.separator == "," else ","
        raise SourceError(
            f"{stream.name}: {brief(text[first.start : first.end].strip())} may be the header or "
            f"a title. If it is a title, set skip={skip} (--skip). If it is the header, "
            f"set skip=0, with separator={other!r} (--separator) if it has one column."
        )
    if header.cells is None:
        raise SourceError(
            f"{place}: the header has a quote that is not closed. Fix it, or set quote=None."
        )
    if len(header.cells) > MOST_COLUMNS:
        raise SourceError(
            f"{place}: the header has {len(header.cells):,} columns, past the limit of "
            f"{MOST_COLUMNS:,}. Check that the file has line ends, and check separator=."
        )
    if hints.skip is None:
        check_first_row(stream.name, _lines(guess.table, text, stream.line + above))
    cells = [
        cell.encode("utf-8", "surrogateescape").decode("utf-8", hints.errors)
        for cell in header.cells
    ]
    rows = [record.cells for record in guess.table[1:] if record.cells]
    if len(cells) > 1:  # a repeated header says nothing of the rows, and may have a BOM
        rows = [row for row in rows if row[1:] != header.cells[1:]]
    width = len(cells)
    sound = [row for row in rows if is_blank(row[width:])]
    while not cells[width - 1].strip() and all(is_blank(row[width - 1 : width]) for row in sound):
        width -= 1
    spare = len(cells) - width
    if rows and all(len(row) > len(cells) and not row[len(cells)] for row in rows):
        spare += 1  # only the header lacks the last separator
    titles = (brief((title.cells or [""])[0]) for title in guess.titles)
    notes = tuple(f"{stream.name}: skipped the title {title}" for title in titles)
    names = column_names(cells[:width])
    check_header(place, names, hints.field_names)
    return Layout(guess.dialect, names, tuple(cells[:width]) if width > 1 else (), spare, notes)


def _lines(table: list[Record], text: str, line: int) -> list[Line]:
    """The first records, of which the very first is on `line`."""
    found, at = [], table[0].start
    for record in table[: 2 * MOST_TITLES]:
        line, at = line + len(LINE_END.findall(text, at, record.start)), record.end
        found.append(Line(line, line + record.lines - 1, (record.cells or [])[:MOST_COLUMNS]))
        line += record.lines
    return found
