"""What a file source reads: paths, globs, open files, file rows and standard input."""

from __future__ import annotations

import errno
import io
import math
import os
import stat
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn, Protocol

from fanfold.engine.bundle import bundled
from fanfold.engine.compression import compression_of, extensions, is_cut
from fanfold.engine.context import Context
from fanfold.engine.errors import Error, SourceError, UsageError, summary
from fanfold.engine.glance import refuse_glance
from fanfold.engine.schema import suggest
from fanfold.engine.source import Block
from fanfold.remote.urls import is_url, remote
from fanfold.sources.cursor import Cursor
from fanfold.sources.disk import look_up, matching

_LARGE = 1 << 20  # bytes
_PACKING = 8  # about how far compressed text expands


class Handle(Protocol):
    """A file that is not open yet, such as an archive's member. It pickles.

    Its `str` names it in messages and rejections, so that must hold no secret.
    """

    def open(self) -> IO[bytes]:
        """A new binary file, at its start, which the caller closes."""


type Location = str | os.PathLike[str] | IO[bytes] | Handle | Mapping[str, Any] | Sequence[Location]


@dataclass
class Input:
    """One stream of bytes."""

    name: str
    open: Callable[[], IO[bytes]]
    size: int | None = None  #: None if it is not known
    path: Path | None = None  #: set for a regular file, which can be opened again
    borrowed: bool = False  #: the user's own open file, which we never close
    again: bool = False  #: whether it can be opened more than once
    unpacked: bool = False  #: whether the compression in its name has been undone
    #: Set for a file in an object store: its bytes between two offsets. It pickles.
    fetch: Callable[[int, int], bytes] | None = None


class Inputs:
    """A source's location. It is looked up again for each run."""

    def __init__(
        self, location: Location, name: str | None = None, *, program: Sequence[str] | None = None
    ) -> None:
        if program is not None and (isinstance(program, str) or not program):
            raise UsageError(
                'through= takes a program and its arguments as a list, as in ["jq", "-c", ".[]"]. '
                "No shell runs."
            )
        self._program = program
        self._filename: str | None = None
        if isinstance(location, Mapping):
            if "file" not in location:
                raise UsageError(f"A file row needs the key 'file'. {suggest('file', location)}")
            file = location["file"]
            name = None if _names_itself(file) else location.get("filename")
            self._filename = location.get("filename")
            # A path, so that it is never a glob.
            location = Path(file) if isinstance(file, str) and not is_url(file) else file
            self._literal = True
        else:
            self._literal = False
        self._remote = remote(location) if is_url(location) else None
        location = self._remote or location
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
    def parts(self) -> tuple[str, ...]:
        """The names in a list of files."""
        return tuple(name for part in self._parts or () for name in part.parts or [part.name])

    @property
    def first_name(self) -> str:
        """The name whose extension tells the format."""
        return self._parts[0].first_name if self._parts else self._filename or self.name

    def find(self, context: Context) -> list[Input]:
        """Every input, in order. Refuses one that is missing."""
        found = self._find(context)
        if not all(each.again for each in found) and not _can_seek(self._location):
            refuse_glance(self.name)
        if self._program is None:
            return found
        from fanfold.sources.program import piped

        return [piped(each, self._program, context) for each in found]

    def _find(self, context: Context) -> list[Input]:
        location = self._location
        if self._parts is not None:
            return [found for part in self._parts for found in part.find(context)]
        if isinstance(location, str) and location == "-":
            # The raw file: a thread left waiting in the buffered one would crash Python's exit.
            stdin = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
            return [Input(self.name, lambda: stdin, borrowed=True)]
        if self._remote is not None:
            files = self._remote.find(context, literal=self._literal)
            return [
                Input(file.name, file.open, file.size, again=True, fetch=file.fetcher())
                for file in files
            ]
        if _is_handle(location):
            return [Input(self.name, location.open, getattr(location, "size", None), again=True)]
        if not isinstance(location, str | os.PathLike):
            return [Input(self.name, self._rewound, borrowed=True)]
        text = os.fspath(location)
        if (one := _file(text, self.name, context)) is not None:
            return [one]
        paths = matching(os.path.expanduser(text), self.name, literal=self._literal)
        return [_file(path, path, context) or _gone(path) for path in paths]

    def _rewound(self) -> IO[bytes]:
        file: IO[bytes] = self._location
        if _can_seek(file):
            self._start = file.tell() if self._start is None else self._start
            return Cursor(file, self._start)  # type: ignore[return-value]
        if self._spent:
            raise SourceError(f"{self.name} can be read only once, and has been. Open it again.")
        self._spent = True
        return file


