"""Files on this machine's disks, found with few system calls: a run may read a million."""

from __future__ import annotations

import glob
import os
import stat
from pathlib import Path

from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError
from fanfold.engine.schema import suggest


def look_up(path: str, context: Context) -> tuple[Path, os.stat_result] | None:
    """A file's real path and its status. None if it is not there."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return Path(path).resolve(), os.stat(path)
    except OSError, ValueError:
        return None
    folder, slash, name = path.rpartition("/")
    key = look_up, "" if path.startswith("/") else os.getcwd(), folder + slash
    # A file is looked up when it is listed and again when it is read, and a Path is slow to make.
    if (known := context.shared.get(key)) is None:
        known = context.shared[key] = {"": Path(folder + slash).resolve()}
    if name not in known:
        known[name] = known[""] / name
    return known[name], status


def matching(pattern: str, name: str, *, literal: bool) -> list[str]:
    """The paths that a glob fits, sorted, or else the path itself. Refuses to give none."""
    is_glob = not literal and any(sign in pattern for sign in "*?[")
    if not is_glob and os.path.exists(pattern):
        return [pattern]
    if not is_glob:
        folder, last = os.path.split(pattern)
        hint = suggest(last, os.listdir(folder or ".")) if os.path.isdir(folder or ".") else ""
        hint = hint if hint.startswith("Did") else f"It was sought as {os.path.abspath(pattern)}."
        raise SourceError(f"There is no file {name}. {hint}")
    if paths := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
        return paths
    raise SourceError(f"No file matches {name}. The current folder is {os.getcwd()}.")
