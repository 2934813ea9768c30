"""Copies of texts that are to be held. A few cells of a series keep all its text in memory."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from fanfold.engine.batch import Batch
from fanfold.engine.columns import is_series
from fanfold.engine.deferred import Late
from fanfold.engine.lazy import pl

if TYPE_CHECKING:
    import polars

_FEW = 2000  # rows
_SPARSE = 4  # records of the source for each row


def detached_frame(frame: polars.DataFrame) -> polars.DataFrame:
    """The same cells, which hold on to no other text."""
    return frame.with_columns(pl.col(pl.String) + "")


def to_hold(batch: Batch) -> Batch:
    """The same rows. If they may be a small part of their block, they let go of the rest."""
    order = batch.origin.order
    thin = len(batch) <= _FEW or order[-1] - order[0] > _SPARSE * len(batch)
    return _detached(batch) if thin and len(batch) else batch


def _detached(batch: Batch) -> Batch:
    data, origin = batch.data, batch.origin
    if isinstance(data, dict) and batch.on_polars:
        made = [column.made() if isinstance(column, Late) else column for column in data.values()]
        frame = pl.DataFrame({str(n): column for n, column in enumerate(made) if is_series(column)})
        copies = detached_frame(frame).iter_columns()
        data = {n: next(copies) if is_series(c) else c for n, c in zip(data, made, strict=True)}
    if origin.original is not None:
        origin = replace(origin, original=_detached(origin.original))
    return Batch(data, origin)
