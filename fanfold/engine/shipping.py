"""Pickling for other processes: cloudpickle, without the faults that it has with scripts."""

from __future__ import annotations

import functools
import io
import os
import pickle
import sys
import weakref
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType
from typing import Any

import cloudpickle
import msgspec

from fanfold.engine.errors import Error, WorkerError, summary

_CACHED = type(functools.lru_cache(len))
_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_OWN = os.urandom(4).hex()  # starts the tokens of the classes that this process defined


def dumps(value: object) -> list[Any]:
    """A value as a pickle, followed by its large buffers, which are not copied."""
    file, buffers = io.BytesIO(), []  # type: ignore[var-annotated]
    pickler = _Pickler(file, protocol=5, buffer_callback=buffers.append)
    try:
        pickler.dump(value)
        pickler.dump(dict(pickler.sent))
    except Exception as error:
        path, culprit = _find_unsendable(value, set())
        holder = f"The variable {path!r} holds" if path else "A row or a step holds"
        raise WorkerError(
            f"{holder} a {type(culprit).__name__}, which can't be sent to another process "
            f"({summary(error)}). Make it inside the spread factory and keep it out of the rows, "
            'or use executor="thread".'
        ) from error
    return [file.getvalue(), *(buffer.raw() for buffer in buffers)]


def loads(parts: Sequence[bytes]) -> Any:
    """The opposite of `dumps`."""
    unpickler = pickle.Unpickler(io.BytesIO(parts[0]), buffers=parts[1:])
    try:
        value, sent = unpickler.load(), unpickler.load()
    except Exception as error:
        raise WorkerError(
            f"Something that was sent between processes can't be rebuilt ({summary(error)}). "
            'Keep it out of the rows and of what the factory captures, or use executor="thread".'
        ) from error
    for token, cls in sent.items():
        _classes.setdefault(token, cls)
        _tokens.setdefault(cls, token)
    return value


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.sent: dict[str, type] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Error):
            return _error, (type(value), value.args, vars(value), _try_pickle(value.__cause__))
        if isinstance(value, _CACHED) and not _importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if (
            not isinstance(value, type)
            or reduced is NotImplemented
            or value.__module__ == "builtins"
        ):
            return reduced
        token = _tokens.setdefault(value, f"{_OWN}{os.urandom(8).hex()}")
        if not token.startswith(_OWN):
            return _known_class, (token,)  # by value, it would overwrite the owner's class
        self.sent[token] = _classes[token] = value
        if issubclass(value, msgspec.Struct):
            return _reduce_struct(value, token)
        state = reduced[2][0] if len(reduced) > 2 else {}
        state.pop("__msgspec_cache__", None)  # msgspec.convert leaves it on a dataclass
        return reduced


def _importable(function: Any) -> bool:
    module = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    by_value = function.__module__ in cloudpickle.list_registry_pickle_by_value()
    return not by_value and getattr(module, function.__qualname__, None) is function


def _known_class(token: str) -> type:
    return _classes[token]


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _try_pickle(cause: BaseException | None) -> list[Any] | None:
    try:
        return [bytes(part) for part in dumps(cause)]
    except WorkerError:
        return None


def _error(kind: type[Error], args: tuple[Any, ...], state: dict[str, Any], cause: Any) -> Error:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    try:
        error.__cause__ = cause and loads(cause)
    except WorkerError:
        error.__cause__ = None  # its text is in the message
    return error


def _reduce_struct(cls: type[msgspec.Struct], token: str) -> tuple[Any, ...]:
    """cloudpickle would send a script's Struct without its fields, and it would accept anything."""
    fields = [
        (f.name, f.type, f.default, f.default_factory, f.encode_name)
        for f in msgspec.structs.fields(cls)
    ]
    names = ("frozen", "eq", "order", "array_like", "omit_defaults", "forbid_unknown_fields")
    options = {
        name: getattr(cls.__struct_config__, name) for name in (*names, "tag", "tag_field", "dict")
    }
    options["kw_only"] = len(cls.__match_args__) < len(fields)
    own = {
        name: value
        for name, value in vars(cls).items()
        if name not in cls.__struct_fields__
        and (not name.startswith("__") or isinstance(value, FunctionType))
    }
    # `__post_init__` must be there when the class is made; the rest may refer back to it.
    arguments = (token, cls.__name__, cls.__bases__, fields, options, "__post_init__" in own)
    return _struct, arguments, own, None, None, _set_members


def _struct(
    token: str, name: str, bases: Any, fields: Any, options: dict[str, Any], post_init: bool
) -> type:
    if token not in _classes:
        describe: Any = msgspec.field
        specs = [
            (field, kind, describe(default=default, default_factory=factory, name=encoded))
            for field, kind, default, factory, encoded in fields
        ]
        hook = {"__post_init__": lambda self: cls.__post_init__(self)} if post_init else {}
        cls: Any = msgspec.defstruct(name, specs, bases=bases, namespace=hook, **options)
        _classes[token] = cls
        return cls  # type: ignore[no-any-return]
    return _classes[token]


def _set_members(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(cls, name, value)


def _find_unsendable(value: object, seen: set[int]) -> tuple[str, object]:
    """The innermost object that won't pickle, with the user's name for it."""
    seen.add(id(value))
    for name, part in _parts(value):
        if id(part) not in seen:
            try:
                _Pickler(io.BytesIO(), protocol=5).dump(part)
            except Exception:
                path, culprit = _find_unsendable(part, seen)
                outer = name if path.startswith(".") or not path else ""
                return outer + path, culprit
    return "", value


def _parts(value: object) -> Iterator[tuple[str, object]]:
    """What an object holds: variables by name, users' attributes after a dot, the rest unnamed."""
    if isinstance(value, FunctionType):
        code, ours = value.__code__, value.__module__.startswith("fanfold.")
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            yield "" if ours else name, cell.cell_contents
        codes = [code]
        for code in codes:
            codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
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
        names = getattr(value, "__slots__", None) or tuple(vars(value))
        yield from (("", getattr(value, name)) for name in names)
    elif not isinstance(value, io.IOBase):
        yield from ((f".{name}", part) for name, part in getattr(value, "__dict__", {}).items())
