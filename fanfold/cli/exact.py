"""Makes a number that is typed beside a Decimal a Decimal too.

To Python, `Decimal("19.99") == 19.99` is false, `>` is true, and their product is an error.
"""

from __future__ import annotations

import ast

from fanfold.cli.mismatches import EXACT, Holds, column_of

DECIMAL = "_Decimal"  #: the name under which the rewritten expression needs the class
_SAME_TYPE = ("abs", "round", "min", "max", "sum")


def _parts(node: ast.AST) -> list[ast.AST]:
    """The operands that give a node the type of its number."""
    match node:
        case ast.BinOp(one, _, other) | ast.IfExp(_, one, other):
            return [one, other]
        case ast.UnaryOp(ast.USub() | ast.UAdd(), inner):
            return [inner]
        case ast.Tuple(items) | ast.List(items) | ast.Set(items) | ast.BoolOp(_, items):
            return [*items]
        case ast.Call(ast.Name(name), items) if name in _SAME_TYPE:
            return [*items]
    return []


def is_exact(node: ast.AST, holds: Holds) -> bool:
    """Whether an expression is worked out from a column of Decimals."""
    if (column := node.id if isinstance(node, ast.Name) else column_of(node)) is not None:
        return holds.of(column) == EXACT
    return any(is_exact(part, holds) for part in _parts(node))


def gives_exact(text: str, holds: Holds) -> bool:
    """As `is_exact`, for the text of an expression that may be wrong."""
    try:
        return is_exact(ast.parse(text, mode="eval").body, holds)
    except SyntaxError:
        return False


def with_decimals(tree: ast.Expression, holds: Holds) -> ast.Expression:
    """The expression, with each float that meets a Decimal written as one."""
    chosen: set[int] = set()
    for node in ast.walk(tree):
        parts = [node.left, *node.comparators] if isinstance(node, ast.Compare) else _parts(node)
        if id(node) in chosen or any(is_exact(part, holds) for part in parts):
            chosen.update(map(id, parts))

    class Floats(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            if id(node) not in chosen or not isinstance(node.value, float):
                return node
            return ast.Call(ast.Name(DECIMAL, ast.Load()), [ast.Constant(repr(node.value))], [])

    rewritten: ast.Expression = Floats().visit(tree)
    return rewritten
