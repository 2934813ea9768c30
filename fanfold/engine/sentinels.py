"""Keeps `value is MISSING` true across processes, for an `object()` or a `sentinel`."""

from __future__ import annotations

import builtins
import importlib
import os
import sys
import threading
from functools import lru_cache
from types import ModuleType
from typing import Any

NAMED: Any = getattr(builtins, "sentinel", None)  #: the class, from Python 3.15
_lock = threading.RLock()
_objects: dict[str, object] = {}  # by token; such an object takes no weak reference
_tokens: dict[int, str] = {}  # by id
_room = 64


def reduce(marker: Any) -> tuple[Any, ...]:
    """How to pickle a marker: by its name in a module, or else by a token of its own."""
    with _lock:
        if id(marker) not in _tokens:
            home = _homes(len(sys.modules)).get(id(marker))
            if home and getattr(sys.modules.get(home[0]), home[1], None) is marker:
                return _named, home
            _remember(os.urandom(8).hex(), marker)
        looks = (marker.__name__, repr(marker), marker.__module__) if type(marker) is NAMED else ()
        return _known, (_tokens[id(marker)], *looks)


@lru_cache(maxsize=1)
def _homes(module_count: int) -> dict[int, tuple[str, str]]:
    """Where each marker stands. A module that imports one ends loading after its owner."""
    import cloudpickle

    skipped = {"__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value()}
    return {
        id(value): (module_name, name)
        for module_name, module in reversed(list(sys.modules.items()))
        if type(module) is ModuleType and module_name not in skipped
        for name, value in list(vars(module).items())
        if type(value) is object or type(value) is NAMED
    }


def _named(module: str, name: str) -> object:
    return getattr(importlib.import_module(module), name)


def _known(token: str, *looks: str) -> object:
    with _lock:
        if token not in _objects:
            _remember(token, _like(*looks) if looks else object())
        return _objects[token]


def _like(name: str, shown: str, module: str) -> object:
    marker = NAMED(name, repr=shown)
    marker.__module__ = module
    return marker


def _remember(token: str, marker: object) -> None:
    global _room
    if len(_objects) >= _room:  # forget those that nothing else holds
        for unused in [old for old in _objects if sys.getrefcount(_objects[old]) <= 2]:
            del _tokens[id(_objects.pop(unused))]
        _room = 64 + 2 * len(_objects)
    _objects[token], _tokens[id(marker)] = marker, token
