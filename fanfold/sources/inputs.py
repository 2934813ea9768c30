"""What a file source reads: paths, globs, open files, file rows and standard input."""

from __future__ import annotations

import glob
import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

from fanfold.engine.compression import extensions
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError
from fanfold.engine.schema import suggest


class Handle(Protocol):
    """A file that is not open yet, such as an archive's member. It pickles.

    Its `str` names it in messages and rejections, so that must hold no secret.
    """

    def open(self) -> IO[bytes]:
        """A new binary file, at its start, which the caller closes."""


Location: TypeAlias = (
    "str | os.PathLike[str] | IO[bytes] | Handle | Mapping[str, Any] | Sequence[Location]"
)


@dataclass
class Input:
    """One stream of bytes."""

    name: str
    open: Callable[[], IO[bytes]]
    size: int | None = None  #: None if it is not known
    path: Path | None = None  #: set for a regular file, which can be opened again
    borrowed: bool = False  #: the user's own open file, which we never close


class Inputs:
    """A source's location. It is looked up again for each run."""

    def __init__(self, location: Location, name: str | None = None) -> None:
        self._filename: str | None = None
        if isinstance(location, Mapping):
            if "file" not in location:
                raise UsageError(f"A file row needs the key 'file'. {suggest('file', location)}")
            file = location["file"]
            name = None if _names_itself(file) else location.get("filename")
            self._filename = location.get("filename")
            location = Path(file) if isinstance(file, str) else file  # so it is never a glob
            self._literal = True
        else:
            self._literal = False
        self._location: Any = location
        self._parts = (
            [Inputs(part) for part in location] if isinstance(location, list | tuple) else None
        )
        self._start: int | None = None
        self._spent = False
        if self._parts is not None:
            if not self._parts:
                raise UsageError("The list of files to read is empty.")
            more = len(self._parts) - 1
            self.name: str = self._parts[0].name + (f" and {more} more" if more else "")
        elif isinstance(location, str | os.PathLike) or _is_handle(location):
            self.name = name or ("standard input" if location == "-" else str(location))
        elif isinstance(location, io.TextIOBase) or not hasattr(location, "read"):
            raise UsageError(
                f"A {type(location).__name__} can't be read. Give a path, a glob, or a file "
                'that is open in binary mode ("rb").'
            )
        else:
            own = getattr(location, "name", None)
            self.name = name or (own if isinstance(own, str) else "open file")

    @property
    def first_name(self) -> str:
        """The name whose extension tells the format."""
        return self._parts[0].first_name if self._parts else self._filename or self.name

    def find(self, context: Context) -> list[Input]:
        """Every input, in order. Refuses one that is missing."""
        location = self._location
        if self._parts is not None:
            return [found for part in self._parts for found in part.find(context)]
        if isinstance(location, str) and location == "-":
            # The raw file: a thread left waiting in the buffered one would crash Python's exit.
            stdin = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
            return [Input(self.name, lambda: stdin, borrowed=True)]
        if _is_handle(location):
            return [Input(self.name, location.open, getattr(location, "size", None))]
        if not isinstance(location, str | os.PathLike):
            return [Input(self.name, self._rewound, borrowed=True)]
        text = os.fspath(location)
        if os.path.exists(text):
            found = [_file(text, self.name)]
        else:
            found = [_file(path, path) for path in self._matches(os.path.expanduser(text))]
        context.inputs.update(each.path for each in found if each.path)
        return found

    def _matches(self, pattern: str) -> list[str]:
        is_glob = not self._literal and any(sign in pattern for sign in "*?[")
        if not is_glob and os.path.exists(pattern):
            return [pattern]
        if not is_glob:
            folder, name = os.path.split(pattern)
            hint = suggest(name, os.listdir(folder or ".")) if os.path.isdir(folder or ".") else ""
            hint = (
                hint if hint.startswith("Did") else f"It was sought as {os.path.abspath(pattern)}."
            )
            raise SourceError(f"There is no file {self.name}. {hint}")
        if paths := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
            return paths
        raise SourceError(f"No file matches {self.name}. The current folder is {os.getcwd()}.")

    def _rewound(self) -> IO[bytes]:
        file: IO[bytes] = self._location
        if getattr(file, "seekable", bool)():
            self._start = file.tell() if self._start is None else self._start
            file.seek(self._start)
        elif self._spent:
            raise SourceError(f"{self.name} was read by an earlier run. Open it again.")
        self._spent = True
        return file


def _is_handle(file: object) -> bool:
    return hasattr(file, "open") and not hasattr(file, "read") and not isinstance(file, os.PathLike)


def _names_itself(file: object) -> bool:
    """Whether a file's `str` says more than a file row's `filename` does."""
    own = type(file).__str__ is not object.__str__
    return isinstance(file, str | os.PathLike) or (_is_handle(file) and own)


def _file(text: str, name: str) -> Input:
    path = Path(text)
    if path.is_dir():
        raise SourceError(f"{name} is a folder. Name its files, as in {path / '*.csv'}.")
    if not path.is_file():  # a pipe or a device
        return Input(name, lambda: path.open("rb", buffering=0))
    real = path.resolve()
    return Input(name, lambda: real.open("rb", buffering=0), real.stat().st_size, real)


def total_size(inputs: Sequence[Input]) -> int | None:
    """The bytes in all inputs, if that is known."""
    sizes = [each.size for each in inputs if each.size is not None]
    return sum(sizes) if len(sizes) == len(inputs) else None


def is_large(inputs: Sequence[Input]) -> bool:
    """Whether there may be enough to read for threads and Polars to pay for their start."""
    if total_size(inputs) is None:
        return True
    return (
        sum((each.size or 0) * (8 if extensions(each.name)[1] else 1) for each in inputs) > 1 << 20
    )
