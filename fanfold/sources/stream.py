"""An input as UTF-8 bytes, decompressed, to be cut into blocks of whole records."""

from __future__ import annotations

import codecs
import io
import os
import re
import select
import stat
import time
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from fanfold.engine.compression import compression_of, extensions, through
from fanfold.engine.context import POLL, Context
from fanfold.engine.errors import SourceError, UsageError
from fanfold.sources.inputs import Input
from fanfold.sources.reader import Reader

LONGEST = 64 << 20  #: the bytes in one line, or in one quoted cell
_LEAST = 1 << 16
_BARE_CR = re.compile(rb"\r(?!\n)")
_PATIENCE = 0.05  # seconds that whole records wait for more, before they go on as a block

# Undecodable bytes stay undecodable as UTF-8, so that only their record is rejected.
codecs.register_error("fanfold.mark", lambda error: ("\udcff", error.end))

#: Given bytes that start a record and end a line, and whether they end the input: the offset of
#: a record's end, or 0 if none is sure. With `first`, the first such end; else a late one.
Boundary = Callable[[bytes, int, int, bool, bool], int]


class Piece(NamedTuple):
    """Whole records."""

    data: bytes
    line: int  #: the first line's number
    lines: int
    consumed: int


def check_encoding(encoding: str, errors: str = "strict") -> None:
    """Refuse an encoding, or an error handler, that Python doesn't know."""
    try:
        b"".decode(codecs.lookup(encoding).name)
        codecs.lookup_error(errors)
    except LookupError as error:
        raise UsageError(f"encoding={encoding!r}, encoding_errors={errors!r}: {error}.") from None


def count_byte(data: bytes, byte: bytes) -> int:
    """As `data.count(byte)`, several times as fast: `replace` searches with memchr."""
    return len(data) - len(data.replace(byte, b""))


def count_lines(data: bytes) -> int:
    """The line ends (LF, CRLF or CR) in some bytes."""
    count = count_byte(data, b"\n")
    return count + len(_BARE_CR.findall(data)) if b"\r" in data else count


def last_line_end(data: bytes, start: int, stop: int) -> int:
    """The offset after the last line end before `stop`, or `start`. A CRLF is never split."""
    end = max(data.rfind(b"\n", start, stop) + 1, start)
    if stop >= len(data) or data[stop] == 10:
        stop = max(start, stop - 1)  # a CR here is, or may be, half of a CRLF
    return max(end, data.rfind(b"\r", end, stop) + 1)


