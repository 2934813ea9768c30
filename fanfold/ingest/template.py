"""The templates of ingest.toml. Reading one opens no database and no data file."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

import fanfold as ff
from fanfold import formats, reading
from fanfold.configuration import Section, read_text, read_toml
from fanfold.engine.compression import extensions
from fanfold.engine.errors import SourceError, UsageError, blame
from fanfold.engine.schema import fit, fold, suggest
from fanfold.ingest.schema import TYPES, Column, read_schema

CONFIG = "ingest.toml"
BOUND = re.compile(r"(?<![:\w]):value\b")  #: where a look-up takes its value
_FIXED, _TABS = "fixed-width", "tab-delimited"
_FILE_TYPES = ("csv", _TABS, _FIXED, "xls", "xlsx", "json", "jsonl")
_BACKENDS = ("sqlite", "postgresql")


class Computed(Section):
    """A column that is a constant, a variable's value, or the answer of a query for `source`."""

    value: Any = None
    var: str | None = None
    lookup: str | None = None
    source: str | None = None
    required: bool = True  #: whether a look-up that finds nothing fails the row

    def __post_init__(self) -> None:
        if [self.value, self.var, self.lookup].count(None) != 2:
            raise ValueError("a column takes one of value, var and lookup")
        if (self.lookup is None) != (self.source is None):
            raise ValueError("lookup and source go together: source is the field to look up")
        if self.lookup is not None and not BOUND.search(self.lookup):
            raise ValueError("a lookup needs :value, as in SELECT id FROM t WHERE code = :value")


class Table(Section):
    """A table that each record is written to."""

    key: list[str] | str = []
    columns: dict[str, str | Computed] | None = None
    types: dict[str, Literal[*TYPES]] = {}  # type: ignore[valid-type]
    keep_on_null: bool | list[str] = False
    truncate: bool = False

    def __post_init__(self) -> None:
        if self.keep_on_null and not self.key:
            raise ValueError("keep_on_null needs a key, which finds the stored row")
        if self.columns is not None and len(set(map(fold, self.columns))) < (
            len(self.columns) or 1
        ):
            raise ValueError("columns must name at least one column, and each only once")

    @property
    def keys(self) -> list[str]:
        """The columns of its key."""
        return [self.key] if isinstance(self.key, str) else self.key


class _Entry(Section):
    type: str
    schema: str | None = None
    options: dict[str, Any] = {}
    process: list[str] | str = []
    delete: list[str] | str = []
    tables: dict[str, Table] = {}


class _Config(Section):
    templates: dict[str, _Entry] = {}


@dataclass(frozen=True)
class Template:
    """One kind of file: how to read it, and where its rows go."""

    name: str
    type: str
    columns: tuple[Column, ...]  #: none without a schema
    options: Mapping[str, Any]
    tables: Mapping[str, Table]
    process: tuple[Path, ...]
    delete: tuple[Path, ...]

    @property
    def variables(self) -> list[str]:
        """The names that `load` needs a value for."""
        specs = (s for table in self.tables.values() for s in (table.columns or {}).values())
        return sorted({s.var for s in specs if isinstance(s, Computed) and s.var is not None})

    def _reader(self) -> Callable[..., ff.Pipeline]:
        if self.type == _FIXED:
            return reading.fixed_width
        try:
            return _reader_of("csv" if self.type == _TABS else self.type)
        except UsageError as error:
            if error.__cause__:  # a plug-in that is there, but broken
                raise
        raise UsageError(f"there is no type {self.type!r}. {suggest(self.type, _FILE_TYPES)}")

    def read(self, file: str | os.PathLike[str]) -> ff.Pipeline:
        """The pipeline that gives a file's records as they are written."""
        options = dict(self.options)
        if self.type == _TABS:
            options.setdefault("separator", "\t")
        if self.type == _FIXED:
            if not self.columns or not all(c.start and c.width for c in self.columns):
                raise UsageError("each column needs a start (from 1) and a width in the schema.")
            options["columns"] = {c.source or c.name: (c.start, c.width) for c in self.columns}
            return reading._called(reading.fixed_width, [Path(file)], options)
        if not isinstance(options.get("header", True), bool):
            raise UsageError("the option header is true or false, without quotes.")
        if options.get("header") is False and self.columns:
            options.setdefault("field_names", [c.source or c.name for c in self.columns])
        return ff.read(Path(file), format="csv" if self.type == _TABS else self.type, **options)

    def check_file(self, file: Path) -> None:
        """Refuse a file whose extension names another format, or that has nothing in it."""
        extension = extensions(file.name)[0]
        try:
            theirs = None if extension == ".txt" else _reader_of(extension)
        except UsageError:
            theirs = None
        if theirs and len({ff.json if r is ff.jsonl else r for r in (theirs, self._reader())}) > 1:
            raise SourceError(
                f"The template {self.name} reads {self.type} files, and {file} is {extension}. "
                "Nothing was loaded. To choose among a folder's files, use --pattern."
            )
        if not file.is_file():  # it is read twice: once to tell whether it is already loaded
            raise SourceError(f"{file} is a pipe or a device. Save its content to a file first.")
        if self.type not in ("jsonl", _FIXED) and not file.stat().st_size:
            raise SourceError(f"{file} is empty. Nothing was loaded. Fetch it again, or remove it.")
        if self._reader() is ff.jsonl and "through" not in self.options and _is_array(file):
            raise SourceError(
                f"{file} is one JSON array over many lines, and the template {self.name} reads a "
                'record from each line. Nothing was loaded. Give it type = "json".'
            )


