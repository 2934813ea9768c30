"""Private folders for output that is not yet published, and for spills."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

_PREFIX = ".fanfold-tmp-"
#: Set for workers on a cluster, whose folders' names end with it. A network file system does not
#: show one machine's lock on a folder to another, so there no lock is no proof of death.
TAG_VARIABLE = "FANFOLD_STAGING_TAG"
_DAY = 24 * 3600


class PrivateFolder:
    """A folder that only this user can enter, locked for as long as its process lives.

    The lock is how a later run tells a killed run's leftovers from a living run's work.
    """

    def __init__(self, parent: Path) -> None:
        sweep(parent)
        tag = os.environ.get(TAG_VARIABLE)
        while True:
            self.path = parent / f"{_PREFIX}{os.urandom(8).hex()}{f'@{tag}' if tag else ''}"
            self.path.mkdir(mode=0o700)
            with suppress(FileNotFoundError):  # another run may sweep it before it is locked
                self._lock: int | None = os.open(self.path, os.O_RDONLY)
                with suppress(OSError):  # a file system without locks: nobody can sweep there
                    fcntl.flock(self._lock, fcntl.LOCK_EX)
                if self.path.exists():
                    return
                os.close(self._lock)

    def remove(self) -> None:
        """Delete the folder with all that is in it."""
        lock, self._lock = self._lock, None
        if lock is not None:
            shutil.rmtree(self.path, ignore_errors=True)
            os.close(lock)


def sweep(parent: Path, ended: str | None = None) -> None:
    """Delete the private folders here whose process has died. `ended` is a tag whose run has."""
    with suppress(OSError):
        for name in os.listdir(parent):
            if name.startswith(_PREFIX):
                tag = name.partition("@")[2]
                ours = tag == ended if tag else TAG_VARIABLE not in os.environ
                if ours or _untouched_for_a_day(parent / name):
                    _remove_if_unlocked(parent / name)


def _untouched_for_a_day(folder: Path) -> bool:
    with suppress(OSError):
        newest = max(path.lstat().st_mtime for path in (folder, *folder.rglob("*")))
        return newest < time.time() - _DAY
    return False


def _remove_if_unlocked(path: Path) -> None:
    with suppress(OSError):
        lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path)
        finally:
            os.close(lock)


class StagedPath(os.PathLike[str]):
    """The `file` of a sink's result row. It shows as the final path, and opens the new content.

    Steps after `save` run before the commit, while the final path still holds the old output.
    """

    def __init__(self, staged: Path, final: str) -> None:
        self.staged, self.final = staged, final

    def __fspath__(self) -> str:
        return str(self.staged) if self.staged.exists() else self.final

    def __str__(self) -> str:
        return self.final

    def __repr__(self) -> str:
        return repr(self.final)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | os.PathLike) and str(other) == self.final

    def __hash__(self) -> int:
        return hash(self.final)
