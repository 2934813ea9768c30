"""Rows that wait in private files, for steps that see the last row before they give one."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.bulk import write_in_slices
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import Error, UsageError, WorkerError, summary
from fanfold.engine.lazy import pl

MEMORY = 192 << 20  #: the bytes of rows that one step holds before it spills
_SAMPLE = 16  # Python objects of a column that are measured


class Spool[T]:
    """Items in a file, to be read back after the last. It goes when all are read in order."""

    def __init__(self, step: str, context: Context, cleanup: ExitStack) -> None:
        self._step, self._context, self._cleanup = step, context, cleanup
        self._file: IO[bytes] | None = None
        self._places: list[tuple[int, list[int]]] = []  # each item's offset, and its parts' sizes

    def append(self, item: T) -> None:
        """Write one item."""
        from fanfold.engine.shipping import dumps

        self._context.check()
        with self._explained():
            parts = dumps(item)
            self._file = file = self._file or self._open()
            self._places.append((file.tell(), [write_in_slices(file, part) for part in parts]))
            file.flush()

    def count(self) -> int:
        """How many items have been written."""
        return len(self._places)

    def __getitem__(self, index: int) -> T:
        from fanfold.engine.shipping import loads

        offset, sizes = self._places[index]
        assert self._file is not None
        self._context.check()
        with self._explained():
            self._file.seek(offset)
            item: T = loads([self._file.read(size) for size in sizes])
        return item

    def __iter__(self) -> Iterator[T]:
        with closing(self):
            yield from map(self.__getitem__, range(self.count()))

    def close(self) -> None:
        """Let the file go."""
        if self._file is not None:
            self._file.close()

    def _open(self) -> IO[bytes]:
        import tempfile

        # Only this user may read it, and it has no name: not even a kill leaves it behind.
        file = tempfile.TemporaryFile(dir=self._context.settings.temp_dir)  # noqa: SIM115

        @self._cleanup.callback
        def close() -> None:
            with suppress(OSError):  # a full disk, which has been reported
                file.close()

        return file

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            import tempfile

            folder = self._context.settings.temp_dir or tempfile.gettempdir()
            raise Error(
                f"{self._step} could not keep its rows in {folder}: {summary(error)}. "
                "Make room there, or name another folder with go(temp_dir=...)."
            ) from error
        except WorkerError as error:
            raise UsageError(
                f"{self._step} has too many rows for memory, and a value in them can't go to disk "
                f"({summary(error.__cause__ or error)}). Add that value after this step."
            ) from error


def weigh(batch: Batch) -> int:
    """About the bytes of memory that a batch takes."""
    data, original = batch.data, batch.origin.original
    size = sum(map(weigh_column, data.values())) if isinstance(data, dict) else weigh_column(data)
    return size + 16 * len(batch) + (0 if original is None else weigh(original))


def weigh_column(column: Column) -> int:
    """About the bytes of memory that a column takes."""
    if cols.is_series(column):  # Polars leaves out the 16 bytes that point to each text
        return int(column.estimated_size()) + 16 * len(column) * (column.dtype == pl.String)
    if isinstance(column, Repeat) or not len(column):
        return 8 * len(column)
    sample = column[:: -(-len(column) // _SAMPLE)]
    return (8 + sum(map(_size, sample)) // len(sample)) * len(column)


def _size(value: Any, depth: int = 4) -> int:
    inner = value.values() if isinstance(value, dict) else value
    nested = depth and isinstance(value, dict | list | tuple | set)
    return sys.getsizeof(value) + (sum(_size(item, depth - 1) for item in inner) if nested else 0)
