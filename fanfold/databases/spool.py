"""A queue on disk, for rows that can't wait in the database."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any

from fanfold.engine.context import Context


class Spool:
    """Put everything first, then iterate once. The file is private, and goes with the run."""

    def __init__(self, context: Context) -> None:
        self._file = context.cleanup.enter_context((context.folder().path / "rows").open("w+b"))
        self._count = 0

    def put(self, item: object) -> None:
        """Add an item that pickles."""
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))
