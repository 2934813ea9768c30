"""Files on an SSH server."""

from __future__ import annotations

import posixpath
import stat
from collections.abc import Generator, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self
from urllib.parse import unquote, urlsplit

from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, SourceError, UsageError
from fanfold.remote.base import RemoteFile, as_file, pieces, spare_beside, undoing
from fanfold.remote.login import Login
from fanfold.remote.urls import shown

if TYPE_CHECKING:
    from paramiko import SFTPAttributes, SFTPClient, SFTPFile

_REQUEST = 1 << 15  # the most bytes that every server sends at once
_WINDOW = 256 * _REQUEST  # asked for ahead: paramiko's own prefetch would hold the whole file


class SftpFile(RemoteFile):
    """A path that is not absolute starts in the user's home."""

    def __init__(self, login: Login, path: str, about: SFTPAttributes | None = None) -> None:
        self._login, self.path = login, path
        self.name = login.name + (path if path.startswith("/") else f"/~/{path}")
        self.size, self.mtime = (about.st_size, about.st_mtime) if about else (None, None)

    @classmethod
    def at(cls, url: str) -> Self:
        try:
            parts = urlsplit(url.replace("?", "%3F"), allow_fragments=False)
            user, password = (part and unquote(part) for part in (parts.username, parts.password))
            login = Login(parts.hostname or "", parts.port or 22, user, password)
        except ValueError:
            login = None
        if login is None or not login.host:
            raise UsageError(
                f"{shown(url)} is no SFTP URL. Give one such as sftp://user@host/path."
            )
        return cls(login, unquote(parts.path).removeprefix("/~/"))

    def find(self, context: Context, *, literal: bool = False) -> list[SftpFile]:
        self._login.keep_for(context)
        with self._login.sftp(f"read {self.name}") as sftp:
            about = _stat(sftp, self.path)
            if about is None:
                paths = [] if literal else _glob(sftp, self.path)
            elif stat.S_ISDIR(about.st_mode or 0):
                paths = list(_listed(sftp, self.path, "*"))
            else:
                paths = [(self.path, about)]
        files = [SftpFile(self._login, p, a) for p, a in paths if not stat.S_ISDIR(a.st_mode or 0)]
        if not files:
            raise SourceError(f"No file matches {self.name}.")
        return sorted(files, key=str)

    def open(self) -> IO[bytes]:
        return as_file(self._download())

    def _download(self) -> Generator[bytes]:
        with self._login.sftp(f"read {self.name}") as sftp, sftp.open(self.path, "rb") as file:
            _quieten(file)
            size = file.stat().st_size
            if size is None:
                raise OSError("the server does not tell the file's size")
            for start in range(0, size, _WINDOW):
                stop = min(size, start + _WINDOW)
                asked = [(at, min(_REQUEST, stop - at)) for at in range(start, stop, _REQUEST)]
                data = b"".join(file.readv(asked))
                if len(data) < stop - start:  # paramiko takes some failures for the file's end
                    raise OSError("the connection was cut, or the file shrank while it was read")
                yield data

    def upload(self, local: Path, context: Context) -> None:
        self._login.keep_for(context)
        spare = spare_beside(self.path)
        with self._login.sftp(f"write {self.name}", SinkError) as sftp, local.open("rb") as source:
            _make_folder(sftp, posixpath.dirname(self.path))
            old = _stat(sftp, self.path)
            with undoing(lambda: sftp.remove(spare)):
                with sftp.open(spare, "wb") as file:
                    if old is not None and old.st_mode is not None:
                        with suppress(OSError):  # some servers have no modes
                            file.chmod(stat.S_IMODE(old.st_mode))
                    _send(source, file, context)
                if sftp.stat(spare).st_size != local.stat().st_size:
                    raise OSError("the server kept only a part. Its disk may be full")
                # SFTP's own rename replaces no file, and not every server has OpenSSH's.
                (sftp.rename if old is None else sftp.posix_rename)(spare, self.path)

    def remove(self) -> bool:
        with self._login.sftp(f"remove {self.name}", SinkError) as sftp:
            if there := _stat(sftp, self.path) is not None:
                sftp.remove(self.path)
            return there


def _send(source: IO[bytes], file: SFTPFile, context: Context) -> None:
    """Of writes sent ahead, paramiko hears the failures only in a later write that waits."""
    file.set_pipelined()
    last = b""
    for piece in pieces(source, context.check):
        file.write(last + piece[:-1])
        last = piece[-1:]
    file.set_pipelined(False)
    file.write(last)


def _quieten(file: Any) -> None:
    """paramiko asks ahead on a thread, which would print a traceback when the connection is cut."""
    ask: Any = getattr(file, "_prefetch_thread", None)

    def quietly(*arguments: Any) -> None:
        with suppress(Exception):  # the reader meets the same failure, and reports it
            ask(*arguments)

    file._prefetch_thread = quietly


def _stat(sftp: SFTPClient, path: str) -> SFTPAttributes | None:
    try:
        return sftp.stat(path or ".")
    except FileNotFoundError:
        return None


def _listed(sftp: SFTPClient, folder: str, pattern: str) -> Iterator[tuple[str, SFTPAttributes]]:
    """A folder's entries that match, with links followed. As in a shell, * skips hidden ones."""
    for entry in sftp.listdir_attr(folder or "."):
        name = entry.filename
        if fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith(".")):
            path = posixpath.join(folder, posixpath.basename(name))
            if about := _stat(sftp, path) if stat.S_ISLNK(entry.st_mode or 0) else entry:
                yield path, about


def _glob(sftp: SFTPClient, pattern: str) -> list[tuple[str, SFTPAttributes]]:
    if not any(sign in pattern for sign in "*?["):
        return [(pattern, about)] if (about := _stat(sftp, pattern)) else []
    parent, name = posixpath.split(pattern)
    if "**" in name:
        raise UsageError("SFTP paths don't take **. Give a * for each level, as in in/*/*.csv.")
    folders = [path for path, about in _glob(sftp, parent) if stat.S_ISDIR(about.st_mode or 0)]
    return [found for folder in folders for found in _listed(sftp, folder, name or "*")]


def _make_folder(sftp: SFTPClient, folder: str) -> None:
    if folder.strip("/") and _stat(sftp, folder) is None:
        _make_folder(sftp, posixpath.dirname(folder))
        try:
            sftp.mkdir(folder)
        except OSError:
            if _stat(sftp, folder) is None:  # else another worker has just made it
                raise
