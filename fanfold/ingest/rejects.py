"""One file for the failed rows of all the files that a command loads."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import fanfold as ff
from fanfold import formats
from fanfold.engine.batch import Row
from fanfold.engine.errors import UsageError
from fanfold.remote.urls import is_table
from fanfold.sinks.output import is_stream


class Rejects:
    """The sink of each file's run. The rows wait in `spool`, an empty temporary file."""

    def __init__(
        self, path: str | os.PathLike[str], files: Sequence[Path], spool: IO[bytes]
    ) -> None:
        self._path, self._spool = os.fspath(path), spool
        if is_table(self._path):
            raise UsageError("--rejects takes a file, as a failed load leaves no trace in a table.")
        if os.path.realpath(path) in map(os.path.realpath, files):
            raise UsageError(f"--rejects {path} is among the files to load. Give another path.")
        formats.destination(self._path)
        self._stream = is_stream(self._path)
        self._parts, self._published = 0, -1

    def write_rows(self, rows: list[Row]) -> None:
        """Keep failed rows."""
        self._spool.seek(0, os.SEEK_END)
        pickle.dump(rows, self._spool)
        self._parts += 1

    def publish(self) -> None:
        """Write all rows so far, unless they are written. A stream gets only the new ones."""
        if self._parts > self._published:
            ff.rows(self._rows).save(self._path).go(progress=False)
            self._published = self._parts
            if self._stream:
                self._spool.truncate(0)
                self._parts = self._published = 0

    def _rows(self) -> Iterator[Row]:
        self._spool.seek(0)
        for _ in range(self._parts):
            yield from pickle.load(self._spool)
