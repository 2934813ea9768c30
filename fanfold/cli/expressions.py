"""Makes row functions of the Python expressions in `--filter` and `--add`.

Only the text of the flag is compiled. Cells are values, and are never evaluated.
"""

from __future__ import annotations

import ast
import builtins
import importlib
from collections.abc import Callable
from typing import Any

from fanfold.engine.batch import Row
from fanfold.engine.calls import Kind, RowCall
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.schema import Schema, fit

_MODULES = ("math", "re", "datetime", "decimal")


class Expression(RowCall):
    """A call that is compiled when the columns are known, so that a wrong name fails at once."""

    def __init__(self, kind: Kind, text: str, label: str, target: str = "") -> None:
        super().__init__(kind, bool, label, target)
        self.text = text.strip()
        try:
            ast.parse(self.text, mode="eval")
        except SyntaxError as error:
            raise UsageError(
                f"{self.text!r} is not a Python expression: {error.msg}. Compare with ==, put text "
                'in quotes, and write row["a name"] for a column with spaces.'
            ) from None

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.function = _compile(self.text, schema, self.name)
        return super().bind(schema, context)


def _compile(text: str, schema: Schema, step: str) -> Callable[[Row], Any]:
    tree = ast.parse(f"lambda row: ({text}\n)", mode="eval")
    nodes = list(ast.walk(tree))
    local = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    dotted = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    scope: dict[str, Any] = {}

    class Columns(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            if node.id in local or (id(node) in called and hasattr(builtins, node.id)):
                return node
            if fit(node.id, schema.names) not in schema.names:
                if node.id in _MODULES and id(node) in dotted:
                    scope[node.id] = importlib.import_module(node.id)
                    return node
                if node.id in ("int", "float", "str", "bool", "len"):  # as in map(int, ...)
                    return node
            key = ast.Constant(schema.target(schema.find(node.id, step)))
            return ast.Subscript(ast.Name("row", ast.Load()), key, ast.Load())

    code = compile(ast.fix_missing_locations(Columns().visit(tree)), f"<{text}>", "eval")
    function: Callable[[Row], Any] = eval(code, scope)
    return function
