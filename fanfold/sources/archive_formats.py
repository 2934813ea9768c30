"""The files in a zip, tar or 7z archive, by each format's library."""

from __future__ import annotations

import datetime as dt
import io
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from fanfold.engine.compression import compression_of, through
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, need
from fanfold.sources.expansion import check_expansion, most_bytes

CHUNK = 1 << 20
_REMEDY = "If you trust it, raise max_size=."


class Entry(NamedTuple):
    """A file in an archive."""

    path: str
    size: int
    modified: dt.datetime | None
    read: Callable[[int], bytes]  #: good until the next entry is asked for


class Unpacker:
    """Reads one archive, which may expand to `limit` bytes, or by default as its size allows."""

    def __init__(
        self, name: str, wanted: Callable[[str], bool], password: str | None, limit: int | None
    ) -> None:
        self._name, self._wanted, self._password, self._limit = name, wanted, password, limit

    def entries(self, file: IO[bytes], context: Context) -> Iterator[Entry]:
        """The wanted files, in order."""
        self._limit = self._limit or most_bytes(file.seek(0, io.SEEK_END))
        file.seek(0)
        head = file.read(16)
        file.seek(0)
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return self._zip(file)
        if head.startswith(b"7z\xbc\xaf"):
            return self._seven(file, context)
        packing = compression_of(head)
        return self._tar(through(file, packing, "rb") if packing else file)

    def _check(self, size: int) -> None:
        check_expansion(self._name, size, self._limit or 0, _REMEDY)

    def _locked(self) -> SourceError:
        if self._password is None:
            return SourceError(f"{self._name} is encrypted. Give its password=.")
        return SourceError(f"The password for {self._name} is wrong, or the file is damaged.")

    def _zip(self, file: IO[bytes]) -> Iterator[Entry]:
        with zipfile.ZipFile(file) as archive:
            members = [
                (info, path)
                for info in archive.infolist()
                if not (path := info.filename.replace("\\", "/")).endswith("/")
                and not stat.S_ISLNK(info.external_attr >> 16)
                and self._wanted(path)
            ]
            self._check(
                sum(info.file_size for info, _ in members)
            )  # zipfile reads no more than this
            for info, path in members:
                modified = None
                with suppress(ValueError):
                    modified = dt.datetime(*info.date_time)
                try:
                    member = archive.open(info, pwd=(self._password or "").encode())
                except NotImplementedError:
                    raise SourceError(
                        f"{self._name} uses AES or a compression that Python's zipfile can't read. "
                        "Pack it as 7z, or as a plain zip."
                    ) from None
                except RuntimeError:
                    raise self._locked() from None
                with member:
                    read = partial(self._unlocked, member) if info.flag_bits & 1 else member.read
                    yield Entry(path, info.file_size, modified, read)
                    read(1)  # or the checksum of a member that is said to be empty goes untested

    def _unlocked(self, member: IO[bytes], size: int) -> bytes:
        """One wrong password in 256 passes zip's own test, and gives noise."""
        try:
            return member.read(size)
        except zipfile.BadZipFile, zlib.error:
            raise self._locked() from None

    def _tar(self, file: IO[bytes]) -> Iterator[Entry]:
        watched: Any = _Watched(file, self._check)
        size, earlier = 0, dict[str, tarfile.TarInfo]()
        with tarfile.open(fileobj=watched, mode="r:") as archive:
            for info in archive:
                # To follow a hard link, tarfile itself would first read on to the end.
                target = earlier[posixpath.normpath(info.linkname)] if info.islnk() else info
                earlier[posixpath.normpath(info.name)] = target
                path = info.name.removeprefix("./")
                wanted = target.isfile() and self._wanted(path)
                self._check(size := size + (target if wanted else info).size)
                if wanted:
                    member: Any = archive.extractfile(target)
                    modified = dt.datetime.fromtimestamp(info.mtime)
                    yield Entry(path, target.size, modified, member.read)
        if not watched.at_end_mark:  # tarfile takes a cut or damaged header for the end
            raise EOFError("its end mark is missing")
        # The mark is two empty blocks. What follows is read for the compression's checksum too.
        rest = iter(partial(watched.read, CHUNK), b"")
        if any(watched.read(tarfile.BLOCKSIZE)) or any(b"ustar" in piece for piece in rest):
            raise ValueError("there is more after its end mark")

    def _seven(self, file: IO[bytes], context: Context) -> Iterator[Entry]:
        """Members are packed as one stream, so all wanted ones are unpacked end to end first."""
        py7zr = need("py7zr", "archive")
        with TemporaryFile(dir=context.settings.temp_dir) as spool:
            try:
                with py7zr.SevenZipFile(file, password=self._password) as archive:
                    every = [each for each in archive.files if not each.is_directory]
                    self._check(sum(each.uncompressed for each in every))
                    names = {f.filename for f in every if f.is_file and self._wanted(f.filename)}
                    archive.extract(targets=names, factory=_Appender(spool, context))
            except Exception as error:
                if isinstance(error, SourceError | OSError):
                    raise
                if self._password or isinstance(error, py7zr.PasswordRequired):
                    raise self._locked() from None
                raise
            spool.seek(0)
            for each in every:
                if each.filename in names:
                    stamp = each.lastwritetime
                    date = dt.datetime.fromtimestamp(stamp.totimestamp()) if stamp else None
                    yield Entry(each.filename, each.uncompressed, date, spool.read)


class _Watched:
    """A tar stream that holds to the limit, and knows whether it has just read the end mark."""

    def __init__(self, file: IO[bytes], check: Callable[[int], None]) -> None:
        self._file, self._check, self.seek, self.tell = file, check, file.seek, file.tell
        self.at_end_mark = False

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        self._check(max(self.tell(), size if size > CHUNK else 0))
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
