"""A run's private folders. Those in one place share a lock, as each lock is an open file."""

from __future__ import annotations

import itertools
import shutil
import threading
from pathlib import Path

from fanfold.engine.staging import PrivateFolder


class Folders:
    """Makes folders inside one `PrivateFolder` for each parent, which goes with the last."""

    def __init__(self) -> None:
        self._lock, self._numbers = threading.RLock(), itertools.count()
        self._roots: dict[Path, tuple[PrivateFolder, set[Path]]] = {}

    def make(self, parent: Path) -> Folder:
        """A new, empty folder below `parent`."""
        with self._lock:
            if parent not in self._roots:
                self._roots[parent] = PrivateFolder(parent), set()
            root, paths = self._roots[parent]
            folder = Folder(root.path / str(next(self._numbers)), parent, self)
            paths.add(folder.path)
        try:
            folder.path.mkdir(mode=0o700)
        except BaseException:
            folder.remove()
            raise
        return folder

    def remove(self, parent: Path, path: Path) -> None:
        """Delete one folder, unless that has been done."""
        with self._lock:
            shutil.rmtree(path, ignore_errors=True)
            if parent in self._roots:
                root, paths = self._roots[parent]
                paths.discard(path)
                if not paths:
                    root.remove()
                    del self._roots[parent]


class Folder:
    """A folder that only this user can enter."""

    def __init__(self, path: Path, parent: Path, maker: Folders) -> None:
        self.path, self._parent, self._maker = path, parent, maker

    def remove(self) -> None:
        """Delete the folder with all that is in it."""
        self._maker.remove(self._parent, self.path)
