"""What a source may know of workers that run on other machines."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from fanfold.engine.context import Context


class Outposts(Protocol):
    """The workers of a `spread` on a cluster."""

    count: int
    #: True: they have our files at our paths. None: they share only object stores with us.
    shared_storage: bool | None

    def call[T](self, job: Callable[[], T]) -> Callable[[], T | None]:
        """Start a job beside a worker. Gives a function that waits for it: None if it failed."""


def outposts(context: Context) -> Outposts | None:
    """Those that will parse the blocks of this context's source, if any."""
    found: Outposts | None = context.shared.get((Outposts, context.owner))
    return found


def paths_travel(context: Context) -> bool:
    """Whether a block may name a file of this machine, in place of holding its bytes."""
    far = outposts(context)
    return far is None or bool(far.shared_storage)
