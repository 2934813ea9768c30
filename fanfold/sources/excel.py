"""The source for workbooks, on calamine."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from operator import iconcat, itemgetter
from typing import Any

from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError, brief, check_count, need
from fanfold.engine.rejections import invalid
from fanfold.engine.schema import About, Schema
from fanfold.engine.source import Block, Parsed, Problem, Reading, Source
from fanfold.sources.doubts import Line, check_first_row
from fanfold.sources.excel_book import Book, Rows
from fanfold.sources.excel_dates import Negative
from fanfold.sources.excel_formulas import Uncalculated
from fanfold.sources.header import (
    MOST_TITLES,
    check_header,
    column_names,
    looks_like_data,
    only_first_filled,
    own_fields,
    positions,
    union,
)
from fanfold.sources.inputs import Input, Inputs, seekable
from fanfold.sources.records import ready

_CELL_BYTES = 16
#: In a block. Text is quickest while it stays in the processor's cache, and numbers in bulk.
_TEXT_CELLS, _OTHER_CELLS, _LEAST_ROWS = 5000, 50_000, 100
_EXACT = 2**53
_ERRORS = ("CellError", Uncalculated.__name__, Negative.__name__)

Numbered = tuple[int, list[Any]]


@dataclass
class _Table:
    """A sheet, from below its header."""

    name: str
    names: tuple[str, ...]
    start: int  #: the position in a row of the first name's cell
    rows: Iterator[Numbered]
    notes: Sequence[str] = ()


class ExcelSource(Source):
    """See `fanfold.excel`."""

    kind = "excel"

    def __init__(
        self,
        inputs: Inputs,
        sheet: str | int | None,
        skip: int | None,
        password: str | None,
        header: bool,
        fields: tuple[str, ...] | None,
    ) -> None:
        if not isinstance(sheet, str | None) and (type(sheet) is not int or sheet < 1):
            raise UsageError(f'sheet= takes a name, a number from 1 or "*", not {brief(sheet)}.')
        check_count("skip", skip, 0)
        self._inputs, self._sheet, self._skip, self._password = inputs, sheet, skip, password
        self._header, self._fields, self.name = header, fields, inputs.name
        self.parts = inputs.parts

    def _dataset(self, name: str) -> About:
        sheet = "" if self._sheet is None else f"#{self._sheet}"  # two sheets are two tables
        return super()._dataset(name) | {"dataset": name + sheet}

    def schema(self, context: Context) -> Schema:
        rereadable = all(input_.path for input_ in self._inputs.find(context))
        return self.open(context).schema if rereadable else Schema()

    def open(self, context: Context) -> Reading:
        need("python_calamine", "excel")
        inputs = self._inputs.find(context)
        tables = (table for input_ in inputs for table in self._tables(input_, context))
        first = list(islice(tables, 1))
        names = self._fields or (first[0].names if first else ())
        alone = len(inputs) == 1 and self._sheet != "*"
        schema = Schema(names, open=not (names and (alone or self._fields)))
        return Reading(self._blocks(chain(first, tables), context), schema)

    def _tables(self, input_: Input, context: Context) -> Iterator[_Table]:
        with seekable(input_, context) as file:
            book = Book(input_.name, file.read(), self._password)
        for title in book.titles(self._sheet):
            name = input_.name if self._sheet is None else f"{input_.name}[{title}]"
            table = self._table(name, book.sheet(title))
            if self._sheet is None and (others := book.titles("*")[1:]):
                left = f"{name}: read the sheet {title!r}, and not {brief(others)}; see sheet="
                table.notes = [*table.notes, left]
            yield table

    def _rows(self, sheet: Rows) -> Iterator[Numbered]:
        """The rows that have something in them."""
        for number, row in islice(enumerate(sheet(), 1), self._skip, None):
            first = row[0]
            if (first.strip() if type(first) is str else first) or any(map(_is_filled, row)):
                yield number, row

    def _table(self, name: str, sheet: Rows) -> _Table:
        rows = self._rows(sheet)
        if not self._header:
            return _Table(name, self._fields or (), 0, rows)
        top = list(islice(rows, 3 * MOST_TITLES))
        if not top:
            return _Table(name, (), 0, rows)
        count = 0 if self._skip is not None else _titles(name, top[: MOST_TITLES + 1])
        if self._skip is None:
            check_first_row(name, [Line(n, n, [*map(_text, row)]) for n, row in top[count:]])
        line, header = top[count]
        texts = list(map(_text, header))
        used = [n for n, text in enumerate(texts) if text.strip()]
        if nameless := [*range(used[0]), *range(used[-1] + 1, len(texts))]:
            below = (row for number, row in self._rows(sheet) if number > line)
            used += {n for row in below for n in nameless if _is_filled(row[n])}
        notes = [f"{name}: skipped the title {brief(_joined(r, ''))}" for _, r in top[:count]]
        names = column_names(texts[min(used) : max(used) + 1])
        check_header(name, names, self._fields)
        return _Table(name, names, min(used), chain(top[count + 1 :], rows), notes)

    def _blocks(self, tables: Iterator[_Table], context: Context) -> Generator[Block]:
        names: tuple[str, ...] = ()
        for table in tables:
            names = union([names, table.names])
            own = table.names
            fields = positions(self._fields, own) if self._fields else own_fields(own, names)
            at = {name: n if n is None else n + table.start for name, n in fields.items()}
            if table.notes:
                yield ready(table.name, Parsed([], ()), 0, notes=table.notes)
            context.pace.row_bytes = size = _CELL_BYTES * max(1, len(own))
            cells = _TEXT_CELLS
            while True:
                most = max(_CELL_BYTES * cells // size, _LEAST_ROWS)
                count = max(1, min(context.pace.size // size, most))
                if not (rows := list(islice(table.rows, count))):
                    break
                texts = list(map(type, rows[0][1])).count(str)
                cells = _TEXT_CELLS if 2 * texts >= len(own) else _OTHER_CELLS
                yield ready(table.name, _parsed(rows, at), size * len(rows))


def _titles(name: str, top: list[Numbered]) -> int:
    """How many rows stand above the header: those with one cell filled, over a wider table."""
    texts = [[text for text in map(_text, row) if text.strip()] for _, row in top]
    count = next((n for n, cells in enumerate(texts) if not only_first_filled(cells)), 0)
    if count:
        gap = top[count][0] > top[count - 1][0] + 1
        above, below = (list(map(_is_filled, row)).index(True) for _, row in top[count - 1 :][:2])
        indexed = above > below and not gap  # as pandas writes one column, beside its index
        if indexed or (all if gap else any)(map(looks_like_data, texts[count])):
            raise SourceError(
                f"{name}: {brief(texts[count - 1][0])} may be the header or a title. If it is a "
                f"title, set skip={top[count][0] - 1} (--skip). If it is the header, set "
                f"skip={top[count - 1][0] - 1}."
            )
    return count


def _is_filled(cell: object) -> bool:
    return bool(cell.strip()) if type(cell) is str else cell is not None


def _is_error(cell: object) -> bool:
    return type(cell).__name__ in _ERRORS


def _fault(name: str, cell: Any) -> str:
    if isinstance(cell, Uncalculated):
        return (
            f"{name} holds a formula that was saved without its result; open the workbook in a "
            "spreadsheet program, and save it"
        )
    if isinstance(cell, Negative):
        return f"{name} holds a date before 1900 or a negative time; make the cell text"
    return f"{name} holds the error {cell.value}; fix the cell's formula"


def _whole(cells: Sequence[Any]) -> list[Any]:
    """A workbook has only floats."""
    return [
        int(c) if type(c) is float and c.is_integer() and -_EXACT <= c <= _EXACT else c
        for c in cells
    ]


def _text(cell: Any) -> str:
    return "" if cell is None else cell.value if _is_error(cell) else str(_whole([cell])[0])


def _joined(row: list[Any], separator: str) -> str:
    return separator.join(map(_text, row))


def _parsed(rows: list[Numbered], at: dict[str, int | None]) -> Parsed:
    """A row with an error in a wanted cell fails."""
    lines, cells = (list(map(itemgetter(n), rows)) for n in (0, 1))
    flat: list[Any] = reduce(iconcat, cells, [])
    width = len(cells[0])  # that of every row
    data: dict[str, Column] = {}
    errors: dict[int, str] = {}
    for name, n in at.items():
        column = Repeat(None, len(rows)) if n is None or n >= width else flat[n::width]
        kinds = set(map(type, column))
        data[name] = _whole(column) if float in kinds else column
        if any(kind.__name__ in _ERRORS for kind in kinds):
            found = ((index, cell) for index, cell in enumerate(column) if _is_error(cell))
            errors = {index: _fault(name, cell) for index, cell in found} | errors
    if not errors:
        return Parsed(data, lines)
    problems = [
        Problem(
            index - number,
            lines[index],
            invalid(errors[index], _joined(cells[index], "\t")),
        )
        for number, index in enumerate(sorted(errors))
    ]
    kept = [index for index in range(len(rows)) if index not in errors]
    data = {name: [column[index] for index in kept] for name, column in data.items()}
    return Parsed(data, [lines[index] for index in kept], problems, tuple(at))
