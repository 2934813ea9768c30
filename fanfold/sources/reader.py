"""The base of our own readable files."""

from __future__ import annotations

import io
from typing import Any


class Reader(io.RawIOBase):
    """A subclass defines `read`. Some libraries call `readinto`, which this makes of it."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)
