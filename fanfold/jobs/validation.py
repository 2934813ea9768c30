"""Compares each asset's dataset with the live table."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from fanfold.engine.errors import Error, SourceError
from fanfold.engine.schema import fit
from fanfold.jobs import variables
from fanfold.jobs.assets import Column, Dataset, Source, database
from fanfold.jobs.graph import Root, load

if TYPE_CHECKING:
    from sqlalchemy import Connection


class Mismatch(msgspec.Struct):
    """One way in which a live table differs from its `asset.toml`."""

    asset: str
    role: str  #: "dataset" or "source"
    table: str
    #: "database", "missing_table", "missing_column", "extra_column", "type", "length" or "nullable"
    problem: str
    message: str
    column: str | None = None
    expected: str | int | bool | None = None
    actual: str | int | bool | None = None


def validate(root: Root) -> list[Mismatch]:
    """Every difference between the active assets' datasets, their sources and the live tables."""
    graph, found = load(root), list[Mismatch]()
    for name, dataset in graph.datasets().items():
        variables.check(dataset.texts, graph.files[name])
    with ExitStack() as stack:
        catalogue = _Catalogue(stack)
        for name, dataset in graph.datasets().items():
            for role, table in (("dataset", dataset), ("source", dataset.source)):
                if table is None:
                    continue
                db = table.db or dataset.db
                problems: list[tuple[Any, ...]]
                try:
                    live = catalogue.columns(db, graph.folder(name), table)
                    problems = list(_compare(dataset.columns, live))
                except Error as error:
                    message = variables.conceal(str(error), variables.names([db]))
                    problems = [("database", " ".join(message.split()))]
                shown = ".".join(filter(None, (table.schema, table.table)))
                found += (Mismatch(name, role, shown, *problem) for problem in problems)
    return found


class _Live(msgspec.Struct):
    """A column as the database has it."""

    kinds: tuple[str, ...]  #: the declared types that it stands for, the best first
    length: int | None
    nullable: bool


def _compare(declared: list[Column], live: dict[str, _Live] | None) -> Iterator[tuple[Any, ...]]:
    if live is None:
        yield "missing_table", "the table does not exist"
        return
    matched = {column.name: fit(column.name, tuple(live)) for column in declared}
    for column in declared:
        name, actual = column.name, live.get(matched[column.name])
        if actual is None:
            yield "missing_column", f"the table has no column {name!r}", name
            continue
        kind = column.type if column.type in actual.kinds else actual.kinds[0]
        for aspect, expected, found in (
            ("type", column.type, kind),
            ("length", column.length, actual.length),
            ("nullable", column.nullable, actual.nullable),
        ):
            if expected not in (None, found):
                words = f"{aspect} = {str(found).lower()}, not {str(expected).lower()}"
                yield aspect, f"the column {name!r} has {words}", name, expected, found
    for name in live:
        if name not in matched.values():
            yield "extra_column", f"the column {name!r} is not in asset.toml", name


class _Catalogue:
    """Reads tables' columns. It connects to each database once, even if that fails."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._connections: dict[object, Connection | Error] = {}

    def columns(self, db: str, folder: Path, table: Dataset | Source) -> dict[str, _Live] | None:
        """None if there is no such table."""
        target = database(db, folder)
        if target.missing:
            return None
        if target.url not in self._connections:
            try:
                with target.blamed(SourceError, "could not connect"):
                    self._connections[target.url] = self._stack.enter_context(target.connect())
            except Error as error:
                self._connections[target.url] = error
        if isinstance(connection := self._connections[target.url], Error):
            raise connection
        with target.blamed(SourceError, "could not read it"), connection.begin():
            return _reflect(connection, table.table, table.schema)


def _reflect(connection: Connection, table: str, schema: str | None) -> dict[str, _Live] | None:
    import sqlalchemy as sa

    inspector = sa.inspect(connection)
    if not inspector.has_table(table, schema):
        return None
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # of unknown types
        columns = inspector.get_columns(table, schema)
    live = {
        column["name"]: _Live(
            (_kind(column["type"]),), getattr(column["type"], "length", None), column["nullable"]
        )
        for column in columns
    }
    if connection.dialect.name == "sqlite":
        from fanfold.databases.sqlite import Sqlite

        own = {declared: kind for kind, declared in Sqlite.types.items()}
        query = "SELECT name, upper(type), pk FROM pragma_table_info(?, ?)"
        for name, declared, key in connection.exec_driver_sql(query, (table, schema)):
            column = live[name]
            column.nullable &= not key  # SQLite's catalogue does not say so of a primary key
            column.kinds = (own.get(declared, column.kinds[0]),)
            if column.kinds[0] in ("datetime", "instant"):  # it has no type for just one of them
                column.kinds = ("datetime", "instant")
    return live


def _kind(type_: Any) -> str:
    import sqlalchemy as sa

    kinds = {
        sa.Boolean: "bool",
        sa.Integer: "int",
        sa.Float: "float",
        sa.Numeric: "decimal",
        sa.String: "text",
        sa.DateTime: "instant" if getattr(type_, "timezone", False) else "datetime",
        sa.Date: "date",
        sa.Time: "time",
        sa.Interval: "duration",
        sa.LargeBinary: "bytes",
        sa.Uuid: "uuid",
        sa.JSON: "json",
        sa.types.NullType: "unknown",
    }
    type_ = getattr(type_, "data_type", type_)  # a domain's
    try:
        generic = type_.as_generic()
    except NotImplementedError:
        generic = type_
    found = (kind for base, kind in kinds.items() if isinstance(generic, base))
    return next(found, type(type_).__name__.lower())
