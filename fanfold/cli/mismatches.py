"""Finds where an expression treats text as a number, or a converted value as text.

Python would give a wrong answer in silence: on text, `qty == 2` is never true, and `qty * 2`
repeats the digits.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace
from itertools import pairwise

from fanfold.engine.errors import UsageError
from fanfold.engine.schema import fold

TEXT, NUMBER, DATE = "text", "number", "date"
EXACT = "exact number"  #: a Decimal


@dataclass(frozen=True)
class Holds:
    """What the flags so far prove that columns hold: one of the kinds above, or None if unknown."""

    others: str | None = None
    named: dict[str, str | None] = field(default_factory=dict)

    def of(self, column: str) -> str | None:
        """What one column holds."""
        if column not in self.named and fold(column) in map(fold, self.named):
            kinds = {kind for name, kind in self.named.items() if fold(name) == fold(column)}
            return kinds.pop() if len(kinds) == 1 else None
        return self.named.get(column, self.others)

    def plus(self, kind: str | None, *columns: str) -> Holds:
        """After a step that puts this kind into these columns."""
        return replace(self, named=self.named | dict.fromkeys(columns, kind))


def column_of(node: ast.AST) -> str | None:
    """The key, if this is `row["key"]`."""
    match node:
        case ast.Subscript(ast.Name("row"), ast.Constant(str(key))):
            return key
    return None


def check(tree: ast.AST, holds: Holds, step: str) -> None:
    """Refuse an expression, with its columns written as `row["key"]`, that mixes the kinds."""

    def kind(node: ast.AST) -> str | None:
        match node:
            case ast.Constant(str(text)):
                return TEXT if text else None
            case ast.Constant(int() | float()):
                return NUMBER
            case ast.UnaryOp(ast.USub(), inner):
                return kind(inner)
            case ast.BinOp(left, _, right) if kind(left) == kind(right) == NUMBER:
                return NUMBER
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                kinds = set(map(kind, items))
                return kinds.pop() if len(kinds) == 1 else None
            case ast.Call(
                ast.Name("date") | ast.Attribute(ast.Name("datetime"), "date" | "datetime")
            ):
                return DATE
        held = None if (column := column_of(node)) is None else holds.of(column)
        return NUMBER if held == EXACT else held

    def meet(node: ast.AST, other: str | None) -> None:
        if (column := column_of(node)) and kind(node) == TEXT and other in (NUMBER, DATE):
            flags = "--as-date" if other == DATE else "--as-int, --as-float or --as-decimal"
            raise UsageError(
                f"{step}: {column} holds text, not a {other}. Convert it first, with {flags}."
            )

    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Mod):
            for one, other in ((node.left, node.right), (node.right, node.left)):
                meet(one, kind(other) if isinstance(node.op, ast.Add) else NUMBER)
        for pair in (
            pairwise([node.left, *node.comparators]) if isinstance(node, ast.Compare) else ()
        ):
            for one, other in (pair, pair[::-1]):
                meet(one, kind(other))
            for one, other in (pair, pair[::-1]):
                if (
                    (column := column_of(one))
                    and kind(one) in (NUMBER, DATE)
                    and kind(other) == TEXT
                ):
                    example = "date(2024, 1, 31)" if kind(one) == DATE else "2, with no quotes"
                    raise UsageError(
                        f"{step}: {column} is converted, so it never matches text. Compare it "
                        f"with a value such as {example}."
                    )
