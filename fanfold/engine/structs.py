"""Pickles a Struct as it is. msgspec's own way runs `__post_init__` on its values again."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

_ORDINARY = msgspec.Struct.__reduce__, msgspec.Struct.__reduce_ex__


def reduce(value: msgspec.Struct, travels: Callable[[object], bool]) -> tuple[Any, ...] | None:
    """How to rebuild it. None leaves that to its class."""
    cls = type(value)
    ordinary = (cls.__reduce__, cls.__reduce_ex__) == _ORDINARY
    if not ordinary or not hasattr(cls, "__post_init__"):
        return None
    extras = getattr(value, "__dict__", None)
    if extras and not travels(extras):  # such as a lock, which `__post_init__` must make again
        return None
    return _rebuilt, (cls, msgspec.structs.asdict(value)), extras or None


class _Hookless:
    __slots__ = ()

    def __init_subclass__(cls) -> None:
        pass

    def __post_init__(self) -> None:
        pass


@lru_cache(maxsize=64)
def _twin(cls: type) -> Any:
    """A Struct has no `__new__` that would skip the hook, so a subclass without it stands in."""
    return type(cls)(cls.__name__, (_Hookless, cls), {})


def _rebuilt(cls: Any, fields: dict[str, Any]) -> msgspec.Struct:
    value: msgspec.Struct = _twin(cls)(**fields)
    msgspec.structs.force_setattr(value, "__class__", cls)
    return value
