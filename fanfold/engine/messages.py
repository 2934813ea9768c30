"""What the parent and a worker say to each other, in the order that they say it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from fanfold.engine.context import Entry, Seat, Settings
    from fanfold.engine.demand import Use
    from fanfold.engine.errors import Error
    from fanfold.engine.ledger import Parcel, Wanted
    from fanfold.engine.plan import Factory, Handler
    from fanfold.engine.schema import Schema
    from fanfold.engine.source import Block
    from fanfold.engine.stats import WorkerStats
    from fanfold.engine.step import Step


@dataclass
class Build:
    """Call the factory."""

    factory: Factory
    seat: Seat
    settings: Settings


@dataclass
class Bind:
    """Bind the factory's steps and then `tail`, to run after the bound steps of `head`."""

    head: list[Step]
    tail: list[Step]
    schema: Schema
    entries: dict[str, Entry]
    common: dict[Any, Any] = field(default_factory=dict)  #: from worker 0, which binds first


@dataclass
class Bound:
    """The worker's answer to `Bind`."""

    schema: Schema
    entries: dict[str, Entry]
    handlers: list[Handler]
    outputs: set[Path]
    per_row: bool
    least_rows: int
    uses: list[Use | None]
    common: dict[Any, Any] = field(default_factory=dict)
    inputs: set[Path] = field(default_factory=set)


@dataclass
class Start:
    """Open the steps. Blocks or parcels follow, each answered by parcels and then "done"."""

    wanted: Wanted
    encode: Step | None


@dataclass
class Common:
    """Worker 0's answer to "prelude", after its parcels. The parent passes it on to the others."""

    values: dict[Any, Any]


@dataclass
class Finished:
    """The answer to "end": every sink of the worker has finished."""

    stats: WorkerStats


@dataclass
class Committed:
    """The answer to "commit": what was published, and what stopped the rest."""

    published: list[str]
    error: BaseException | None = None


@dataclass
class Folder:
    """The worker is about to make a private folder here."""

    parent: Path


@dataclass
class Failed:
    """The worker can't go on."""

    error: Error | BaseException


class Died(Failed):
    """The worker's process has gone. Its link says this for it."""


type Word = Literal["prelude", "end", "commit"]
type Order = Build | Bind | Start | Common | Block | Parcel | Word
type Signal = Literal["open", "done"]
type Reply = Bound | Common | Parcel | Signal | Finished | Committed | Folder | Failed
