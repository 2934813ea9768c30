"""Blocks for sources whose records are Python values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from fanfold.engine.batch import Row
from fanfold.engine.rejections import Reject
from fanfold.engine.source import Block, Parsed, Problem, ReadyBlock


def sifted(numbered: Iterable[tuple[int, Any]], names: Sequence[str] = ()) -> Parsed:
    """Set the verdicts apart from the rows. Each comes with its line."""
    rows: list[Row] = []
    lines, problems = [], []
    for line, record in numbered:
        if isinstance(record, Reject):
            problems.append(Problem(len(rows), line, record))
        else:
            rows.append(record)
            lines.append(line)
    return Parsed(rows, lines, problems, names)


def ready(
    source: str, parsed: Parsed, weight: int, *, consumed: int = 0, notes: Sequence[str] = ()
) -> Block:
    """The block for rows that are already made."""
    span = len(parsed.lines) + len(parsed.problems)
    return ReadyBlock(
        source=source, span=span, weight=weight, consumed=consumed, notes=notes, parsed=parsed
    )
