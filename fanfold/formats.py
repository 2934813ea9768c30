"""Chooses a source or a sink by a file's extension."""

from __future__ import annotations

import copy
import io
import os
import pkgutil
from functools import cache, partial
from typing import Any

from fanfold.engine.compression import extensions
from fanfold.engine.custom import WRITES, Custom
from fanfold.engine.errors import UsageError, blame
from fanfold.engine.sink import Destination
from fanfold.remote.urls import is_table, shown
from fanfold.sinks.output import FileSink, is_stream

_TEXT = (".csv", ".tsv", ".tab", ".txt")
#: For each extension, the function that reads it.
_READERS = {
    **dict.fromkeys(_TEXT, "csv"),
    ".json": "json",
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "excel"),
    ".parquet": "parquet",
    ".fixed_width": "fixed_width",
}
#: For each extension, the class that writes it.
_WRITERS = {
    **dict.fromkeys(_TEXT, "Csv"),
    ".json": "Json",
    **dict.fromkeys((".jsonl", ".ndjson"), "Jsonl"),
    ".xlsx": "Excel",
    ".parquet": "Parquet",
}
ARCHIVES = (".zip", ".tar", ".tgz", ".7z")
_resolve = cache(pkgutil.resolve_name)


def _lookup(name: str, group: str, *, stream: bool) -> Any:
    reads, extension = group == "sources", extensions(name)[0]
    table, home = (_READERS, "fanfold.reading") if reads else (_WRITERS, "fanfold.sinks")
    if extension in table or (stream and not extension):
        return _resolve(f"{home}:{table[extension or '.csv']}")
    from importlib.metadata import entry_points

    added = {f".{e.name.lower().lstrip('.')}": e for e in entry_points(group=f"fanfold.{group}")}
    if extension in added:
        with blame(UsageError, f"Could not load {added[extension].value} for {name}"):
            return added[extension].load()
    if stream:
        return _lookup("", group, stream=True)
    if extension in (".pgp", ".gpg", ".asc"):
        remedy = (
            'Read it by ff.rows([{"file": path}]).decrypt_pgp(key).exchange(ff.read), or with '
            "--decrypt-with"
            if reads
            else "Save without that extension, and add .encrypt_pgp(key) or --encrypt-for"
        )
        raise UsageError(f"{name} is the name of an encrypted file. {remedy}.")
    raise UsageError(
        f"The extension of {name} names no format. Use one of {', '.join([*table, *added])}, or "
        f"name the format, as in {'ff.csv(path)' if reads else 'ff.sinks.Csv(path)'}."
    )


def reader(name: str, *, stream: bool) -> Any:
    """The function that reads a file of this name. A stream with no known extension is CSV."""
    known = extensions(name)[0] in _READERS  # then the disk need not be asked
    return _lookup(name, "sources", stream=known or stream or is_stream(name))


def destination(sink: object) -> Destination:
    """What `save` writes to, for one of its arguments."""
    if is_table(sink):
        from fanfold.sinks.sql import table_sink

        return table_sink(sink)
    if isinstance(sink, str | os.PathLike):
        path = os.fspath(sink)
        kind = _lookup(shown(path), "sinks", stream=is_stream(path))
        return _split(path, partial(_made, kind)) or _made(kind, path)
    if isinstance(sink, io.IOBase):
        return _made(_lookup(str(getattr(sink, "name", "")), "sinks", stream=True), sink)
    if isinstance(sink, FileSink) and isinstance(sink.target, str):
        return _split(sink.target, partial(_moved, sink)) or sink
    return sink if isinstance(sink, Destination) else Custom(sink)


def _made(kind: Any, target: object) -> Destination:
    sink = kind(target)
    return sink if isinstance(sink, Destination) else Custom(sink)


def _moved(sink: FileSink, path: str) -> Destination:
    moved = copy.copy(sink)
    FileSink.__init__(moved, path)
    return moved


def _split(path: str, make: Any) -> Destination | None:
    if "{" not in path:
        return None
    from fanfold.sinks.shares import FIELD
    from fanfold.sinks.split import Split

    return Split(path, make) if FIELD.search(shown(path)) else None


def is_sink(target: object) -> bool:
    """Whether an object has a sink's method, so that it is no factory even if it is callable."""
    return any(hasattr(target, name) for name in WRITES)
