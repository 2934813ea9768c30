"""A block of CSV records, and the rules that make rows of them."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.engine.bulk import Bulk
from fanfold.engine.columns import Column, Repeat, packed, to_series, values
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Category, Reject, invalid
from fanfold.engine.source import Block, Parsed, Problem
from fanfold.sources.csv_kernel import Cells, Text, can_parse
from fanfold.sources.csv_layout import UNDECODED, Layout
from fanfold.sources.csv_records import BOM, records
from fanfold.sources.csv_sparing import spared
from fanfold.sources.header import is_blank

_BARE = Reject("the line has only separators", Category.IGNORE_ROW)
_REPEATED = Reject("the line repeats the header", Category.IGNORE_ROW)


@dataclass(frozen=True)
class Rules:
    """How one file's records become rows."""

    layout: Layout
    fields: dict[str, int | None]  #: each key of a row, and its cell's position
    ragged: str
    ignore_extra: bool
    encoding: str
    errors: str


@dataclass(kw_only=True)
class CsvBlock(Block):
    """`span` is its number of lines."""

    data: Bulk
    line: int
    rules: Rules
    use_polars: bool

    def parse(self) -> Parsed:
        layout = self.rules.layout
        width = len(layout.names)
        if self.use_polars and can_parse(self.data.data, layout.dialect):
            text = Text(self.data.data, layout, self.line, self.span)
            demand = None if layout.spare else self.demand
            if demand and (some := spared(text, demand, self.rules.fields)):
                return self._parsed(*some, [])
            if found := text.cells():
                columns = list(found.columns.values())
                if all((column == "").all() for column in columns[width:]):
                    return self._without_repeats(found)
        return self._parse_plainly()

    def _without_repeats(self, found: Cells) -> Parsed:
        columns, numbers = [*found.columns.values()], found.lines
        problems: list[Problem] = []
        if found.repeats:
            lines, starts = self.data.data.splitlines(keepends=True), values(numbers)
            kept = pl.repeat(True, len(numbers), eager=True)
            for row in found.repeats:
                stop = starts[row + 1] - self.line if row + 1 < len(starts) else None
                raw = b"".join(lines[starts[row] - self.line : stop]).decode().rstrip("\r\n")
                if self._repeats_header([column[row] for column in columns], raw):
                    verdict = _REPEATED._replace(raw=raw)
                    problems.append(Problem(row - len(problems), starts[row], verdict))
            kept.scatter([problem.before + n for n, problem in enumerate(problems)], False)
            *columns, numbers = (each.filter(kept) for each in [*columns, to_series(numbers)])
        return self._parsed([*columns], numbers, problems)

    def _repeats_header(self, cells: list[str], raw: str) -> bool:
        """Files that were joined end to end each bring their header, and perhaps a BOM."""
        layout = self.rules.layout
        if not (header := layout.header):
            return False
        if layout.dialect.quote and raw.startswith(BOM + layout.dialect.quote):
            cells = next(records(raw[1:], layout.dialect)).cells or cells
        own, extra = cells[: len(header)], cells[len(header) :]
        same = own[0] in (header[0], BOM + header[0]) and tuple(own[1:]) == header[1:]
        return same and len(extra) <= layout.spare and is_blank(extra)

    def _parsed(self, cells: list[Column], lines: Column, problems: list[Problem]) -> Parsed:
        fields = self.rules.fields
        data = {
            name: Repeat(None, len(lines)) if at is None else cells[at]
            for name, at in fields.items()
        }
        return Parsed(data, lines, problems, tuple(fields))

    def _parse_plainly(self) -> Parsed:
        rules = self.rules
        width, dialect = len(rules.layout.names), rules.layout.dialect
        try:
            text, damaged = self.data.data.decode("utf-8", rules.errors), False
        except UnicodeDecodeError:
            text, damaged = self.data.data.decode("utf-8", "surrogateescape"), True
        rows: list[list[str | None]] = []
        lines: list[int] = []
        problems: list[Problem] = []
        line, name = self.line, next(iter(rules.layout.header), "")
        for cells, start, end, count in records(text, dialect):
            outcome: list[str | None] | Reject | None = cells  # type: ignore[assignment]
            usual = cells and len(cells) == width and (first := cells[0]).strip()
            if damaged or not usual or first == name or first[0] == BOM:
                outcome = self._unusual(cells, text[start:end].rstrip("\r\n"), damaged)
            if isinstance(outcome, list):
                rows.append(outcome)
                lines.append(line)
            elif outcome is not None:
                problems.append(Problem(len(rows), line, outcome))
            line += count
        columns: list[Column] = [*zip(*rows, strict=True)] or [()] * width
        if self.use_polars:
            columns = [packed(column) for column in columns]
        return self._parsed(columns, lines, problems)

    def _unusual(
        self, cells: list[str] | None, raw: str, damaged: bool
    ) -> list[str | None] | Reject | None:
        """A record's cells, or its verdict, or None for a blank line."""
        rules, layout = self.rules, self.rules.layout
        width, separator = len(layout.names), layout.dialect.separator
        if damaged and UNDECODED.search(raw):
            shown = raw.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
            return invalid(
                f"the bytes are not {rules.encoding.removesuffix('-sig')} text; if the file has "
                'another encoding, name it, as in encoding="cp1252" (--encoding)',
                shown,
            )
        if cells is None:
            return invalid("a quote is not closed; close it, or double it if it is text", raw)
        if not raw or (width > 1 and len(cells) == 1 and raw.isspace()):
            return None
        if not raw.strip(separator + " " * layout.dialect.spaced):
            return _BARE._replace(raw=raw)
        if self._repeats_header(cells, raw):
            return _REPEATED._replace(raw=raw)
        extra = cells[width:]
        if len(extra) <= layout.spare and is_blank(extra):
            extra = []
        short = len(cells) < width and rules.ragged == "reject"
        if short or (extra and rules.ragged != "truncate" and not rules.ignore_extra):
            remedy = (
                'ragged="pad" fills such rows'
                if short
                else 'quote any cell that holds the separator, or set ragged="truncate"'
            )
            return invalid(f"expected {width} cells, found {len(cells)}; {remedy}", raw)
        return [*cells[:width], *[None] * (width - len(cells))]
