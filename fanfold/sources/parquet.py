"""The Parquet source, on pyarrow."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.engine.columns import Column, Repeat, from_series
from fanfold.engine.context import Context
from fanfold.engine.errors import need
from fanfold.engine.lazy import pl
from fanfold.engine.outposts import paths_travel
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources.header import column_names, own_fields, positions, union
from fanfold.sources.inputs import Input, Inputs, is_plain, seekable, total_size, undamaged
from fanfold.sources.records import ready

if TYPE_CHECKING:
    import polars

_KIND = "a Parquet file"
_LARGEST_GROUP, _BLOCKS = 32 << 20, 16  # a group above either is cut up by the producer
_MANY_CELLS = 100_000  # fewer don't pay for starting Polars


def _open(file: Any) -> Any:
    return need("pyarrow.parquet", "parquet").ParquetFile(file, page_checksum_verification=True)


class ParquetSource(Source):
    """See `fanfold.parquet`."""

    kind = "parquet"

    def __init__(self, inputs: Inputs, fields: tuple[str, ...] | None) -> None:
        self._inputs, self._fields, self.name = inputs, fields, inputs.name

    def schema(self, context: Context) -> Schema:
        return self.open(context).schema

    def open(self, context: Context) -> Reading:
        need("pyarrow.parquet", "parquet")
        inputs = self._inputs.find(context)
        headers, cells = [], 0
        for input_ in inputs:
            if input_.path and is_plain(input_.path):
                with undamaged(input_.name, _KIND), _open(input_.path) as file:
                    headers.append(column_names(file.schema_arrow.names))
                    cells += file.metadata.num_rows * len(headers[-1])
        names, known = self._fields or union(headers), len(headers) == len(inputs)
        schema = Schema(names, open=not (known or self._fields))
        large = cells > _MANY_CELLS or not known
        blocks = self._all_blocks(inputs, names, large, context)
        return Reading(blocks, schema, total_size(inputs), parallel=large)

    def _all_blocks(
        self, inputs: list[Input], names: tuple[str, ...], large: bool, context: Context
    ) -> Generator[Block, None, None]:
        for input_ in inputs:
            with seekable(input_, context) as raw, undamaged(input_.name, _KIND):
                path = input_.path if input_.path and is_plain(input_.path) else None
                with _open(path or raw) as file:
                    stored = file.schema_arrow.names
                    own = column_names(stored)
                    names = union([names, own])
                    at = positions(self._fields, own) if self._fields else own_fields(own, names)
                    wanted = sorted({n for n in at.values() if n is not None})
                    some = len(wanted) < len(own) == len(set(stored))
                    if some:
                        at = {k: n if n is None else wanted.index(n) for k, n in at.items()}
                    use_polars = (large or context.warm) and not context.settings.debug
                    shape = _Shape([stored[n] for n in wanted] if some else None, at, use_polars)
                    named = path if paths_travel(context) else None
                    yield from _blocks(input_, named, file, shape, context)


@dataclass(frozen=True)
class _Shape:
    """How a piece of a file becomes columns."""

    read: list[str] | None  #: the stored columns to read, if not all
    at: dict[str, int | None]  #: each key of a row, and its position among those
    use_polars: bool

    def parsed(self, table: Any, line: int) -> Parsed:
        count = table.num_rows
        data = {
            name: Repeat(None, count) if n is None else _column(table.column(n), self.use_polars)
            for name, n in self.at.items()
        }
        return Parsed(data, range(line, line + count))


def _blocks(
    input_: Input, path: Path | None, file: Any, shape: _Shape, context: Context
) -> Iterator[Block]:
    line, pace, name = 1, context.pace, input_.name
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        rows = group.num_rows
        if not rows:
            continue
        pace.row_bytes = size = max(group.total_byte_size // rows, 8 * group.num_columns, 1)
        share = (input_.size or 0) * rows // file.metadata.num_rows
        if path and rows * size <= min(_LARGEST_GROUP, _BLOCKS * pace.size):
            yield _Group(
                source=name,
                span=rows,
                weight=rows * size,
                consumed=share,
                path=path,
                index=index,
                line=line,
                shape=shape,
            )
            line += rows
            continue
        most = max(1, pace.largest // size)
        for batch in file.iter_batches(most, row_groups=[index], columns=shape.read):
            start = 0
            while count := (part := batch.slice(start, max(1, pace.size // size))).num_rows:
                parsed = shape.parsed(part, line)
                yield ready(name, parsed, count * size, consumed=share * count // rows)
                start, line = start + count, line + count


@dataclass(kw_only=True)
class _Group(Block):
    """A row group, which the worker reads from the file."""

    path: Path
    index: int
    line: int
    shape: _Shape

    def parse(self) -> Parsed:
        with undamaged(self.source, _KIND), _open(self.path) as file:
            table = file.read_row_group(self.index, self.shape.read, use_threads=False)
            if table.num_rows != self.span:
                raise ValueError("a row group does not have the rows that it declares")
            return self.shape.parsed(table, self.line)


def _series(array: Any) -> polars.Series:
    """By Arrow's C interface: given the array itself, Polars imports pyarrow.compute."""
    stream = (
        array if hasattr(array, "chunks") else need("pyarrow", "parquet").chunked_array([array])
    )
    return pl.Series(_Exported(stream))


class _Exported:
    def __init__(self, array: Any) -> None:
        self._array = array

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._array.__arrow_c_stream__(requested_schema)


def _column(array: Any, use_polars: bool) -> Column:
    pa = need("pyarrow", "parquet")
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _column(array.cast(kind.value_type), use_polars)
    if types.is_timestamp(kind) and kind.unit == "ns":
        coarse = array.cast(pa.timestamp("us", kind.tz), safe=False)
        exact = need("pyarrow.compute", "parquet").equal(coarse.cast(kind), array).to_pylist()
        if False not in exact:
            return _column(coarse, use_polars)
        # A datetime would lose the nanoseconds.
        cells = zip(exact, coarse.to_pylist(), array.cast(pa.string()).to_pylist(), strict=True)
        return [text.replace(" ", "T") if fits is False else time for fits, time, text in cells]
    text = types.is_string(kind) or types.is_large_string(kind)
    if text:
        array.validate(full=True)  # Polars would trust that the bytes are UTF-8
    simple = kind in (pa.int64(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us"))
    if use_polars and (text or simple):
        return from_series(_series(array))
    if use_polars and types.is_signed_integer(kind):
        return _series(array).cast(pl.Int64)
    values: list[Any] = array.to_pylist(maps_as_pydicts="strict")
    return values
