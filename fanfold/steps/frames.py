"""`map_batches`: a function from a Polars frame to a Polars frame."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch, Origin
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, check_count
from fanfold.engine.lazy import pl
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Category, Reject, raised
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step, check_function, function_name
from fanfold.steps.guarded import awaited

if TYPE_CHECKING:
    import polars

_LEFT_OUT = Reject("the function left this row out", Category.IGNORE_ROW)
_FEWER = Reject(
    "the function returned fewer rows than it got; keep an id column unchanged to see which",
    Category.IGNORE_ROW,
)


def column_of(series: polars.Series) -> Column:
    """A user's series as a column. Narrow types are widened, which gives the same values."""
    dtype = series.dtype
    if dtype in (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32):
        return series.cast(pl.Int64)
    if dtype in (pl.Categorical, pl.Enum):
        return series.cast(pl.String)
    return series.cast(pl.Float64) if dtype == pl.Float32 else cols.from_series(series)


class MapBatches(Step):
    """If the function raises, each row that it was given has failed."""

    def __init__(self, function: Callable[[Any], Any], size: int | None) -> None:
        check_function("map_batches", function)
        check_count("size", size)
        self.function, self.size = function, size
        self.label = f"map_batches({function_name(function)})"

    def bind(self, schema: Schema, context: Context) -> Schema:
        if self.size is not None:
            context.pace.least_rows = max(context.pace.least_rows, self.size)
            self.per_row = context.seat is not None  # small blocks keep every worker busy
        return Schema()

    def how(self) -> str:
        return "by batch"

    def open(self, context: Context) -> None:
        self._context = context

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        started, size, parts = time.perf_counter(), self.size or len(batch), []
        for start in range(0, len(batch), size):
            self._context.check()
            parts.append(self._map(batch.slice(start, start + size), ledger))
        ledger.row_seconds += time.perf_counter() - started if self.per_row else 0
        return Batch.concat(parts)

    def _map(self, batch: Batch, ledger: Ledger) -> Batch:
        given = batch.frame()
        try:
            result = awaited(self.function(given.clone()), self._context)
            if isinstance(result, pl.LazyFrame):
                result = result.collect()
        except (Exception, pl.exceptions.PanicException) as error:
            if self._context.settings.debug or isinstance(error, UsageError):
                raise
            result = raised(error)
        if isinstance(result, Reject):
            ledger.reject(self.name, batch, dict.fromkeys(range(len(batch)), result))
            return EMPTY
        if not isinstance(result, pl.DataFrame):
            got = (
                "None" if result is None else f"a {type(result).__module__}.{type(result).__name__}"
            )
            raise UsageError(f"{self.name} returned {got}. It must return a Polars frame.")
        columns = {series.name: column_of(series) for series in result.iter_columns()}
        if len(result) < len(batch):
            return Batch(columns, self._survivors(batch, given, result, ledger))
        known = _in_place(given, result)
        return Batch(columns, batch.origin if known else self._shared_origin(batch, len(result)))

    def _survivors(
        self, batch: Batch, given: polars.DataFrame, result: polars.DataFrame, ledger: Ledger
    ) -> Origin:
        """Drop the rows that the result lacks, and give the origin of the others."""
        if (places := _places(given, result)) is None:
            unknown = Batch({}, self._shared_origin(batch, len(batch)))
            keep = [True] * len(result) + [False] * (len(batch) - len(result))
            return ledger.drop(self.name, unknown, keep, _FEWER).origin
        bare = Batch({}, batch.origin)
        mask = pl.repeat(False, len(batch), eager=True).scatter(places, True)
        ledger.drop(self.name, batch, mask, _LEFT_OUT)
        return replace(bare.take(places).origin, order=bare.keep(mask).origin.order)

    def _shared_origin(self, batch: Batch, length: int) -> Origin:
        """For rows that can be traced to their batch, but no further."""
        old = batch.origin
        source = f"the batch of {self.name} from {old.source[0]}"
        order = old.order[:length]
        if length > len(batch):
            order = cols.concat([order, Repeat(old.order[-1], length - len(batch))])
        return Origin(order, Repeat(old.line[0], length), Repeat(source, length))


def _in_place(given: polars.DataFrame, result: polars.DataFrame) -> bool:
    """Whether the columns that came back unchanged show that each row is where it was."""
    if len(given) != len(result) or len(given) == 1:
        return len(given) == len(result)
    same: list[str] = []
    for series in given.iter_columns():
        other = result.get_column(series.name, default=None)
        if other is not None and other.dtype == series.dtype != pl.Object and series.equals(other):
            same.append(series.name)
            if len(same) == 1 and series.n_unique() == len(series):  # often an id: the quick way
                return True
    return len(same) == given.width or bool(same) and given.n_unique(same) == len(given)


def _places(given: polars.DataFrame, result: polars.DataFrame) -> polars.Series | None:
    """The index in `given` of each row of `result`, if the unchanged columns tell."""
    if not len(result):
        return pl.Series(dtype=pl.get_index_type())
    shared = [
        name
        for name, dtype in given.schema.items()
        if result.schema.get(name) == dtype != pl.Object and not dtype.is_nested()
    ]
    if (places := _matched(given, result, shared)) is not None:
        return places
    same = [n for n in shared if result[n].hash().is_in(given[n].hash().implode()).all()]
    return _matched(given, result, same) if same != shared else None


def _matched(
    given: polars.DataFrame, result: polars.DataFrame, names: list[str]
) -> polars.Series | None:
    """As `_places`, by these columns. Of rows that are equal in all, any stands for another."""
    if not names:
        return None
    old, new = (frame.select(names).hash_rows().to_frame("key") for frame in (given, result))
    if old["key"].n_unique() < len(old):
        if len(names) < given.width:
            return None
        turn = pl.int_range(pl.len()).over("key")
        old, new = old.with_columns(turn=turn), new.with_columns(turn=turn)
    places = new.join(old.with_row_index(), new.columns, maintain_order="left")["index"]
    found = places.n_unique() == len(result) and given[places, names].equals(result[names])
    return places if found else None
