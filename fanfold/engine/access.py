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
from fanfold.engine.helpers import Helper, may_be_rebound, receiver

_PRYING = {"locals", "vars", "eval", "exec", "dir", "breakpoint", "set_trace", "_getframe"}
_PRYING |= {"currentframe", "stack", "f_locals", "tb_frame", "exc_info", "__traceback__"}
_COMPREHENSIONS = {"<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"}
_READ_ALL = {"get", "keys", "values", "items", "copy"}
_LOADS = ("LOAD_FAST", "LOAD_DEREF")
_GENERATOR = 0x20 | 0x200
_COROUTINE = 0x80
_MOST_HELPERS = 50

#: What is proved of each helper, by the place of the row among its arguments.
_Known = dict[tuple[FunctionType, int], "Access | None"]


@dataclass
class Access:
    """The keys that a function touches. It neither removes a key nor lets the row escape."""

    reads: dict[str, None] = field(default_factory=dict)  #: an ordered set, as is `writes`
    writes: dict[str, None] = field(default_factory=dict)
    reads_all: bool = False
    returns_row: bool = False
    returns_other: bool = False  #: it may return something that is neither the row nor None
    #: The keys that it stores, if they are the same and in the same order on every path that
    #: returns the row or, if none does, on every path that returns.
    added: tuple[str, ...] | None = None
    helpers: list[Helper] = field(default_factory=list)  #: all this holds while they stay bound

    @property
    def same_keys(self) -> bool:
        """Whether every row that passes gains the same keys."""
        return self.added is not None


def access_of(function: Callable[..., Any], *, follow: bool = False) -> Access | None:
    """What `function(row)` can do to the row, or None if that isn't proved.

    With `follow`, the row may be passed to plain functions: see `Access.helpers`.

    >>> list(access_of(lambda row: row["qty"] * row.get("price", 0)).reads)
    ['qty', 'price']
    """
    position = 0
    if isinstance(function, MethodType):
        function, position = function.__func__, 1
    if not isinstance(function, FunctionType):
        return None
    access = _prove(function, position, {} if follow else None)
    return None if access and access.helpers and may_be_rebound(access.helpers) else access


def _prove(function: FunctionType, position: int, known: _Known | None) -> Access | None:
    code = function.__code__
    if code.co_argcount <= position or code.co_flags & _GENERATOR:
        return None
    access, row = Access(), code.co_varnames[position]
    passes = {} if known is None else _passes(function, row, known, access)
    if not _scan(code, row, access, passes, nested=False):
        return None
    access.added = _added(instructions(code), row, access, passes)
    return access


def _passes(function: FunctionType, row: str, known: _Known, access: Access) -> dict[int, Access]:
    """Record what helpers do to the row. Gives, for each instruction that this settles, whose."""
    ops, passes = instructions(function.__code__), {}
    for at, op in enumerate(ops):
        if not _loads(op, row) or (found := receiver(function, at)) is None:
            continue
        helper, position, call = found
        if (key := (helper.function, position)) not in known and len(known) < _MOST_HELPERS:
            known[key] = None  # so that recursion stays unproved
            if not helper.code.co_flags & _COROUTINE:
                known[key] = _prove(helper.function, position, known)
        if (inner := known.get(key)) is None or call in passes:
            continue
        after = ops[call + 1]
        if after[:3] in (("RETURN_VALUE", None, False), ("STORE_FAST", row, False)):
            passes[call + 1] = inner
            access.returns_row |= inner.returns_row and after.name == "RETURN_VALUE"
            access.returns_other |= inner.returns_other
        elif inner.returns_row and after.name != "POP_TOP":
            continue
        passes[at] = passes[call] = inner
        access.reads |= inner.reads
        access.writes |= inner.writes
        access.reads_all |= inner.reads_all
        access.helpers = list(dict.fromkeys([*access.helpers, helper, *inner.helpers]))
    return passes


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


def _loads(op: Op, row: str) -> bool:
    return op.name in _LOADS and op.arg == row


def _scan(
    code: CodeType, row: str, access: Access, passes: dict[int, Access], *, nested: bool
) -> bool:
    if _PRYING.intersection(code.co_names):
        return False
    for inner in code.co_consts:
        captures = isinstance(inner, CodeType) and row in inner.co_freevars
        if captures and not (
            inner.co_name in _COMPREHENSIONS and _scan(inner, row, access, {}, nested=True)
        ):
            return False
    ops = instructions(code)
    for n, op in enumerate(ops):
        if n in passes:
            continue
        if op.name == "RETURN_VALUE" and not nested:
            last = ops[n - 1]
            plain = _is_none(last) or _loads(last, row)
            access.returns_other |= op.target or not plain
        if not _is_variable(op) or op.arg != row or op.name == "MAKE_CELL":
            continue
        if op.name == "LOAD_FAST" and row in code.co_cellvars + code.co_freevars:
            continue  # the cell itself, on its way into a closure that was scanned above
        if op.name not in _LOADS or not _use(ops, n, access, nested=nested):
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
    elif names[1:2] == ["BINARY_SUBSCR"] and names[0] in (*_LOADS, "LOAD_GLOBAL"):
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


def _added(
    ops: tuple[Op, ...], row: str, access: Access, passes: dict[int, Access]
) -> tuple[str, ...] | None:
    """Follow every path, exceptions included, with the keys that it has stored so far."""
    seen: set[tuple[int, tuple[str, ...]]] = set()
    waiting: list[tuple[int, tuple[str, ...]]] = [(0, ())]
    endings = set()
    while waiting and len(seen) < 20 * len(ops):
        at, keys = state = waiting.pop()
        if state in seen:
            continue
        seen.add(state)
        op, helper = ops[at], passes.get(at)
        if op.name == "RETURN_VALUE":
            if not access.returns_row or (helper and helper.returns_row):
                endings.add(keys)
        elif access.returns_row and _loads(op, row) and _returns(ops, at + 1):
            endings.add(keys)
        if op.handler is not None:
            waiting.append((op.handler, keys))
        if op.name == "STORE_FAST" and helper:
            return None  # the variable may hold another dict from here on
        if op.name == "STORE_SUBSCR" and _loads(ops[at - 2], row):
            keys = tuple(dict.fromkeys((*keys, ops[at - 1].arg)))
        elif op.name == "CALL" and helper and helper.writes:
            # What it adds is known only for the paths that end as its `added` says.
            unheeded = helper.returns_row and ops[at + 1].name != "RETURN_VALUE"
            if helper.added is None or op.handler is not None or unheeded:
                return None
            keys = tuple(dict.fromkeys((*keys, *helper.added)))
        waiting += [(after, keys) for after in successors(ops, at)]
    return None if waiting or len(endings) > 1 else next(iter(endings), ())
