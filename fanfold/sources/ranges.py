"""Blocks that workers read for themselves, from storage that all nodes share.

Only a reader who starts at a record knows where the next one starts. So each stretch of a file is
surveyed beside a worker, from a guess at its first record. A survey counts only if it started where
the one before it ended; if not, it is made again here. Cuts and line numbers are therefore true.
"""

from __future__ import annotations

import codecs
import io
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple, SupportsIndex, cast

from fanfold.engine.bulk import Bulk
from fanfold.engine.compression import compression_of
from fanfold.engine.context import Context, Settings
from fanfold.engine.errors import SourceError, summary
from fanfold.engine.outposts import Outposts, outposts
from fanfold.sources.cut import Cut
from fanfold.sources.inputs import Input
from fanfold.sources.stream import Boundary, Piece, TextStream

_GRAIN = 128 << 10  # bytes between the cuts that a survey notes
_STRETCH = 32 << 20  # the most that one survey covers
_FETCH = 4 << 20


@dataclass(frozen=True)
class _File:
    """A file that any node can read a part of."""

    name: str
    size: int
    fetch: Callable[[int, int], bytes]

    def read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        data = self.fetch(start, stop) if start < stop else b""
        if len(data) < stop - start:
            raise SourceError(f"{self.name} got shorter while it was being read. Run again.")
        return data

    def as_input(self) -> Input:
        """For reading the header: an object store's own reader would fetch 16 MiB at once."""
        return _Window(self, 0, self.size, _GRAIN, b"").as_input()


def _fetch(name: str, path: Path, stamp: tuple[int, int], start: int, stop: int) -> bytes:
    remedy = "Every node must have it at that path, unchanged; or leave out shared_storage=True."
    try:
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(stop - start)
            if _stamp(os.fstat(file.fileno())) == stamp:
                return data
    except OSError as error:
        raise SourceError(f"A worker can't read {name} ({summary(error)}). {remedy}") from None
    raise SourceError(f"A worker's {path} is not the file that the run began with. {remedy}")


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, int(status.st_mtime)


class _Extent(Bulk):
    """Bytes that are read when they are first wanted."""

    def __init__(self, file: _File, start: int, stop: int) -> None:
        self._place = file, start, stop

    def __getattr__(self, name: str) -> bytes:
        if name != "data":
            raise AttributeError(name)
        file, start, stop = self._place
        self.data = file.read(start, stop)
        return self.data

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _Extent, self._place


class _Window(io.BufferedIOBase):
    """A part of a file, after the bytes `lead`."""

    def __init__(self, file: _File, start: int, stop: int, ahead: int, lead: bytes) -> None:
        self._file, self._at, self._stop, self._ahead = file, start, stop, ahead
        self._held = io.BytesIO(lead)

    def as_input(self) -> Input:
        return Input(self._file.name, lambda: cast("IO[bytes]", self))

    def seekable(self) -> bool:
        return True  # so that it is not taken for a slow pipe

    def read1(self, size: int = -1) -> bytes:
        if not (data := self._held.read(size)):
            start, self._at = self._at, min(self._at + self._ahead, self._stop)
            self._held = io.BytesIO(self._file.read(start, self._at))
            data = self._held.read(size)
        return data


@contextmanager
def _stream(
    file: _File, start: int, stop: int, line: int, context: Context, ahead: int = _FETCH
) -> Iterator[TextStream]:
    # A line end leads it, lest it look compressed or lose a leading mark.
    window = _Window(file, start, stop, ahead, b"\n")
    with TextStream(window.as_input(), "utf-8", "strict", context) as stream:
        stream.fill(1)
        stream.start, stream.line = stream.start + 1, line
        yield stream


class _Survey(NamedTuple):
    start: int
    grains: list[tuple[int, int]]  #: the bytes and lines of each run of whole records


