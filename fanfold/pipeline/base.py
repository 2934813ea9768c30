"""What every family of `Pipeline` methods builds on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from fanfold.engine.errors import UsageError
from fanfold.engine.plan import Node, Plan
from fanfold.engine.step import check_function, function_name


class Base:
    """Holds the plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def _then(self, node: Node) -> Self:
        return type(self)(self.plan.then(node))

    def _factory(self, step: str, function: Callable[[Any], Any]) -> Factory:
        check_function(step, function)
        return Factory(type(self), function)

    def __repr__(self) -> str:
        steps = [getattr(node, "label", type(node).__name__.lower()) for node in self.plan.nodes]
        source = [self.plan.source.name] if self.plan.source else []
        return f"<Pipeline {' -> '.join([*source, *steps])}>"


@dataclass(frozen=True)
class Factory:
    """A user's function from a pipeline to a pipeline, as the engine calls it."""

    kind: type[Base]
    function: Callable[[Any], Any]

    def __call__(self) -> tuple[Node, ...]:
        result = self.function(self.kind(Plan()))
        if not isinstance(result, Base) or result.plan.source is not None:
            got = "another pipeline" if isinstance(result, Base) else f"a {type(result).__name__}"
            raise UsageError(
                f"The factory {function_name(self.function)} returned {got}. It must return the "
                "pipeline that it was given, with its steps: `return p.add_step(...)`."
            )
        return result.plan.nodes
