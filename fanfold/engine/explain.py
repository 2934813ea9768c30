"""A plan as data and as text, without running it."""

from __future__ import annotations

from typing import Any

from fanfold.engine.context import Context, Settings
from fanfold.engine.describe import raw_plan
from fanfold.engine.flow import bind_inline, enrol_source, source_of
from fanfold.engine.handlers import Handlers
from fanfold.engine.plan import Plan, Spread, expand
from fanfold.engine.pool import usable_cpus


def describe(plan: Plan) -> list[dict[str, Any]]:
    """Bind the plan here, with no rows and no sink opened, and give its raw plan."""
    source, context = source_of(plan), Context(Settings())
    with context.cleanup:
        nodes = expand(plan.nodes, context)
        schema = first = source.schema(context)
        context.entries[enrol_source(source, schema, context)].place = "any core"
        spreads = sum(isinstance(node, Spread) for node in nodes)
        movable = True  # whether the steps since the source or the workers are all portable
        for node in nodes:
            known = len(context.entries)
            bound, schema = bind_inline([node], schema, context)
            added = list(context.entries.values())[known:]
            if isinstance(node, Spread):
                spreads -= 1
                place, movable = "each worker", True
                for entry in added[:1]:
                    entry.about["spread"] = _heading(node)
            else:
                movable = movable and bound[0].portable
                place = "any core" if movable else "producer" if spreads else "collector"
            for entry in added:
                entry.place = place
        return raw_plan(context, Handlers(context, first).context)


def explain(plan: Plan) -> str:
    """Where each step runs, and how."""
    source, *steps = describe(plan)
    table = [(f"{source['kind']}({source['dataset']})", source["place"], source["how"])]
    handling = False
    for step in steps:
        table += [(step["spread"], "", "")] if "spread" in step else []
        if step["op"] == "rejections":
            handling = True
            table.append(("on_rejection", "", ""))
        else:
            indent = "  " * (handling or step["place"] == "each worker")
            table.append((indent + step["name"], step["place"], step["how"]))
    width = max(len(name) for name, place, _ in table if place)
    return "\n".join(f"{name:{width}}  {place:11}  {how}".rstrip() for name, place, how in table)


def _heading(spread: Spread) -> str:
    count = spread.workers or ("all" if spread.executor == "ray" else usable_cpus())
    options = [f"{count} {spread.executor} workers"]
    options += [f"by {', '.join(spread.by)}"] if spread.by else []
    return f"spread: {', '.join([*options, 'in order' if spread.ordered else 'in any order'])}"
