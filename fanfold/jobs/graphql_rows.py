"""Answers a GraphQL query field with one SELECT. Names are quoted, and values are bound."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold import connecting
from fanfold.databases.database import quote_in_query
from fanfold.engine.errors import Error, UsageError
from fanfold.jobs import variables
from fanfold.jobs.assets import Column, Dataset, database

MOST_ROWS = 10_000
COMPARISONS = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNORDERED = ("json",)


@dataclass
class Table:
    """A dataset's table, and its columns by their GraphQL names."""

    name: str
    dataset: Dataset
    folder: Path
    columns: dict[str, Column]

    def resolve(
        self,
        parent: object,
        info: object,
        limit: int,
        offset: int,
        where: dict[str, dict[str, Any] | None] | None = None,
        order_by: list[dict[str, bool | None]] | None = None,
    ) -> list[dict[str, Any]]:
        """A page of rows."""
        if not 0 <= limit <= MOST_ROWS or offset < 0:
            raise UsageError(f"limit must be from 0 to {MOST_ROWS}, and offset at least 0.")
        values: dict[str, Any] = {"limit": limit, "offset": offset}
        variables.check([self.dataset.db], self.name)
        try:
            target = database(self.dataset.db, self.folder)
            tests = [
                self._test(name, test, value, values, target.backend)
                for name, given in (where or {}).items()
                for test, value in (given or {}).items()
            ]
            selected = ", ".join(
                f"{self._sql(name)} AS c{n}" for n, name in enumerate(self.columns)
            )
            table = quote_in_query(self.dataset.schema, self.dataset.table)
            query = (
                f"SELECT {selected} FROM {table} AS t "
                f"WHERE {' AND '.join(tests) or '1 = 1'} {self._order(order_by or [])} "
                "LIMIT :limit OFFSET :offset"
            )
            rows = connecting.sql(target.url, query, values).to_list()
        except Error as error:
            raise Error(variables.conceal(str(error), variables.names([self.dataset.db]))) from None
        return [dict(zip(self.columns, row.values(), strict=True)) for row in rows]

    def _sql(self, name: str) -> str:
        # With the table's alias, as SQLite takes a lone quoted name that is no column for a text.
        column = self.columns[name]
        sql = f"t.{quote_in_query(column.name)}"
        return sql if column.type else f"CAST({sql} AS TEXT)"

    def _test(self, name: str, test: str, value: Any, values: dict[str, Any], backend: str) -> str:
        if value is None:  # to leave the test out would give rows that were not asked for
            raise UsageError(f"{name}: {test} can't be null. Use is_null, or leave it out.")
        column = self._sql(name)
        if test == "is_null":
            return f"{column} IS {'' if value else 'NOT '}NULL"
        if value == []:
            return "1 = 0"
        values[key := f"v{len(values)}"] = value
        if test == "contains":
            find = "instr" if backend == "sqlite" else "strpos"
            return f"{find}(CAST({column} AS TEXT), :{key}) > 0"
        return f"{column} {'IN' if test == 'in' else COMPARISONS[test]} :{key}"

    def _order(self, order_by: list[dict[str, bool | None]]) -> str:
        """The columns that were asked for and then all others, so that pages never overlap."""
        if any(len(item) > 1 for item in order_by):  # GraphQL does not keep their order
            raise UsageError("Name one column in each item of order_by: [{a: ASC}, {b: DESC}].")
        descending = {name: down for item in order_by for name, down in item.items()}
        others = [n for n, c in self.columns.items() if c.type not in UNORDERED]
        parts = [
            f"{self._sql(name)} {'DESC' if descending.get(name) else 'ASC'} NULLS LAST"
            for name in dict.fromkeys([*descending, *others])
        ]
        return f"ORDER BY {', '.join(parts)}" if parts else ""
