"""A plan made ready to run: which step goes where, and how the parts are joined.

    source -> [stage ->] pool -> stage [-> pool -> stage ...]

A stage runs on the thread that pulls from it: the last on the calling thread, the others on
the producer thread of the pool after them. Portable steps move into a neighbouring pool.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile, zip_longest
from typing import TYPE_CHECKING

from fanfold.engine.chain import Chain, bind
from fanfold.engine.context import Context, Seat
from fanfold.engine.demand import Use, demand_of
from fanfold.engine.errors import SourceError, Stopped, UsageError, blame
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.plan import Plan, Spread, expand, steps_of
from fanfold.engine.pool import Pool, usable_cpus
from fanfold.engine.producer import Blocks, Stream
from fanfold.engine.save import Save
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step
from fanfold.engine.translate.placing import pin_leading

if TYPE_CHECKING:
    from fanfold.engine.source import Source

_THREADS = 8  # for built-in steps outside `spread`: more would wait for the interpreter lock


class Stage:
    """Steps that run on the thread that pulls from them."""

    def __init__(self, steps: list[Step], upstream: Stream, context: Context) -> None:
        self._chain, self._upstream = Chain(steps, context), upstream
        self._chain.open()
        self.idle = True
        self._halted = False

    def __iter__(self) -> Iterator[Parcel]:
        items = iter(self._upstream)
        while not self._chain.halted:
            self.idle = True
            item = next(items, None)
            self.idle = False
            if self._halted:
                raise Stopped  # another thread has finished the steps
            if item is None:
                break
            parcels = self._chain.push(item)
            del item
            yield from parcels
        else:
            self._upstream.halt()
        yield from self._chain.finish()

    def halt(self) -> None:
        self._halted = True
        self._upstream.halt()
        self._chain.halt()


class Flow:
    """Making one starts the workers, opens the source and binds each step. No sink opens."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self._context = context
        self.source = source_of(plan)
        nodes = expand(plan.nodes, context)
        spreads = [node for node in nodes if isinstance(node, Spread)]
        if spreads and context.seat is not None:
            raise UsageError("A pipeline that is read inside spread can't itself spread.")
        inline = context.settings.inline
        self.pools = [] if inline else [Pool(spread, context) for spread in spreads]
        context.threaded = context.threaded or bool(self.pools)
        with blame(SourceError, f"Could not read {self.source.name}", debug=context.settings.debug):
            self.reading = self.source.open(context)
        if not self.reading.parallel:
            pin_leading(nodes)
        step = enrol_source(self.source, self.reading.schema, context)
        self._blocks = Blocks(self.reading, self.source.name, step, context)
        self._stages: list[list[Step]] = []
        outer = context.place
        if inline:
            steps, self.schema = bind_inline(nodes, self.reading.schema, context)
            self._stages.append(steps)
        else:
            self.schema = self._bind(nodes, step)
        context.place = outer

    def _bind(self, nodes: list[Step | Spread], source_step: str) -> Schema:
        context, schema, last = self._context, self.reading.schema, self._context.place
        runs: list[list[Step]] = [[]]
        for node in nodes:
            if isinstance(node, Spread):
                runs.append([])
            else:
                runs[-1].append(node)
        direct = bool(self.pools) and not self.pools[0].spec.by and _portable(runs[0]) == runs[0]
        if self.reading.parallel and not direct and context.seat is None and not context.in_worker:
            if not self.pools:
                context.pace.widen()
            threads = Spread(tuple, min(usable_cpus(), _THREADS), executor="thread", hidden=True)
            self.pools.insert(0, Pool(threads, context))
            runs.insert(0, [])
            direct = True
        context.entries[source_step].place = (
            "workers" if direct else "producer" if self.pools else last
        )
        context.threaded = context.threaded or bool(self.pools)
        if self.pools and self.reading.size:
            self._blocks.shares = 2 * max(pool.count for pool in self.pools)
            fair = self.reading.size // self._blocks.shares
            context.pace.largest = min(context.pace.largest, max(fair, 1 << 16))
        for number, pool in enumerate(self.pools):
            steps, after = runs[number], runs[number + 1]
            split = len(steps) - (0 if pool.spec.by else len(_portable(steps[::-1])))
            context.place = "producer"
            stage, schema = bind(steps[:split], schema, context)
            self._stages.append(stage)
            context.place = "workers"
            head, schema = bind(steps[split:], schema, context)
            tail = _portable(after)
            runs[number + 1] = after[len(tail) :]
            schema = pool.bind(head, tail, schema)
        context.place = last
        stage, schema = bind(runs[-1], schema, context)
        self._stages.append(stage)
        return schema

    def _uses(self) -> Iterator[tuple[Use | None, bool]]:
        """What each step does with the columns, and whether it runs in another process."""
        for steps, pool in zip_longest(self._stages, self.pools):
            yield from ((step.use(), False) for step in steps)
            if pool and pool.spec.by:
                yield None, False  # rows are dealt out, and merged again
            elif pool:
                yield from ((use, pool.spec.executor != "thread") for use in pool.uses)

    def open(self, foresee: Callable[[Ledger], int | None] | None = None) -> Iterator[Parcel]:
        """Open every step and sink. Reading starts when the result is first pulled."""
        if any(step.halt for steps in self._stages for step in steps):
            self._context.wanted = replace(self._context.wanted, halts=True)
        handled = bool(self._context.wanted.categories)
        self._blocks.demand = demand_of(self._uses(), handled=handled)
        stream: Stream = self._blocks
        for pool, steps, after in zip(self.pools, self._stages, self._stages[1:], strict=False):
            if steps or pool.spec.by:
                stream = Stage(steps, stream, self._context)
            pool.open(stream, after[0].encoding() if after and isinstance(after[0], Save) else None)
            stream = pool
        for step in self._stages[-1]:
            if isinstance(step, Save):
                step.foresee = foresee
        return iter(Stage(self._stages[-1], stream, self._context))


def source_of(plan: Plan) -> Source:
    """A plan's source."""
    if plan.source is None:
        raise UsageError("This pipeline was given to a factory, and has no source. Return it.")
    return plan.source


def enrol_source(source: Source, schema: Schema, context: Context) -> str:
    """List a source as a flow's first step, and give that step's name."""
    name = context.enrol(source.kind, "by block")
    if context.settings.described:
        from fanfold.engine.describe import plain

        about = {"op": "read", "kind": source.kind, "columns": schema.names, "open": schema.open}
        context.entries[name].about = plain(about | source.describe())
    return name


def bind_inline(
    nodes: list[Step | Spread], schema: Schema, context: Context
) -> tuple[list[Step], Schema]:
    """Bind all steps to run here, with one worker for each `spread`.

    A preview ends before its first sink, as what follows works on the sink's result.
    """
    bound: list[Step] = []
    seat, place = context.seat, context.place
    for node in nodes:
        steps = [node] if isinstance(node, Step) else []
        if isinstance(node, Spread):
            for name in node.by:
                schema.find(name, "spread(by=)")
            context.seat, context.place = Seat(0, 1, node.by), "workers"
            steps = steps_of(node.factory, context, "spread")
        kept = [*takewhile(lambda s: not (context.settings.preview and isinstance(s, Save)), steps)]
        more, schema = bind(kept, schema, context)
        bound += more
        context.seat, context.place = seat, place
        if len(kept) < len(steps):
            break
    return bound, schema


def _portable(steps: list[Step]) -> list[Step]:
    return list(takewhile(lambda step: step.portable, steps))
