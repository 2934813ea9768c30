"""Arrow arrays as columns, with no value changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fanfold.engine.columns import Column, from_series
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
    if getattr(kind, "unit", None) == "ns" and not types.is_duration(kind):
        return _with_nanoseconds(array, use_polars)
    simple = kind in (pa.int64(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us"))
    if use_polars and (simple or is_text(kind)):
        return from_series(_series(array))
    if use_polars and types.is_signed_integer(kind):
        return _series(array).cast(pl.Int64)
    values: list[Any] = array.to_pylist(maps_as_pydicts="strict")
    return values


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
    """Timestamps or times of day. Those that Python's types would round become ISO text."""
    pa, kind = need("pyarrow", "parquet"), array.type
    micro = pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else pa.time64("us")
    coarse = array.cast(micro, safe=False)
    if coarse.cast(kind).equals(array):
        return column_of(coarse, use_polars)
    exact = need("pyarrow.compute", "parquet").equal(coarse.cast(kind), array).to_pylist()
    cells = zip(exact, coarse.to_pylist(), array.cast(pa.string()).to_pylist(), strict=True)
    return [text.replace(" ", "T") if fits is False else time for fits, time, text in cells]


def int96_column(micro: Any, nano: Any, use_polars: bool, *, signed: bool) -> Column:
    """Spark's and Hive's timestamps, as read in both units. Past 2262, `nano` has wrapped round.

    With `signed`, a time before 1970 was stored with a negative time of day, and `micro` has it
    2**64 nanoseconds late.
    """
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
