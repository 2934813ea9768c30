"""A place of one's own in a user's open file, which two sources of one run may be reading."""

from __future__ import annotations

import io
import threading
from typing import IO

from fanfold.sources.reader import Reader

_turn = threading.RLock()


class Cursor(Reader):
    """Reads a file that can seek. Closing it leaves the file open."""

    def __init__(self, file: IO[bytes], position: int) -> None:
        self._file, self._position = file, position

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _turn:
            self._file.seek(self._position)
            self._file.seek(offset, whence)
            self._position = self._file.tell()
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        with _turn:
            if self._file.tell() != self._position:
                self._file.seek(self._position)
            data = self._file.read(-1 if size is None else size)
        self._position += len(data)
        return data
