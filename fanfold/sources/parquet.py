"""The Parquet source, on pyarrow."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, need
from fanfold.engine.outposts import outposts, paths_travel
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources.expansion import check_expansion
from fanfold.sources.header import column_names, own_fields, positions, union
from fanfold.sources.inputs import Input, Inputs, is_plain, seekable, total_size, undamaged
from fanfold.sources.parquet_file import ParquetFile, Rows, Size, footer
from fanfold.sources.records import ready

_KIND = "a Parquet file"
_LARGEST_GROUP, _BLOCKS = 32 << 20, 16  # a group above either is cut up by the producer
_AT_ONCE = 128 << 20  # the most bytes that rows which are read together may turn out to have
_LONGEST_ROW = 256 << 20
_MANY_CELLS = 100_000  # fewer don't pay for starting Polars


def _own_path(input_: Input) -> Path | None:
    """The path of an input that can be read where it is."""
    return input_.path if input_.path and is_plain(input_.path) else None


def _native(path: Path) -> Any:
    """A file that pyarrow reads without the interpreter lock."""
    return need("pyarrow", "parquet").OSFile(os.fsencode(path))


def _names(metadata: Any) -> tuple[str, ...]:
    return column_names(metadata.schema.to_arrow_schema().names)


class ParquetSource(Source):
    """See `fanfold.parquet`."""

    kind = "parquet"

    def __init__(self, inputs: Inputs, fields: tuple[str, ...] | None) -> None:
        self._inputs, self._fields, self.name = inputs, fields, inputs.name
        self.parts = inputs.parts

    def schema(self, context: Context) -> Schema:
        return self.open(context).schema

    def open(self, context: Context) -> Reading:
        need("pyarrow.parquet", "parquet")
        inputs = self._inputs.find(context)
        headers, cells = [], 0
        for input_ in inputs:
            if path := _own_path(input_):
                with undamaged(input_.name, _KIND), _native(path) as file:
                    metadata = footer(file)
                    headers.append(_names(metadata))
                    cells += metadata.num_rows * len(headers[-1])
        names, known = self._fields or union(headers), len(headers) == len(inputs)
        schema = Schema(names, open=not (known or self._fields))
        large = cells > _MANY_CELLS or not known
        blocks = self._all_blocks(inputs, names, large, context)
        return Reading(blocks, schema, total_size(inputs), parallel=large)

    def _all_blocks(
        self, inputs: list[Input], names: tuple[str, ...], large: bool, context: Context
    ) -> Generator[Block]:
        for input_ in inputs:
            path, here = _own_path(input_), outposts(context) is None
            version = _Version(input_.name, path, _stamp(path, here), here) if path else None
            opened = _native(path) if path else seekable(input_, context)
            with opened as raw, undamaged(input_.name, _KIND):
                metadata = footer(raw)
                own = _names(metadata)
                names = union([names, own])
                at = positions(self._fields, own) if self._fields else own_fields(own, names)
                shape = _Shape(at, (large or context.warm) and not context.settings.debug)
                shared = version if paths_travel(context) else None
                for block in _blocks(input_, shared, raw, metadata, shape, context):
                    if version:
                        version.check()
                    yield block


def _stamp(path: Path, here: bool) -> tuple[int, ...]:
    """What tells a file from its successor. Another machine's copy has only its size and second."""
    status = path.stat()
    exact = (status.st_mtime_ns, status.st_ino) if here else (int(status.st_mtime),)
    return (status.st_size, *exact)


@dataclass(frozen=True)
class _Version:
    """A file as the run found it. Each block opens it again, and must get the same one."""

    name: str
    path: Path
    stamp: tuple[int, ...]
    here: bool
    #: So that no later reading gets this one's footer from the cache.
    reading: bytes = field(default_factory=lambda: os.urandom(8))

    def check(self) -> None:
        """Call this after reading."""
        if _stamp(self.path, self.here) != self.stamp:
            remedy = "" if self.here else ", with the same file on every node"
            raise SourceError(f"{self.name} changed while it was being read. Run again{remedy}.")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _native(self.path) as file:
            try:
                yield file
            finally:  # after an error too, which a change would explain
                self.check()


