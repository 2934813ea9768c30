"""Which of its source's columns a run will look at, and what becomes of the others.

This only guides how a block is parsed. Whatever a step then asks for, it gets.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple


class Use(NamedTuple):
    """What one step, or all of a run's, do with the columns that reach them."""

    reads: Collection[str] | None  #: None for all
    changes: Collection[str] = ()  #: those that are replaced or removed
    drops: bool = False  #: those that are not read go no further
    copies: str | None = None  #: all are then written as CSV, with this separator


def demand_of(uses: Iterable[tuple[Use | None, bool]], *, handled: bool) -> Use | None:
    """The use of a flow's steps together. Each comes with whether it runs in another process.

    None stands for any use at all. Rejections that are `handled` need their whole rows, and so do
    rows that cross to another process.
    """
    reads: set[str] | None = set()
    changes: set[str] = set()
    places: set[bool] = set()
    for use, away in uses:
        if use is None:
            break
        if use.copies:
            return None if len(places) > 1 else Use(reads, changes, copies=use.copies)
        reads = None if reads is None or use.reads is None else reads.union(use.reads, use.changes)
        changes.update(use.changes)
        places.add(away)
        if use.drops:
            return None if handled or True in places else Use(reads, drops=True)
    return None
