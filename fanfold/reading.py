"""The functions that start a pipeline."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from fanfold import formats
from fanfold.engine.errors import UsageError
from fanfold.engine.plan import Plan
from fanfold.engine.schema import suggest
from fanfold.pipeline import Pipeline
from fanfold.remote.urls import is_table
from fanfold.sources.inputs import Inputs, Location

if TYPE_CHECKING:
    from fanfold.sources.files import Moment, Pattern


def rows(data: Any, *, block_size: int | None = None) -> Pipeline:
    """Read dicts from an iterable (sync or async), a function that returns one, or a data frame.

    Rows are copied, so steps never change your dicts. `block_size` counts rows.

    >>> ff.rows([{"id": 1}, {"id": 2}]).to_list()
    [{'id': 1}, {'id': 2}]
    """
    from fanfold.sources.rows import RowsSource

    return Pipeline(Plan(RowsSource(data, block_size)))


def csv(
    source: Location,
    *,
    separator: str | None = None,
    quote: str | None = '"',
    escape: str | None = None,
    header: bool = True,
    field_names: Sequence[str] | None = None,
    skip: int | None = None,
    ragged: Literal["reject", "pad", "truncate"] = "reject",
    encoding: str = "utf-8-sig",
    encoding_errors: str = "strict",
    through: Sequence[str] | None = None,
    block_size: int | None = None,
) -> Pipeline:
    r"""Read CSV from a path, a glob, a list of them, an open binary file, a file row or "-".

    Every cell is text. The separator and any titles are found from the first lines, unless
    `separator` and `skip` (a number of lines) say. `through` is a program, with its arguments,
    that the bytes pass through first. `block_size` counts bytes.

    >>> ff.csv(io.BytesIO(b"zip;price\n00420;1.50\n")).to_list()
    [{'zip': '00420', 'price': '1.50'}]
    """
    from fanfold.sources.csv import CsvSource
    from fanfold.sources.csv_layout import Hints
    from fanfold.sources.header import check_field_names

    names = check_field_names(field_names, header=header)
    hints = Hints(separator, quote or None, escape, header, names, skip, encoding, encoding_errors)
    return Pipeline(Plan(CsvSource(Inputs(source, program=through), hints, ragged, block_size)))


def json(
    source: Location,
    *,
    field_names: Sequence[str] | None = None,
    encoding: str = "utf-8-sig",
    block_size: int | None = None,
) -> Pipeline:
    """Read a JSON array of objects, one at a time. A lone object is one row.

    >>> ff.json(io.BytesIO(b'[{"id": 1}, {"id": 2.5}]')).to_list()
    [{'id': 1}, {'id': 2.5}]
    """
    from fanfold.sources.json import JsonSource

    return Pipeline(Plan(JsonSource(source, field_names, encoding, block_size)))


def jsonl(
    source: Location,
    *,
    field_names: Sequence[str] | None = None,
    encoding: str = "utf-8-sig",
    block_size: int | None = None,
) -> Pipeline:
    r"""Read one JSON object a line. A line that can't be read is one failed row.

    >>> ff.jsonl(io.BytesIO(b'{"id": 1}\n{"id": 2, "new": true}\n')).to_list()
    [{'id': 1}, {'id': 2, 'new': True}]
    """
    from fanfold.sources.json import JsonLinesSource

    return Pipeline(Plan(JsonLinesSource(source, field_names, encoding, block_size)))


def fixed_width(
    source: Location,
    columns: Mapping[str, tuple[int, int]],
    *,
    skip: int = 0,
    strip: bool = True,
    encoding: str = "utf-8-sig",
    through: Sequence[str] | None = None,
    block_size: int | None = None,
) -> Pipeline:
    r"""Read lines whose cells stand at fixed places: `(start, width)`, in characters from 1.

    Every cell is text, without the spaces around it unless `strip` is False.

    >>> ff.fixed_width(io.BytesIO(b"007Ann  \n"), {"id": (1, 3), "name": (4, 5)}).to_list()
    [{'id': '007', 'name': 'Ann'}]
    """
    from fanfold.sources.fixed_width import FixedWidthSource, cuts

    inputs = Inputs(source, program=through)
    return Pipeline(
        Plan(FixedWidthSource(inputs, cuts(columns), skip, strip, encoding, block_size))
    )


def excel(
    source: Location,
    sheet: str | int | None = None,
    skip: int | None = None,
    password: str | None = None,
    *,
    header: bool = True,
    field_names: Sequence[str] | None = None,
) -> Pipeline:
    """Read a workbook: its first visible sheet, one by name or number (from 1), or "*" for all.

    Cells keep their types, and an empty one is None. A row with an error cell fails. Titles above
    the header are passed over, unless `skip` (a number of rows) says where the table starts.
    """
    from fanfold.sources.excel import ExcelSource
    from fanfold.sources.header import check_field_names

    names = check_field_names(field_names, header=header)
    return Pipeline(Plan(ExcelSource(Inputs(source), sheet, skip, password, header, names)))


def files(
    *roots: str | os.PathLike[str],
    pattern: Pattern | None = None,
    directory_pattern: Pattern | None = None,
    depth: int | None = None,
    modified_after: Moment | None = None,
    modified_before: Moment | None = None,
    date_from_name: str | None = None,
    date_from_directory: str | None = None,
) -> Pipeline:
    """A row for each file under these folders, sorted: `file`, `filename`, `size`, `modified`.

    A pattern is a glob in any letter case, or a compiled pattern, which is searched. `depth=1`
    enters no subfolder. With `date_from_name` or `date_from_directory`, a format such as
    "%Y-%m-%d", `modified` comes from there. `.exchange(ff.read)` reads the files.
    """
    from fanfold.sources.files import Dates, FilesSource

    dates = Dates(modified_after, modified_before, date_from_name, date_from_directory)
    return Pipeline(Plan(FilesSource(roots, pattern, directory_pattern, depth, dates)))


def read(source: Location, *, format: str | None = None, **options: Any) -> Pipeline:
    """Read a file in the format that its extension names, with that format's options.

    `format`, such as "jsonl", stands for the extension. Without it, standard input and an open
    file with no such name are read as CSV.
    """
    parts = source if isinstance(source, list | tuple) and source else [source]
    if any(map(is_table, parts)):
        from fanfold.sources.sql import table_source

        if len(parts) > 1 or format or options:
            raise UsageError("A table is read by itself, and takes none of a file's options.")
        return Pipeline(Plan(table_source(str(parts[0]))))
    readers = set()
    for part in parts:
        stream = part == "-" or not isinstance(part, str | os.PathLike | Mapping)
        name = f"format.{format.lstrip('.')}" if format else Inputs(part).first_name
        readers.add(formats.reader(name, stream=stream and not format))
    if len(readers) > 1:
        raise UsageError("These files have different formats. Read each format by itself.")
    reader = readers.pop()
    known = list(inspect.signature(reader).parameters)[1:] if options else []
    for option in options.keys() - known:
        raise UsageError(f"{reader.__name__} has no option {option!r}. {suggest(option, known)}")
    pipeline: Pipeline = reader(source, **options)
    return pipeline
