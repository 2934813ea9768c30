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
import types
import typing
import weakref
from annotationlib import Format, get_annotations
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import msgspec

from fanfold.engine import sentinels, structs
from fanfold.engine.errors import Error, WorkerError, summary
from fanfold.engine.staging import TAG_VARIABLE
from fanfold.engine.unsendable import find_unsendable

_CACHED = type(functools.lru_cache(len))
_LAZY_IMPORT = getattr(types, "LazyImportType", None)  # from Python 3.15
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
        if type(value) is _LAZY_IMPORT:
            return _same, (value.resolve(),)
        if type(value) is object:
            return sentinels.reduce(value)
        if isinstance(value, io.TextIOWrapper) and value.readable() and value.writable():
            raise TypeError("what is written to a copy of a file would be lost")
        if isinstance(value, _CACHED) and not _importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, typing.ForwardRef):  # it holds its whole scope
            again = functools.partial(typing.ForwardRef, module=value.__forward_module__)
            return again, (value.__forward_arg__,)
        try:
            reduced = super().reducer_override(value)
        except Exception:
            if not isinstance(value, FunctionType):
                raise
            reduced = super().reducer_override(_with_settled_annotations(value))
        if isinstance(value, FunctionType) and reduced is not NotImplemented:
            reduced[2][1]["__globals__"].update(_reached_by_text(value))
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
            return _reduce_struct(value, token)
        state = reduced[2][0] if len(reduced) > 2 else {}
        state.pop("__msgspec_cache__", None)  # msgspec.convert leaves it on a dataclass
        if annotations := _annotations(value):  # cloudpickle leaves them out
            state.pop("__annotations_cache__", None)
            with suppress(Exception):  # if they can't be resolved here, nothing needs them
                hints = typing.get_type_hints(value, include_extras=True)
                annotations = {name: hints[name] for name in annotations}
            state["__annotations__"] = annotations
        return reduced


def _annotations(value: type | FunctionType) -> dict[str, Any]:
    """They are worked out on first use, and may name what was never imported."""
    try:
        return get_annotations(value)
    except Exception:
        return get_annotations(value, format=Format.STRING)


def _with_settled_annotations(function: FunctionType) -> FunctionType:
    """A copy whose `__annotations__` cloudpickle can read."""
    code, scope = function.__code__, function.__globals__
    twin = FunctionType(code, scope, None, function.__defaults__, function.__closure__)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__kwdefaults__", "__dict__"):
        setattr(twin, name, getattr(function, name))
    twin.__annotations__ = _annotations(function)
    return twin


def _reached_by_text(function: FunctionType) -> dict[str, Any]:
    """The globals of a function that may name any of them in a string, as far as they pickle."""
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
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


def _importable(function: Any) -> bool:
    module = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    by_value = function.__module__ in cloudpickle.list_registry_pickle_by_value()
    return not by_value and getattr(module, function.__qualname__, None) is function


def _same(value: object) -> object:
    return value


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


def _reduce_struct(cls: type[msgspec.Struct], token: str) -> tuple[Any, ...]:
    """cloudpickle would send a script's Struct without its fields, and it would accept anything."""
    described = msgspec.structs.fields(cls)
    fields = [(f.name, f.default, f.default_factory, f.encode_name) for f in described]
    names = ("frozen", "eq", "order", "array_like", "omit_defaults", "forbid_unknown_fields")
    options = {
        name: getattr(cls.__struct_config__, name) for name in (*names, "tag", "tag_field", "dict")
    }
    options["kw_only"] = len(cls.__match_args__) < len(fields)
    own = {
        name: value
        for name, value in vars(cls).items()
        if name not in (*cls.__struct_fields__, "__annotate_func__")
        and (not name.startswith("__") or isinstance(value, FunctionType))
    }
    own["__annotations__"] = {field.name: field.type for field in described}
    # `__post_init__` must be there when the class is made; the rest may refer back to it.
    arguments = (token, cls.__name__, cls.__bases__, fields, options, "__post_init__" in own)
    return _struct, arguments, own, None, None, _set_members


def _struct(
    token: str, name: str, bases: Any, fields: Any, options: dict[str, Any], post_init: bool
) -> type:
    if token not in _classes:
        describe: Any = msgspec.field
        specs = [
            (field, Any, describe(default=default, default_factory=factory, name=encoded))
            for field, default, factory, encoded in fields
        ]
        hook = {"__post_init__": lambda self: cls.__post_init__(self)} if post_init else {}
        cls: Any = msgspec.defstruct(name, specs, bases=bases, namespace=hook, **options)
        _classes[token] = cls
        return cls  # type: ignore[no-any-return]
    return _classes[token]


def _set_members(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(cls, name, value)
