"""The ways to run a pipeline."""

from __future__ import annotations

import atexit
import copy
import os
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from itertools import islice
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from fanfold.engine.batch import Batch, Row
from fanfold.engine.detaching import to_hold
from fanfold.engine.errors import check_count
from fanfold.engine.plan import Plan
from fanfold.engine.run import Options, Run
from fanfold.engine.signals import unwinding_on_signals
from fanfold.engine.stats import Stats
from fanfold.pipeline.base import Base
from fanfold.remote.urls import check_local

if TYPE_CHECKING:
    import polars

    from fanfold.lineage.dataflow import Dataflow

_QUIET = Options(progress=False)
_iterators: WeakKeyDictionary[Generator[Row], int] = WeakKeyDictionary()


@atexit.register
def _close_iterators() -> None:
    """Abort the runs that this process left half read, while their threads can still end."""
    for rows, pid in list(_iterators.items()):
        if pid == os.getpid() and not getattr(rows, "gi_running", False):
            rows.close()


def _watched(
    plan: Plan, options: Options, log: Any, report: Any, samples: int, openlineage: bool | str
) -> Options:
    """The options, with a recorder if anything is to be recorded."""
    for option, path in ("log", log), ("report", report), ("temp_dir", options.temp_dir):
        check_local(f"{option}=", path)
    openlineage = openlineage or os.environ.get("FANFOLD_OPENLINEAGE") == "1"
    if not (log or report or samples or openlineage):
        return options
    from fanfold.lineage.recorder import Recorder

    return copy.replace(options, watcher=Recorder(log, report, samples, openlineage, plan))


class Running(Base):
    """Each of these is a whole run, with its own workers and its own commit."""

    def go(
        self,
        *,
        progress: bool | None = None,
        max_errors: float | None = None,
        max_error_rate: float | None = None,
        debug: bool = False,
        temp_dir: str | os.PathLike[str] | None = None,
        log: str | os.PathLike[str] | None = None,
        report: str | os.PathLike[str] | None = None,
        report_samples: int = 0,
        openlineage: bool | str = False,
    ) -> Stats:
        """Run to the end, and return the stats.

        `progress` defaults to a bar on a terminal or in a notebook. `max_errors` (or `math.inf`)
        and `max_error_rate` (0 to 1) say how many rows may fail. `debug` runs everything on this
        thread, row by row, and lets your exceptions through. `temp_dir` holds spill files.

        `log` is a file to append the plan and the outcome to. `report` is a page to write, which
        quotes only `report_samples` rows of each kind of rejection. `openlineage` sends events;
        as text, it also names the job.
        """
        options = Options(progress, max_errors, max_error_rate, debug, temp_dir)
        options = _watched(self.plan, options, log, report, report_samples, openlineage)
        with unwinding_on_signals():
            return Run(self.plan, options).to_the_end()

    async def go_async(
        self,
        *,
        progress: bool | None = None,
        max_errors: float | None = None,
        max_error_rate: float | None = None,
        debug: bool = False,
        temp_dir: str | os.PathLike[str] | None = None,
        log: str | os.PathLike[str] | None = None,
        report: str | os.PathLike[str] | None = None,
        report_samples: int = 0,
        openlineage: bool | str = False,
    ) -> Stats:
        """As `go`, without blocking the event loop. Cancelling it aborts every sink.

        Async functions and sinks run on this loop, and sync ones on one other thread.
        """
        from fanfold.engine import awaiting, shipping

        options = Options(progress, max_errors, max_error_rate, debug, temp_dir)
        options = _watched(self.plan, options, log, report, report_samples, openlineage)
        shipping.send_importers_by_value()  # the run's thread won't see who called
        with unwinding_on_signals():
            return await awaiting.go(self.plan, options)

    def __iter__(self) -> Iterator[Row]:
        """Run, and give each row. Leaving the loop stops the workers."""
        rows = self._rows(_QUIET)
        _iterators[rows] = os.getpid()
        return rows

    def _rows(self, options: Options) -> Generator[Row]:
        with unwinding_on_signals(), closing(Run(self.plan, options).batches()) as batches:
            for batch in batches:
                yield from batch.rows()

    async def __aiter__(self) -> AsyncIterator[Row]:
        """As `__iter__`, without blocking the event loop."""
        from fanfold.engine import awaiting, shipping

        shipping.send_importers_by_value()  # the run's thread won't see who called
        with unwinding_on_signals():
            async with aclosing(awaiting.batches(self.plan)) as batches:
                async for batch in batches:
                    for row in batch.rows():
                        yield row

    def to_list(self) -> list[Row]:
        """Run, and return all rows."""
        return list(self._rows(Options()))

    def to_polars(self) -> polars.DataFrame:
        """Run, and return all rows as a frame. A column of mixed types holds Python objects.

        >>> ff.rows([{"id": 1}, {"id": 2}]).to_polars()["id"].to_list()
        [1, 2]
        """
        run = Run(self.plan, Options())
        with unwinding_on_signals():
            batch = Batch.concat(list(map(to_hold, run.batches())))
        return (
            batch if len(batch) else Batch(dict.fromkeys(run.columns, ()), batch.origin)
        ).frame()

    def head(self, n: int = 10) -> list[Row]:
        """The first rows that would reach a sink. No sink opens, and no worker starts.

        >>> ff.rows([{"id": 1}, {"id": 2}]).save("never.csv").head(1)
        [{'id': 1}]
        """
        check_count("head", n, 0)
        with closing(self._rows(Options(progress=False, preview=True))) as rows:
            return list(islice(rows, n))

    def explain(self) -> str:
        """The plan as text: where each step runs, and whether on columns or row by row.

        It reads a file's header and calls each factory, but reads no rows.
        """
        from fanfold.engine.explain import explain

        return explain(self.plan)

    def dataflow(self) -> Dataflow:
        """The plan as `INPUTS -> TX -> OUTPUTS`, with each column's origins. As `explain`, it
        reads no rows.

        >>> ff.rows([{"qty": 2}]).filter(lambda row: row["qty"] > 1).dataflow().flows
        [Flow(inputs=['rows'], tx='SELECT * FROM rows WHERE qty > 1', outputs=['result'])]
        """
        from fanfold.engine.explain import describe
        from fanfold.lineage.dataflow import Reduction

        return Reduction(describe(self.plan)).dataflow
