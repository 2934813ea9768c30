"""A plan: what a pipeline will do. It holds nothing that is open."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fanfold.engine.context import Context
from fanfold.engine.errors import ScriptError, UsageError, blame
from fanfold.engine.rejections import Category
from fanfold.engine.source import Source
from fanfold.engine.step import Step
from fanfold.engine.translate.placing import placed

type Factory = Callable[[], tuple[Node, ...]]


@dataclass(frozen=True)
class Spread:
    """Workers, each of which calls `factory` once for its steps."""

    factory: Factory
    workers: int | None = None
    queue_size: int | None = None
    executor: str = "process"
    ordered: bool = True
    by: tuple[str, ...] = ()
    restarts: int = 0
    resources: Mapping[str, float] | None = None
    shared_storage: bool | None = None
    hidden: bool = False  #: the engine's own threads for built-in steps, which stats don't list


@dataclass(frozen=True)
class Collect:
    """Steps that the collector builds at the start of each run."""

    factory: Factory


@dataclass(frozen=True)
class Handler:
    """Where the run's rejections go."""

    factory: Factory
    only: frozenset[Category]
    original: bool
    quiet: bool = False  #: whether it only writes a file, and so runs none of the user's code


type Node = Step | Spread | Collect | Handler


@dataclass(frozen=True)
class Plan:
    """A source and what follows it. The pipeline that a factory is given has no source."""

    source: Source | None = None
    nodes: tuple[Node, ...] = ()

    def then(self, node: Node) -> Plan:
        """This plan with one more node."""
        return Plan(self.source, (*self.nodes, node))


def expand(nodes: tuple[Node, ...], context: Context) -> list[Step | Spread]:
    """Call the collectors' factories, and move the handlers to the context."""
    found: list[Step | Spread] = []
    for node in nodes:
        if isinstance(node, Handler):
            context.handlers.append(node)
        elif isinstance(node, Collect):
            found += expand(_call(node.factory, context, "collect"), context)
        else:
            found.append(node)
    return placed(found, context)


def movable(nodes: list[Step | Spread], context: Context, *, parallel: bool) -> list[Step | Spread]:
    """A whole run's expanded nodes. `parallel` is that of its source's reading."""
    return nodes


def steps_of(factory: Factory, context: Context, where: str) -> list[Step]:
    """Call a factory whose pipeline runs in one place, and so can't spread or collect."""
    nodes = _call(factory, context, where)
    if any(isinstance(node, Spread | Collect) for node in nodes):
        raise UsageError(f"spread and collect can't stand inside {where}. Move them after it.")
    return [node for node in expand(nodes, context) if isinstance(node, Step)]


def _call(factory: Factory, context: Context, where: str) -> tuple[Node, ...]:
    with blame(ScriptError, f"The factory of {where} raised", debug=context.settings.debug):
        return factory()
