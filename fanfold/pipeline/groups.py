"""The methods that look at more than one row."""

from __future__ import annotations

from typing import Self

from fanfold.pipeline.base import Base
from fanfold.steps.limit import Limit
from fanfold.steps.unique import Unique


class GroupSteps(Base):
    """Steps that need all rows. `spread` refuses them, unless `by=` covers their keys."""

    def unique(self, *cols: str) -> Self:
        """Keep the first row for each key, and reject the others as DUPLICATE.

        Rows whose key is empty all pass. With no column, whole rows are compared. Every key
        stays in memory.

        >>> ff.rows([{"id": 1}, {"id": 1}, {"id": 2}]).unique("id").to_list()
        [{'id': 1}, {'id': 2}]
        """
        return self._then(Unique(cols))

    def limit(self, n: int, halt: bool = True) -> Self:
        """Pass the first `n` rows, and stop reading. Rows that were read ahead are not counted.

        With `halt=False`, or after a sink, reading goes on and the other rows are IGNORE_ROW.

        >>> ff.rows([{"id": 1}, {"id": 2}]).limit(1).to_list()
        [{'id': 1}]
        """
        return self._then(Limit(n, halt))
