"""Runs steps on a few rows, in this process."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fanfold import reading
from fanfold.engine.batch import Row
from fanfold.engine.run import Options, Run
from fanfold.engine.stats import Stats
from fanfold.pipeline import Pipeline


class Outcome(NamedTuple):
    """What became of the rows."""

    rows: list[Row]  #: those that reached the end
    rejections: list[Row]  #: as `on_rejection` gets them
    stats: Stats


def run(factory: Callable[[Pipeline], Pipeline], rows: Any, *, spread: bool = False) -> Outcome:
    """Put rows through the steps of `factory(p)`. Any number of them may fail.

    With `spread`, the factory runs as one worker on a thread, under the rules for workers.

    >>> rows, rejections, _ = run(lambda p: p.as_int("qty"), [{"qty": "2"}, {"qty": "n/a"}])
    >>> rows, rejections[0]["rejection_category"]
    ([{'qty': 2}], 'INVALID_FORMAT')
    """
    source = rows if isinstance(rows, Pipeline) else reading.rows(rows)
    steps = (
        source.spread(factory, workers=1, executor="thread") if spread else source.collect(factory)
    )
    rejections: list[Row] = []
    handled = steps.on_rejection(lambda p: p.save(rejections.append))
    trial = Run(handled.plan, Options(progress=False, max_errors=math.inf))
    passed = [row for batch in trial.batches() for row in batch.rows()]
    return Outcome(passed, rejections, trial.stats)


def run_step(fn: Callable[[Row], Any], rows: Any, **options: Any) -> Outcome:
    """As `run`, for one function and the options that `add_step` takes.

    >>> run_step(lambda row: row if row["qty"] else None, [{"qty": 0}, {"qty": 2}]).rows
    [{'qty': 2}]
    """
    return run(lambda p: p.add_step(fn, **options), rows)
