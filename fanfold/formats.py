"""Chooses a source or a sink by a file's extension."""

from __future__ import annotations

import io
import os
import pkgutil
from typing import Any

from fanfold.engine.compression import extensions
from fanfold.engine.custom import WRITES, Custom
from fanfold.engine.errors import UsageError
from fanfold.engine.sink import Destination
from fanfold.remote.urls import is_table, shown
from fanfold.sinks.output import is_stream

_CSV = ("fanfold.reading:csv", "fanfold.sinks.csv:Csv")
_JSONL = ("fanfold.reading:jsonl", "fanfold.sinks.json:Jsonl")
#: For each extension, the function that reads it and the class that writes it.
_FORMATS = {
    ".csv": _CSV,
    ".tsv": _CSV,
    ".tab": _CSV,
    ".txt": _CSV,
    ".json": ("fanfold.reading:json", "fanfold.sinks.json:Json"),
    ".jsonl": _JSONL,
    ".ndjson": _JSONL,
    ".xlsx": ("fanfold.reading:excel", "fanfold.sinks.excel:Excel"),
    ".xls": ("fanfold.reading:excel", ""),
}


def _lookup(name: str, side: int, *, stream: bool) -> Any:
    extension = extensions(name)[0]
    if extension not in _FORMATS and not stream:
        other = "ff.sinks.Csv(path)" if side else "ff.csv(path)"
        raise UsageError(
            f"The extension of {name} names no format. Use one of {', '.join(_FORMATS)}, or name "
            f"the format, as in {other}."
        )
    return pkgutil.resolve_name(_FORMATS.get(extension, _CSV)[side])


def reader(name: str, *, stream: bool) -> Any:
    """The function that reads a file of this name. A stream with no known extension is CSV."""
    return _lookup(name, 0, stream=stream or is_stream(name))


def destination(sink: object) -> Destination:
    """What `save` writes to, for one of its arguments."""
    if isinstance(sink, Destination):
        return sink
    if is_table(sink):
        from fanfold.sinks.sql import table_sink

        return table_sink(sink)
    if isinstance(sink, str | os.PathLike):
        path = os.fspath(sink)
        found: Destination = _lookup(shown(path), 1, stream=is_stream(path))(path)
    elif isinstance(sink, io.IOBase):
        found = _lookup(str(getattr(sink, "name", "")), 1, stream=True)(sink)
    else:
        found = Custom(sink)
    return found


def is_sink(target: object) -> bool:
    """Whether an object has a sink's method, so that it is no factory even if it is callable."""
    return any(hasattr(target, name) for name in WRITES)