def _is_array(file: Path) -> bool:
    """Read by the line, such a file would give its last record and fail the others."""
    with blame(SourceError, f"Could not read {file}"), file.open("rb") as stream:
        first = stream.readline(1 << 20).removeprefix(codecs.BOM_UTF8)
    line = first.strip()
    return first.endswith(b"\n") and line.startswith(b"[") and not line.endswith(b"]")


def _reader_of(extension: str) -> Callable[..., ff.Pipeline]:
    reader: Callable[..., ff.Pipeline] = formats.reader(
        f"file.{extension.lstrip('.')}", stream=False
    )
    return reader


def script(path: Path, backend: str) -> tuple[Path, str]:
    """The file that stands for a script on one kind of database, and its text."""
    own = path.parent / backend / path.name
    chosen = own if own.exists() else path
    return chosen, read_text(chosen)


def templates(config: str | os.PathLike[str] = CONFIG) -> dict[str, Template]:
    """Every template of a file, checked with its schema and scripts."""
    entries = read_toml(config, _Config).templates
    return {name: _resolve(name, entry, Path(config)) for name, entry in entries.items()}


def read_template(name: str, config: str | os.PathLike[str] = CONFIG) -> Template:
    """One template, checked. A fault in another one's schema or scripts doesn't matter."""
    entries = read_toml(config, _Config).templates
    if name not in entries:
        raise UsageError(f"{config} has no template {name!r}. {suggest(name, entries)}")
    return _resolve(name, entries[name], Path(config))


def _resolve(name: str, entry: _Entry, config: Path) -> Template:
    process, delete = (
        tuple(config.parent / path for path in ([paths] if isinstance(paths, str) else paths))
        for paths in (entry.process, entry.delete)
    )
    try:
        columns = read_schema(config.parent / entry.schema) if entry.schema else ()
        tables = {n: _checked(n, table, columns) for n, table in entry.tables.items()}
        kind, options = entry.type.lower(), dict(entry.options)
        if isinstance(options.get("schema"), str) and kind in ("json", "jsonl"):
            options["schema"] = config.parent / os.path.expanduser(options["schema"])
        template = Template(name, kind, columns, options, tables, process, delete)
        if template._reader().__module__ == reading.__name__:  # a plug-in might open the file
            template.read("<file>")
        for path in (*process, *delete):
            if not any((path.parent / backend / path.name).exists() for backend in _BACKENDS):
                read_text(path)
    except (UsageError, TypeError) as error:  # a reader may meet an option of the wrong type
        raise UsageError(f"{config}, template {name}: {error}") from None
    return template


def _checked(name: str, table: Table, schema: tuple[Column, ...]) -> Table:
    """The table with its columns spelt out, where a schema says which they are."""
    if fold(name).startswith("fanfold_"):
        raise UsageError(f"names such as {name!r} are kept for Fanfold's own tables.")
    if table.columns is None and schema:
        table = msgspec.structs.replace(table, columns={c.name: c.name for c in schema})
    names = tuple(table.columns or ())
    kept = table.keep_on_null if isinstance(table.keep_on_null, list) else []
    for column in (*table.keys, *kept, *table.types) if names else ():
        if fit(column, names) not in names:
            raise UsageError(f"the table {name} has no column {column!r}. {suggest(column, names)}")
    return table
