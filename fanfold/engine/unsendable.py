"""Finds what won't pickle, and the user's name for it."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType, MethodType

from fanfold.engine import bytecode

_DEEPEST = 50


def find_unsendable(
    value: object, travels: Callable[[object], bool], within: tuple[int, ...] = ()
) -> tuple[str, object] | None:
    """The innermost object that won't pickle, with its name. None if it only leads back."""
    within, loops = (*within, id(value)), False
    for name, part in _parts(value) if len(within) < _DEEPEST else ():
        if id(part) in within:
            loops = True
        elif not travels(part):
            if (found := find_unsendable(part, travels, within)) is None:
                loops = True
                continue
            path, culprit = found
            return (name if path.startswith(".") or not path else "") + path, culprit
    return None if loops and isinstance(value, FunctionType | MethodType | type) else ("", value)


def _parts(value: object) -> Iterator[tuple[str, object]]:
    """What an object holds: variables by name, users' attributes after a dot, the rest unnamed."""
    if isinstance(value, FunctionType):
        code, ours = value.__code__, str(value.__module__).startswith("fanfold.")
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                yield "" if ours else name, cell.cell_contents
        for code in bytecode.within(value.__code__):
            yield from ((n, value.__globals__[n]) for n in code.co_names if n in value.__globals__)
        names = value.__code__.co_varnames[: value.__code__.co_argcount]
        yield from zip(reversed(names), reversed(value.__defaults__ or ()), strict=False)
    elif isinstance(value, MethodType):
        yield from (("self", value.__self__), ("", value.__func__))
    elif isinstance(value, functools.partial):
        yield from (("", value.func), ("", value.args), *value.keywords.items())
    elif isinstance(value, dict | list | tuple | set):
        yield from (("", item) for item in (value.values() if isinstance(value, dict) else value))
    elif type(value).__module__.startswith("fanfold."):
        names = getattr(value, "__slots__", None) or tuple(getattr(value, "__dict__", ()))
        yield from (("", getattr(value, name, None)) for name in names)
    elif not isinstance(value, io.IOBase):
        yield from ((f".{name}", part) for name, part in getattr(value, "__dict__", {}).items())
        if not isinstance(value, type):
            yield "", type(value)
