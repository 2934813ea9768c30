"""What a function can do to its row, proved from its bytecode.

Each load of the row must be the start of a pattern that is known here. Any other use, and any
instruction of a newer Python, leaves the function unproved: it then gets the whole row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType
from typing import Any

from fanfold.engine.bytecode import Op, instructions, successors

_PRYING = {"locals", "vars", "eval", "exec", "dir", "breakpoint", "set_trace", "_getframe"}
_PRYING |= {"currentframe", "stack", "f_locals", "tb_frame", "exc_info", "__traceback__"}
_COMPREHENSIONS = {"<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"}
_READ_ALL = {"get", "keys", "values", "items", "copy"}
_GENERATOR = 0x20 | 0x200


@dataclass
class Access:
    """The keys that a function touches. It neither removes a key nor lets the row escape."""

    reads: dict[str, None] = field(default_factory=dict)  #: an ordered set, as is `writes`
    writes: dict[str, None] = field(default_factory=dict)
    reads_all: bool = False
    returns_row: bool = False
    returns_other: bool = False  #: it may return something that is neither the row nor None
    #: Whether it adds the same keys in the same order on every path that returns the row or,
    #: if none does, on every path that returns.
    same_keys: bool = False


def access_of(function: Callable[..., Any]) -> Access | None:
    """What `function(row)` can do to the row, or None if that isn't proved.

    >>> list(access_of(lambda row: row["qty"] * row.get("price", 0)).reads)
    ['qty', 'price']
    """
    position = 0
    if isinstance(function, MethodType):
        function, position = function.__func__, 1
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    if code.co_argcount <= position or code.co_flags & _GENERATOR:
        return None
    access = Access()
    if not _scan(code, code.co_varnames[position], access, nested=False):
        return None
    access.same_keys = _same_keys(instructions(code), code.co_varnames[position], access)
    return access


def returns_only_none(function: Callable[..., Any]) -> bool:
    """Whether the function has a way to return, and every way gives None."""
    code = getattr(function, "__code__", None)
    if not isinstance(code, CodeType) or code.co_flags & _GENERATOR:
        return False
    ops = instructions(code)
    returns = [(ops[n - 1], op) for n, op in enumerate(ops) if op.name == "RETURN_VALUE"]
    return bool(returns) and all(_is_none(last) and not op.target for last, op in returns)


def _is_none(op: Op) -> bool:
    return op.name == "LOAD_CONST" and op.arg is None


def _scan(code: CodeType, row: str, access: Access, *, nested: bool) -> bool:
    if _PRYING.intersection(code.co_names):
        return False
    for inner in code.co_consts:
        captures = isinstance(inner, CodeType) and row in inner.co_freevars
        if captures and not (
            inner.co_name in _COMPREHENSIONS and _scan(inner, row, access, nested=True)
        ):
            return False
    ops = instructions(code)
    for n, op in enumerate(ops):
        if op.name == "RETURN_VALUE" and not nested:
            last = ops[n - 1]
            plain = _is_none(last) or (last.name in ("LOAD_FAST", "LOAD_DEREF") and last.arg == row)
            access.returns_other |= op.target or not plain
        if not _is_variable(op) or op.arg != row or op.name in ("MAKE_CELL", "LOAD_CLOSURE"):
            continue
        if op.name == "LOAD_FAST" and row in code.co_cellvars + code.co_freevars:
            continue  # the cell itself, on its way into a closure that was scanned above
        if op.name not in ("LOAD_FAST", "LOAD_DEREF") or not _use(ops, n, access, nested=nested):
            return False
    return True


def _is_variable(op: Op) -> bool:
    return any(kind in op.name for kind in ("FAST", "DEREF", "CELL", "CLOSURE"))


def _use(ops: tuple[Op, ...], at: int, access: Access, *, nested: bool) -> bool:
    """Record what is done with the row that `ops[at]` loads. False if it isn't known."""
    run: list[Op] = []  # the instructions that must follow, as no jump lands among them
    for op in ops[at + 1 : at + 6]:
        if op.target:
            break
        run.append(op)
    names = [op.name for op in run]
    key = run[0].arg if names[:1] == ["LOAD_CONST"] and type(run[0].arg) is str else None
    if key is not None and names[1:2] == ["BINARY_SUBSCR"]:
        access.reads[key] = None
    elif key is not None and not nested and (names[1:2] == ["STORE_SUBSCR"] or _updates(run)):
        access.writes[key] = None
    elif names[:1] == ["LOAD_ATTR"] and run[0].arg in _READ_ALL:
        if run[0].arg == "get" and _constant_call(run[1:]):
            access.reads[run[1].arg] = None
        elif not _calls(ops, at + 2):
            return False
        else:
            access.reads_all = True
    elif names[:1] == ["CONTAINS_OP"]:
        before = ops[at - 1]
        if before.name == "LOAD_CONST" and type(before.arg) is str and not ops[at].target:
            access.reads[before.arg] = None
        else:
            access.reads_all = True
    elif names[:2] in (["LOAD_FAST", "BINARY_SUBSCR"], ["LOAD_DEREF", "BINARY_SUBSCR"]) or names[
        :2
    ] == ["LOAD_GLOBAL", "BINARY_SUBSCR"]:
        access.reads_all = True
    elif _returns(ops, at + 1) and not nested:
        access.returns_row = True
    else:
        return False
    return True


def _updates(run: list[Op]) -> bool:
    """Whether this is the rest of `row["key"] += ...`."""
    shape = [(op.name, op.arg) for op in run[1:4]]
    return shape == [("COPY", 2), ("COPY", 2), ("BINARY_SUBSCR", None)]


def _constant_call(run: list[Op]) -> bool:
    """Whether this is `("key")` or `("key", constant)`."""
    count = next((n for n, op in enumerate(run) if op.name != "LOAD_CONST"), 0)
    called = count in (1, 2) and (run[count].name, run[count].arg) == ("CALL", count)
    return called and type(run[0].arg) is str


def _calls(ops: tuple[Op, ...], at: int) -> bool:
    """Whether a reading method is used as one: its `__self__` would be the row itself."""
    return not any(op.name == "LOAD_ATTR" and op.arg == "__self__" for op in ops[at:])


def _returns(ops: tuple[Op, ...], at: int) -> bool:
    op = ops[at]
    if op.name == "JUMP" and op.jump is not None and op.jump > at:
        return _returns(ops, op.jump)
    return op.name == "RETURN_VALUE"


def _same_keys(ops: tuple[Op, ...], row: str, access: Access) -> bool:
    """Follow every path, exceptions included, with the keys that it has stored so far."""
    seen: set[tuple[int, tuple[str, ...]]] = set()
    waiting: list[tuple[int, tuple[str, ...]]] = [(0, ())]
    endings = set()
    while waiting and len(seen) < 20 * len(ops):
        at, keys = state = waiting.pop()
        if state in seen:
            continue
        seen.add(state)
        op = ops[at]
        loads_row = op.name in ("LOAD_FAST", "LOAD_DEREF") and op.arg == row
        if loads_row and _returns(ops, at + 1) if access.returns_row else op.name == "RETURN_VALUE":
            endings.add(keys)
        if op.handler is not None:
            waiting.append((op.handler, keys))
        if op.name == "STORE_SUBSCR" and ops[at - 2][:2] in (
            ("LOAD_FAST", row),
            ("LOAD_DEREF", row),
        ):
            keys = tuple(dict.fromkeys((*keys, ops[at - 1].arg)))
        waiting += [(after, keys) for after in successors(ops, at)]
    return not waiting and len(endings) <= 1
