"""What attributes, calls and subscripts mean, when their operands are symbols and not values."""

from __future__ import annotations

import builtins
import re
from dataclasses import dataclass
from enum import Enum
from inspect import getattr_static
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from fanfold.engine.bytecode import UNSET
from fanfold.engine.columns import is_plain
from fanfold.engine.rejections import reject
from fanfold.engine.translate import Untranslatable
from fanfold.engine.translate.tree import (
    MEANINGS,
    REJECT,
    Apply,
    Choice,
    Const,
    Node,
    columns_of,
    outcomes,
)

MOST_ITEMS = 5000  # in a captured container, which is read anew for each batch
SPEC = re.compile(r"(?:0([1-9][0-9]?))?d?|\.([0-9])f")  #: the format specs that have a kernel
SEQUENCES = ("tuple", "list", "split", "partition")  #: the operations that give one
ROW = Apply("row")  #: the row itself, which is in no finished formula

_FUNCTIONS = ["abs", "bool", "float", "format", "int", "len", "round", "str"]
_FUNCTIONS += ["ceil", "floor", "isnan", "sqrt"]
_MOST_ARGUMENTS = {"int": 1, "str": 1, "count": 2, "find": 2, "startswith": 2, "endswith": 2}
_MOST_ARGUMENTS |= {"replace": 3}
_ANY_ARGUMENTS = ("join", "get")  # the other calls take only constants after the first
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Outside:
    """An object that is not a plain value: a module, a function, an instance."""

    value: Any
    name: str


@dataclass(frozen=True, eq=False)
class Method:
    """A method of a node, on its way to being called."""

    owner: Node
    name: str


@dataclass(frozen=True, eq=False)
class Entries:
    """A dict that is written out: with `on_row`, as in `{**row, "key": value}`."""

    items: dict[str, Node]
    on_row: bool = False
    name = "a new dict"


type Symbol = Node | Outside | Method | Entries


def symbol(value: Any, name: str = "") -> Const | Outside:
    """The symbol for a constant, or for what the variable `name` holds now."""
    if value is UNSET:
        raise Untranslatable(f"it uses {name}")
    return Const(value, name) if _is_constant(value) else Outside(value, name)


def _is_constant(value: Any) -> bool:
    items = [value]
    if type(value) in (tuple, list, set, frozenset, dict) and len(value) <= MOST_ITEMS:
        items = [*value, *value.values()] if type(value) is dict else list(value)
    return all(map(is_plain, items)) and not _SURROGATE.search(
        "".join([item for item in items if type(item) is str])
    )


def node(item: Symbol) -> Node:
    """A symbol that is used as a value."""
    if isinstance(item, Outside | Method | Entries):
        raise Untranslatable(f"it uses {item.name or 'a constant that is not plain'}")
    return item


def operand(item: Symbol) -> Node:
    """A symbol that is computed with."""
    found = node(item)
    if ROW in outcomes(found):
        raise Untranslatable("it uses the row as a whole")
    return found


def cell_value(item: Symbol) -> Node:
    """A symbol that is stored in the row."""
    for found in outcomes(operand(item)):
        if isinstance(found, Apply) and found.op in SEQUENCES:
            raise Untranslatable("it puts a list or a tuple in a cell")
    return node(item)


def apply(op: str, *args: Symbol) -> Node:
    """An operation on symbols."""
    return Apply(op, tuple(map(operand, args)))


def key(item: Symbol) -> str:
    """A symbol that is used as a key of the row."""
    if isinstance(item, Const) and type(item.value) is str:
        return item.value
    raise Untranslatable("it works out a column's name")


def constant(item: Symbol, what: str) -> Node:
    """A symbol that must be the same for each row."""
    if columns_of(found := operand(item)):
        raise Untranslatable(f"{what} depends on the row")
    return found


