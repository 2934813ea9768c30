"""The methods that work on whole batches, or show rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, cast

from fanfold.engine.errors import Error
from fanfold.engine.glance import glancing
from fanfold.pipeline import notebook
from fanfold.pipeline.base import Base
from fanfold.steps import frames, showing

if TYPE_CHECKING:
    import polars

    from fanfold.pipeline.running import Running


class BatchSteps(Base):
    """Steps on frames, and steps that show rows."""

    def map_batches(self, fn: Callable[[polars.DataFrame], Any], size: int | None = None) -> Self:
        """Call `fn` with Polars frames of at most `size` rows, and pass on the frames it returns.

        Where batches are cut is not promised. If `fn` raises, each row of that batch has failed.
        Rows that it removes are IGNORE_ROW.

        >>> import polars as pl
        >>> def halve(frame):
        ...     return frame.with_columns(half=pl.col("qty") / 2)
        >>> ff.rows([{"qty": 3}]).map_batches(halve).to_list()
        [{'qty': 3, 'half': 1.5}]
        """
        return self._then(frames.MapBatches(fn, size))

    def print_row(self, *cols: str) -> Self:
        """Print each row, or only these columns of it, and pass it on unchanged.

        >>> ff.rows([{"id": 1, "qty": 2}]).print_row("qty").to_list()
        {'qty': 2}
        [{'id': 1, 'qty': 2}]
        """
        return self._then(showing.PrintRow(cols))

    def _repr_html_(self) -> str | None:
        """For notebooks: the rows of `head()` as a table, or why there are none."""
        if self.plan.source is None:
            return None
        try:
            with glancing():
                rows = cast("Running", self).head(notebook.SHOWN_ROWS)
        except Error as error:
            return notebook.html_table(repr(self), [], str(error))
        note = "The first" if len(rows) == notebook.SHOWN_ROWS else "All"
        return notebook.html_table(repr(self), rows, f"{note} {len(rows)} rows.")
