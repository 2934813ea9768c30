"""URLs as the paths of file sources and sinks. The libraries load only when one is used."""

from __future__ import annotations

import itertools
import os
import pkgutil
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from fanfold.engine.errors import UsageError

if TYPE_CHECKING:
    from fanfold.engine.context import Context
    from fanfold.remote.base import RemoteFile

_URL = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_CLASSES = {
    "http": "web:WebFile",
    "https": "web:WebFile",
    # Not fsspec's, which trusts any host key.
    "sftp": "sftp:SftpFile",
    "ssh": "sftp:SftpFile",
}


def is_url(location: object) -> TypeGuard[str]:
    """Whether a source's or a sink's location is a URL."""
    return isinstance(location, str) and _URL.match(location) is not None


def is_table(location: object) -> TypeGuard[str]:
    """Whether a location names a database's table, not a file."""
    return is_url(location) and bool(re.match(r"(sqlite|postgres(ql)?)[+:]", location))


def shown(location: str) -> str:
    """A URL without its login and query, which may be secret. Any other text stays as it is.

    >>> shown("https://ann:secret@host/in/a.csv?signature=s1")
    'https://host/in/a.csv'
    """
    if not is_url(location):
        return location
    scheme, _, rest = location.partition("://")
    # A password may hold any sign, but a port is a number.
    rest = re.sub(r"^[^/?#]*@|^[^/?#:\[]*:(?!\d*(?:[/?#]|$)).*@", "", rest)
    # Elsewhere, a ? with no = after it is a glob's.
    query = r"[?#].*" if scheme.lower() in ("http", "https") else r"\?[^/]*=.*"
    return f"{scheme}://{re.sub(query, '', rest, flags=re.DOTALL)}"


def check_local(option: str, location: object, remedy: str = "") -> None:
    """Refuse a URL where only a path will do, before another message shows its login."""
    if is_url(location):
        raise UsageError(
            f"{option} takes a path on this machine, not {shown(location)}. {remedy}".rstrip()
        )


def _is_decoded(location: str) -> bool:
    """Whether %2F in this location's path stands for a slash. A store takes its keys as typed."""
    return is_url(location) and location.partition("://")[0].lower() in _CLASSES


def spelled(name: str, location: str) -> str:
    """A file's name as it must stand in `location` to mean just that name.

    >>> spelled("a%2Fb?.csv", "sftp://host/in")
    'a%252Fb%3F.csv'
    """
    if not _is_decoded(location):
        return name
    return re.sub(r"[\x00-\x1f\x7f%?#{}]", lambda sign: f"%{ord(sign[0]):02X}", name)


def filename(location: str) -> str:
    """The last part of a path or URL, as the file is named in its folder."""
    path = shown(location)
    if _is_decoded(location):
        from urllib.parse import unquote

        path = unquote(path)
    return os.path.basename(path)


def inside(folder: str, name: str) -> str:
    """The path or URL of a file in a folder. A signed query stays at the end.

    >>> inside("https://host/in?signature=s1", "a.csv")
    'https://host/in/a.csv?signature=s1'
    """
    path, mark, query = folder.partition("?") if is_url(folder) else (folder, "", "")
    return os.path.join(path, spelled(name, folder)) + mark + query


def remote(url: str) -> RemoteFile:
    """The file at a URL. Nothing connects yet."""
    name = _CLASSES.get(url.partition("://")[0].lower(), "store:StoreFile")
    file: RemoteFile = pkgutil.resolve_name(f"fanfold.remote.{name}").at(url)
    return file


class Outbox:
    """Publishes a sink's staged file at a URL, in which {worker} is the worker's number."""

    def __init__(self, pattern: str, context: Context) -> None:
        self._pattern, self._context, seat = pattern, context, context.seat
        self._index, self._count = (seat.index, seat.count) if seat else (0, 1)
        self._file = self._part(self._index)
        context.claim(Path(self._file.name))
        url = pattern.replace("{worker}", str(self._index))
        context.shared[Outbox, shown(url)] = url

    @staticmethod
    def whole(name: str, context: Context) -> str | None:
        """The URL, with its login, that a sink of this process shows as `name`."""
        url: str | None = context.shared.get((Outbox, name))
        return url

    def _part(self, index: int) -> RemoteFile:
        return remote(self._pattern.replace("{worker}", str(index)))

    def publish(self, staged: Path) -> None:
        """Upload, and remove the parts that an earlier run with more workers left."""
        self._file.upload(staged, self._context)
        if "{worker}" in self._pattern and self._index + 1 == self._count:
            for index in itertools.count(self._count):
                if not self._part(index).remove():
                    break
