"""What both steps need of file rows."""

from __future__ import annotations

import os
from typing import IO, Any

from fanfold.engine.batch import Row
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step
from fanfold.remote.urls import filename, is_url, remote


class FileStep(Step):
    """Works on the `file` of each row."""

    def bind(self, schema: Schema, context: Context) -> Schema:
        schema.find("file", self.name)
        return schema.plus("filename")

    def how(self) -> str:
        return "file by file"


def file_of(row: Row, step: str) -> Any:
    """A path, or a handle with `open`."""
    file = row.get("file")
    if is_url(file):
        return remote(file)
    if not isinstance(file, str | os.PathLike) and not hasattr(file, "open"):
        raise UsageError(f"{step} takes file rows. Put it after save(path), ff.files or ff.ssh.")
    return file


def open_file(file: Any) -> IO[bytes]:
    """What `file_of` gave, for reading."""
    opened: IO[bytes] = open(file, "rb") if isinstance(file, str | os.PathLike) else file.open()  # noqa: SIM115
    return opened


def name_of(row: Row, file: object) -> str:
    """The file's name, without any folder."""
    return os.path.basename(row.get("filename") or filename(str(file)))
