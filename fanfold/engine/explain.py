"""A plan as text: where each step runs, and how."""

from __future__ import annotations

from fanfold.engine.chain import bind
from fanfold.engine.context import Context, Settings
from fanfold.engine.flow import bind_inline, source_of
from fanfold.engine.handlers import COLUMNS
from fanfold.engine.plan import Plan, Spread, expand, steps_of
from fanfold.engine.pool import usable_cpus


def explain(plan: Plan) -> str:
    """Bind the plan here, with no rows and no sink opened, and describe it."""
    source, context = source_of(plan), Context(Settings())
    with context.cleanup:
        nodes = expand(plan.nodes, context)
        schema = first = source.schema(context)
        spreads = sum(isinstance(node, Spread) for node in nodes)
        table = [(f"{source.kind}({source.name})", "any core", "by block")]
        movable = True  # whether the steps since the source or the workers are all portable
        for node in nodes:
            known = len(context.entries)
            bound, schema = bind_inline([node], schema, context)
            if isinstance(node, Spread):
                spreads -= 1
                table.append((_heading(node), "", ""))
                place, indent, movable = "each worker", "  ", True
            else:
                movable = movable and bound[0].portable
                place = "any core" if movable else "producer" if spreads else "collector"
                indent = ""
            table += [
                (indent + e.name, place, e.how) for e in list(context.entries.values())[known:]
            ]
        for handler in list(context.handlers):
            steps = steps_of(handler.factory, context, "on_rejection")
            table.append(("on_rejection", "", ""))
            bound, _ = bind(steps, first.opened().plus(*COLUMNS), context)
            table += [(f"  {step.name}", "collector", step.how()) for step in bound]
    width = max(len(name) for name, place, _ in table if place)
    return "\n".join(f"{name:{width}}  {place:11}  {how}".rstrip() for name, place, how in table)


def _heading(spread: Spread) -> str:
    options = [f"{spread.workers or usable_cpus()} {spread.executor} workers"]
    options += [f"by {', '.join(spread.by)}"] if spread.by else []
    return f"spread: {', '.join([*options, 'in order' if spread.ordered else 'in any order'])}"
