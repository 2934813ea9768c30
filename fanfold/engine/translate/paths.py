"""The ways through a function's branches, and how two of them become one again."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

from fanfold.engine.bytecode import instructions, successors
from fanfold.engine.translate import Untranslatable
from fanfold.engine.translate.symbols import ROW, Method, Symbol, node
from fanfold.engine.translate.tree import Apply, Cell, Choice, Node


@dataclass
class Path:
    """The state of one way through a function."""

    stack: list[Symbol] = field(default_factory=list)
    variables: dict[str, Symbol] = field(default_factory=dict)
    writes: dict[str, Node] = field(default_factory=dict)
    effects: list[Node] = field(default_factory=list)

    def fork(self) -> Path:
        return Path(list(self.stack), dict(self.variables), dict(self.writes))

    def pop(self, count: int) -> list[Symbol]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def evaluate(self, item: Symbol) -> None:
        """Note a value that may never be used."""
        if isinstance(item, Method):
            raise Untranslatable(f"it uses {item.name}")
        if isinstance(item, Apply | Choice | Cell) and item is not ROW:
            self.effects.append(item)

    def join(self, test: Node, then: Path, otherwise: Path) -> None:
        """Become the two paths that were forked from this one."""

        def either(a: Symbol, b: Symbol) -> Any:
            return a if a is b else Choice(test, node(a), node(b))

        self.stack = [either(a, b) for a, b in zip(then.stack, otherwise.stack, strict=True)]
        shared = then.variables.keys() & otherwise.variables.keys()
        self.variables = {n: either(then.variables[n], otherwise.variables[n]) for n in shared}
        names = _merged_order(then.writes, otherwise.writes)
        for path in (then, otherwise):
            # A key that one path leaves alone must be there already, so it has its place.
            kept = {name: Cell(name) for name in names if name not in path.writes}
            path.writes |= kept
            path.effects += kept.values()
        self.writes = {name: either(then.writes[name], otherwise.writes[name]) for name in names}
        arms = (Apply("all", tuple(path.effects)) for path in (then, otherwise))
        self.effects.append(Choice(test, *arms))


def _merged_order(a: dict[str, Node], b: dict[str, Node]) -> list[str]:
    """The keys of both, in an order that agrees with each."""
    for names in (a | b, b | a):
        if all([name for name in names if name in one] == list(one) for one in (a, b)):
            return list(names)
    raise Untranslatable("its branches set keys in different orders")


@lru_cache(maxsize=256)
def meetings_of(code: CodeType) -> list[int]:
    """For each instruction, the first that every way from it passes: at the latest, the end."""
    ops = instructions(code)
    meetings = [len(ops)] * len(ops)
    for at in reversed(range(len(ops))):
        ways = set(successors(ops, at))
        if any(way <= at for way in ways):
            raise Untranslatable("it has a loop")
        while len(ways) > 1:
            ways.remove(first := min(ways))
            ways.add(meetings[first])
        meetings[at] = min(ways, default=len(ops))
    return meetings
