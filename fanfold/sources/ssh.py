"""The source that lists files on an SSH server."""

from __future__ import annotations

import datetime as dt
import os
import posixpath
from collections.abc import Sequence

from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.schema import Schema
from fanfold.engine.source import Reading, Source
from fanfold.remote.login import Login
from fanfold.remote.sftp import SftpFile
from fanfold.sources.files import FILE_ROW, file_row
from fanfold.sources.rows import RowsSource


class SshSource(Source):
    """See `fanfold.ssh`."""

    kind = "ssh"

    def __init__(self, login: Login, paths: str | Sequence[str]) -> None:
        if any(sign in login.host for sign in "@/") or login.host.count(":") == 1:
            raise UsageError("ff.ssh takes a host's bare name. Give user= and port= beside it.")
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        if not given:
            raise UsageError('ff.ssh needs a path, as in "outbox/*.csv".')
        self._wanted = [SftpFile(login, os.fspath(path).removeprefix("~/")) for path in given]
        self.name = login.name

    def schema(self, context: Context) -> Schema:
        return FILE_ROW

    def open(self, context: Context) -> Reading:
        files = {file.path: file for wanted in self._wanted for file in wanted.find(context)}
        listing = RowsSource(
            [
                file_row(file, posixpath.basename(path), file.size or 0, _moment(file.mtime))
                for path, file in files.items()
            ]
        )
        listing.name = self.name
        return listing.open(context)


def _moment(seconds: float | None) -> dt.datetime | None:
    return None if seconds is None else dt.datetime.fromtimestamp(seconds)
