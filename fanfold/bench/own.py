"""A user's own factory, with several numbers of workers and in a plain loop."""

from __future__ import annotations

import csv
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fanfold as ff
from fanfold.bench.contest import Contest, Job
from fanfold.loading import load

LOOP = "plain loop"


def worker_counts(most: int) -> list[int]:
    """From most to one: every number up to 8, and powers of two above."""
    counts = {most, *range(1, min(most, 8) + 1), *(1 << n for n in range(most.bit_length()))}
    return sorted(counts, reverse=True)


def entrant(workers: int) -> str:
    """What a number of workers is called in the results."""
    return f"{workers} worker{'s' * (workers > 1)}"


def contests(reference: str, path: str, most: str, loop: str) -> list[Contest]:
    """The contest for `job.py:worker`. Each entrant's process calls this, so it takes text."""
    spread = {entrant(n): partial(_spread, reference, n) for n in worker_counts(int(most))}
    plain: dict[str, Job] = {LOOP: partial(_loop, reference)} if loop else {}
    return [Contest(reference, spread | plain, data=lambda *_: Path(path), memory=len(spread))]


def _spread(reference: str, workers: int, source: str, output: str) -> dict[str, Any]:
    try:
        pipeline = ff.read(source).spread(load(reference), workers=workers)
        stats = pipeline.save(output).go(max_errors=math.inf)
    except ff.Error as error:
        sys.exit(str(error))
    return {"rows": stats.read, "failed": stats.failed, "bottleneck": stats.bottleneck}


def plain_functions(reference: str) -> list[Callable[[ff.Row], Any]] | str:
    """The factory's steps as functions from a row to a row, or the step that is no such thing."""
    from fanfold.engine.calls import RowCall
    from fanfold.engine.context import Context, Settings
    from fanfold.engine.plan import Spread, steps_of
    from fanfold.steps.base import CellStep

    def field(call: RowCall, row: ff.Row) -> Any:
        row[call.target] = value = call.function(row)
        return None if isinstance(value, ff.Reject) else row

    def cells(step: CellStep, row: ff.Row) -> Any:
        for name in step.names or row:
            row[name] = value = step.convert(row[name])
            if isinstance(value, ff.Reject):
                return None
        return row

    def test(call: RowCall, row: ff.Row) -> Any:
        verdict = call.function(row)
        return row if verdict and not isinstance(verdict, ff.Reject) else None

    spread = ff.rows([]).spread(load(reference)).plan.nodes[0]
    assert isinstance(spread, Spread)
    functions: list[Callable[[ff.Row], Any]] = []
    for node in steps_of(spread.factory, Context(Settings(debug=True)), "spread"):
        if type(node) is RowCall:
            wrap = {"field": field, "test": test}.get(node.kind)
            functions.append(partial(wrap, node) if wrap else node.function)
        elif isinstance(node, CellStep):
            functions.append(partial(cells, node))
        else:
            return node.label
    return functions


def _loop(reference: str, source: str, output: str) -> None:
    from fanfold.sinks.text import cell_text

    functions = plain_functions(reference)
    assert not isinstance(functions, str)
    with (
        open(source, newline="", encoding="utf-8-sig") as file,
        open(output, "w", newline="", encoding="utf-8") as out,
    ):
        writer, started = csv.writer(out, lineterminator="\n"), False
        for row in csv.DictReader(file):
            try:
                for function in functions:
                    if not isinstance(row := function(row), dict):
                        break
                else:
                    cells = [v if type(v) is str else cell_text(v) for v in row.values()]
                    writer.writerows([cells] if started else [row, cells])
                    started = True
            except Exception:
                continue  # a failed row, as in the runs beside this one
