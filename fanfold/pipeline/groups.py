"""The methods that look at more than one row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from fanfold.engine.batch import Row
from fanfold.pipeline.base import Base
from fanfold.steps.aggregates import Aggregate
from fanfold.steps.group_by import GroupBy
from fanfold.steps.limit import Limit
from fanfold.steps.neighbours import FillDown, FlattenWindow, Reduce
from fanfold.steps.sort import Sort
from fanfold.steps.unique import unique


class GroupSteps(Base):
    """Steps that need all rows.

    `spread` refuses them, except `reduce`, and `unique` or `group_by` on keys that `by=` covers.
    """

    def sort(
        self,
        *cols: str,
        descending: bool | Sequence[bool] = False,
        key: Callable[[Any], Any] | None = None,
        as_text: bool = False,
    ) -> Self:
        """Order the rows. Ties keep their order, and empty values and NaN always come last.

        `descending` is one flag, or a list with one for each column. `key` is a function of each
        cell of the columns or, with no column, of the row. Numbers or dates that are still text,
        and would be misplaced, are an error unless `as_text` is true. Rows that don't fit in memory
        wait in private files under `temp_dir`.

        >>> ff.rows([{"n": 1}, {"n": None}, {"n": 2}]).sort("n", descending=True).to_list()
        [{'n': 2}, {'n': 1}, {'n': None}]
        """
        return self._then(Sort(cols, descending, key, as_text))

    def unique(self, *cols: str, keep: Literal["first", "last"] = "first") -> Self:
        """Keep the first or last row for each key, and reject the others as DUPLICATE.

        Rows whose key is empty all pass. With no column, whole rows are compared. Every key
        stays in memory. With `keep="last"` the rows wait for the input's end, as in `sort`.

        >>> ff.rows([{"id": 1}, {"id": 1}, {"id": 2}]).unique("id").to_list()
        [{'id': 1}, {'id': 2}]
        """
        return self._then(unique(cols, keep))

    def limit(self, n: int, halt: bool = True) -> Self:
        """Pass the first `n` rows, and stop reading. Rows that were read ahead are not counted.

        With `halt=False`, after a sink, or straight after a step that has read everything, such
        as `sort`, the other rows are IGNORE_ROW.

        >>> ff.rows([{"id": 1}, {"id": 2}]).limit(1).to_list()
        [{'id': 1}]
        """
        return self._then(Limit(n, halt))

    def group_by(self, /, *cols: str, **aggregates: Aggregate) -> Self:
        """Give a row for each key, in first-seen order: with its aggregates, or else its `rows`.

        With no column, all rows are one group. Every group stays in memory.

        >>> sales = ff.rows([{"k": "a", "n": 1}, {"k": "b", "n": 5}, {"k": "a", "n": 2}])
        >>> sales.group_by("k", sales=ff.count(), total=ff.sum("n")).to_list()
        [{'k': 'a', 'sales': 2, 'total': 3}, {'k': 'b', 'sales': 1, 'total': 5}]
        """
        return self._then(GroupBy(cols, aggregates))

    def reduce(self, fn: Callable[[Any, Row], Any], initial: Any) -> Self:
        """Fold all rows into one: `fn(total, row)` returns the new total.

        A total that is a dict with text keys is the row; any other is the row's `value`. Each run
        starts from a copy of `initial`. Inside `spread`, each worker gives a row.

        >>> ff.rows([{"n": 1}, {"n": 2}]).reduce(lambda total, row: total + row["n"], 0).to_list()
        [{'value': 3}]
        """
        return self._then(Reduce(fn, initial))

    def flatten_window(self, col: str, fn: Callable[[list[Row]], Any]) -> Self:
        """Give `fn` each run of neighbouring rows with equal `col`, and pass on what it returns.

        That is rows, one row, None to drop the run, or `ff.reject(...)`.

        >>> rows = ff.rows([{"k": "a"}, {"k": "a"}, {"k": "b"}])
        >>> rows.flatten_window("k", lambda run: run[0] | {"n": len(run)}).to_list()
        [{'k': 'a', 'n': 2}, {'k': 'b', 'n': 1}]
        """
        return self._then(FlattenWindow(col, fn))

    def fill_down_by(self, fn: Callable[[Row, Row], Any]) -> Self:
        """Fill a row's empty cells from the row before it, when `fn(row, previous)` is true.

        `previous` has itself been filled, so a value runs down many rows.

        >>> rows = ff.rows([{"id": 1, "city": "Oslo"}, {"id": 1, "city": ""}])
        >>> rows.fill_down_by(lambda row, previous: row["id"] == previous["id"]).to_list()
        [{'id': 1, 'city': 'Oslo'}, {'id': 1, 'city': 'Oslo'}]
        """
        return self._then(FillDown(fn))
