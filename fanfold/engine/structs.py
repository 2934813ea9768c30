"""Pickles Structs, and the classes of a script's.

msgspec's own way runs `__post_init__` on a Struct's values again. cloudpickle would send a class
without its fields, and it would accept anything.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import msgspec

from fanfold.engine.hints import annotations_of

_ORDINARY = msgspec.Struct.__reduce__, msgspec.Struct.__reduce_ex__
_OPTIONS = ["frozen", "eq", "order", "array_like", "omit_defaults", "repr_omit_defaults"]
_OPTIONS += ["forbid_unknown_fields", "tag", "tag_field", "dict", "weakref"]
_KEPT = ("__module__", "__doc__", "__orig_bases__", "__parameters__", "__type_params__")
_FACTORY = type(msgspec.defstruct("_", [("_", Any, [])]).__struct_defaults__[0])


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


class Outline(NamedTuple):
    """What must be there when a class is made. Its `members` may refer back to it."""

    name: str
    bases: tuple[type, ...]
    fields: list[tuple[str, str, Any]]  #: each one's name, its name in the data, and its default
    options: dict[str, Any]
    namespace: dict[str, Any]
    post_init: bool


def outline(cls: type[msgspec.Struct]) -> Outline:
    """`msgspec.structs.fields` would fail on an annotation that names what was never imported."""
    names, given = cls.__struct_fields__, cls.__struct_defaults__
    defaults: list[Any] = [{}] * (len(names) - len(given)) + [
        {"default_factory": d.factory} if type(d) is _FACTORY else {"default": d} for d in given
    ]
    fields = list(zip(names, cls.__struct_encode_fields__, defaults, strict=True))
    options = {name: getattr(cls.__struct_config__, name) for name in _OPTIONS}
    options["kw_only"] = len(cls.__match_args__) < len(fields)
    generic = {name: value for name, value in vars(cls).items() if name == "__orig_bases__"}
    post_init = "__post_init__" in vars(cls)
    return Outline(cls.__name__, cls.__bases__, fields, options, generic, post_init)


def members(cls: type[msgspec.Struct]) -> dict[str, Any]:
    """The attributes to set on the class that `define` makes."""
    own = {
        name: value
        for name, value in vars(cls).items()
        if name not in (*cls.__struct_fields__, "__annotate_func__")
        and (not name.startswith("__") or name in _KEPT or isinstance(value, FunctionType))
    }
    try:
        types = {field.name: field.type for field in msgspec.structs.fields(cls)}
    except Exception:  # then nothing can convert to it, here or there
        types = annotations_of(cls)
    return own | {"__annotations__": types}


def define(outline: Outline) -> type:
    """A class whose fields take anything, until its `members` are set."""
    name, bases, fields, options, namespace, post_init = outline
    specs = [(field, Any, msgspec.field(name=key, **default)) for field, key, default in fields]
    hook = {"__post_init__": lambda self: cls.__post_init__(self)} if post_init else {}
    cls: Any = msgspec.defstruct(name, specs, bases=bases, namespace=namespace | hook, **options)
    return cls  # type: ignore[no-any-return]
