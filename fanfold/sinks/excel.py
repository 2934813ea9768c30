"""The Excel sink, on XlsxWriter."""

from __future__ import annotations

import datetime as dt
import math
import re
import shutil
from decimal import Decimal
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, UsageError, need
from fanfold.engine.schema import Schema
from fanfold.engine.sink import Writer
from fanfold.sinks.output import FileSink, Target
from fanfold.sinks.table import TableWriter, place
from fanfold.sinks.text import cell_text, plain

MOST_ROWS = 1_048_575  # below the header
_MOST_COLUMNS, _LONGEST = 16_384, 32_767
_DIGITS = 10**15  # Excel shows and keeps 15
_LAST_MILLISECOND = 999_000  # more would round the end of a day up to the next
_UNFIT = r"\x00-\x08\x0b-\x1f\ufffe\uffff"  # for XML
_TO_ESCAPE = re.compile(rf"[{_UNFIT}]|_(?=x[0-9A-Fa-f]{{4}}[_{_UNFIT}])")
_FORMATS = {
    dt.date: "yyyy-mm-dd",
    dt.datetime: "yyyy-mm-dd hh:mm:ss",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm:ss",
}


class Excel(FileSink):
    """Writes one sheet, with a bold, frozen header. Numbers, dates and booleans keep their types.

    Text is never a formula or a link. A value that a cell would change, such as an integer of
    over 15 digits, is written as text. More rows or longer text than a sheet holds is an error.
    """

    def __init__(self, target: Target, *, sheet: str = "Sheet1") -> None:
        super().__init__(target)
        if not re.fullmatch(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')", sheet):
            raise UsageError(f"sheet= takes 1 to 31 characters, none of []:*?/\\, not {sheet!r}.")
        self.sheet = sheet

    def writer(self, schema: Schema, context: Context) -> Writer:
        need("xlsxwriter", "excel")
        return _ExcelWriter(self, schema, context)


class _ExcelWriter(TableWriter):
    _sink: Excel

    def put(self, batch: Batch, encoded: None) -> None:
        if self.rows + len(batch) > MOST_ROWS:
            raise self._too_many(f"{MOST_ROWS:,} rows")
        super().put(batch, encoded)

    def _too_many(self, limit: str) -> SinkError:
        return SinkError(
            f"{self._sink.name} would have more than the {limit} that a sheet holds. "
            "Save as CSV or Parquet."
        )

    def end(self) -> None:
        names = self.names
        if len(names) > _MOST_COLUMNS:
            raise self._too_many(f"{_MOST_COLUMNS:,} columns")
        folder = self._context.folder()
        options = {"constant_memory": True, "tmpdir": str(folder.path), "use_zip64": True}
        book = need("xlsxwriter", "excel").Workbook(str(folder.path / "book"), options)
        book.set_properties({"created": dt.datetime(2000, 1, 1)})  # equal rows, equal bytes
        sheet = _Sheet(book, self._sink.sheet, names)
        try:
            for batch in self.held():
                sheet.add(batch)
            sheet.widen()
            book.close()
        finally:
            sheet.cells.row_data_fh.close()
        with (folder.path / "book").open("rb") as file:
            shutil.copyfileobj(file, self.file)
        folder.remove()


class _Sheet:
    """Takes rows from top to bottom."""

    def __init__(self, book: Any, title: str, names: tuple[str, ...]) -> None:
        self.cells, self._names, self._row = book.add_worksheet(title), names, 0
        self.cells._escape_control_characters = _escaped
        self._formats = {k: book.add_format({"num_format": f}) for k, f in _FORMATS.items()}
        self._widths = [min(50, max(9, len(str(name)) + 2)) for name in names]
        bold = book.add_format({"bold": True})
        for column, name in enumerate(names):
            self._text(column, str(name), bold)
        self.cells.freeze_panes(1, 0)

    def add(self, batch: Batch) -> None:
        columns = [cols.values(batch.filled(name)) for name in self._names]
        string = self.cells.write_string
        for index, values in enumerate(zip(*columns, strict=True)):
            self._row = row = self._row + 1
            try:
                for column, value in enumerate(values):
                    if type(value) is str and value.isascii():
                        if value and string(row, column, value):
                            self._text(column, value)  # it was refused: say why
                    elif value is not None:
                        self._cell(column, plain(value))
            except (ValueError, TypeError) as error:
                raise SinkError(
                    f"{place(batch, index)}: {self._names[column]} can't go in a cell ({error}). "
                    "Change or remove the value, or save as CSV."
                ) from error

    def _cell(self, column: int, value: Any) -> None:
        kind = type(value)
        if kind is bool:
            self.cells.write_boolean(self._row, column, value)
        elif kind is float and math.isfinite(value):
            self.cells.write_number(self._row, column, _Exact(value))
        elif (kind is int and abs(value) < _DIGITS) or (kind is Decimal and _fits(value)):
            self.cells.write_number(self._row, column, float(value))
        elif kind in _FORMATS and _is_excel_time(value):
            if getattr(value, "microsecond", 0) > _LAST_MILLISECOND:
                value = value.replace(microsecond=_LAST_MILLISECOND)
            self.cells.write_datetime(self._row, column, value, self._formats[kind])
            self._widths[column] = max(self._widths[column], len(_FORMATS[kind]) + 1)
        else:
            self._text(column, cell_text(value))

    def _text(self, column: int, text: str, *style: Any) -> None:
        if len(text.encode("utf-16-le")) > 2 * _LONGEST:
            raise ValueError(f"it has more than the {_LONGEST:,} characters that one holds")
        if text:
            self.cells.write_string(self._row, column, text, *style)

    def widen(self) -> None:
        """A date in too narrow a column shows as ####."""
        for column, width in enumerate(self._widths):
            self.cells.set_column(column, column, width)


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def _escaped(value: object) -> str:
    """Replaces XlsxWriter's own, which misses an escape that shares its `_` with the next one."""
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))


def _fits(number: Decimal) -> bool:
    return number.is_finite() and Decimal(f"{float(number):.15g}") == number


def _is_excel_time(value: Any) -> bool:
    """A cell has no time zone, and Excel's calendar is wrong before March 1900."""
    if isinstance(value, dt.timedelta):
        return value >= dt.timedelta(0)
    early = isinstance(value, dt.date) and (value.year, value.month) < (1900, 3)
    return not early and getattr(value, "tzinfo", None) is None
