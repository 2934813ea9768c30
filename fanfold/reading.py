"""The functions that start a pipeline."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from fanfold import formats
from fanfold.engine.compression import extensions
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
    path: str | Sequence[str | int] | None = None,
    include_root: bool = False,
    header: bool = True,
    field_names: Sequence[str] | None = None,
    *,
    schema: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    encoding: str = "utf-8-sig",
    through: Sequence[str] | None = None,
    block_size: int | None = None,
) -> Pipeline:
    """Read a JSON array of objects, one at a time. A lone object is one row.

    `path`, such as "data.items", leads to the records, and `include_root` puts the whole document
    in each row's `_root`. Records may be arrays, under a first one of names unless `header` is
    False. One that breaks `schema`, a JSON Schema or its path, is a failed row.

    >>> ff.json(io.BytesIO(b'[{"id": 1}, {"id": 2.5}]')).to_list()
    [{'id': 1}, {'id': 2.5}]
    """
    from fanfold.sources.json import JsonSource
    from fanfold.sources.json_records import options

    rules = options(path, include_root, header, field_names, schema)
    return Pipeline(Plan(JsonSource(Inputs(source, program=through), rules, encoding, block_size)))


def jsonl(
    source: Location,
    path: str | Sequence[str | int] | None = None,
    include_root: bool = False,
    header: bool = True,
    field_names: Sequence[str] | None = None,
    *,
    schema: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    encoding: str = "utf-8-sig",
    through: Sequence[str] | None = None,
    block_size: int | None = None,
) -> Pipeline:
    r"""Read one JSON object a line. A line that can't be read is one failed row.

    The options are those of `json`, with each line as a document.

    >>> ff.jsonl(io.BytesIO(b'{"id": 1}\n{"id": 2, "new": true}\n')).to_list()
    [{'id': 1}, {'id': 2, 'new': True}]
    """
    from fanfold.sources.json import JsonLinesSource
    from fanfold.sources.json_records import options

    rules = options(path, include_root, header, field_names, schema)
    return Pipeline(
        Plan(JsonLinesSource(Inputs(source, program=through), rules, encoding, block_size))
    )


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


def parquet(source: Location, *, field_names: Sequence[str] | None = None) -> Pipeline:
    """Read Parquet, a row group at a time. With `field_names`, only those columns are read."""
    from fanfold.sources.header import check_field_names
    from fanfold.sources.parquet import ParquetSource

    names = check_field_names(field_names, header=True)
    return Pipeline(Plan(ParquetSource(Inputs(source), names)))


def archive(
    source: Location,
    pattern: Pattern | None = None,
    *,
    password: str | None = None,
    max_size: int | None = None,
) -> Pipeline:
    """A file row for each file in a zip, tar or 7z archive. `.exchange(ff.read)` reads them.

    An archive may expand to `max_size` bytes: by default 200 times its size, or 256 MiB if that
    is more.
    """
    from fanfold.sources.archive import ArchiveSource

    return Pipeline(Plan(ArchiveSource(Inputs(source), pattern, password, max_size)))


def _read_member(row: Mapping[str, Any], format: str | None, options: dict[str, Any]) -> Pipeline:
    if extensions(row["filename"])[0] in formats.ARCHIVES and not isinstance(
        row["file"], os.PathLike
    ):
        raise UsageError(f"{row['file']} is an archive in an archive. Open it with ff.archive.")
    return read(row, format=format, **options)


def _container(
    parts: Sequence[Any], names: list[str], format: str | None, options: dict[str, Any]
) -> Pipeline | None:
    """The rows of the files in folders or archives, if that is what these are."""
    if all(isinstance(part, str | os.PathLike) and os.path.isdir(part) for part in parts):
        lister: Any = files
    elif format == "archive" or all(extensions(name)[0] in formats.ARCHIVES for name in names):
        lister, parts = archive, [parts]
    else:
        return None
    if format == lister.__name__:
        return _called(lister, parts, options)
    own = inspect.signature(lister).parameters
    listed = _called(lister, parts, {name: v for name, v in options.items() if name in own})
    rest = {name: value for name, value in options.items() if name not in own}
    return listed.exchange(lambda row: _read_member(row, format, rest))


def _called(reader: Any, sources: Sequence[Any], options: dict[str, Any]) -> Pipeline:
    own = getattr(reader, "__module__", "") == __name__
    if options or reader is fixed_width:
        signature = inspect.signature(reader)
        try:
            signature.bind(*sources, **options)
        except TypeError as error:
            known = list(signature.parameters)[1:]
            for option in options.keys() - known:
                hint = suggest(option, known)
                raise UsageError(f"{reader.__name__} has no option {option!r}. {hint}") from None
            raise UsageError(f"{reader.__name__}: {error}.") from None
    if own or isinstance(found := reader(*sources, **options), Pipeline):
        return reader(*sources, **options) if own else found  # type: ignore[no-any-return]
    # Another package's reader may simply give rows. Each run asks for them again.
    pipeline = rows(lambda: reader(*sources, **options))
    pipeline.plan.source.name = Inputs(sources[0]).name  # type: ignore[union-attr]
    return pipeline


def read(source: Location, *, format: str | None = None, **options: Any) -> Pipeline:
    """Read a file in the format that its extension names, with that format's options.

    `format`, such as "jsonl", stands for the extension. Without it, standard input and an open
    file with no such name are read as CSV. A folder or an archive gives the rows of its files.
    """
    parts = source if isinstance(source, list | tuple) and source else [source]
    if any(map(is_table, parts)):
        from fanfold.sources.sql import table_source

        if len(parts) > 1 or format or options:
            raise UsageError("A table is read by itself, and takes none of a file's options.")
        return Pipeline(Plan(table_source(str(parts[0]))))
    names = [Inputs(part).first_name for part in parts]
    if (contents := _container(parts, names, format, options)) is not None:
        return contents
    readers = set()
    for part, name in zip(parts, names, strict=True):
        stream = part == "-" or not isinstance(part, Mapping | str | os.PathLike)
        name = f"format.{format.lstrip('.')}" if format else name
        readers.add(formats.reader(name, stream=stream and not format))
    if len(readers) > 1:
        raise UsageError("These files have different formats. Read each format by itself.")
    return _called(readers.pop(), [source], options)
