"""Which separator a CSV file's first lines have, and which of them are titles."""

from __future__ import annotations

import re
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from fanfold.engine.compression import extensions
from fanfold.engine.errors import SourceError, brief
from fanfold.sources.csv_records import LINE_END, Dialect, Record, records
from fanfold.sources.header import (
    MOST_TITLES,
    are_names,
    is_blank,
    looks_like_data,
    only_first_filled,
    trimmed,
)

if TYPE_CHECKING:
    from fanfold.sources.csv_layout import Hints
    from fanfold.sources.stream import TextStream

SEPARATORS = ",;\t|"
_SAMPLE_RECORDS = 100


class Guess(NamedTuple):
    """The first lines, as one separator reads them."""

    dialect: Dialect
    titles: list[Record]
    table: list[Record]  #: from the header on, without blank rows
    doubt: bool  #: whether the first line may be a title or the header

    @property
    def width(self) -> int:
        return len(self.table[0].cells or ()) if self.table else 0

    @property
    def score(self) -> tuple[float, int]:
        """The share of lines that fit, as a title does if separators pad it. Then, few others."""
        bare = sum(len(title.cells or ()) < self.width for title in self.titles)
        unfit = _misfits(self.table, self.width) + bare
        return round(1 - unfit / (len(self.table) + len(self.titles)), 6), -bare


def choose(
    text: str, final: bool, separator: str | None, hints: Hints, stream: TextStream
) -> Guess:
    """The reading that fits the stream's next lines best. Refuses if two could be meant."""

    def guess(sign: str, spaced: bool) -> Guess:
        return _guess(text, final, Dialect(sign, hints.quote, hints.escape, spaced), hints)

    if separator is not None:
        return guess(separator[0], len(separator) > 1)
    usual = "\t" if extensions(stream.name)[0] in (".tsv", ".tab") else ","
    signs = [
        sign for sign in SEPARATORS if sign in text and sign not in (hints.quote, hints.escape)
    ]
    guesses = [guess(sign, _always_spaced(text, sign, hints.quote)) for sign in signs]
    least = 2 if hints.header else max(2, len(hints.field_names or ()))
    wide = [g for g in guesses if g.width >= least] or [g for g in guesses if g.width > 1]
    if usual == "\t":  # one column, whose cells have commas
        wide = [g for g in wide if g.dialect.separator == usual or not g.titles]
    top = max((g.score for g in wide), default=None)
    best = [g for g in wide if g.score == top] or [guess(usual, False)]
    best = [g for g in best if g.dialect.separator == "\t"] or best
    if len(best) > 1:
        first, second = (g.dialect.separator for g in best[:2])
        raise SourceError(
            f"{stream.name}, line {stream.line}: both {first!r} and {second!r} could be the "
            f"separator. Say which, as in separator={first!r} (--separator)."
        )
    chosen = best[0]
    for other in guesses if hints.header and hints.skip is None else ():
        if other.dialect != chosen.dialect and (header := _rival_header(other, chosen)):
            sign, own = (g.dialect.separator + " " * g.dialect.spaced for g in (other, chosen))
            line = stream.line + len(LINE_END.findall(text, 0, header.start))
            raise SourceError(
                f"{stream.name}, line {line}: {brief(text[header.start : header.end].strip())} "
                f"may be the header. If so, set separator={sign!r} (--separator) and "
                f"skip={line - 1} (--skip). If not, set separator={own!r}."
            )
    return chosen


def _rival_header(other: Guess, chosen: Guess) -> Record | None:
    """A row of names over a table that is as good as the chosen one, though lines above mar it."""
    misfits = _misfits(chosen.table, chosen.width)
    if chosen.width > 1 and not (misfits or chosen.titles):
        return None
    rows, otherwise = other.titles + other.table, {r.start: r.cells or [] for r in chosen.table}
    for index, row in enumerate(rows[: min(MOST_TITLES + 1, len(rows) - 1)]):
        names, below = trimmed(row.cells or ()), rows[index + 1 :]
        if not are_names(names) or any(map(looks_like_data, otherwise.get(row.start, ()))):
            continue
        left = _misfits(below, len(names))
        if chosen.width < 2:  # whose cells may hold anything
            if 4 * left < len(below) and (len(names) > 2 or _has_numbers(below)):
                return row
        elif 2 * left < len(below) and (left, row.start) <= (misfits, chosen.table[0].start):
            same_lines = [r for r in chosen.table if r.start >= row.start]
            better = left < _misfits(same_lines, chosen.width)
            if len(names) + better > chosen.width or left == 0 < misfits:
                return row
    return None


def _misfits(rows: list[Record], width: int) -> int:
    return sum(
        len(row.cells or ()) < width or not is_blank((row.cells or ())[width:]) for row in rows
    )


def _has_numbers(rows: list[Record]) -> bool:
    return any(looks_like_data(cell) for row in rows for cell in row.cells or ())


def _always_spaced(text: str, sign: str, quote: str | None) -> bool:
    """Whether a space follows the first separator, and any other before an unquoted cell."""
    s, q = re.escape(sign), re.escape(quote or "")
    if f"{sign} " not in text:
        return False
    bare = re.sub(f"{q}[^{q}]*(?:{q}|\\Z)", "\0", text) if quote else text
    first = re.search(f"{s}[^\r\n{s}]", bare)
    return (not first or first[0][1] == " ") and not re.search(f"{s}[^ \0\r\n{s}]", bare)


def _guess(text: str, final: bool, dialect: Dialect, hints: Hints) -> Guess:
    every = list(islice(records(text, dialect, final=final), 10 * _SAMPLE_RECORDS))
    filled = [r for r in every if r.cells is None or not is_blank(r.cells)][:_SAMPLE_RECORDS]
    plain = Guess(dialect, [], filled, doubt=False)
    count = next((n for n, r in enumerate(filled) if not only_first_filled(r.cells or ())), 0)
    if hints.skip is not None or not hints.header or not 0 < count <= MOST_TITLES:
        return plain
    titles, table = filled[:count], filled[count:]
    header = table[0].cells or []
    gap = table[0].start > titles[-1].end
    ragged = 2 * _misfits(table, len(header)) >= len(table)
    if len(header) < 2 or ragged or (len(table) < count and not gap):
        return plain
    data_like = any(map(looks_like_data, header))
    if any(len(title.cells or ()) > 1 for title in titles) and not gap:
        # "Report,," right above a row: a header with blank names, unless that row is one.
        return plain._replace(doubt=not data_like and all(trimmed(header)))
    # One column may hold "Smith, John" under "name", or "red;blue" under "tags".
    prose = (dialect.spaced or dialect.separator in ";|") and not _has_numbers(table[1:])
    if gap:
        doubt = all(map(looks_like_data, header)) or (prose and len(table) < 2)
    else:
        doubt = data_like or prose or len(table) < 2
    return Guess(dialect, titles, table, doubt)
