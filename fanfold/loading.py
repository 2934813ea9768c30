"""Finds what `job.py:name` on the command line stands for."""

from __future__ import annotations

import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from fanfold.engine.errors import ScriptError, UsageError, blame
from fanfold.engine.schema import suggest


def load(reference: str) -> Any:
    """The object that `file.py:name` or `module:name` names."""
    place, _, name = reference.rpartition(":")
    if not place:
        raise UsageError(f"{reference!r} must be a file and a name, as in job.py:worker.")
    module = _module(place, Path.cwd())
    if not hasattr(module, name):
        public = [
            n
            for n, value in vars(module).items()
            if n[0] != "_" and not isinstance(value, ModuleType)
        ]
        raise UsageError(f"{place} defines no {name!r}. {suggest(name, public)}")
    return getattr(module, name)


@cache
def _module(place: str, folder: Path) -> ModuleType:
    with blame(ScriptError, f"Could not load {place}"):
        if not place.endswith(".py"):
            sys.path.append("")
            return importlib.import_module(place)
        path = folder / place
        if not path.is_file():
            raise UsageError(f"There is no file {place}.")
        import cloudpickle

        # As for a script: it runs once, its neighbours can be imported, and workers get copies.
        module = ModuleType(f"_fanfold_{path.stem.replace('.', '_')}_{len(sys.modules)}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        sys.path.append(str(path.parent))
        cloudpickle.register_pickle_by_value(module)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        return module
