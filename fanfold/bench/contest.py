"""A contest: one job, as Fanfold and as each peer would do it.

Every entrant's process imports this module, so it imports next to nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

#: `job(source, output)`, with two paths as text. It imports what it needs itself. It may return
#: the seconds to count in place of its process's, or a dict of fields for its `Timing`.
type Job = Callable[[str, str], Any]


class Contest(NamedTuple):
    """The first entrant is ours. A module lists its contests in `CONTESTS`."""

    name: str
    entrants: Mapping[str, Job]
    #: The most time that we may take on the largest size, as a multiple of a peer's.
    at_most: Mapping[str, float] = {}
    sizes: tuple[int, ...] = (1000, 2_000_000)
    #: `data(folder, rows)` gives the input, and makes it if it is not there. Default: orders.
    data: Callable[[Path, int], Path] | None = None
    suffix: str = ".csv"  #: of the output
    #: `same(ours, theirs)` compares two outputs. Default: as CSV, cell by cell.
    same: Callable[[Path, Path], bool] | None = None
    memory: int = 0  #: how many of the first entrants run once more, for their peak memory
