"""The source of file rows from zip, tar and 7z archives. No member's name reaches the disk."""

from __future__ import annotations

import io
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import IO

from fanfold.engine.batch import Row
from fanfold.engine.bundle import in_runs
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, check_count
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources.archive_formats import CHUNK, Entry, Unpacker
from fanfold.sources.files import FILE_ROW, Pattern, file_row, is_hidden, matches
from fanfold.sources.inputs import Input, Inputs, seekable, undamaged
from fanfold.sources.records import ready

_KIND = "a zip, tar or 7z archive"
_SMALL = 4 << 20  # a member up to this size travels in its row


@dataclass(frozen=True, repr=False)
class Member:
    """A file in an archive. A large one waits in the run's private folder."""

    name: str
    size: int
    content: bytes | Path

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return repr(self.name)

    def open(self) -> IO[bytes]:
        """A new binary file, at its start."""
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        if not self.content.exists():
            raise SourceError(
                f"{self.name} is too large to keep after its run. Read it in the same pipeline, "
                "as in ff.archive(...).exchange(ff.read)."
            )
        return self.content.open("rb")


class ArchiveSource(Source):
    """See `fanfold.archive`."""

    kind = "archive"

    def __init__(
        self, inputs: Inputs, pattern: Pattern | None, password: str | None, max_size: int | None
    ) -> None:
        check_count("max_size", max_size)
        self._inputs, self._pattern, self._password = inputs, pattern, password
        self._max_size, self.name = max_size, inputs.name
        self.parts = inputs.parts

    def schema(self, context: Context) -> Schema:
        return FILE_ROW

    def open(self, context: Context) -> Reading:
        return Reading(self._blocks(self._inputs.find(context), context), FILE_ROW)

    def _wanted(self, path: str) -> bool:
        hidden = any(is_hidden(part, self._pattern) for part in path.split("/"))
        return not hidden and matches(self._pattern, path)

    def _blocks(self, inputs: list[Input], context: Context) -> Generator[Block]:
        spill, numbers = cache(context.folder), map(str, count())
        for input_ in inputs:
            rows, line = self._rows(input_, lambda: spill().path / next(numbers), context), 1
            with closing(in_runs(rows, _weigh, lambda: context.pace.size)) as runs:
                for run in runs:
                    parsed = Parsed(run, range(line, line := line + len(run)))
                    yield ready(input_.name, parsed, sum(map(_weigh, run)))
            if line == 1:
                note = f"{input_.name}: no file was found"
                yield ready(input_.name, Parsed([], ()), 0, notes=[note])

    def _rows(
        self, input_: Input, new_path: Callable[[], Path], context: Context
    ) -> Generator[Row]:
        unpacker = Unpacker(input_.name, self._wanted, self._password, self._max_size)
        with undamaged(input_.name, _KIND), seekable(input_, context, unpack=False) as file:
            for entry in unpacker.entries(file, context):
                content: bytes | Path
                if entry.size <= _SMALL:
                    content = b"".join(_pieces(entry, context))
                else:
                    with (content := new_path()).open("wb") as copy:
                        copy.writelines(_pieces(entry, context))
                member = Member(f"{input_.name}/{entry.path}", entry.size, content)
                yield file_row(member, entry.path.rpartition("/")[2], entry.size, entry.modified)


def _weigh(row: Row) -> int:
    return int(row["size"]) + 512


def _pieces(entry: Entry, context: Context) -> Iterator[bytes]:
    left = entry.size
    while left:
        context.check()
        if not (data := entry.read(min(left, CHUNK))):
            raise EOFError(f"{entry.path} ends early")
        left -= len(data)
        yield data
