"""A function's instructions and the ways through them, alike in Python 3.14 and 3.15."""

from __future__ import annotations

import dis
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast

_NOISE = {"NOP", "EXTENDED_ARG", "RESUME", "NOT_TAKEN", "CACHE", "PUSH_NULL"}
_SAME = {
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "JUMP_FORWARD": "JUMP",
    "JUMP_BACKWARD": "JUMP",
    "JUMP_BACKWARD_NO_INTERRUPT": "JUMP",
}
_ENDS = {"JUMP", "RETURN_VALUE", "RAISE_VARARGS", "RERAISE"}

#: The value of a variable that has none.
UNSET: Any = object()


class Op(NamedTuple):
    """An instruction."""

    name: str
    arg: Any
    target: bool = False  #: whether a jump or an exception lands on it
    jump: int | None = None  #: the index of the instruction that it may jump to
    handler: int | None = None  #: the index of the instruction that takes its exceptions


@lru_cache(maxsize=256)
def instructions(code: CodeType) -> tuple[Op, ...]:
    """A code object's instructions, with those that differ between versions made alike."""
    bytecode: Any = dis.Bytecode(code)
    found = [(raw, *spelled) for raw in bytecode for spelled in _spell(raw)]
    offsets = [raw.offset for raw, _, _ in found]
    ops = []
    for raw, name, arg in found:
        jump = bisect_left(offsets, raw.argval) if raw.opcode in dis.hasjump else None
        guards = [e.target for e in bytecode.exception_entries if e.start <= raw.offset < e.end]
        ops.append(Op(name, arg, False, jump, bisect_left(offsets, guards[0]) if guards else None))
    targets = {op.jump for op in ops} | {op.handler for op in ops}
    return tuple(op._replace(target=at in targets) for at, op in enumerate(ops))


def _spell(raw: dis.Instruction) -> Iterator[tuple[str, Any]]:
    name, arg = raw.opname.replace("_BORROW", ""), raw.argval
    if name in ("LOAD_FAST_LOAD_FAST", "STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST"):
        first, second, _ = name.split("_FAST")
        yield from ((f"{first}_FAST", arg[0]), (f"{second[1:]}_FAST", arg[1]))
    elif name == "LOAD_COMMON_CONSTANT" and raw.argrepr == repr(arg) and not callable(arg):
        yield "LOAD_CONST", arg  # such as None, from 3.15; in 3.14, `arg` is only an index
    elif name == "BINARY_OP":
        yield ("BINARY_SUBSCR", None) if raw.argrepr == "[]" else (name, raw.argrepr)
    elif name not in _NOISE:
        yield _SAME.get(name, name), arg


def within(code: CodeType) -> Iterator[CodeType]:
    """A code object, and those of the functions that it defines."""
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from within(inner)


def successors(ops: tuple[Op, ...], at: int) -> list[int]:
    """The indexes that may follow an instruction that does not raise."""
    op = ops[at]
    return ([] if op.name in _ENDS else [at + 1]) + ([] if op.jump is None else [op.jump])


def outer_value(function: FunctionType, op: Op) -> Any:
    """What a load of a global, built-in or enclosing variable would give now, or UNSET."""
    if op.name == "LOAD_GLOBAL":
        # Mypy's cache loses attributes of this name.
        builtins: dict[str, Any] = cast("Any", function).__builtins__
        return function.__globals__.get(op.arg, builtins.get(op.arg, UNSET))
    try:
        cell = function.__code__.co_freevars.index(op.arg)
        return (function.__closure__ or ())[cell].cell_contents
    except ValueError:  # a variable of the function itself, or an empty cell
        return UNSET