def _can_seek(file: object) -> bool:
    return bool(getattr(file, "seekable", bool)())


def _is_handle(file: object) -> bool:
    return hasattr(file, "open") and not hasattr(file, "read") and not isinstance(file, os.PathLike)


def _names_itself(file: object) -> bool:
    """Whether a file's `str` says more than a file row's `filename` does."""
    own = type(file).__str__ is not object.__str__
    return isinstance(file, str | os.PathLike) or (_is_handle(file) and own)


def _file(text: str, name: str, context: Context) -> Input | None:
    if (found := look_up(text, context)) is None:
        return None
    real, status = found
    if stat.S_ISDIR(status.st_mode):
        raise SourceError(f"{name} is a folder. Name its files, as in {Path(text, '*.csv')}.")
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device
        return Input(name, partial(io.FileIO, text))
    if status.st_size < 10 and is_cut(text, real.read_bytes()):
        raise SourceError(f"{name} is cut short. Fetch it again.")
    context.inputs.add(real)
    return Input(name, partial(io.FileIO, str(real)), status.st_size, real, again=True)


def _gone(path: str) -> NoReturn:
    raise SourceError(f"{path} was removed as the run began. Run again.")


def chunks(input_: Input, context: Context) -> Iterator[bytes]:
    """An input's bytes, decompressed."""
    from fanfold.sources.stream import TextStream

    with TextStream(input_, "utf-8", "strict", context) as stream:
        while not stream.ended:
            stream.fill(1 << 20)
            data, stream.start = stream.data[stream.start :], len(stream.data)
            yield data


@contextmanager
def seekable(input_: Input, context: Context, *, unpack: bool = True) -> Iterator[IO[bytes]]:
    """An input as a decompressed file that can seek: itself, or a copy that has no name."""
    if input_.path and (not unpack or is_plain(input_.path)):
        with input_.path.open("rb") as file:
            yield file
        return
    import tempfile

    with tempfile.SpooledTemporaryFile(8 << 20, dir=context.settings.temp_dir) as copy:  # type: ignore[arg-type]
        for data in chunks(input_, context) if unpack else _as_stored(input_, context):
            copy.write(data)
        copy.seek(0)
        yield copy


def _as_stored(input_: Input, context: Context) -> Iterator[bytes]:
    file = input_.open()
    with nullcontext() if input_.borrowed else file:
        while data := file.read(1 << 20):
            context.check()
            yield data


def is_plain(path: Path) -> bool:
    """Whether a file is not compressed."""
    with path.open("rb") as file:
        return not compression_of(file.read(16))


@contextmanager
def undamaged(name: str, kind: str) -> Iterator[None]:
    """Explain whatever a format's library raises, which may be a Rust panic."""
    try:
        yield
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"
        if isinstance(error, Error) or not (is_panic or isinstance(error, Exception)):
            raise
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise SourceError(
            f"{name} is damaged, cut short or not {kind} ({summary(error)}). Fetch it again, or "
            "read it as the format that it has."
        ) from error


def polars_from(large: bool, block_size: int | None, context: Context, width: int = 0) -> float:
    """The bytes from which to give a block to Polars, which has a high cost for each column."""
    if context.settings.debug or not (large or context.warm):
        return math.inf
    return 0 if block_size is not None else max(16, width) << 10


def in_bundles(
    blocks: Generator[Block],
    inputs: Sequence[Input],
    size: int | None,
    context: Context,
) -> Generator[Block]:
    """The inputs' blocks, with those of small files joined unless they may be slow to come."""
    if len(inputs) == 1 or context.settings.debug or not all(each.path for each in inputs):
        return blocks
    return bundled(blocks, lambda: size or context.pace.size)


def total_size(inputs: Sequence[Input]) -> int | None:
    """The bytes in all inputs, if that is known."""
    sizes = [each.size for each in inputs if each.size is not None]
    return sum(sizes) if len(sizes) == len(inputs) else None


def is_large(inputs: Sequence[Input]) -> bool:
    """Whether there may be enough to read for threads and Polars to pay for their start."""
    total = total_size(inputs)
    if total is None or not _LARGE // _PACKING < total <= _LARGE:
        return total is None or total > _LARGE
    packed = sum(each.size or 0 for each in inputs if extensions(each.name)[1])
    return total + packed * (_PACKING - 1) > _LARGE
