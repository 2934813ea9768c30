"""The Parquet sink, on pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from typing import IO, Any

from fanfold.engine.batch import Batch, Origin
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, check_choice, need
from fanfold.engine.schema import Schema
from fanfold.engine.sink import Writer
from fanfold.engine.spill import weigh
from fanfold.sinks.output import FileSink, Target, each_row_blamed
from fanfold.sinks.parquet_types import array_of, arrow, common, type_of
from fanfold.sinks.table import TableWriter

_GROUP_ROWS, _GROUP_BYTES = 100_000, 64 << 20
_TABLES = 1000
_SAMPLE = 8 << 20  # bytes of rows, after which the columns and their types seldom change


class Parquet(FileSink):
    """Writes a typed column for each key. Lists and dicts become lists and structs.

    Integers beside floats or decimals take their type, and dates beside datetimes do. Any other
    mixture in one column is an error that names the row.
    """

    def __init__(self, target: Target, *, compression: str = "snappy") -> None:
        super().__init__(target)
        check_choice("compression", compression, ("snappy", "zstd", "gzip", "lz4", "none"))
        self.compression = compression

    def writer(self, schema: Schema, context: Context) -> Writer:
        need("pyarrow.parquet", "parquet")
        return _ParquetWriter(self, schema, context)


class _ParquetWriter(TableWriter):
    """Writes rows as they come, once it has seen a sample of them.

    If a later row changes the schema, the rest wait, and `end` writes the file anew.
    """

    _sink: Parquet
    _groups: _Groups | None = None

    def open(self) -> None:
        super().open()
        self._types: dict[str, Any] = {}
        self._sampling, self._sampled = not self.streaming, 0

    def put(self, batch: Batch, encoded: None) -> None:
        each_row_blamed(batch, self._learn)
        super().put(batch, encoded)

    def _learn(self, batch: Batch) -> None:
        found = {}
        for name in batch.names:
            try:
                found[name] = common(self._types.get(name), type_of(batch.filled(name)))
            except (TypeError, ValueError) as error:
                raise TypeError(f"{name}: {error}") from None
        self._types |= {name: kind for name, kind in found.items() if kind is not None}

    def _kinds(self) -> list[tuple[str, Any]]:
        text = arrow().large_string()
        return [(name, self._types.get(name, text)) for name in self.names]

    def _keyless(self) -> list[str]:
        """The columns with dicts that have had no key so far. Parquet has no type for them."""
        return [name for name, kind in self._types.items() if "struct<>" in str(kind)]

    def take(self, batch: Batch) -> None:
        if self._sampling:
            self._sampled += weigh(batch)
            self._sampling = self._sampled <= _SAMPLE
            if not self._sampling and not self._keyless():
                self._groups = _Groups(self.file, self._kinds(), self._sink.compression)
                for each in self.held():
                    self._groups.add(each)
        if self._groups and self._groups.kinds == self._kinds():
            self._groups.add(batch)
        else:
            super().take(batch)

    def end(self) -> None:
        for name in self._keyless():
            raise SinkError(
                f"{self._sink.name}: {name} holds a dict that is empty in every row, which Parquet "
                "can't store. Remove it, or save as JSON."
            )
        if self._groups is None or self._groups.kinds != self._kinds():
            earlier = self._taken_back(self._groups) if self._groups else ()
            self._groups = _Groups(self.file, self._kinds(), self._sink.compression)
            for table in earlier:
                self._context.check()
                self._groups.add_table(self._widened(table, self._groups.schema))
            for batch in self.held():
                self._groups.add(batch)
        self._groups.finish()

    def _taken_back(self, groups: _Groups) -> Iterator[Any]:
        """Empty the file, and give the rows that it had."""
        import tempfile

        groups.finish()
        copy = tempfile.TemporaryFile(dir=self.staged.parent)  # noqa: SIM115
        self._context.cleanup.enter_context(copy)
        with self.rewriting() as read:
            copy.writelines(iter(partial(read, 1 << 20), b""))
        file = need("pyarrow.parquet", "parquet").ParquetFile(copy)
        return map(file.read_row_group, range(file.num_row_groups))

    def _widened(self, table: Any, schema: Any) -> Any:
        """Rows that were written with an earlier schema. An error gives their place in our file."""
        assert self._groups
        count, first, had = len(table), self._groups.rows + 1, table.schema
        arrays = dict(zip(had.names, table.columns, strict=True))
        changed: dict[str, Column] = {
            field.name: arrays[field.name].to_pylist() if field.name in arrays else [None] * count
            for field in schema
            if field.name not in arrays or arrays[field.name].type != field.type
        }
        lines = range(first, first + count)
        batch = Batch(changed, Origin(lines, lines, Repeat(self._sink.name, count)))
        kinds = [(name, schema.field(name).type) for name in changed]
        arrays |= zip(changed, _arrays(batch, kinds), strict=True)
        return arrow().Table.from_arrays([arrays[name] for name in schema.names], schema=schema)

    def abort(self) -> None:
        if self._groups:
            with suppress(Exception):  # or pyarrow would try at some later time, and complain
                self._groups.writer.close()
        super().abort()


def _arrays(batch: Batch, kinds: list[tuple[str, Any]]) -> list[Any]:
    arrays: list[Any] = each_row_blamed(
        batch, lambda rows: [array_of(rows.filled(name), kind) for name, kind in kinds]
    )
    return arrays


class _Groups:
    """Writes row groups that end at the same rows, whatever the size of the batches."""

    def __init__(self, file: IO[bytes], kinds: list[tuple[str, Any]], compression: str) -> None:
        self.kinds, self.rows = kinds, 0
        self.schema = arrow().schema([(str(name), kind) for name, kind in kinds])
        self.writer = need("pyarrow.parquet", "parquet").ParquetWriter(
            file, self.schema, compression=compression, write_page_checksum=True
        )
        self._waiting: list[Any] = []  # tables
        self._count = self._bytes = 0

    def add(self, batch: Batch) -> None:
        self.add_table(arrow().Table.from_arrays(_arrays(batch, self.kinds), schema=self.schema))

    def add_table(self, table: Any) -> None:
        self.rows += len(table)
        self._waiting.append(table)
        self._count, self._bytes = self._count + len(table), self._bytes + table.nbytes
        if self._count > _GROUP_ROWS or self._bytes > _GROUP_BYTES:
            self._write(last=False)
        elif len(self._waiting) >= _TABLES:  # each costs kilobytes, and a batch may be one row
            self._waiting = [arrow().concat_tables(self._waiting).combine_chunks()]

    def finish(self) -> None:
        if self._waiting:
            self._write(last=True)
        self.writer.close()

    def _write(self, *, last: bool) -> None:
        rest = arrow().concat_tables(self._waiting)
        while (count := _group_rows(rest)) and (last or count < len(rest)):
            # In one piece, or the pages would end where the batches did.
            self.writer.write_table(rest.slice(0, count).combine_chunks())
            rest = rest.slice(count)
        # Only text ends a group early, so other bytes may be over the limit still.
        self._waiting, self._count, self._bytes = [rest], len(rest), rest.nbytes % _GROUP_BYTES


def _group_rows(table: Any) -> int:
    """How many of the first rows fit a group. If all do, more might."""
    count = min(len(table), _GROUP_ROWS)
    if table.nbytes <= _GROUP_BYTES:
        return count
    pa, compute = arrow(), need("pyarrow.compute", "parquet")
    texts = [c for c in table.columns if c.type in (pa.large_string(), pa.binary())]
    sizes = [compute.binary_length(c[:count]).fill_null(0).cast(pa.int64()) for c in texts]
    if not sizes:
        return count
    fitting = compute.less_equal(compute.cumulative_sum(reduce(compute.add, sizes)), _GROUP_BYTES)
    return max(1, int(compute.sum(fitting).as_py()))
