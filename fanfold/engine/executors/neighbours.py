"""The user's own modules, for workers on other machines. Installed packages are not sent."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from fanfold.engine.errors import WorkerError

type Modules = dict[str, dict[str, bytes]]  #: for each folder of `sys.path`, its files
_MOST = 32 << 20


def gather() -> Modules:
    """The Python files that can be imported from the user's own folders on `sys.path`."""
    known = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    installed = [Path(p) for p in (*known, *site.getsitepackages(), site.getusersitepackages())]
    found: Modules = {}
    size = 0
    for root in (Path(entry).absolute() for entry in sys.path):
        if not root.is_dir() or any(map(root.is_relative_to, installed)):
            continue
        files = found.setdefault(str(root), {})
        for path in _sources(root):
            with suppress(OSError):  # what can't be read can't be imported here either
                files[str(path.relative_to(root))] = text = path.read_bytes()
                size += len(text)
            if size > _MOST:
                raise WorkerError(
                    f"The modules in {root} are more than 32 MiB, too much to send to the workers. "
                    "Move the script to a folder of its own, or install them on every node."
                )
    return found


def _sources(root: Path) -> Iterator[Path]:
    """A folder with no `__init__.py` counts as a package only if it has been imported."""
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = filter(str.isidentifier, folders)
        if folder == str(root):
            folders[:] = [
                name
                for name in folders
                if name != "fanfold" and (_is_package(root / name) or _is_used(root / name))
            ]
        yield from (Path(folder, n) for n in names if n.endswith(".py") and n[:-3].isidentifier())


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _is_used(folder: Path) -> bool:
    places = getattr(sys.modules.get(folder.name), "__path__", ())
    return any(Path(place).absolute() == folder for place in places)


def unpack(modules: Modules, scratch: Callable[[], Path]) -> list[str]:
    """The folders to import from: each one itself if this machine has the same, or else a copy."""
    path = []
    for number, (root, files) in enumerate(modules.items()):
        if all(_holds(Path(root, name), text) for name, text in files.items()):
            path.append(root)
            continue
        path.append(str(scratch() / str(number)))
        for name, text in files.items():
            copy = Path(path[-1], name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text)
    return path


def _holds(path: Path, text: bytes) -> bool:
    with suppress(OSError):
        return path.read_bytes() == text
    return False
