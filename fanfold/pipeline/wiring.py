"""The methods that say where steps run, and where rows and rejections go."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from fanfold import formats
from fanfold.engine.errors import UsageError, check_choice, check_count
from fanfold.engine.executors import EXECUTORS
from fanfold.engine.plan import Collect, Handler, Plan, Spread
from fanfold.engine.rejections import Category, categories
from fanfold.engine.save import Save
from fanfold.engine.step import Step, check_names
from fanfold.pipeline.base import Base


def _checked_resources(resources: Mapping[str, float] | None) -> dict[str, float] | None:
    if resources is None:
        return None
    if not isinstance(resources, Mapping) or not all(
        isinstance(name, str) and type(amount) in (int, float) and 0 <= amount < float("inf")
        for name, amount in resources.items()
    ):
        raise UsageError(
            f'resources must give an amount for each name, as in {{"GPU": 1}}, not {resources!r}.'
        )
    return dict(resources)


class Wiring(Base):
    """Workers, the collector, sinks and handlers."""

    def spread(
        self,
        factory: Callable[[Self], Self],
        *,
        workers: int | None = None,
        queue_size: int | None = None,
        executor: Literal["process", "thread", "ray"] = "process",
        ordered: bool = True,
        by: str | Sequence[str] | None = None,
        restarts: int = 0,
        resources: Mapping[str, float] | None = None,
        shared_storage: bool | None = None,
    ) -> Self:
        """Run steps in parallel. Each worker calls `factory(p)` once, and runs what it returns.

        `workers` defaults to the usable CPUs. Processes get copies of what the factory captures;
        threads share it. At most `queue_size` blocks are in flight: by default, two for each
        worker and one more. Rows keep their order unless `ordered=False`. `by` names columns
        whose equal values go to the same worker, in order. A worker that dies is replaced up to
        `restarts` times, and its unfinished blocks run again.

        Only Ray heeds the last two. `resources` are each worker's, as in `{"CPU": 2, "GPU": 1}`.
        `shared_storage=True` says that every node has this machine's files at the same paths.

        >>> def worker(p):
        ...     return p.add_field("square", lambda row: row["n"] ** 2)
        >>> ff.rows([{"n": 2}, {"n": 3}]).spread(worker, workers=2).to_list()
        [{'n': 2, 'square': 4}, {'n': 3, 'square': 9}]
        """
        check_count("workers", workers)
        check_count("queue_size", queue_size)
        check_choice("executor", executor, EXECUTORS)
        check_count("restarts", restarts, 0)
        keys = () if by is None else check_names("spread(by=)", [by])
        build = self._factory("spread", factory)
        cluster = (_checked_resources(resources), shared_storage)
        return self._then(
            Spread(build, workers, queue_size, executor, ordered, keys, restarts, *cluster)
        )

    def collect(self, factory: Callable[[Self], Self]) -> Self:
        """Add the steps that `factory(p)` returns. It is called once a run, on the collector.

        Steps that are simply chained after `spread` run there too: use this for local state.

        >>> ff.rows([{"id": 1}, {"id": 1}]).collect(lambda p: p.unique("id")).to_list()
        [{'id': 1}]
        """
        return self._then(Collect(self._factory("collect", factory)))

    def save(self, *sinks: Any) -> Self:
        """Write the rows to each sink: a path, a function of a row, or a `Sink`.

        No sink commits until all have finished. The pipeline goes on with their result rows.

        >>> ff.rows([{"id": 1}]).save("ids.csv").to_list()
        [{'file': 'ids.csv', 'filename': 'ids.csv', 'rows': 1}]
        """
        steps = [node for node in self.plan.nodes if not isinstance(node, Handler)]
        if steps and isinstance(steps[-1], Save):
            raise UsageError(
                "save(a).save(b) would give b the result row of a, not the rows. Use save(a, b)."
            )
        if not sinks:
            raise UsageError('save needs a sink, as in save("out.csv").')
        return self._then(Save([formats.destination(sink) for sink in sinks]))

    def on_rejection(
        self,
        target: Any,
        *,
        only: Category | str | Iterable[Category | str] | None = None,
        original: bool = False,
    ) -> Self:
        """Send the whole run's rejections to a path, a sink, or a factory's pipeline.

        A function given here is a factory; for a function of a row, use `lambda p: p.save(fn)`.
        `only` names categories, or `ff.FAILED`. A row is given as it entered the step that
        rejected it, or with `original` as it was read, plus the `rejection_*` columns.

        >>> ff.rows([{"qty": "n/a"}]).as_int("qty").on_rejection("bad.csv").go().failed
        1
        """
        is_factory = (
            callable(target) and not isinstance(target, type) and not formats.is_sink(target)
        )
        sink = None if is_factory else formats.destination(target)
        factory = self._factory("on_rejection", target if sink is None else lambda p: p.save(sink))
        return self._then(Handler(factory, categories(only), original))

    def named(self, name: str) -> Self:
        """Rename the step before this, for the stats and for rejections.

        >>> ff.rows([{"id": 1}]).limit(1).named("sample").go().steps[-1].name
        'sample'
        """
        *earlier, last = self.plan.nodes or (None,)
        if not isinstance(last, Step) or not isinstance(name, str) or not name:
            raise UsageError('named takes a name, and must follow a step: .trim().named("tidy").')
        renamed = copy.copy(last)
        renamed.label = name
        return type(self)(Plan(self.plan.source, (*filter(None, earlier), renamed)))
