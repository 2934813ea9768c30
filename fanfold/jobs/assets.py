"""What an `asset.toml` holds."""

from __future__ import annotations

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, structs

from fanfold.configuration import Section
from fanfold.engine.errors import redact
from fanfold.engine.schema import suggest
from fanfold.jobs import variables

if TYPE_CHECKING:
    from fanfold.databases.database import Database

Argument = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Text = Annotated[Argument, Meta(min_length=1)]
_YEAR = 366 * 86400
#: The key that gives each kind of task, and the keys that go with it.
_KEYS = {
    "command": (),
    "pipeline": (),
    "sql": ("db", "transaction"),
    "ingest": ("paths", "db", "config", "pattern", "rejects"),
}


class Task(Section, omit_defaults=True):
    """One step of a job. Just one of `command`, `pipeline`, `sql` and `ingest` is given."""

    command: Annotated[list[Argument], Meta(min_length=1)] | None = None
    pipeline: Text | None = None
    sql: Text | None = None
    ingest: Text | None = None
    db: Text | None = None
    transaction: bool | None = None
    paths: list[Text] | None = None
    config: Text | None = None
    pattern: Text | None = None
    rejects: Text | None = None

    def __post_init__(self) -> None:
        given = [key for key in self.__struct_fields__ if getattr(self, key) is not None]
        if sum(key in _KEYS for key in given) != 1:
            raise ValueError(f"a task needs just one of {', '.join(_KEYS)}")
        if stray := [key for key in given if key not in (self.kind, *_KEYS[self.kind])]:
            raise ValueError(f"{stray[0]} does not go with {self.kind}")
        if self.command and not self.command[0]:
            raise ValueError("command must start with a program")
        if self.pipeline and ":" not in self.pipeline:
            raise ValueError('pipeline must be a file and a name, as in "job.py:pipeline"')
        if self.sql and not self.db:
            raise ValueError('sql needs db, as in db = "${CITY_DB}"')
        if self.ingest and not self.paths:
            raise ValueError('ingest needs paths, as in paths = ["in/*.csv"]')

    @property
    def kind(self) -> str:
        """The key that gives it."""
        return next(key for key in _KEYS if getattr(self, key) is not None)

    @property
    def label(self) -> str:
        """How logs and causes name it."""
        text = shlex.join(self.command) if self.command else getattr(self, self.kind)
        text = " ".join(redact(text).split())
        return text if len(text) <= 80 else f"{text[:77]}..."

    @property
    def texts(self) -> list[str]:
        """Its values that may hold variables."""
        single = [value for value in structs.astuple(self) if isinstance(value, str)]
        return [*(self.command or ()), *single, *(self.paths or ())]


class Column(Section, omit_defaults=True):
    """A column of a dataset. What is None is not checked."""

    name: Text
    type: str | None = None
    length: Annotated[int, Meta(ge=1)] | None = None
    nullable: bool | None = None
    description: str = ""

    def __post_init__(self) -> None:
        if self.type is not None:
            from fanfold.databases.kinds import NAMES

            if self.type not in NAMES:
                raise ValueError(f"there is no type {self.type!r}. {suggest(self.type, NAMES)}")


class Source(Section, omit_defaults=True):
    """The input table, which must have the dataset's columns. Its `db` is by default the same."""

    table: Text
    db: Text | None = None
    schema: Text | None = None


class Dataset(Section, omit_defaults=True):
    """The table that an asset produces."""

    db: Text
    table: Text
    columns: Annotated[list[Column], Meta(min_length=1)]
    schema: Text | None = None
    description: str = ""
    source: Source | None = None

    def __post_init__(self) -> None:
        name, count = Counter(column.name for column in self.columns).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the column {name!r} is listed twice")

    @property
    def texts(self) -> list[str]:
        """Its values that may hold variables."""
        return [self.db, *([self.source.db] if self.source and self.source.db else [])]


class Asset(Section, omit_defaults=True):
    """A folder with an `asset.toml`."""

    name: str = ""
    description: str = ""
    depends: list[str] = []
    points: Annotated[int, Meta(ge=1)] = 1
    active: bool = True
    retries: Annotated[int, Meta(ge=0)] = 0
    retry_delay: Annotated[float, Meta(ge=0, le=_YEAR)] = 0
    timeout: Annotated[float, Meta(gt=0, le=_YEAR)] | None = None
    tasks: list[Task] = []
    dataset: Dataset | None = None

    @property
    def texts(self) -> list[str]:
        """Its values that may hold variables."""
        return [text for part in (*self.tasks, self.dataset) if part for text in part.texts]


def database(db: str, folder: Path) -> Database:
    """The database that a `db` value names. An SQLite path starts from the asset's folder."""
    from fanfold.databases.database import Database

    named = Database(variables.expand(db))
    return Database(named.url.set(database=str(folder / named.file))) if named.file else named
