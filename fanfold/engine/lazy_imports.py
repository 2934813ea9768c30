"""Pickles what a script has named with `lazy import`, from Python 3.15."""

from __future__ import annotations

import importlib
import sys
import types
from collections.abc import Collection
from contextlib import suppress
from typing import Any

LAZY: Any = getattr(types, "LazyImportType", None)


def reduce(value: Any) -> tuple[Any, ...]:
    """It is imported now. One that is not installed fails only the rows that use it."""
    try:
        return _same, (value.resolve(),)
    except ModuleNotFoundError as error:
        return _missing, (error.name,)


def submodules(names: Collection[str]) -> list[types.ModuleType]:
    """Those that code with these names may reach through a package, as in `xml.dom.minidom`."""
    found = []
    for name in [*getattr(sys, "lazy_modules", ())]:
        if "." in name and all(part in names for part in name.split(".")):
            with suppress(ImportError):
                found.append(importlib.import_module(name))
    return found


def _same(value: object) -> object:
    return value


def _missing(name: str) -> object:
    scope: dict[str, object] = {}
    exec(f"lazy import {name} as missing", scope)
    return scope["missing"]
