"""Pickling for other processes: cloudpickle, without the faults that it has with scripts."""

from __future__ import annotations

import dis
import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import traceback
import typing
import weakref
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import msgspec

from fanfold.engine import hints, lazy_imports, sentinels, structs
from fanfold.engine.bytecode import within
from fanfold.engine.errors import Error, WorkerError, summary
from fanfold.engine.staging import TAG_VARIABLE
from fanfold.engine.unsendable import find_unsendable

_CACHED = type(functools.lru_cache(len))
_DISPATCHING = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_OWN = os.urandom(4).hex()  # starts the tokens of the classes that this process defined


def dumps(value: object, known: set[str] | None = None) -> list[Any]:
    """A value as a pickle, followed by its large buffers, which are not copied.

    For a worker, `known` collects the classes that it has: sent again, they would lose their state.
    """
    file, buffers = io.BytesIO(), []  # type: ignore[var-annotated]
    pickler = _Pickler(file, protocol=5, buffer_callback=buffers.append)
    pickler.known = known
    try:
        pickler.dump(value)
        pickler.dump(dict(pickler.sent))
    except Exception as error:
        path, culprit = find_unsendable(value, travels) or ("", value)
        holder = f"The variable {path!r} holds" if path else "A row or a step holds"
        raise WorkerError(
            f"{holder} a {type(culprit).__name__}, which can't be sent to another process "
            f"({summary(error)}). Make it inside the spread factory and keep it out of the rows, "
            'or use executor="thread".'
        ) from error
    if known is not None:
        known.update(pickler.sent)
    return [file.getvalue(), *(buffer.raw() for buffer in buffers)]


def travels(value: object) -> bool:
    """Whether a value pickles."""
    try:
        _Pickler(io.BytesIO(), protocol=5).dump(value)
    except Exception:
        return False
    return True


def send_importers_by_value() -> None:
    """Treat as a script each module that is being imported: a worker would start its run again."""
    names = {
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(None)
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__")
    }
    for name in names & sys.modules.keys() - {"__main__"}:
        cloudpickle.register_pickle_by_value(sys.modules[name])


def loads(parts: Sequence[bytes]) -> Any:
    """The opposite of `dumps`."""
    unpickler = pickle.Unpickler(io.BytesIO(parts[0]), buffers=parts[1:])
    try:
        value, sent = unpickler.load(), unpickler.load()
    except Exception as error:
        remedy = (
            'Keep it out of the rows and of what the factory captures, or use executor="thread"'
        )
        if isinstance(error, ImportError) and TAG_VARIABLE in os.environ:
            remedy = f"Node {os.uname().nodename} lacks it: install your packages on every node"
        raise WorkerError(
            f"Something that was sent between processes can't be rebuilt ({summary(error)}). "
            f"{remedy}."
        ) from error
    for token, cls in sent.items():
        _classes.setdefault(token, cls)
        _tokens.setdefault(cls, token)
    return value


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.sent: dict[str, type] = {}
        self.known: set[str] | None = None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Error):
            args = value.args if travels(value.args) else (str(value),)
            state = {name: part for name, part in vars(value).items() if travels(part)}
            return _error, (type(value), args, state, _try_pickle(value.__cause__))
        if isinstance(value, msgspec.Struct) and (settled := structs.reduce(value, travels)):
            return settled
        if isinstance(value, CodeType):  # cloudpickle drops its file's name, which tracebacks need
            name = value.co_filename
            text = None if os.path.exists(name) else linecache.cache.get(name)  # a notebook's cell
            return _code, (marshal.dumps(value), text if text and len(text) > 1 else None)
        if type(value) is lazy_imports.LAZY:
            return lazy_imports.reduce(value)
        if type(value) is object or (type(value) is sentinels.NAMED and not _importable(value)):
            return sentinels.reduce(value)
        if isinstance(value, io.TextIOWrapper) and value.readable() and value.writable():
            raise TypeError("what is written to a copy of a file would be lost")
        if isinstance(value, _CACHED) and not _importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if _is_dispatcher(value) and not _importable(value):
            return _dispatcher, (value.__wrapped__, dict(value.registry))
        if hints.is_declared(value) and not _importable(value):
            return hints.reduce_declared(value)
        if part := hints.reduce_part(value):
            return part
        try:
            reduced = super().reducer_override(value)
        except Exception:
            if not isinstance(value, FunctionType):
                raise
            reduced = super().reducer_override(hints.settled(value))
        if isinstance(value, FunctionType) and reduced is not NotImplemented:
            slots, codes = reduced[2][1], list(within(value.__code__))
            slots["__globals__"].update(_reached_by_text(value, codes))
            names = {name for code in codes for name in code.co_names}
            slots["_cloudpickle_submodules"] += lazy_imports.submodules(names)
        if (
            not isinstance(value, type)
            or reduced is NotImplemented
            or value.__module__ == "builtins"
        ):
            return reduced
        token = _tokens.setdefault(value, f"{_OWN}{os.urandom(8).hex()}")
        if not token.startswith(_OWN) if self.known is None else token in self.known:
            return _known_class, (token,)  # by value, it would overwrite the owner's class
        self.sent[token] = _classes[token] = value
        if issubclass(value, msgspec.Struct):
            outline, members = structs.outline(value), structs.members(value)
            return _struct, (token, outline), members, None, None, _set_members
        state = reduced[2][0] if len(reduced) > 2 else {}
        state.pop("__msgspec_cache__", None)  # msgspec.convert leaves it on a dataclass
        if annotations := hints.annotations_of(value):  # cloudpickle leaves them out
            state.pop("__annotations_cache__", None)
            with suppress(Exception):  # if they can't be resolved here, nothing needs them
                resolved = typing.get_type_hints(value, include_extras=True)
                annotations = {name: resolved[name] for name in annotations}
            state["__annotations__"] = annotations
        return reduced


def _reached_by_text(function: FunctionType, codes: list[CodeType]) -> dict[str, Any]:
    """The globals of a function that may name any of them in a string, as far as they pickle."""
    found = {}
    if any({"eval", "exec", "globals"} & set(code.co_names) for code in codes):
        uses = {i.argval for c in codes for i in dis.get_instructions(c) if "GLOBAL" in i.opname}
        for name, value in list(function.__globals__.items()):
            wanted = uses & {"eval", "exec", "globals"} and not name.startswith("__")
            if wanted and not isinstance(value, io.IOBase):
                with suppress(Exception):
                    cloudpickle.dumps(value)
                    found[name] = value
    return found


def _importable(value: Any) -> bool:
    module = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    by_value = value.__module__ in cloudpickle.list_registry_pickle_by_value()
    return not by_value and getattr(module, value.__name__, None) is value


def _is_dispatcher(value: object) -> bool:
    return isinstance(value, FunctionType) and value.__code__ is _DISPATCHING


def _dispatcher(default: Any, registry: dict[type, Any]) -> Any:
    function = functools.singledispatch(default)
    for kind, implementation in registry.items():
        function.register(kind, implementation)
    return function


def _known_class(token: str) -> type:
    return _classes[token]


def _code(data: bytes, text: Any) -> CodeType:
    code: CodeType = marshal.loads(data)
    if text is not None:
        linecache.cache.setdefault(code.co_filename, text)
    return code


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


def _struct(token: str, outline: structs.Outline) -> type:
    return _classes.get(token) or _classes.setdefault(token, structs.define(outline))


def _set_members(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(cls, name, value)
