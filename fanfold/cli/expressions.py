"""Makes row functions of the Python expressions in `--filter` and `--add`.

Only the text of the flag is compiled. Cells are values, and are never evaluated.
"""

from __future__ import annotations

import ast
import builtins
import pkgutil
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from fanfold.cli import exact, mismatches
from fanfold.engine.batch import Row
from fanfold.engine.calls import Kind, RowCall
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.schema import Schema, fit

_MODULES = {name: name for name in ("math", "re", "datetime", "decimal")}
_CLASSES = {
    "date": "datetime:date",
    "timedelta": "datetime:timedelta",
    "Decimal": "decimal:Decimal",
}


class Expression(RowCall):
    """A call that is compiled when the columns are known, so that a wrong name fails at once."""

    def __init__(self, kind: Kind, text: str, holds: mismatches.Holds, target: str = "") -> None:
        self.text, self.holds = text.strip(), holds
        label = f"add_field({target})" if target else f"filter({self.text})"
        super().__init__(kind, bool, label, target)
        try:
            ast.parse(self.text, mode="eval")
        except SyntaxError as error:
            raise UsageError(
                f"{self.text!r} is not a Python expression: {error.msg}. Compare with ==, put text "
                'in quotes, and write row["a name"] for a column with spaces.'
            ) from None
        # A draft, from which the run learns where the step may go before it knows the columns.
        self.function = _compile(self.text, Schema(), mismatches.Holds(), label)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.function = _compile(self.text, schema, self.holds, self.name)
        return super().bind(schema, context)


def _compile(text: str, schema: Schema, holds: mismatches.Holds, step: str) -> Callable[[Row], Any]:
    tree = ast.parse(f"lambda row: ({text}\n)", mode="eval")
    nodes = list(ast.walk(tree))
    local = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    dotted = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = {id(call.func) for call in calls}
    passed = {id(n) for call in calls for n in (*call.args, *(k.value for k in call.keywords))}
    scope: dict[str, Any] = {exact.DECIMAL: Decimal}

    def cell(name: str) -> ast.AST:
        key = ast.Constant(schema.target(schema.find(name, step)))
        return ast.Subscript(ast.Name("row", ast.Load()), key, ast.Load())

    class Columns(ast.NodeTransformer):
        def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
            name = mismatches.column_of(node)
            return self.generic_visit(node) if name is None else cell(name)

        def visit_Name(self, node: ast.Name) -> ast.AST:
            name, is_called = node.id, id(node) in called
            if name in local or (is_called and hasattr(builtins, name)):
                return node
            if is_called or fit(name, schema.names) not in schema.names:
                known = _CLASSES if is_called else _MODULES if id(node) in dotted else {}
                if name in known:
                    scope[name] = pkgutil.resolve_name(known[name])
                    return node
                if is_called:
                    raise UsageError(
                        f"{step}: there is no function {name!r}. Use Python's built-in functions, "
                        f"{', '.join(_CLASSES)}, or the modules {', '.join(_MODULES)}."
                    )
                if name in ("int", "float", "str", "bool", "len") and id(node) in passed:
                    return node  # as in map(int, ...)
            return cell(name)

    mismatches.check(tree := Columns().visit(tree), holds, step)
    tree = ast.fix_missing_locations(exact.with_decimals(tree, holds))
    function: Callable[[Row], Any] = eval(compile(tree, f"<{text}>", "eval"), scope)
    return function