@lru_cache(2)
def _footer_of(version: _Version) -> Any:
    """Once for all blocks, as a footer grows with the number of row groups."""
    with version.open() as file:
        return footer(file)


@dataclass(frozen=True)
class _Shape:
    """How a file's columns become a row's."""

    at: dict[str, int | None]  #: each key of a row, and its position in the file
    use_polars: bool

    @property
    def wanted(self) -> list[int]:
        return sorted({n for n in self.at.values() if n is not None})

    def parsed(self, rows: Rows, part: range, line: int) -> Parsed:
        stored = dict(zip(self.wanted, rows.columns, strict=True))
        data: dict[str, Column] = {
            name: Repeat(None, len(part)) if n is None else stored[n][part.start : part.stop]
            for name, n in self.at.items()
        }
        return Parsed(data, range(line, line + len(part)))


def _runs(file: ParquetFile, count: int, context: Context) -> Iterator[tuple[range, Size]]:
    """The row groups, with small neighbours together."""
    first, held = 0, None
    for index, size in enumerate(map(file.size, range(count))):
        if held and held.most + size.most <= context.pace.size:
            rows, likely, most = (a + b for a, b in zip(held[:3], size[:3], strict=True))
            held = Size(rows, likely, most, held.repeated & size.repeated)
            continue
        if held:
            yield range(first, index), held
        first, held = index, size
    if held:
        yield range(first, count), held


def _blocks(
    input_: Input,
    version: _Version | None,
    raw: IO[bytes],
    metadata: Any,
    shape: _Shape,
    context: Context,
) -> Iterator[Block]:
    line, pace, name = 1, context.pace, input_.name
    file = ParquetFile(raw, metadata, shape.wanted)

    def share(rows: int) -> int:
        return (input_.size or 0) * rows // max(1, int(metadata.num_rows))

    for groups, size in _runs(file, metadata.num_row_groups, context):
        if not size.rows:
            continue
        pace.row_bytes = size.likely // size.rows
        remedy = "Store such long values in files of their own."
        check_expansion(f"A row of {name}", pace.row_bytes, _LONGEST_ROW, remedy)
        weight = max(size.likely, size.most * _LARGEST_GROUP // _AT_ONCE)
        if version and weight <= min(_LARGEST_GROUP, _BLOCKS * pace.size):
            yield _Groups(
                source=name,
                span=size.rows,
                weight=weight,
                consumed=share(size.rows),
                version=version,
                groups=groups,
                repeated=size.repeated,
                line=line,
                shape=shape,
            )
            line += size.rows
            continue
        most = min(pace.largest // pace.row_bytes, _AT_ONCE * size.rows // max(1, size.most))
        end = line + size.rows
        for rows in file.pieces(groups, max(1, most), shape.use_polars):
            left, each = range(rows.length), max(pace.row_bytes, rows.weight // max(1, rows.length))
            while part := left[: max(1, pace.size // each)]:
                parsed = shape.parsed(rows, part, line)
                yield ready(name, parsed, len(part) * each, consumed=share(len(part)))
                left, line = left[len(part) :], line + len(part)
        _check_count(line, end)


def _check_count(found: int, declared: int) -> None:
    if found != declared:
        raise ValueError("a row group does not have the rows that it declares")


@dataclass(kw_only=True)
class _Groups(Block):
    """Row groups, which the worker reads from the file."""

    version: _Version
    groups: range
    repeated: frozenset[str]
    line: int
    shape: _Shape

    def parse(self) -> Parsed:
        with undamaged(self.source, _KIND), self.version.open() as raw:
            file = ParquetFile(raw, _footer_of(self.version), self.shape.wanted)
            rows = file.whole(self.groups, self.repeated, self.shape.use_polars)
            _check_count(rows.length, self.span)
            return self.shape.parsed(rows, range(self.span), self.line)