class _Raw(Reader):
    """Counts the bytes read, and never blocks for long on a pipe."""

    def __init__(self, file: IO[bytes], context: Context) -> None:
        self._read = getattr(file, "read1", file.read)
        self._context, self.count = context, 0
        raw = getattr(file, "raw", file)
        is_pipe = isinstance(raw, io.FileIO) and not stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
        self._poll = select.poll() if is_pipe else None
        if self._poll:
            self._poll.register(raw, select.POLLIN)
        self.live = is_pipe or not getattr(file, "seekable", bool)()
        self._seekable = file if isinstance(raw, io.FileIO) and not self.live else None
        self._buffered = raw is not file  # what it holds already is hidden from `poll`
        self.ahead = b""

    def ready(self, seconds: float) -> bool:
        return self._poll is None or bool(self._poll.poll(seconds * 1000))

    def line_rest(self, skip: int) -> int:
        """In a file on disk, the bytes up to the next LF, from `skip` bytes on. 0 if unknown."""
        if self._seekable is None or skip < len(self.ahead):
            return 0
        at = self._seekable.tell() - len(self.ahead) + skip
        return os.pread(self._seekable.fileno(), _LEAST // 4, at).find(b"\n") + 1

    def read(self, size: int = -1) -> bytes:
        if self.ahead:
            data, self.ahead = self.ahead[:size], self.ahead[size:]
            return data
        while not self._buffered and not self.ready(POLL):
            self._context.check()
        data = self._read(max(size, _LEAST))
        self._buffered = self._buffered and len(data) >= _LEAST
        self.count += len(data)
        self.ahead = data[size:]
        return bytes(data[:size])


class TextStream:
    """`data[start:]` holds what has been read and not yet taken."""

    def __init__(self, input_: Input, encoding: str, errors: str, context: Context) -> None:
        self.name, self._context = input_.name, context
        self._file, self._borrowed = input_.open(), input_.borrowed
        self._raw = raw = _Raw(self._file, context)
        self.data, self.start, self.line = b"", 0, 1
        self.ended = self.stalled = False
        self._reported = 0
        raw.ahead = raw.read(_LEAST) + raw.ahead
        self._compression = compression_of(raw.ahead)
        if not raw.ahead and not input_.unpacked and extensions(self.name)[1]:
            self.close()
            raise SourceError(f"{self.name} is empty, so it is cut short. Fetch it again.")
        self._read = through(raw, self._compression, "rb").read1 if self._compression else raw.read  # type: ignore[arg-type]
        codec = codecs.lookup(encoding).name
        self._bom = codec in ("utf-8", "utf-8-sig")
        handler = "fanfold.mark" if errors == "strict" else errors
        self._decoder = None if self._bom else codecs.getincrementaldecoder(codec)(handler)

    def close(self) -> None:
        """Close the file, unless it is the user's."""
        if not self._borrowed:
            self._file.close()

    def __enter__(self) -> TextStream:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def fill(self, size: int, patience: float = _PATIENCE) -> None:
        """Read until `size` bytes are held, the input ends, or a slow input has given some."""
        missing = size - (len(self.data) - self.start)
        self.stalled = False
        if missing <= 0 or self.ended:
            return
        parts: list[Any] = [memoryview(self.data)[self.start :]] if missing < size else []
        deadline = None
        while missing > 0 and not self.ended and not self.stalled:
            self._context.check()
            parts.append(self._next(max(missing, _LEAST)))
            missing -= len(parts[-1])
            if self._raw.live and missing > 0:
                deadline = deadline or time.monotonic() + patience
                left = deadline - time.monotonic()
                self.stalled = left <= 0 or not self._raw.ready(left)
        self.data, self.start = b"".join(parts), 0
        if self._bom and (self.ended or not codecs.BOM_UTF8.startswith(self.data)):
            self._bom, self.data = False, self.data.removeprefix(codecs.BOM_UTF8)

    def _next(self, size: int) -> bytes:
        try:
            data: bytes = self._read(size)
        except Exception as error:  # each library has its own
            if not self._compression:
                raise
            raise SourceError(
                f"{self.name} is damaged or cut short ({error}). Fetch or compress it again."
            ) from error
        self.ended = not data
        if self._decoder is None:
            return data
        try:
            return self._decoder.decode(data, self.ended).encode("utf-8", "surrogatepass")
        except UnicodeError as error:
            raise SourceError(f"{self.name} can't be decoded: {error}. Check encoding=.") from error

    def whole_lines(self, size: int) -> int:
        """The offset after the whole lines among the next `size` bytes."""
        stop = min(self.start + size, len(self.data))
        if (
            stop - self.start > LONGEST
            and last_line_end(self.data, self.start, self.start + LONGEST + 2) == self.start
        ):
            raise self.too_long("line")
        final = self.ended and stop == len(self.data)
        return stop if final else last_line_end(self.data, self.start, stop)

    def too_long(self, what: str, mebibytes: int = 64) -> SourceError:
        """The refusal of input past the limit."""
        return SourceError(
            f"{self.name}, line {self.line}: the {what} is longer than {mebibytes} MiB. "
            "Check that this is a text file of this format, and check encoding=."
        )

    def take(self, stop: int) -> Piece:
        """Remove the bytes before this offset."""
        data = self.data[self.start : stop]
        lines = count_lines(data)
        self._context.pace.row_bytes = len(data) // max(1, lines) + 1
        piece = Piece(data, self.line, lines + (data[-1:] not in b"\r\n"), self.consumed())
        self.start, self.line = stop, self.line + lines
        return piece

    def consumed(self) -> int:
        """The bytes of the file that were read since this was last asked."""
        count, self._reported = self._raw.count - self._reported, self._raw.count
        return count

    def _aligned(self, size: int) -> int:
        """A size that ends at a line's end: what is read is then the block, and is not copied."""
        if size < _LEAST or self.ended or self._compression or self._decoder:
            return size
        return size + self._raw.line_rest(size - len(self.data) + self.start)

    def pieces(self, block_size: int | None, boundary: Boundary | None = None) -> Iterator[Piece]:
        """Cut all that is left. Without `boundary`, every line is a record."""
        while self.start < len(self.data) or not self.ended:
            size = want = block_size or self._aligned(self._context.pace.size)
            seen = 0
            while True:
                # A slow input's records must not wait here for more.
                unseen = len(self.data) - self.start > seen
                idle = self._raw.live and unseen and (self.stalled or not self._raw.ready(0))
                if not idle:
                    self.fill(want)
                stop = self.whole_lines(want)
                final = self.ended and stop == len(self.data)
                if boundary and stop > self.start and not (final and want == size):
                    stop = boundary(
                        self.data, self.start, stop, final, want > size and not self.stalled
                    )
                if stop > self.start or final:
                    break
                held = len(self.data) - self.start
                if held >= want > 4 * LONGEST:
                    raise self.too_long("record", 256)
                seen, want = min(held, want), want * 2 if held >= want else want + 1
            if stop > self.start:
                yield self.take(stop)
