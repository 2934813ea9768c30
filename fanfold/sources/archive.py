"""The source of file rows from zip, tar and 7z archives. No member's name reaches the disk."""

from __future__ import annotations

import datetime as dt
import io
import stat
import tarfile
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, check_count, need
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources.expansion import check_expansion, most_bytes
from fanfold.sources.files import FILE_ROW, Pattern, file_row, is_hidden, matches
from fanfold.sources.inputs import Input, Inputs, seekable, undamaged
from fanfold.sources.records import ready

_KIND = "a zip, tar or 7z archive"
_SMALL = 4 << 20  # a member up to this size travels in its row
_CHUNK = 1 << 20
_REMEDY = "If you trust it, raise max_size=."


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


class _Entry(NamedTuple):
    path: str
    size: int
    modified: dt.datetime | None
    read: Callable[[int], bytes]  #: good until the next entry is asked for


class ArchiveSource(Source):
    """See `fanfold.archive`."""

    kind = "archive"

    def __init__(
        self, inputs: Inputs, pattern: Pattern | None, password: str | None, max_size: int | None
    ) -> None:
        check_count("max_size", max_size)
        self._inputs, self._pattern, self._password = inputs, pattern, password
        self._max_size, self.name = max_size, inputs.name

    def schema(self, context: Context) -> Schema:
        return FILE_ROW

    def open(self, context: Context) -> Reading:
        return Reading(self._blocks(self._inputs.find(context), context), FILE_ROW)

    def _wanted(self, path: str) -> bool:
        hidden = any(is_hidden(part, self._pattern) for part in path.split("/"))
        return not hidden and matches(self._pattern, path)

    def _blocks(self, inputs: list[Input], context: Context) -> Generator[Block, None, None]:
        folder, count = None, 0
        for input_ in inputs:
            line = 0
            with undamaged(input_.name, _KIND):
                for line, entry in enumerate(self._entries(input_, context), 1):
                    content: bytes | Path
                    if entry.size <= _SMALL:
                        content = b"".join(_pieces(entry, context))
                    else:
                        folder, count = folder or context.folder(), count + 1
                        with (content := folder.path / str(count)).open("wb") as copy:
                            copy.writelines(_pieces(entry, context))
                    member = Member(f"{input_.name}/{entry.path}", entry.size, content)
                    name = entry.path.rpartition("/")[2]
                    row = file_row(member, name, entry.size, entry.modified)
                    yield ready(input_.name, Parsed([row], [line]), entry.size + 512)
            if not line:
                note = f"{input_.name}: no file was found"
                yield ready(input_.name, Parsed([], ()), 0, notes=[note])

    def _entries(self, input_: Input, context: Context) -> Iterator[_Entry]:
        with seekable(input_, context, unpack=False) as file:
            limit = self._max_size or most_bytes(file.seek(0, io.SEEK_END))
            check = partial(check_expansion, input_.name, limit=limit, remedy=_REMEDY)
            file.seek(0)
            head = file.read(16)
            file.seek(0)
            if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                yield from self._zip(input_.name, file, check)
            elif head.startswith(b"7z\xbc\xaf"):
                yield from self._seven(input_.name, file, check, context)
            else:
                from fanfold.engine.compression import compression_of, through

                packing = compression_of(head)
                yield from self._tar(through(file, packing, "rb") if packing else file, check)

    def _locked(self, name: str) -> SourceError:
        if self._password is None:
            return SourceError(f"{name} is encrypted. Give its password=.")
        return SourceError(f"The password for {name} is wrong, or the file is damaged.")

    def _zip(self, name: str, file: IO[bytes], check: Callable[[int], None]) -> Iterator[_Entry]:
        with zipfile.ZipFile(file) as archive:
            members = [
                (info, path)
                for info in archive.infolist()
                if not (path := info.filename.replace("\\", "/")).endswith("/")
                and not stat.S_ISLNK(info.external_attr >> 16)
                and self._wanted(path)
            ]
            check(sum(info.file_size for info, _ in members))  # zipfile reads no more than this
            for info, path in members:
                modified = None
                with suppress(ValueError):
                    modified = dt.datetime(*info.date_time)
                try:
                    member = archive.open(info, pwd=(self._password or "").encode())
                except NotImplementedError:
                    raise SourceError(
                        f"{name} uses AES or a compression that Python's zipfile can't read. "
                        "Pack it as 7z, or as a plain zip."
                    ) from None
                except RuntimeError:
                    raise self._locked(name) from None
                with member:
                    yield _Entry(path, info.file_size, modified, member.read)

    def _tar(self, file: IO[bytes], check: Callable[[int], None]) -> Iterator[_Entry]:
        watched: Any = _Watched(file, check)
        size = 0
        with tarfile.open(fileobj=watched, mode="r:") as archive:
            for info in archive:
                check(size := size + info.size)
                path = info.name.removeprefix("./")
                if (info.isfile() or info.islnk()) and self._wanted(path):
                    member: Any = archive.extractfile(info)
                    length = info.size if info.isfile() else member.raw.size
                    check(size := size + length - info.size)
                    yield _Entry(path, length, dt.datetime.fromtimestamp(info.mtime), member.read)
        if not watched.at_end_mark:  # tarfile takes a cut or damaged header for the end
            raise EOFError("its end mark is missing")
        while watched.read(_CHUNK):  # to the compression's checksum
            pass

    def _seven(
        self, name: str, file: IO[bytes], check: Callable[[int], None], context: Context
    ) -> Iterator[_Entry]:
        """Members are packed as one stream, so all wanted ones are unpacked end to end first."""
        py7zr = need("py7zr", "archive")
        raw: Any = getattr(file, "_file", file)  # py7zr asks for one of io's classes
        with TemporaryFile(dir=context.settings.temp_dir) as spool:
            try:
                with py7zr.SevenZipFile(raw, password=self._password) as archive:
                    every = [each for each in archive.files if not each.is_directory]
                    check(sum(each.uncompressed for each in every))
                    names = {f.filename for f in every if f.is_file and self._wanted(f.filename)}
                    archive.extract(targets=names, factory=_Appender(spool, context))
            except Exception as error:
                if isinstance(error, SourceError | OSError):
                    raise
                if self._password or isinstance(error, py7zr.PasswordRequired):
                    raise self._locked(name) from None
                raise
            spool.seek(0)
            for each in every:
                if each.filename in names:
                    stamp = each.lastwritetime
                    date = dt.datetime.fromtimestamp(stamp.totimestamp()) if stamp else None
                    yield _Entry(each.filename, each.uncompressed, date, spool.read)


def _pieces(entry: _Entry, context: Context) -> Iterator[bytes]:
    left = entry.size
    while left:
        context.check()
        if not (data := entry.read(min(left, _CHUNK))):
            raise EOFError(f"{entry.path} ends early")
        left -= len(data)
        yield data


class _Watched:
    """A tar stream that holds to the limit, and knows whether it has just read the end mark."""

    def __init__(self, file: IO[bytes], check: Callable[[int], None]) -> None:
        self._file, self._check, self.seek, self.tell = file, check, file.seek, file.tell
        self.at_end_mark = False

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        self._check(max(self.tell(), size if size > _CHUNK else 0))
        data = self._file.read(size)
        self.at_end_mark = data == bytes(tarfile.BLOCKSIZE)
        return data


class _Appender:
    """What py7zr writes every member to."""

    def __init__(self, file: IO[bytes], context: Context) -> None:
        self._file, self._context = file, context

    def create(self, filename: str) -> _Appender:
        return self

    def write(self, data: bytes) -> int:
        self._context.check()
        return self._file.write(data)

    def _ignore(self, *_: int) -> int:
        return 0

    seek = flush = close = size = _ignore
