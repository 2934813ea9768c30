"""The pipelines that take a run's rejections. They run on the collector, in source order."""

from __future__ import annotations

from collections.abc import Iterable

from fanfold.engine.batch import Batch
from fanfold.engine.chain import Chain, bind
from fanfold.engine.columns import Repeat
from fanfold.engine.context import Context
from fanfold.engine.ledger import Ledger, Parcel, Rejected, Wanted
from fanfold.engine.plan import steps_of
from fanfold.engine.rejections import Category
from fanfold.engine.schema import Schema
from fanfold.engine.tolerance import failures

_FIELDS = ("category", "reason", "step", "source", "line", "exception", "raw")
COLUMNS = tuple(f"rejection_{field}" for field in _FIELDS)


class Handlers:
    """They have their own context, as they still commit when failed rows end the run."""

    def __init__(self, main: Context, source: Schema) -> None:
        self.context = context = Context(
            main.settings,
            main.loop,
            aside=True,
            last_columns=COLUMNS,
            inputs=main.inputs,
            outputs=main.outputs,
            shared=main.shared,
            cleanup=main.cleanup,
        )
        self._chains = []
        self._whole = True  # no handler has failed
        for handler in main.handlers:
            steps = steps_of(handler.factory, context, "on_rejection")
            if context.settings.described:
                only = sorted(handler.only) if len(handler.only) < len(Category) else []
                about = {"op": "rejections", "only": list(map(str, only))}
                context.entries[context.enrol("on_rejection")].about = about
            bound, _ = bind(steps, source.opened().plus(*COLUMNS), context)
            self._chains.append((handler, Chain(bound, context)))
        self.wanted = Wanted(
            frozenset().union(*(handler.only for handler in main.handlers)),
            any(handler.original for handler in main.handlers),
            main.settings.watched,
        )

    def open(self) -> None:
        """Open the handlers' sinks."""
        for _, chain in self._chains:
            chain.open()

    def take(self, ledger: Ledger) -> None:
        """Give each handler its rows of one ledger."""
        self._whole = False
        for handler, chain in self._chains:
            own = [
                _rows(r, handler.original) for r in ledger.rejected if r.category in handler.only
            ]
            if own and not chain.halted:
                batch = Batch.concat(own).in_order() if len(own) > 1 else own[0]
                _check(chain.push(Parcel(batch, self.context.ledger())))
        self._whole = True

    def finish(self) -> None:
        """Finish the handlers' steps."""
        self._whole = False
        for _, chain in self._chains:
            _check(chain.finish())
        self._whole = True

    def commit_after_failure(self) -> None:
        """Publish the rejections of a run that failed rows ended, but never over its input."""
        if not self._whole:
            return
        self.finish()
        for outlet in self.context.outlets:
            if outlet.replaces not in self.context.inputs:
                outlet.commit([])


def _check(parcels: Iterable[Parcel]) -> None:
    for parcel in parcels:
        for failure in failures(parcel.ledger):
            raise failure.error("A row failed inside on_rejection, where nothing can take it.")


def _rows(rejected: Rejected, original: bool) -> Batch:
    batch = rejected.batch.as_read() if original else rejected.batch
    count, verdicts = len(batch), rejected.verdicts
    reason, exception, raw = (
        Repeat(verdicts.value[n], count)
        if isinstance(verdicts, Repeat)
        else [v[n] for v in verdicts]
        for n in (0, 2, 3)
    )
    category, step = Repeat(rejected.category.value, count), Repeat(rejected.step, count)
    added = (category, reason, step, batch.origin.source, batch.origin.line, exception, raw)
    return batch.put(dict(zip(COLUMNS, added, strict=True)), exact=True)
