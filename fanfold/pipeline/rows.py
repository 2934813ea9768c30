"""The methods that call functions on rows, or change their keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from fanfold.engine.batch import Row
from fanfold.pipeline.base import Base
from fanfold.steps import fields, filters, functions
from fanfold.steps.attempts import Limits

if TYPE_CHECKING:
    import polars


class RowSteps(Base):
    """Steps on whole rows."""

    def add_step(
        self,
        fn: Callable[[Row], Any],
        *,
        concurrency: int = 1,
        retries: int = 0,
        timeout: float | None = None,
        rate: float | None = None,
    ) -> Self:
        """Call `fn(row)`. It returns the row to pass on, None to drop it, or `ff.reject(...)`.

        `fn` may be async. `concurrency` calls are in flight in each worker, and rows keep their
        order. A call that raises, or takes over `timeout` seconds, is tried `retries` more times
        on the row as it entered. `rate` is the most calls a second in the whole run. With
        `concurrency` or `timeout`, a plain function runs on other threads.

        >>> def double(row):
        ...     row["qty"] *= 2
        ...     return row
        >>> ff.rows([{"qty": 2}]).add_step(double).to_list()
        [{'qty': 4}]
        """
        return self._then(functions.add_step(fn, Limits(concurrency, retries, timeout, rate)))

    def add_field(
        self,
        col: str,
        fn: Callable[[Row], Any] | polars.Expr,
        *,
        concurrency: int = 1,
        retries: int = 0,
        timeout: float | None = None,
        rate: float | None = None,
    ) -> Self:
        """Set a column to `fn(row)`, which may also return `ff.reject(...)`.

        `fn` may be a row-wise Polars expression. The options are `add_step`'s.

        >>> ff.rows([{"qty": 2}]).add_field("half", lambda row: row["qty"] / 2).to_list()
        [{'qty': 2, 'half': 1.0}]
        """
        return self._then(functions.add_field(col, fn, Limits(concurrency, retries, timeout, rate)))

    def inject(
        self,
        fn: Callable[[Row], Any],
        *,
        concurrency: int = 1,
        retries: int = 0,
        timeout: float | None = None,
        rate: float | None = None,
    ) -> Self:
        """Put the rows that `fn(row)` returns or yields in the row's place.

        A row that gives none is IGNORE_ROW. If `fn` raises or gives `ff.reject(...)`, the rows it
        has yielded are dropped with it; after 10,000, the run ends. The options are `add_step`'s.

        >>> def tags(row):
        ...     return [{"tag": tag} for tag in row["tags"].split()]
        >>> ff.rows([{"tags": "new sale"}]).inject(tags).to_list()
        [{'tag': 'new'}, {'tag': 'sale'}]
        """
        return self._then(functions.inject(fn, Limits(concurrency, retries, timeout, rate)))

    def filter(
        self,
        test: Callable[[Row], Any] | Mapping[str, Any] | polars.Expr | None = None,
        /,
        **tests: Any,
    ) -> Self:
        """Keep the rows that pass a function, or every column's test. Others are IGNORE_ROW.

        A column's test is a value, a collection, a compiled pattern (searched) or a function of
        the value. A row that lacks the column is tested with None. `test` may also be a row-wise
        Polars expression.

        >>> ff.rows([{"status": "paid"}, {"status": "void"}]).filter(status=["paid"]).to_list()
        [{'status': 'paid'}]
        """
        return self._then(filters.filter_step(test, tests))

    def set_field(self, col: str, value: Any) -> Self:
        """Set a column to a constant.

        >>> ff.rows([{"id": 1}]).set_field("year", 2024).to_list()
        [{'id': 1, 'year': 2024}]
        """
        return self._then(fields.SetField(col, value))

    def remove_field(self, *cols: str, when: Callable[[Row], Any] | None = None) -> Self:
        """Remove columns: from every row, or from those where `when(row)` holds.

        >>> ff.rows([{"id": 1, "pin": 1234}]).remove_field("pin").to_list()
        [{'id': 1}]
        """
        return self._then(
            fields.RemoveField(cols) if when is None else fields.RemoveFieldWhen(cols, when)
        )

    def rename_fields(self, renames: Mapping[str, str] | Callable[[str], str]) -> Self:
        """Rename columns, by a dict from old to new or by a function of the name.

        >>> ff.rows([{"ID": 1}]).rename_fields(str.lower).to_list()
        [{'id': 1}]
        """
        return self._then(fields.RenameFields(renames))

    def select(self, *cols: str) -> Self:
        """Keep only these columns, in this order.

        >>> ff.rows([{"a": 1, "b": 2, "c": 3}]).select("c", "a").to_list()
        [{'c': 3, 'a': 1}]
        """
        return self._then(fields.Select(cols))

    def after(self, fn: Callable[[], Any]) -> Self:
        """Call `fn()` once when the rows have ended: inside `spread`, in each worker.

        It runs before any sink commits, and not at all in `head` or if the run has failed.

        >>> ff.rows([{"id": 1}]).after(lambda: print("done")).go().loaded
        done
        1
        """
        return self._then(functions.After(fn))
