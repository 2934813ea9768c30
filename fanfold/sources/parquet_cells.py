"""Arrow arrays as columns, with no value changed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from fanfold.engine.columns import Column, from_series, values
from fanfold.engine.errors import need
from fanfold.engine.lazy import pl

if TYPE_CHECKING:
    import polars


def is_text(kind: Any) -> bool:
    """Whether an Arrow type is one for text."""
    types = need("pyarrow", "parquet").types
    return bool(types.is_string(kind) or types.is_large_string(kind))


def column_of(array: Any, use_polars: bool) -> Column:
    """An array, which may be in chunks, as a column."""
    pa = need("pyarrow", "parquet")
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        if use_polars and is_text(kind.value_type) and len(array):
            return pl.concat(map(_looked_up, getattr(array, "chunks", [array])))
        return column_of(array.cast(kind.value_type), use_polars)
    if getattr(kind, "unit", None) == "ns":
        return _with_nanoseconds(array, use_polars)
    if _holds_nanoseconds(kind):
        return _nested(array, array, signed=False)
    simple = kind in (pa.int64(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us"))
    if use_polars and (simple or is_text(kind)):
        return from_series(_series(array))
    if use_polars and types.is_signed_integer(kind):
        return _series(array).cast(pl.Int64)
    cells: list[Any] = array.to_pylist(maps_as_pydicts="strict")
    return cells


def _looked_up(array: Any) -> polars.Series:
    """Equal texts share their bytes."""
    return _series(array.dictionary)[_series(array.indices).cast(pl.get_index_type())]


def _series(array: Any) -> polars.Series:
    """By Arrow's C interface: given the array itself, Polars imports pyarrow.compute."""
    if is_text(array.type):
        array.validate(full=True)  # Polars would trust that the bytes are UTF-8
    stream = (
        array if hasattr(array, "chunks") else need("pyarrow", "parquet").chunked_array([array])
    )
    return pl.Series(_Exported(stream))


class _Exported:
    def __init__(self, array: Any) -> None:
        self._array = array

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._array.__arrow_c_stream__(requested_schema)


def _with_nanoseconds(array: Any, use_polars: bool) -> Column:
    """Times or durations. Those that Python's types would round become ISO text."""
    pa, kind = need("pyarrow", "parquet"), array.type
    lasting = pa.types.is_duration(kind)
    micro = pa.duration("us") if lasting else pa.time64("us")
    if pa.types.is_timestamp(kind):
        micro = pa.timestamp("us", kind.tz)
    coarse = array.cast(micro, safe=False)
    if coarse.cast(kind).equals(array):
        return column_of(coarse, use_polars)
    exact = need("pyarrow.compute", "parquet").equal(coarse.cast(kind), array).to_pylist()
    cells = zip(exact, coarse.to_pylist(), array.cast(pa.string()).to_pylist(), strict=True)
    spelt = _iso_duration if lasting else lambda text: text.replace(" ", "T")
    return [spelt(text) if fits is False else time for fits, time, text in cells]


def _iso_duration(nanoseconds: str) -> str:
    seconds, rest = divmod(abs(int(nanoseconds)), 10**9)
    return f"{'-' * nanoseconds.startswith('-')}PT{seconds}.{rest:09}S"


def _holds_nanoseconds(kind: Any) -> bool:
    inner = [kind.field(n).type for n in range(kind.num_fields)]
    return getattr(kind, "unit", None) == "ns" or any(map(_holds_nanoseconds, inner))


def _nested(micro: Any, nano: Any, *, signed: bool) -> list[Any]:
    """Lists, structs or maps, whose items are read as a column is. See `int96_column`."""
    pa, kind = need("pyarrow", "parquet"), micro.type

    def items(*both: Any) -> Sequence[Any]:
        return values(int96_column(both[0], both[1], False, signed=signed))

    if hasattr(micro, "chunks"):
        micro, nano = micro.combine_chunks(), nano.combine_chunks()
    if pa.types.is_map(kind):
        lists = items(*(each.cast(pa.list_(each.type.field(0))) for each in (micro, nano)))
        return [None if pairs is None else _dict([p.values() for p in pairs]) for pairs in lists]
    if pa.types.is_struct(kind):
        parts = zip(kind.names, micro.flatten(), nano.flatten(), strict=True)
        fields = _dict([(name, items(*both)) for name, *both in parts])
        rows = zip(micro.is_valid().to_pylist(), *fields.values(), strict=True)
        return [dict(zip(fields, row, strict=True)) if valid else None for valid, *row in rows]
    flat = iter(items(micro.flatten(), nano.flatten()))
    return [n if n is None else list(islice(flat, n)) for n in micro.value_lengths().to_pylist()]


def _dict(pairs: list[Any]) -> dict[Any, Any]:
    if len(made := dict(pairs)) < len(pairs):
        raise ValueError("a map or a struct has the same key twice")
    return made


def int96_column(micro: Any, nano: Any, use_polars: bool, *, signed: bool) -> Column:
    """Spark's and Hive's timestamps, as read in both units. Past 2262, `nano` has wrapped round.

    With `signed`, a time before 1970 was stored with a negative time of day, and `micro` has it
    2**64 nanoseconds late. Where the two readings have one type, they hold no such timestamps.
    """
    if micro.type == nano.type:
        return column_of(micro, use_polars)
    if micro.type.num_fields:
        return _nested(micro, nano, signed=signed)
    pa, compute = need("pyarrow", "parquet"), need("pyarrow.compute", "parquet")
    micros, nanos = micro.cast(pa.int64()), nano.cast(pa.int64())
    if signed:
        late = compute.and_(
            compute.greater(micros, 2**63 // 1000), compute.less_equal(micros, 2**64 // 1000)
        )
        micros = compute.if_else(late, compute.divide(compute.subtract(nanos, 999), 1000), micros)
        micro = micros.cast(micro.type)
    rests = compute.subtract(nanos, compute.multiply(micros, 1000))
    if not compute.max(rests).as_py():
        return column_of(micro, use_polars)
    return [
        f"{time.isoformat(timespec='microseconds')}{rest:03}" if rest else time
        for time, rest in zip(micro.to_pylist(), rests.to_pylist(), strict=True)
    ]