def subscript(whole: Symbol, index: Symbol) -> Node:
    """`whole[index]`, of anything but the row."""
    if isinstance(index, Outside) and type(cut := index.value) is slice and cut.step is None:
        return sliced(whole, symbol(cut.start), symbol(cut.stop))
    if isinstance(index, Apply) and index.op == "slice" and len(index.args) == 2:
        return sliced(whole, *index.args)
    table = isinstance(whole, Const) and type(whole.value) is dict
    return apply("item", whole, index if table else constant(index, "an index"))


def sliced(whole: Symbol, start: Symbol, stop: Symbol) -> Node:
    """`whole[start:stop]`."""
    return apply("slice", whole, constant(start, "a slice"), constant(stop, "a slice"))


def attribute(owner: Symbol, name: str) -> Symbol:
    """`owner.name`, where looking it up runs none of the user's code."""
    if not isinstance(owner, Outside):
        return apply(name, owner) if name in ("year", "month", "day") else Method(node(owner), name)
    value, kind = owner.value, type(owner.value)
    if kind is ModuleType and value.__name__ == "fanfold":  # it loads its names on first use
        found = getattr(value, name, UNSET)
    elif kind is ModuleType:
        found = vars(value).get(name, UNSET)
    elif kind is type(Enum):
        found = value.__members__.get(name, UNSET)
    elif kind is type or getattr_static(kind, "__getattribute__") is object.__getattribute__:
        found = getattr_static(value, name, UNSET)
        if kind is not type and found is getattr_static(kind, name, None):
            if type(found) is FunctionType:
                found = MethodType(found, value)
            elif type(found) is MemberDescriptorType:
                found = getattr(value, name, UNSET) if not hasattr(kind, "__getattr__") else UNSET
        if getattr_static(type(found), "__get__", None) and type(found) is not MethodType:
            found = UNSET
    else:
        found = UNSET
    return symbol(found, f"{owner.name}.{name}")


def is_refusal(function: Symbol) -> bool:
    """Whether calling this only makes a verdict or a built-in exception."""
    value = function.value if isinstance(function, Outside) else None
    error = type(value) is type and issubclass(value, Exception)
    return value is reject or (error and vars(builtins).get(value.__name__) is value)  # type: ignore[union-attr]


def call(function: Symbol, args: list[Symbol]) -> Node:
    """A call of a built-in function or of a method."""
    if is_refusal(function):
        for arg in args:
            if not (isinstance(arg, Outside) and isinstance(arg.value, Enum)):
                operand(arg)
        return REJECT
    if isinstance(function, Method):
        name, args = function.name, [function.owner, *args]
        known = name in MEANINGS and (name == "get" or hasattr(str, name)) and name != "format"
        if name == "get":
            constant(function.owner, "a dict")
    elif isinstance(function, Outside):
        if (function.value is min or function.value is max) and len(args) > 1:
            return _extreme("<" if function.value is min else ">", args)
        name = next((n for n in _FUNCTIONS if MEANINGS[n] is function.value), function.name)
        known = name in _FUNCTIONS and MEANINGS[name] is function.value
    else:
        raise Untranslatable("it calls a value")
    if not known or not 0 < len(args) <= _MOST_ARGUMENTS.get(name, 3):
        raise Untranslatable(f"it calls {name or 'a function'}")
    if name == "format" and len(args) == 2:
        return formatted(*args)
    for arg in () if name in _ANY_ARGUMENTS else args[1:]:
        constant(arg, f"an argument of {name}")
    return apply(name, *args)


def _extreme(op: str, args: list[Symbol]) -> Node:
    best = operand(args[0])
    for other in map(operand, args[1:]):
        best = Choice(apply(op, other, best), other, best)
    return best


def formatted(value: Symbol, spec: Symbol) -> Node:
    """`format(value, spec)`."""
    if not (isinstance(spec, Const) and type(spec.value) is str and SPEC.fullmatch(spec.value)):
        raise Untranslatable("it uses a format other than 05d or .2f")
    return apply("format", value, spec) if spec.value else apply("str", value)
