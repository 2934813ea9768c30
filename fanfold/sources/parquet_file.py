"""One open Parquet file: how large its row groups are once decoded, and their columns."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from typing import IO, Any, NamedTuple

from fanfold.engine.columns import Column
from fanfold.engine.errors import need
from fanfold.sources.parquet_cells import column_of, int96_column, is_text

_INDEX_BYTES = 1.5  # values that take fewer each are a few entries of a dictionary, much repeated
_SOUND_INT96 = 27  # an Arrow that is known to write times before 1970 as Spark does; 20 does not
_SHORT, _LITTLE = 128, 1 << 16  # bytes of an entry, or of a whole chunk, that are not looked into


class Size(NamedTuple):
    """Of a row group's wanted columns, decoded."""

    rows: int
    likely: int  #: bytes
    most: int  #: bytes, if each repeated text were its dictionary's longest
    repeated: frozenset[str]  #: the columns that have such texts


class Rows(NamedTuple):
    """The wanted columns of some rows."""

    columns: list[Column]
    length: int
    weight: int


def footer(file: IO[bytes]) -> Any:
    """A file's metadata."""
    return need("pyarrow.parquet", "parquet").read_metadata(file)


class ParquetFile:
    """`wanted` are positions among the file's columns."""

    def __init__(self, file: IO[bytes], metadata: Any, wanted: Sequence[int]) -> None:
        self._file, self._metadata, self._wanted = file, metadata, wanted
        old_arrow = re.match(r"parquet-cpp\S* version (\d+)", metadata.created_by or "")
        self._signed = old_arrow is not None and int(old_arrow[1]) < _SOUND_INT96
        reader = self._reader()
        self._fields = list(reader.schema_arrow)
        self._names = [field.name for field in self._fields]
        self._by_name = len(set(self._names)) == len(self._names)
        names = {self._names[n] for n in wanted}
        tops = [path[0] for path in reader.reader.column_paths]
        self._leaves = [n for n, top in enumerate(tops) if top in names]
        int96 = {tops[n] for n in self._leaves if metadata.schema[n].physical_type == "INT96"}
        #: The columns that have INT96 timestamps, at any depth. They are read in both units.
        self._int96 = [n for n in wanted if self._names[n] in int96]

    def _reader(self, dictionaries: Collection[str] = (), unit: str = "us") -> Any:
        return need("pyarrow.parquet", "parquet").ParquetFile(
            self._file,
            metadata=self._metadata,
            read_dictionary=list(dictionaries),
            coerce_int96_timestamp_unit=unit,
            page_checksum_verification=True,
            pre_buffer=False,
        )

    def size(self, index: int) -> Size:
        """The footer gives only encoded sizes, in which a text counts once for all its rows."""
        group, likely, most = self._metadata.row_group(index), 0, 0
        repeated, unknown = set(), {}
        for chunk in map(group.column, self._leaves):
            count, stored = chunk.num_values, chunk.total_uncompressed_size
            likely += max(stored, 8 * count)
            if chunk.physical_type != "BYTE_ARRAY" or "DICTIONARY" not in str(chunk.encodings):
                continue
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            indexes = chunk.total_compressed_size - (chunk.data_page_offset - start)
            if indexes < _INDEX_BYTES * count + _SHORT:
                repeated.add(chunk.path_in_schema)
                longest = stored - indexes if start < chunk.data_page_offset else stored
                if longest > _SHORT and longest * count > _LITTLE:
                    unknown[chunk.path_in_schema] = count
                else:
                    most += max(0, longest) * count
        if unknown:
            most += self._longest(index, unknown)
        return Size(group.num_rows, max(likely, group.num_rows), likely + most, frozenset(repeated))

    def _longest(self, index: int, counts: dict[str, int]) -> int:
        """The bytes of so many longest entries. A first row comes with the whole dictionary."""
        reader, total = self._reader(counts), 0
        for path, count in counts.items():
            for first in next(reader.iter_batches(1, [index], [path], use_threads=False), ()):
                total += count * _longest_in(first)
        return total

    def whole(self, groups: range, repeated: Collection[str], use_polars: bool) -> Rows:
        """These row groups, read on this thread."""
        texts = [f.name for f in self._fields if f.name in repeated and is_text(f.type)]

        def read(reader: Any, positions: Sequence[int]) -> Any:
            return reader.read_row_groups(groups, self._named(positions), use_threads=False)

        table = read(self._reader(texts if use_polars else ()), self._wanted)
        again = read(self._reader(unit="ns"), self._int96) if self._int96 else None
        return self._rows(table, again, use_polars)

    def pieces(self, groups: range, most: int, use_polars: bool) -> Iterator[Rows]:
        """These row groups, at `most` rows at a time."""

        def read(reader: Any, positions: Sequence[int]) -> Any:
            return reader.iter_batches(most, groups, self._named(positions))

        others = read(self._reader(unit="ns"), self._int96) if self._int96 else repeat(None)
        for batch, again in zip(read(self._reader(), self._wanted), others, strict=False):
            yield self._rows(batch, again, use_polars)

    def _named(self, positions: Sequence[int]) -> list[str] | None:
        some = self._by_name and len(positions) < len(self._names)
        return [self._names[n] for n in positions] if some else None

    def _rows(self, table: Any, again: Any, use_polars: bool) -> Rows:
        columns = []
        for n in self._wanted:
            key = self._names[n] if self._by_name else n
            if n in self._int96:
                micro, nano = table.column(key), again.column(key)
                columns.append(int96_column(micro, nano, use_polars, signed=self._signed))
            else:
                columns.append(column_of(table.column(key), use_polars))
        return Rows(columns, table.num_rows, table.nbytes)


def _longest_in(array: Any) -> int:
    """The bytes of the longest entry in an array's dictionary, at any depth."""
    if hasattr(array, "dictionary"):
        entries = array.dictionary.to_pylist()
        return max((len(each) for each in entries if isinstance(each, str | bytes)), default=0)
    if hasattr(array, "values"):
        return _longest_in(array.values)
    inner = array.flatten() if hasattr(array, "field") else ()
    return max(map(_longest_in, inner), default=0)
