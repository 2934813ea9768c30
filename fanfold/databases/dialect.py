"""The SQL that databases have in common, and what each must supply."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fanfold.databases.database import quote
from fanfold.databases.kinds import Field
from fanfold.databases.texts import Doubt
from fanfold.engine.columns import Column
from fanfold.engine.errors import SinkError
from fanfold.engine.rejections import Reject


@dataclass
class Table:
    """A table as it stands in the transaction. It does not exist while it has no fields."""

    schema: str | None
    name: str
    fields: dict[str, Field] = field(default_factory=dict)
    created: bool = False  #: by this run
    emptied: bool = False  #: by this run
    loaded: bool = False  #: whether this run has written rows to it
    key: tuple[str, ...] = ()  #: the primary key that this run gave it

    @property
    def sql(self) -> str:
        """Its quoted name."""
        return quote(self.schema, self.name)


@dataclass(frozen=True)
class Upsert:
    """The columns that find a stored row, and those that a None leaves as they are."""

    key: Sequence[str]
    keep_on_null: Collection[str]

    def clause(self, names: Sequence[str]) -> str:
        """The end of an INSERT into a table whose alias is `stored`."""
        changes = [
            f"{q} = coalesce(excluded.{q}, stored.{q})"
            if name in self.keep_on_null
            else f"{q} = excluded.{q}"
            for name, q in zip(names, map(quote, names), strict=True)
            if name not in self.key
        ]
        action = f"UPDATE SET {', '.join(changes)}" if changes else "NOTHING"
        return f"ON CONFLICT ({listed(self.key)}) DO {action}"


def listed(names: Collection[str]) -> str:
    """Quoted names with commas between."""
    return ", ".join(map(quote, names))


class Dialect(ABC):
    """Works on the driver's own connection. SQLAlchemy's cost for each row is what it avoids."""

    types: ClassVar[Mapping[str, str]]  #: the SQL type for each kind
    doubts: ClassVar[Mapping[str, Sequence[Doubt]]]  #: about text, by its column's kind
    longest_name: ClassVar[float] = float("inf")  #: in bytes

    def __init__(self, raw: Any, check: Callable[[], None]) -> None:
        self.raw, self.check = raw, check
        self.id = f"fanfold_{os.urandom(4).hex()}"  #: a name for what is only this run's

    @property
    @abstractmethod
    def autocommits(self) -> bool:
        """Whether nobody holds a transaction, and nobody would commit one."""

    @abstractmethod
    def begin(self) -> None:
        """Make sure that a transaction is open, which holds DDL too."""

    def verify(self) -> None:  # noqa: B027
        """Check now what would otherwise fail the commit."""

    @abstractmethod
    def reflect(self, table: Table) -> list[Field]:
        """The table's columns, or none if it does not exist."""

    @abstractmethod
    def retype(self, table: Table, changed: Sequence[Field]) -> None:
        """Give columns that this run made their wider types."""

    @abstractmethod
    def store_column(self, column: Column, kind: str, target: Field) -> Column | None:
        """A column of one native kind that `load` stores as it would after `store`, or None."""

    @abstractmethod
    def store(self, value: Any, kind: str, target: Field) -> Any:
        """A value as `load` takes it. Raises ValueError if the database can't hold it."""

    @abstractmethod
    def load(
        self, table: Table, columns: Mapping[str, Column], upsert: Upsert | None
    ) -> dict[int, Reject]:
        """Write rows as if one by one. Returns those that the database refused."""

    def type_of(self, column: Field) -> str:
        """A column's SQL type."""
        return self.types["int" if column.kind == "long" else column.kind or "text"]

    def check_name(self, name: object) -> None:
        """Refuse a name that the database would cut or can't hold."""
        if not isinstance(name, str) or not name or "\0" in name:
            raise SinkError(f"{name!r} can't name a table or a column. Rename it.")
        if len(name.encode()) > self.longest_name:
            raise SinkError(f"The name {name!r} has over {self.longest_name} bytes. Shorten it.")

    def create(self, table: Table) -> None:
        """Make the table."""
        parts = [f"{quote(f.name)} {self.type_of(f)}" for f in table.fields.values()]
        parts += [f"PRIMARY KEY ({listed(table.key)})"] if table.key else []
        self.raw.execute(f"CREATE TABLE {table.sql} ({', '.join(parts)})")

    def add(self, table: Table, column: Field) -> None:
        """Add a column."""
        definition = f"{quote(column.name)} {self.type_of(column)}"
        self.raw.execute(f"ALTER TABLE {table.sql} ADD COLUMN {definition}")
