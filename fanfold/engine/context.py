"""What the steps in one place share during a run: the calling process, or one worker."""

from __future__ import annotations

import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.engine.errors import Stopped, UsageError
from fanfold.engine.folders import Folder, Folders
from fanfold.engine.ledger import Ledger, Parcel, Wanted
from fanfold.engine.loop import Loop
from fanfold.engine.pace import Pace

if TYPE_CHECKING:
    from fanfold.engine.plan import Handler
    from fanfold.engine.sink import Outlet
    from fanfold.engine.stats import WorkerStats

POLL = 0.1  #: the seconds that any wait may last before it checks whether the run has ended
#: Set, to its node's name, for a worker whose files the driver would never see.
OWN_DISK_VARIABLE = "FANFOLD_OWN_DISK"

WORKER_INDEX: ContextVar[int] = ContextVar("worker_index", default=0)
#: Whether the worker's factory has asked who it is, and so may have built steps of its own.
ASKED_INDEX: ContextVar[bool] = ContextVar("asked_index", default=False)


def worker_index() -> int:
    """The number of the worker that is running this code, from 0. Outside `spread` it is 0."""
    ASKED_INDEX.set(True)
    return WORKER_INDEX.get()


@dataclass(frozen=True)
class Settings:
    """The options of a run that every worker needs."""

    debug: bool = False  #: all on the calling thread, row by row, and exceptions pass
    preview: bool = False  #: no sink opens
    temp_dir: Path | None = None
    live: bool = False  #: set in a run; without it, steps are bound only to be described
    watched: bool = False  #: whether a log or the like wants the raw plan

    @property
    def described(self) -> bool:
        """Whether steps describe themselves when they are bound."""
        return self.watched or not self.live

    @property
    def inline(self) -> bool:
        """Whether one worker on the calling thread stands for all."""
        return self.debug or self.preview


@dataclass(frozen=True)
class Seat:
    """A worker's place among the workers of one `spread`."""

    index: int
    count: int
    by: tuple[str, ...] = ()
    restarts: int = 0


@dataclass
class Entry:
    """A step as the stats and `explain` know it."""

    name: str
    place: str
    how: str
    writes: bool = False  #: whether it has sinks
    aside: bool = False  #: whether it stands in a branch
    holds: bool = False  #: whether it reads all of this pipeline's rows before it gives one
    about: dict[str, Any] = field(default_factory=dict)  #: its description, if that is wanted


@dataclass
class Context:
    """Steps get this when they are bound, and when they open."""

    settings: Settings
    loop: Loop = field(default_factory=Loop)
    stop: threading.Event = field(default_factory=threading.Event)
    seat: Seat | None = None  #: set inside `spread`
    place: str = "collector"  #: where the steps that are now being bound will run
    aside: bool = False  #: set in a branch or a handler, whose sinks are not main sinks
    threaded: bool = False  #: whether the source is read on a producer thread
    last_columns: tuple[str, ...] = ()  #: columns that a table keeps after all others
    wanted: Wanted = field(default_factory=Wanted)
    pace: Pace = field(default_factory=Pace)
    entries: dict[str, Entry] = field(default_factory=dict)
    handlers: list[Handler] = field(default_factory=list)
    outlets: list[Outlet] = field(default_factory=list)  #: in the order that they commit
    inputs: set[Path] = field(default_factory=set)
    outputs: set[Path] = field(default_factory=set)
    shared: dict[Any, Any] = field(default_factory=dict)  #: for sinks or steps that cooperate
    cleanup: ExitStack = field(default_factory=ExitStack)  #: closed after commit or abort
    #: Tells the parent where to sweep if this worker is killed.
    on_folder: Callable[[Path], None] = lambda parent: None
    folders: Folders = field(default_factory=Folders)
    #: For each `spread` of a nested pipeline, the list that its workers' stats will be in.
    nested_workers: list[list[WorkerStats]] = field(default_factory=list)
    failures: list[BaseException] = field(default_factory=list)
    owner: str = ""  #: in a nested pipeline, what the run puts before its steps' names
    #: What steps read before the first row, such as a join's right side. Added when they open.
    preludes: list[Callable[[], Iterator[Parcel]]] = field(default_factory=list)
    #: What worker 0 found, for all workers: they get it before they bind, and after its preludes.
    common: dict[Any, Any] = field(default_factory=dict)
    #: Set on the collector: gives the `order` of a failed row that is about to end the run.
    foresee: Callable[[Ledger], int | None] | None = None
    #: Whether the run has read so much that Polars pays, even if this source is small.
    warm: bool = False
    in_worker: bool = False  #: also true in a pipeline that a worker reads, which has no seat

    def prelude(self) -> Iterator[Parcel]:
        """Run the preludes, once. Their parcels hold no rows."""
        while self.preludes:
            yield from self.preludes.pop(0)()

    def enrol(self, label: str, how: str = "", *, writes: bool = False) -> str:
        """Give a step a name that no other has in this run."""
        name, number = label, 1
        while name in self.entries:
            number += 1
            name = f"{label} #{number}"
        self.entries[name] = Entry(name, self.place, how, writes, self.aside)
        return name

    def ledger(self) -> Ledger:
        """An empty account."""
        return Ledger(self.wanted)

    def claim(self, path: Path) -> None:
        """Reserve an output file, so that no other sink of the run replaces it."""
        if path in self.outputs:
            raise UsageError(f"Two sinks of this run write {path}. Give each its own path.")
        node = os.environ.get(OWN_DISK_VARIABLE) if self.in_worker else None
        if node is not None and path.is_absolute():  # the others are URLs
            raise UsageError(
                f"A worker on {node} would write {path} on that node's own disk. If all nodes "
                "share that folder, give spread shared_storage=True. If not, write to an object "
                "store's URL, or save after the spread."
            )
        self.outputs.add(path)

    def folder(self, parent: Path | None = None) -> Folder:
        """A private folder that goes when the run ends. By default it is in `temp_dir`."""
        if parent is None:
            import tempfile

            parent = self.settings.temp_dir or Path(tempfile.gettempdir())
        self.on_folder(parent)
        folder = self.folders.make(parent)
        self.cleanup.callback(folder.remove)
        return folder

    def fail(self, error: BaseException) -> None:
        """End the run from any thread. The calling thread raises the error."""
        if not self.stop.is_set():
            self.failures.append(error)
            self.stop.set()

    def check(self) -> None:
        """Unwind if the run has ended. Call this in any long loop or wait."""
        if self.stop.is_set():
            raise Stopped

    def wait[T](self, function: Callable[[], Awaitable[T]], *, patience: float | None = None) -> T:
        """Await `function()` on the run's loop: until the run ends, or for `patience` seconds."""
        from concurrent.futures import wait

        future = self.loop.start(function)
        try:
            while patience is None and not wait([future], POLL).done:
                self.check()
            result: T = future.result(patience)
            return result
        finally:
            future.cancel()
