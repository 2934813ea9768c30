"""Where a file sink's bytes go: a staged file that is published whole, or a stream."""

from __future__ import annotations

import codecs
import io
import itertools
import os
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.bulk import write_in_slices
from fanfold.engine.compression import extensions, through
from fanfold.engine.context import Context, Seat
from fanfold.engine.errors import SinkError, UsageError
from fanfold.engine.folders import Folder
from fanfold.engine.sink import Destination, Writer
from fanfold.engine.staging import StagedPath
from fanfold.remote.urls import Outbox, filename, is_url, shown

type Target = str | os.PathLike[str] | IO[bytes] | IO[str]


class FileSink(Destination):
    """A sink that writes one file, or one for each worker."""

    def __init__(self, target: Target) -> None:
        self.target = os.fspath(target) if isinstance(target, os.PathLike) else target
        if isinstance(self.target, str):
            self.name = "standard output" if self.target == "-" else shown(self.target)
        elif hasattr(target, "write"):
            own = getattr(target, "name", None)
            self.name = own if isinstance(own, str) else "open file"
        else:
            raise UsageError(
                f"A sink writes to a path or an open file, not a {type(target).__name__}."
            )


def is_stream(path: str) -> bool:
    """Whether a path is written in place: standard output, a pipe or a device."""
    if path == "-" or path.startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def withdraw(file: StagedPath) -> None:
    """Delete a sink's finished file, in any process of the run, so that it is never published."""
    file.staged.rename(f"{file.staged}.withdrawn").write_bytes(b"")


