"""What a function computes, as a small tree that knows neither bytecode nor Polars.

A node may have several parents, and is compared by identity.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    """`row[name]`, as the row came in. With a `default`, `row.get(name, default)`."""

    name: str
    default: Node | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Has:
    """`name in row`."""

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Const:
    """A plain value, or a container of them."""

    value: Any
    name: str = ""  #: of the variable that it came from: show this, as a value may be secret


@dataclass(frozen=True, eq=False, slots=True)
class Apply:
    """`MEANINGS[op](*args)`."""

    op: str
    args: tuple[Node, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Choice:
    """`then if test else otherwise`. So `a and b` is `Choice(a, b, a)`."""

    test: Node
    then: Node
    otherwise: Node


type Node = Cell | Has | Const | Apply | Choice

#: Stands for `ff.reject(...)` and for `raise`: only the real function says what happens then.
REJECT = Apply("reject")


@dataclass(frozen=True)
class Formula:
    """All that a function does to a row."""

    writes: dict[str, Node]  #: in the order that new keys are added
    keep: Node  #: the row passes if this is true
    #: Everything that the function works out, used or not, as any of it may raise.
    effects: Node
    captured: tuple[str, ...]  #: the variables that were read when the formula was made

    @cached_property
    def reads(self) -> list[str]:
        """Every column that the function looks at."""
        return columns_of(Apply("all", (self.effects, self.keep, *self.writes.values())))


def _methods(names: str) -> dict[str, Callable[..., Any]]:
    return {name: getattr(str, name) for name in names.split()}


#: Each operation, as Python defines it.
MEANINGS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod, "**": operator.pow},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge, "not": operator.not_, "neg": operator.neg},
    **{f.__name__: f for f in (abs, bool, float, format, int, len, round, str)},
    **{f.__name__: f for f in (math.ceil, math.floor, math.isnan, math.sqrt)},
    **{name: operator.attrgetter(name) for name in ("year", "month", "day")},
    **_methods("lower upper casefold capitalize title strip lstrip rstrip zfill replace join"),
    **_methods("startswith endswith removeprefix removesuffix split partition count find"),
    **_methods("isdigit isalpha isalnum isspace isupper islower"),
    "is": operator.is_,  # the second is None, True or False
    "in": lambda item, container: item in container,
    "item": operator.getitem,
    "slice": lambda whole, start, stop: whole[start:stop],
    "get": dict.get,
    "concat": lambda *texts: "".join(texts),
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "all": lambda *effects: None,
}


def children(node: Node) -> tuple[Node, ...]:
    """The nodes that a node is made of."""
    if isinstance(node, Choice):
        return node.test, node.then, node.otherwise
    if isinstance(node, Cell) and node.default is not None:
        return (node.default,)
    return node.args if isinstance(node, Apply) else ()


def outcomes(node: Node) -> list[Node]:
    """The nodes that are not choices, of which a node's value is one."""
    arms = _walk(node, lambda n: (n.then, n.otherwise) if isinstance(n, Choice) else ())
    return [arm for arm in arms if not isinstance(arm, Choice)]


def columns_of(node: Node) -> list[str]:
    """The columns that a node depends on.

    >>> columns_of(Choice(Has("qty"), Apply("*", (Cell("qty"), Cell("price"))), Const(0)))
    ['qty', 'price']
    """
    return [*dict.fromkeys(n.name for n in _walk(node, children) if isinstance(n, Cell | Has))]


def _walk(node: Node, below: Callable[[Node], tuple[Node, ...]]) -> Iterator[Node]:
    seen, waiting = set(), [node]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            yield node
            waiting += reversed(below(node))
