"""Groups in a Polars frame, for as long as that provably gives the answers of `totals`.

Each row starts as a group of its own. Folding a frame merges its equal groups, earlier before
later, so folding it again with more rows below goes on where it stopped.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Origin
from fanfold.engine.columns import Column
from fanfold.engine.detaching import detached_frame
from fanfold.engine.lazy import pl

if TYPE_CHECKING:
    import polars

ROWS = 250_000  #: the fewest that wait to be folded
_THIN = 10_000  # rows: fewer may be what a filter has left of a block
_SHORT = 8  # floats in a group, up to which all such groups are added side by side
_ORIGIN = ("order", "line", "source")


class GroupKernel:
    """`kinds` has "key", or the aggregate's name, for each column of the result."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        self._kinds = dict(kinds)
        self._frames: list[polars.DataFrame] = []
        self._folded = self._waiting = 0

    def add(self, cells: Mapping[str, Column], origin: Origin) -> bool:
        """Take these rows, unless it is not sure of them."""
        data = {name: cols.exact_series(getattr(origin, name)) for name in _ORIGIN}
        ones = cols.to_series(cols.Repeat(1, len(origin.order)))
        for number, (name, kind) in enumerate(self._kinds.items()):
            series = cols.exact_series(cells[name]) if name in cells else data["order"]
            if series is None or not _is_sure(kind, series):
                return False
            if kind in ("count", "sum", "mean"):
                filled = series.is_not_null().cast(pl.Int64) if series.has_nulls() else ones
                data[f"n{number}"] = filled
            if kind in ("sum", "mean"):  # 128 bits hold the sum of 2**64 integers
                series = series.fill_null(0) if series.has_nulls() else series
                series = series if series.dtype.is_float() else series.cast(pl.Int128)
            if kind != "count":
                data[f"v{number}"] = series
        if any(series is None for series in data.values()):
            return False
        frame = pl.DataFrame(data)
        if self._frames and frame.schema != self._frames[0].schema:
            return False
        self._frames.append(detached_frame(frame) if len(frame) < _THIN else frame)
        self._waiting += len(frame)
        if self._waiting >= max(ROWS, 4 * self._folded):  # so that all folds take linear time
            self._frames = [detached_frame(self._fold())]
            self._folded, self._waiting = len(self._frames[0]), 0
        return True

    def _fold(self) -> polars.DataFrame:
        frame = pl.concat(self._frames)
        kinds = {f"v{number}": kind for number, kind in enumerate(self._kinds.values())}
        keys = [name for name, kind in kinds.items() if kind == "key"]
        merges = []
        for name, dtype in frame.drop(keys).schema.items():
            kind = "first" if name in _ORIGIN else kinds.get(name, "sum").replace("mean", "sum")
            listed = kind == "sum" and dtype.is_float()
            merges.append(pl.col(name) if listed else getattr(pl.col(name), kind)())
        grouped = frame.group_by(keys or pl.lit(0), maintain_order=True).agg(merges)
        folded = grouped.select(frame.columns).iter_columns()
        return pl.DataFrame(list(map(_summed, folded)))

    def groups(self) -> tuple[dict[str, tuple[Any, Any]], Origin] | None:
        """Each column's values and counts, where it has them, and the groups' origins."""
        if not self._frames:
            return None
        get = (self._fold() if self._waiting else self._frames[0]).to_dict().get
        self._frames.clear()
        found: dict[str, tuple[Any, Any]] = {
            name: (get(f"v{n}"), get(f"n{n}")) for n, name in enumerate(self._kinds)
        }
        for name, kind in self._kinds.items():
            if kind in ("sum", "mean"):
                found[name] = _sums(*found[name]), found[name][1]
        order, line, source = (get(name, ()) for name in _ORIGIN)
        return found, Origin(order, line, source)


def _is_sure(kind: str, series: polars.Series) -> bool:
    if kind in ("sum", "mean"):
        return series.dtype.is_numeric()
    if kind in ("min", "max") and series.dtype.is_float():  # either of 0.0 and -0.0 might win
        zeros = series.filter(series == 0)
        return not len(zeros) or "-0.0" not in zeros.cast(pl.String)
    return kind != "key" or not series.dtype.is_float()


def _summed(series: polars.Series) -> polars.Series:
    if series.dtype != pl.List:
        return series
    # Polars' own sum adds floats in any order.
    lengths, total = series.list.len(), pl.lit(0.0)
    for at in range(min(_SHORT, int(lengths.max()))):  # type: ignore[arg-type]
        total += pl.first().list.get(at, null_on_oob=True).fill_null(0.0)
    totals = series.to_frame().lazy().select(total).collect(engine="streaming").to_series()
    if len(long := (lengths > _SHORT).arg_true()):
        sums = series.gather(long).list.eval(pl.element().cum_sum()).list.last()
        totals.scatter(long, sums)
    return totals.alias(series.name)


def _sums(sums: polars.Series, counts: polars.Series) -> Column:
    """As Python has them: the sum of no numbers is the integer 0, and integers have no limit."""
    if sums.dtype.is_float():
        none = (counts == 0).arg_true().to_list()
        return cols.patch(sums, none, [0] * len(none))
    narrow = sums.cast(pl.Int64, strict=False)
    return sums.to_list() if narrow.has_nulls() else narrow
