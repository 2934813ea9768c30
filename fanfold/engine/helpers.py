"""The plain functions that a row function calls by name, and whether those names stay bound."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from fanfold.engine.bytecode import UNSET, Op, instructions, outer_value, within

_TAKES = dict.fromkeys(("LOAD_CONST", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF"), 0)
_TAKES |= {"LOAD_ATTR": 1, "BINARY_SUBSCR": 2, "BINARY_OP": 2, "COMPARE_OP": 2}
_STORES = {f"{verb}_{kind}" for verb in ("STORE", "DELETE") for kind in ("GLOBAL", "DEREF", "ATTR")}


@dataclass(frozen=True)
class Helper:
    """A function as its caller finds it: by a variable, and then perhaps in modules."""

    caller: FunctionType
    loads: tuple[Op, ...]
    function: FunctionType
    code: CodeType

    @property
    def name(self) -> str:
        return ".".join(op.arg for op in self.loads)

    def is_bound(self) -> bool:
        """Whether the name still gives this function."""
        function = self.function
        return _resolve(self.caller, self.loads) is function and function.__code__ is self.code


def _resolve(caller: FunctionType, loads: Sequence[Op]) -> Any:
    found = outer_value(caller, loads[0])
    for op in loads[1:]:
        found = vars(found).get(op.arg, UNSET) if type(found) is ModuleType else UNSET
    return found


def _takes(op: Op) -> int | None:
    """How many values an instruction takes, if it is known to leave one."""
    return op.arg + 1 if op.name == "CALL" else _TAKES.get(op.name)


def receiver(caller: FunctionType, at: int) -> tuple[Helper, int, int] | None:
    """The helper that gets the value which instruction `at` loads, if there is one.

    With it come the value's place among the arguments, and the index of the call.
    """
    ops = instructions(caller.__code__)
    call, above = at + 1, 0
    while (takes := _takes(ops[call])) is not None and takes <= above:
        call, above = call + 1, above + 1 - takes
    if ops[call].name != "CALL" or ops[call].arg <= above:
        return None
    end = at
    position = below = ops[call].arg - 1 - above
    while below:
        end -= 1
        if (takes := _takes(ops[end])) is None:
            return None
        below += takes - 1
    start = end - 1
    while ops[start].name == "LOAD_ATTR":
        start -= 1
    named = ops[start].name in ("LOAD_GLOBAL", "LOAD_DEREF")
    if not named or any(op.target for op in ops[start + 1 : call + 1]):
        return None
    if type(function := _resolve(caller, ops[start:end])) is not FunctionType:
        return None
    return Helper(caller, ops[start:end], function, function.__code__), position, call


def may_be_rebound(helpers: Sequence[Helper]) -> bool:
    """Whether any function of the modules concerned assigns to one of the helpers' names."""
    names = {op.arg for helper in helpers for op in helper.loads}
    scopes = {id(f.__globals__): f.__globals__ for h in helpers for f in (h.caller, h.function)}
    # The collector knows closures and methods too, though not the objects that are frozen.
    found = gc.get_referrers(*scopes.values()) + [v for s in scopes.values() for v in s.values()]
    codes = {f.__code__ for f in found if type(f) is FunctionType and id(f.__globals__) in scopes}
    codes |= {helper.caller.__code__ for helper in helpers}
    return any(_assigns(inner, names) for code in codes for inner in within(code))


def _assigns(code: CodeType, names: set[str]) -> bool:
    # A function's own variable is not among these: its first assignment is no rebinding.
    outer = names.intersection((*code.co_names, *code.co_freevars))
    return "globals" in code.co_names or (
        bool(outer) and any(op.name in _STORES and op.arg in outer for op in instructions(code))
    )
