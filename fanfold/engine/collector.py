"""The collector: it settles each block's ledger, in order, on the calling thread."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.flow import Flow
from fanfold.engine.handlers import Handlers
from fanfold.engine.ledger import Ledger, upto
from fanfold.engine.progress import Progress
from fanfold.engine.rejections import FAILED, Category
from fanfold.engine.stats import Stats, StepStats
from fanfold.engine.step import INSIDE
from fanfold.engine.tolerance import Tolerance

_NOTES = 20


class Collector:
    """Adds up the stats, passes rejections to the handlers, and ends the run if too many fail."""

    watch: Callable[[Ledger], None] | None = None  #: sees each ledger as it is settled

    def __init__(self, flow: Flow, tolerance: Tolerance, stats: Stats, context: Context) -> None:
        self._flow, self._tolerance, self._stats, self._context = flow, tolerance, stats, context
        self.handlers = Handlers(context, flow.reading.schema)
        wanted = self.handlers.wanted
        context.wanted = wanted if wanted.places else replace(wanted, shown=tolerance.shown)
        tolerance.handled = context.wanted.categories
        main = (name for name, e in context.entries.items() if e.writes and not e.aside)
        self.main_sink = next(main, None)
        self._steps: dict[str, StepStats] = {}
        self._parallel: defaultdict[str, float] = defaultdict(float)  # seconds spent in workers
        self._absent: Counter[tuple[str, str]] = Counter()
        self._row_seconds = 0.0  # of a block's parcels so far: its weight comes with the last

    def batches(self, show_progress: bool | None) -> Iterator[Batch]:
        """Open the sinks, and give the rows that reach the end. Every sink has then finished."""
        context, stats, size = self._context, self._stats, self._flow.reading.size
        context.foresee = self._foresee
        parcels = self._flow.open(self._foresee)
        self.handlers.open()
        progress = Progress(show_progress, size)
        context.cleanup.callback(progress.close)
        for parcel in chain(context.prelude(), parcels):
            batch, ledger = parcel.batch, parcel.ledger
            if end := self._tolerance.foresee(ledger):
                ledger.cut(end[0].order)
                batch = batch.slice(0, upto(batch.origin.order, end[0].order))
            self._settle(ledger)
            stats.loaded += 0 if self.main_sink else len(batch)
            progress.update(ledger.consumed, stats)
            if len(batch):
                yield batch
            if end:
                raise end[0].error(end[1])
            if size is None:
                self._tolerance.check_rate(stats.read, ended=False)
            del parcel, batch, ledger
        self._tolerance.check_rate(stats.read, ended=True)
        if self.main_sink:
            self._tolerance.check_loaded(stats.loaded)
        elif sinks := [name for name, entry in context.entries.items() if entry.writes]:
            self._tolerance.check_loaded(sum(self._step(name).rows_out for name in sinks))
        self.handlers.finish()

    def _foresee(self, ledger: Ledger) -> int | None:
        end = self._tolerance.foresee(ledger)
        return end and end[0].order

    def _step(self, name: str) -> StepStats:
        if name not in self._steps:
            entry = self._context.entries.get(self._owner(name))
            self._steps[name] = StepStats(name, entry.place if entry else "workers")
        return self._steps[name]

    def _owner(self, name: str) -> str:
        """A step's own name, or for one that was bound late, that of the step it runs for."""
        while name not in self._context.entries and INSIDE in name:
            name = name.rpartition(INSIDE)[0]
        return name

    def _settle(self, ledger: Ledger) -> None:
        stats = self._stats
        for tally in ledger.tallies:
            step = self._step(tally.step)
            step.rows_in += len(tally.entered)
            step.rows_out += len(tally.left)
            step.seconds += tally.seconds
            if tally.shared or step.place == "workers":
                self._parallel[step.name] += tally.seconds
            stats.read += len(tally.entered) if tally.source else 0
            stats.loaded += len(tally.left) if tally.step == self.main_sink else 0
        for rejected in ledger.rejected:
            count, category = len(rejected.batch), rejected.category.value
            for counts in (stats.rejections, self._step(rejected.step).rejections):
                counts[category] = counts.get(category, 0) + count
            stats.rejected += count
            stats.failed += count if rejected.category in FAILED else 0
        stats.dropped = stats.rejected - stats.failed
        stats.results += ledger.results
        stats.notes += ledger.notes[: max(0, _NOTES - len(stats.notes))]
        for name, column, count in ledger.absent:
            self._absent[name, column] += count
        for path in filter(None, ledger.late_sinks):
            self._context.claim(path)
        self._row_seconds += ledger.row_seconds
        if ledger.weight:
            self._context.pace.observe(ledger.weight, self._row_seconds)
            self._row_seconds = 0.0
        if self.watch:
            self.watch(ledger)
        self._tolerance.learn(ledger)
        self.handlers.take(ledger)

    def sum_up(self) -> None:
        """Fill in the stats that are made once, at the end."""
        stats, pools = self._stats, self._flow.pools
        ranks = {name: rank for rank, name in enumerate(self._context.entries)}
        # A step that was bound late may have seen only rows that were read ahead of a limit.
        names = dict.fromkeys(
            [*ranks, *(name for name, step in self._steps.items() if step.rows_in or step.rows_out)]
        )
        ordered = sorted(names, key=lambda name: ranks.get(self._owner(name), len(ranks)))
        stats.steps = list(map(self._step, ordered))
        for owner in (stats, *stats.steps):
            counts = owner.rejections  # type: ignore[attr-defined]
            owner.rejections = {c.value: counts[c] for c in Category if c in counts}  # type: ignore[attr-defined]
        stats.workers = [worker for pool in pools if not pool.spec.hidden for worker in pool.stats]
        stats.workers += chain.from_iterable(self._context.nested_workers)
        saved = 1 - 1 / max((pool.count for pool in pools), default=1)
        slowest = max(stats.steps, key=lambda s: s.seconds - saved * self._parallel[s.name])
        stats.bottleneck = slowest.name
        for (name, column), count in self._absent.items():
            if count >= self._step(name).rows_in > 0:
                import logging

                stats.notes.append(f"{name}: no row had the column {column!r}")
                logging.getLogger("fanfold").warning("%s", stats.notes[-1])