class FileWriter(Writer):
    """Stages, compresses and publishes. A format supplies `put`, and perhaps `end`."""

    file: IO[bytes]
    _shared: Path | None = None
    _folder: Folder | None = None

    def __init__(self, sink: FileSink, context: Context) -> None:
        self._sink, self._context, self.rows = sink, context, 0
        self._seat = context.seat or Seat(0, 1)
        self._pattern = os.path.expanduser(sink.target) if isinstance(sink.target, str) else ""
        self.path = shown(self._part(self._seat.index))
        self._outbox = Outbox(self._pattern, context) if is_url(self._pattern) else None
        if context.seat is not None and "{worker}" not in self._pattern:
            raise UsageError(
                f"Inside spread, every worker would write {sink.name}. Put {{worker}} in the "
                "path for one file each, or save after the spread for a single file."
            )
        #: Whether bytes that are written can't be taken back.
        self.streaming = not self.path or is_stream(self.path)
        self._compression = extensions(self.path)[1]
        self._stack, self._made = ExitStack(), list[Path]()
        if not self.streaming and not self._outbox:
            self.replaces = Path(self.path).resolve()
            context.claim(self.replaces)

    def share(self, folder: Folder, name: str) -> None:
        """Stage in a folder that others use too: one each would hold a descriptor each."""
        self._shared = folder.path / name

    def _part(self, index: int) -> str:
        return self._pattern.replace("{worker}", str(index))

    @abstractmethod
    def put(self, batch: Batch, encoded: Any) -> None:
        """Write rows to `self.file`. `self.rows` counts those before them."""

    def put_bytes(self, data: bytes) -> None:
        """Write a block's bytes."""
        if self.streaming:  # the user's own stream may take only bytes
            self.file.write(data)
        else:
            write_in_slices(self.file, data)

    def end(self) -> None:
        """Write what comes after the rows."""

    def open(self) -> None:
        if self._outbox:
            self._stage_in(None)
        elif self.replaces is None:
            self._attach(self._stream())
        else:
            self._stage(self.replaces)

    def _stream(self) -> IO[bytes]:
        if self.path not in ("", "-"):
            return self._stack.enter_context(open(self.path, "ab"))
        stream: Any = sys.stdout if self.path else self._sink.target
        if not isinstance(stream, io.TextIOBase):
            return stream  # type: ignore[no-any-return]
        stream.flush()
        return getattr(stream, "buffer", None) or _AsText(stream)  # type: ignore[return-value]

    def _stage(self, final: Path) -> None:
        if final.is_dir() or (final.exists() and not os.access(final, os.W_OK)):
            raise SinkError(
                f"{self.path} is {'a folder' if final.is_dir() else 'read-only'}. "
                "Choose another path."
            )
        self._made = [parent for parent in final.parents if not parent.exists()]
        final.parent.mkdir(parents=True, exist_ok=True)
        self._stage_in(final.parent)

    def _stage_in(self, parent: Path | None) -> None:
        shared = self._shared
        if shared is None or (parent and parent.stat().st_dev != shared.parent.stat().st_dev):
            self._folder = self._context.folder(parent)
            shared = self._folder.path / "new"
        #: The file that `commit` publishes.
        self.staged = shared
        self._attach(self._stack.enter_context(self.staged.open("wb")))

    def _attach(self, file: IO[bytes]) -> None:
        self._raw = self.file = file
        if self._compression:
            self.file = self._stack.enter_context(through(file, self._compression, "wb"))

    @contextmanager
    def rewriting(self) -> Iterator[Callable[[int], bytes]]:
        """Start the staged file again. Gives a function that reads what it held."""
        self._stack.close()
        old = self.staged.rename(f"{self.staged}.old")
        self._attach(self._stack.enter_context(self.staged.open("wb")))
        with old.open("rb") as raw:
            yield (through(raw, self._compression, "rb") if self._compression else raw).read

    def write(self, batch: Batch, encoded: Any) -> None:
        self.put(batch, encoded)
        self.rows += len(batch)
        if self.streaming:
            self._raw.flush()

    def finish(self) -> list[Row]:
        self.end()
        self._raw.flush()
        self._stack.close()
        file = self._sink.name if self.streaming else StagedPath(self.staged, self.path)
        return [{"file": file, "filename": filename(str(file)), "rows": self.rows}]

    def commit(self) -> None:
        if not self.streaming and os.path.exists(f"{self.staged}.withdrawn"):
            return self.abort()
        if self._outbox:
            self._outbox.publish(self.staged)
        if self.replaces is None:
            return
        with suppress(FileNotFoundError):
            old = self.replaces.stat()
            for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(PermissionError):
                    os.chown(self.staged, *owner)
            self.staged.chmod(old.st_mode & 0o7777)
        self.staged.replace(self.replaces)
        if self._folder:
            self._folder.remove()
        if "{worker}" in self._pattern and self._seat.index + 1 == self._seat.count:
            # An earlier run with more workers left these, and a glob would read them too.
            stale = map(self._part, itertools.count(self._seat.count))
            for path in itertools.takewhile(os.path.isfile, stale):
                os.remove(path)

    def abort(self) -> None:
        with suppress(OSError):
            self._stack.close()
        if self._folder:
            self._folder.remove()
        for folder in self._made:
            with suppress(OSError):
                folder.rmdir()


class _AsText:
    """Writes bytes to a stream that takes only text, as a notebook's does."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.flush = stream, stream.flush
        self._decode = codecs.getincrementaldecoder("utf-8")().decode

    def write(self, data: bytes) -> None:
        self._stream.write(self._decode(data))


def each_row_blamed(batch: Batch, encode: Callable[[Batch], Any]) -> Any:
    """`encode(batch)`. If it fails, the error names the row that can't be written."""
    try:
        return encode(batch)
    except Exception as error:
        if len(batch) == 1:
            place = f"{batch.origin.source[0]}, line {batch.origin.line[0]}"
            raise SinkError(
                f"{place}: the row can't be written ({error}). Convert or remove the value."
            ) from error
        middle = len(batch) // 2
        for half in (batch.slice(0, middle), batch.slice(middle, len(batch))):
            each_row_blamed(half, encode)
        raise
