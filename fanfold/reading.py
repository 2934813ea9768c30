"""The functions that start a pipeline."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from fanfold import formats
from fanfold.engine.errors import UsageError
from fanfold.engine.plan import Plan
from fanfold.engine.schema import suggest
from fanfold.pipeline import Pipeline
from fanfold.sources.inputs import Inputs, Location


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
    block_size: int | None = None,
) -> Pipeline:
    r"""Read CSV from a path, a glob, a list of them, an open binary file, a file row or "-".

    Every cell is text. The separator and any titles are found from the first lines, unless
    `separator` and `skip` (a number of lines) say. `block_size` counts bytes.

    >>> ff.csv(io.BytesIO(b"zip;price\n00420;1.50\n")).to_list()
    [{'zip': '00420', 'price': '1.50'}]
    """
    from fanfold.sources.csv import CsvSource
    from fanfold.sources.csv_layout import Hints
    from fanfold.sources.header import check_field_names

    names = check_field_names(field_names, header=header)
    hints = Hints(separator, quote or None, escape, header, names, skip, encoding, encoding_errors)
    return Pipeline(Plan(CsvSource(source, hints, ragged, block_size)))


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


def read(source: Location, *, format: str | None = None, **options: Any) -> Pipeline:
    """Read a file in the format that its extension names, with that format's options.

    `format`, such as "jsonl", stands for the extension. Without it, standard input and an open
    file with no such name are read as CSV.
    """
    parts = source if isinstance(source, list | tuple) and source else [source]
    readers = set()
    for part in parts:
        stream = part == "-" or not isinstance(part, str | os.PathLike | Mapping)
        name = f"format.{format.lstrip('.')}" if format else Inputs(part).first_name
        readers.add(formats.reader(name, stream=stream and not format))
    if len(readers) > 1:
        raise UsageError("These files have different formats. Read each format by itself.")
    reader = readers.pop()
    known = list(inspect.signature(reader).parameters)[1:]
    for option in options.keys() - known:
        raise UsageError(f"{reader.__name__} has no option {option!r}. {suggest(option, known)}")
    pipeline: Pipeline = reader(source, **options)
    return pipeline