@dataclass
class Ranges:
    """The records of one file, after its header."""

    file: _File
    boundary: Boundary | None
    start: int
    line: int
    stops: list[int] = field(default_factory=list)  #: about where each stretch ends

    def _guess(self, near: int) -> int:
        """A likely record's start after this offset. Neighbouring surveys guess the same."""
        rest = _stream(self.file, near, self.file.size, 1, Context(Settings()), _GRAIN)
        with suppress(SourceError, StopIteration), rest as stream:  # a survey meets it in its turn
            return near + len(next(stream.pieces(_GRAIN // 2, self.boundary)).data)
        return near

    def survey(self, start: int, stop: int, line: int = 1, *, sure: bool) -> _Survey:
        """Cut from `start`, or unless that is `sure` from a guess after it, to the next guess."""
        start, stop = start if sure else self._guess(start), self._guess(stop)
        context, at, grains = Context(Settings()), start, []
        with _stream(self.file, start, self.file.size, line, context) as stream:
            pieces = stream.pieces(None, self.boundary)
            while at < stop:
                context.pace.largest = min(_GRAIN, stop - at)
                piece = next(pieces)
                grains.append((len(piece.data), piece.lines))
                at += len(piece.data)
        return _Survey(start, grains)


def shared_file(input_: Input, encoding: str, context: Context) -> _File | None:
    """An input that workers can read for themselves, from any offset."""
    far = outposts(context)
    if far is None or not input_.size or codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        return None
    if input_.path and far.shared_storage:
        status = input_.path.stat()  # it may have grown since it was found
        fetch = partial(_fetch, input_.name, input_.path, _stamp(status))
        file = _File(input_.name, status.st_size, fetch)
    elif input_.fetch and far.shared_storage is not False:
        file = _File(input_.name, input_.size, input_.fetch)
    else:
        return None
    return None if file.size <= _GRAIN or compression_of(file.read(0, 16)) else file


def ranges_of(
    file: _File, stream: TextStream, boundary: Boundary | None, context: Context
) -> Ranges | None:
    """What is left of a file's stream, unless that has all been read."""
    far = outposts(context)
    if far is None or stream.ended:
        return None
    start = len(codecs.BOM_UTF8) if file.read(0, 3) == codecs.BOM_UTF8 else 0
    with _stream(file, start, file.size, 1, Context(Settings()), _GRAIN) as lines:
        start += sum(len(line.data) for line in islice(_each_line(lines), stream.line - 1))
    step = min(_STRETCH, max(2 * _GRAIN, file.size // (4 * far.count)))
    return Ranges(
        file, boundary, start, stream.line, [*range(start + step, file.size, step), file.size]
    )


def _each_line(stream: TextStream) -> Iterator[Piece]:
    def first(data: bytes, start: int, stop: int, final: bool, first: bool) -> int:
        return start + len(data[start:stop].splitlines(keepends=True)[0])

    return stream.pieces(1, first)


class Surveys:
    """Surveys the files of one source, some way ahead of the blocks. Ask for each file in turn."""

    def __init__(self, files: Sequence[Ranges], block_size: int | None, context: Context) -> None:
        self._block_size, self._context = block_size, context
        self._jobs = (
            partial(_bare(ranges).survey, start, stop, sure=start == ranges.start)
            for ranges in files
            for start, stop in zip([ranges.start, *ranges.stops], ranges.stops, strict=False)
        )
        self._running: deque[Callable[[], _Survey | None]] = deque()

    def _next(self) -> _Survey | None:
        far: Outposts | None = outposts(self._context)
        assert far
        self._running += map(far.call, islice(self._jobs, far.count + 1 - len(self._running)))
        return self._running.popleft()()

    def cuts(self, ranges: Ranges) -> Iterator[Cut]:
        """A file's blocks, each of about the size that the pace asks for."""
        at, line, counted = ranges.start, ranges.line, 0
        for stop in ranges.stops:
            found = self._next()
            if found is None or found.start != at:
                found = ranges.survey(at, stop, line, sure=True)
            grains = deque(found.grains)
            while grains:
                size, lines = grains.popleft()
                wanted = self._block_size or self._context.pace.size
                while grains and size + grains[0][0] <= wanted:
                    more = grains.popleft()
                    size, lines = size + more[0], lines + more[1]
                if wanted >= _GRAIN:
                    self._context.pace.row_bytes = size // lines + 1
                    data = _Extent(ranges.file, at, at + size)
                    yield Cut(data, size, line, lines, at + size - counted)
                else:
                    yield from self._small(ranges, at, size, line, at - counted)
                at, line, counted = at + size, line + lines, at + size

    def _small(self, ranges: Ranges, at: int, size: int, line: int, more: int) -> Iterator[Cut]:
        """While rows are slow, blocks are smaller than a grain, and are read here."""
        with _stream(ranges.file, at, at + size, line, self._context) as stream:
            for piece in stream.pieces(self._block_size, ranges.boundary):
                yield Cut.of(piece._replace(consumed=len(piece.data) + more))
                more = 0


def _bare(ranges: Ranges) -> Ranges:
    return Ranges(ranges.file, ranges.boundary, ranges.start, ranges.line)
