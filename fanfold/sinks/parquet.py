"""The Parquet sink, on pyarrow."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.columns import Column
from fanfold.engine.context import Context
from fanfold.engine.errors import check_choice, need
from fanfold.engine.lazy import pl
from fanfold.engine.schema import Schema
from fanfold.engine.sink import Writer
from fanfold.sinks.output import FileSink, Target, each_row_blamed
from fanfold.sinks.table import TableWriter
from fanfold.sinks.text import plain

_GROUP_ROWS, _GROUP_BYTES = 100_000, 64 << 20
_DIGITS = 38
_SIMPLE = {str, int, float, bool, type(None)}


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


def _pa() -> Any:
    return need("pyarrow", "parquet")


class _ParquetWriter(TableWriter):
    _sink: Parquet

    def open(self) -> None:
        super().open()
        self._types: dict[str, Any] = {}

    def put(self, batch: Batch, encoded: None) -> None:
        each_row_blamed(batch, self._learn)
        super().put(batch, encoded)

    def _learn(self, batch: Batch) -> None:
        found = {}
        for name in batch.names:
            try:
                found[name] = _common(self._types.get(name), _type_of(batch.filled(name)))
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
        self._types |= {name: kind for name, kind in found.items() if kind is not None}

    def end(self) -> None:
        pa = _pa()
        schema = pa.schema([(str(n), self._types.get(n, pa.large_string())) for n in self.names])
        with need("pyarrow.parquet", "parquet").ParquetWriter(
            self.file, schema, compression=self._sink.compression, write_page_checksum=True
        ) as writer:
            for group in self._groups(schema):
                writer.write_table(group.combine_chunks())

    def _groups(self, schema: Any) -> Iterator[Any]:
        """Row groups that end at the same rows, whatever the size of the batches."""
        pa, names = _pa(), self.names

        def table(batch: Batch) -> Any:
            columns = map(_array, map(batch.filled, names), schema.types)
            return pa.Table.from_arrays(list(columns), schema=schema)

        waiting = pa.Table.from_batches([], schema)
        for batch in chain(self.held(), [None]):
            if batch is not None:
                waiting = pa.concat_tables([waiting, each_row_blamed(batch, table)])
            while (count := _group_rows(waiting)) and (batch is None or count < len(waiting)):
                yield waiting.slice(0, count)
                waiting = waiting.slice(count)


def _group_rows(table: Any) -> int:
    """How many of the first rows fit a group. If all do, more might."""
    count = min(len(table), _GROUP_ROWS)
    if table.nbytes <= _GROUP_BYTES:
        return count
    pa, compute = _pa(), need("pyarrow.compute", "parquet")
    texts = [c for c in table.columns if c.type in (pa.large_string(), pa.binary())]
    sizes = [compute.binary_length(c[:count]).fill_null(0).cast(pa.int64()) for c in texts]
    if not sizes:
        return count
    fitting = compute.less_equal(compute.cumulative_sum(reduce(compute.add, sizes)), _GROUP_BYTES)
    return max(1, int(compute.sum(fitting).as_py()))


def _plain(column: Column) -> Sequence[Any]:
    values = cols.values(column)
    simple = set(map(type, values)) <= _SIMPLE
    return values if simple else list(map(plain, values))


def _type_of(column: Column) -> Any:
    """The Arrow type for these values, or None if all are None. Arrow's own guess loses data."""
    pa = _pa()
    if cols.is_series(column):
        column = column.drop_nulls().head(1).to_list()
    values = _plain(column)
    kinds = set(map(type, values)) - {type(None)}
    simple = {str: pa.large_string(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}
    simple |= {dt.date: pa.date32(), dt.timedelta: pa.duration("us")}
    found = [
        simple.get(kind) or _type_for(kind, [v for v in values if type(v) is kind])
        for kind in sorted(kinds, key=str)
    ]
    return reduce(_common, found, None)


def _type_for(kind: type, values: list[Any]) -> Any:
    pa = _pa()
    if kind is int:
        fits = min(values) >= -(2**63) and max(values) < 2**63
        return pa.int64() if fits else pa.decimal128(_DIGITS, 0)
    if kind is Decimal:
        scale = max((-v.as_tuple().exponent for v in values if v.is_finite()), default=0)
        return pa.decimal128(_DIGITS, max(0, scale))
    if kind is list:
        return pa.list_(_common(pa.null(), _type_of(list(chain.from_iterable(values)))))
    if kind is dict:
        keys = dict.fromkeys(chain.from_iterable(values))
        if not all(isinstance(key, str) for key in keys):
            raise TypeError("a dict's keys must be text")
        return pa.struct(
            {k: _common(pa.null(), _type_of([v.get(k) for v in values])) for k in keys}
        )
    zones = {None if value.tzinfo is None else "UTC" for value in values}
    if kind is dt.time and zones != {None}:
        raise TypeError("a time of day can't have a time zone")
    types = [pa.time64("us") if kind is dt.time else pa.timestamp("us", zone) for zone in zones]
    return reduce(_common, types)


def _common(one: Any, other: Any) -> Any:
    """The type that holds the values of both."""
    pa = _pa()
    if one is None or other is None or pa.null() in (one, other) or one == other:
        return other if one is None or (other is not None and one == pa.null()) else one
    for a, b in ((one, other), (other, one)):
        if a == pa.int64() and (b == pa.float64() or pa.types.is_decimal(b)):
            return b
        if a == pa.date32() and b == pa.timestamp("us"):
            return b
    if pa.types.is_decimal(one) and pa.types.is_decimal(other):
        return pa.decimal128(_DIGITS, max(one.scale, other.scale))
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(_common(one.value_type, other.value_type))
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        fields = {field.name: field.type for field in one}
        return pa.struct(fields | {f.name: _common(fields.get(f.name), f.type) for f in other})
    raise TypeError(f"a Parquet column can't hold both {one} and {other}")


def _array(column: Column, kind: Any) -> Any:
    pa = _pa()
    if not cols.is_series(column):
        simple = set(map(type, column)) <= _SIMPLE
        return pa.array(list(column) if simple else [_fitted(v, kind) for v in column], kind)
    if column.null_count() == len(column):
        return pa.nulls(len(column), kind)
    array = column.to_arrow(compat_level=pl.CompatLevel.oldest())
    return array if array.type == kind else array.cast(kind)


def _fitted(value: Any, kind: Any) -> Any:
    """A value as Arrow takes it for this type."""
    value = plain(value)
    if type(value) is list:
        return [_fitted(item, kind.value_type) for item in value]
    if type(value) is dict:
        return {key: _fitted(item, kind.field(key).type) for key, item in value.items()}
    if type(value) is dt.date and hasattr(kind, "tz"):
        return dt.datetime.combine(value, dt.time())
    return value
