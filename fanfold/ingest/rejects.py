"""One file for the failed rows of all the files that a command loads."""

from __future__ import annotations

import filecmp
import logging
import os
import pickle
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import fanfold as ff
from fanfold import formats
from fanfold.engine.batch import Row
from fanfold.engine.errors import Error, SinkError, UsageError, blame
from fanfold.engine.schema import fold
from fanfold.remote.urls import is_table
from fanfold.sinks.output import is_stream


class Rejects:
    """The sink of each file's run. The rows wait in `spool`, an empty temporary file."""

    def __init__(
        self, path: str | os.PathLike[str], files: Sequence[Path], spool: IO[bytes]
    ) -> None:
        self._path, self._spool = os.path.expanduser(path), spool
        if is_table(self._path):
            raise UsageError("--rejects takes a file, as a failed load leaves no trace in a table.")
        if os.path.realpath(self._path) in map(os.path.realpath, files):
            raise UsageError(f"--rejects {path} is among the files to load. Give another path.")
        formats.destination(self._path)
        self._stream = is_stream(self._path)
        self._published = self._saved = -1  # the spool's bytes in the file, and with `_parts` too
        self._parts: list[Path] = []
        self._spellings: dict[str, str] = {}
        self._ours: tuple[int, int] | None = None  # the stamp of the file as it was last written
        self._copies: list[Path] = []

    def write_rows(self, rows: list[Row]) -> None:
        """Keep failed rows."""
        self._spool.seek(0, os.SEEK_END)
        pickle.dump(list(map(self._respelt, rows)), self._spool)

    def _respelt(self, row: Row) -> Row:
        """With `id` in one file and `ID` in the next, a load of the mended rows would miss one."""
        same = {self._spellings.setdefault(fold(name), name): cell for name, cell in row.items()}
        return same if len(same) == len(row) else row

    def publish(self) -> None:
        """Put all rows so far on disk. A stream gets only the new ones.

        To rewrite the file each time would be quadratic. So, until the rows have doubled, the new
        ones wait in files beside it, where a kill leaves them to be found.
        """
        end = self._spool.seek(0, os.SEEK_END)
        if end > self._saved and self._ours and end < 2 * self._published:
            part = _beside(Path(self._path), f"-part{len(self._parts) + 1}")
            with blame(SinkError, f"Could not write {part}"):
                part.touch(os.stat(self._path).st_mode & 0o777)
            self._parts.append(part)
            self._write(part, self._saved, end)
        elif end > self._saved:
            self._rewrite(end)
        self._saved = self._spool.truncate(0) if self._stream else end

    def _rewrite(self, end: int) -> None:
        self._keep_earlier()
        self._write(self._path, 0, end)
        self._published, self._ours = end, self._stamp()
        while self._parts:
            self._parts.pop().unlink(missing_ok=True)

    def _write(self, path: str | Path, start: int, end: int) -> None:
        def rows() -> Iterator[Row]:
            self._spool.seek(start)
            while self._spool.tell() < end:
                yield from pickle.load(self._spool)

        ff.rows(rows).save(path).go(progress=False)

    def _stamp(self) -> tuple[int, int] | None:
        if self._stream or not os.path.isfile(self._path):
            return None
        status = os.stat(self._path)
        return status.st_ino, status.st_mtime_ns

    def _keep_earlier(self) -> None:
        """Copy another command's rows: their files are now skipped, so they would not come back."""
        path = Path(self._path)
        if self._stamp() in (None, self._ours) or not _has_rows(path):
            return
        copy = _beside(path, time.strftime("-%Y%m%d-%H%M%S", time.localtime(path.stat().st_mtime)))
        with blame(SinkError, f"Could not keep the earlier rows of {path} in {copy}"):
            shutil.copy2(path, copy)
        self._copies.append(copy)

    def close(self) -> None:
        """Complete the file. Tell of the copies, and remove those that it repeats."""
        if self._parts:
            self._rewrite(self._saved)
        for copy in self._copies:
            if self._stamp() and filecmp.cmp(copy, self._path, shallow=False):
                copy.unlink()
            else:
                message = "The earlier failed rows of %s are now in %s"
                logging.getLogger("fanfold").warning(message, self._path, copy)


def _beside(path: Path, ending: str) -> Path:
    """A free name for a file of the same format."""
    stem, dot, extension = path.name.partition(".")
    while (other := path.with_name(stem + ending + dot + extension)).exists():
        ending += "_"
    return other


def _has_rows(path: Path) -> bool:
    try:
        return bool(path.stat().st_size and ff.read(path).head(1))
    except Error:  # as for a format that is only written
        return True
