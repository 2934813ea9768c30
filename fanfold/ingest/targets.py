"""The tables that a record goes to, and where their columns get their values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fanfold.engine.schema import fold
from fanfold.ingest.steps import OWN

SOURCE = "_source "  #: starts the name of a column that carries a field for the tables alone
_BY_KEY = re.compile(r"(?i)\s*SELECT\s+(\w+)\s+FROM\s+(\w+)\s+WHERE\s+(\w+)\s*=\s*:value[\s;]*")


class Constant(NamedTuple):
    """The same value for every row."""

    value: Any


class Lookup(NamedTuple):
    """The one value that a query gives for a column's cell."""

    query: str
    column: str
    required: bool

    def reads(self, target: Target) -> bool:
        """Whether the query may read this table."""
        return bool(re.search(rf"(?i)(?<!\w){re.escape(target.table)}(?!\w)", self.query))

    def is_settled(self, target: Target) -> bool:
        """Whether no later record can change the answer.

        That holds if it finds the record's own row by the table's key, and takes a column that
        no upsert changes.
        """
        if not (query := _BY_KEY.fullmatch(self.query.replace('"', ""))):
            return False
        wanted, table, key = map(fold, query.groups())
        if table != fold(target.table) or list(map(fold, target.key)) != [key]:
            return False
        if target.whole:
            return wanted == key == fold(self.column.removeprefix(SOURCE))
        origins = {fold(name): origin for name, origin in target.origins.items()}
        changes = {*origins, *map(fold, OWN)} - {key}
        return origins.get(key) == self.column and wanted not in changes


#: Where a table's column gets its values. Text names a column of the rows.
type Origin = str | Constant | Lookup


@dataclass(frozen=True)
class Target:
    """A table, and what it takes from a row."""

    table: str
    origins: Mapping[str, Origin]
    types: Mapping[str, str]
    key: Sequence[str] = ()
    keep_on_null: bool | Sequence[str] = False
    whole: bool = False  #: whether it also takes each of the record's own fields
    as_text: bool = False  #: whether it takes those as text

    @property
    def lookups(self) -> list[Lookup]:
        """Its columns' look-ups."""
        return [origin for origin in self.origins.values() if isinstance(origin, Lookup)]


def needs_single_rows(targets: Sequence[Target]) -> bool:
    """Whether a look-up in a table that is not yet written must see the records before its own."""
    pairs = ((q, other) for n, t in enumerate(targets) for q in t.lookups for other in targets[n:])
    return any(lookup.reads(other) for lookup, other in pairs)


def needs_all_rows(targets: Sequence[Target]) -> bool:
    """Whether a look-up in a table that is already written may depend on a later record."""
    pairs = ((q, other) for n, t in enumerate(targets) for q in t.lookups for other in targets[:n])
    seeks = any(lookup.reads(other) and not lookup.is_settled(other) for lookup, other in pairs)
    return seeks and not needs_single_rows(targets)
