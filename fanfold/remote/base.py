"""What every kind of remote file does."""

from __future__ import annotations

import io
import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from fanfold.engine.context import Context


class RemoteFile(ABC):
    """A file that is not open. It pickles, and its text holds no secret."""

    name: str
    size: int | None = None

    @classmethod
    @abstractmethod
    def at(cls, url: str) -> Self:
        """The file that a URL names."""

    @abstractmethod
    def find(self, context: Context, *, literal: bool = False) -> Sequence[RemoteFile]:
        """The files that this stands for, in order: it may be a glob, unless it is `literal`."""

    @abstractmethod
    def open(self) -> IO[bytes]:
        """The content, as a stream that raises if it ends too early."""

    @abstractmethod
    def upload(self, local: Path, context: Context) -> None:
        """Replace the file in one step. After a failure the old one is intact."""

    def fetcher(self) -> Callable[[int, int], bytes] | None:
        """If any machine can read the bytes between two offsets, the function that does."""
        return None

    def remove(self) -> bool:
        """Delete the file. Returns whether there was one to delete."""
        return False

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return repr(self.name)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Generator[bytes]) -> None:
        self._chunks = chunks
        self._held = memoryview(next(chunks, b""))  # so a file that can't be read fails to open
        self._error: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._held:
            if self._error is not None:  # a generator that has raised would now look complete
                raise self._error
            try:
                self._held = memoryview(next(self._chunks))
            except StopIteration:
                return 0
            except Exception as error:
                self._error = error
        count = min(len(buffer), len(self._held))
        buffer[:count], self._held = self._held[:count], self._held[count:]
        return count

    def close(self) -> None:
        if not getattr(self._chunks, "gi_running", False):  # else another thread waits in it
            self._chunks.close()
        super().close()


def as_file(chunks: Generator[bytes]) -> IO[bytes]:
    """A binary file that reads these chunks, and closes their generator."""
    return io.BufferedReader(_Chunks(chunks), 1 << 16)


def pieces(file: IO[bytes], check: Callable[[], None] = lambda: None) -> Iterator[bytes]:
    """A file's bytes, a megabyte at a time. `check` may end it between them."""
    while piece := file.read(1 << 20):
        check()
        yield piece


def spare_beside(path: str) -> str:
    """A hidden name under which to upload, before the rename to `path`."""
    return posixpath.join(posixpath.dirname(path), f".fanfold-upload-{os.urandom(8).hex()}")


@contextmanager
def undoing(undo: Callable[[], object]) -> Iterator[None]:
    """Try `undo` if the block fails or is interrupted."""
    try:
        yield
    except BaseException:
        with suppress(Exception):  # the first failure matters more
            undo()
        raise
