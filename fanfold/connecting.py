"""The functions that start a pipeline from another system."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fanfold.engine.plan import Plan
from fanfold.pipeline import Pipeline

if TYPE_CHECKING:
    from fanfold.databases.database import Address


def sql(database: Address, query: Any, params: Mapping[str, Any] | None = None) -> Pipeline:
    """Read the rows of a query, a part at a time, from any database that SQLAlchemy knows.

    `database` is a URL, an engine or a connection. `query` is text or a SQLAlchemy `select`.
    `params` are bound to its `:names`, never pasted in. A list stands for the items of `IN`.

    >>> ff.sql("sqlite://", "select :n + 1 as next", {"n": 1}).to_list()
    [{'next': 2}]
    """
    from fanfold.sources.sql import SqlSource

    return Pipeline(Plan(SqlSource(database, query, params)))
