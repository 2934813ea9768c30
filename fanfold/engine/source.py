"""The Source contract: a source cuts blocks cheaply, and a block is parsed wherever it lands."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fanfold.engine.batch import Batch, Origin, Row
from fanfold.engine.columns import Column, Repeat, values
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.ledger import Ledger, Parcel, Tally
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema


class Problem(NamedTuple):
    """A record that did not become a row."""

    before: int  #: how many of the block's rows come before it
    line: int
    verdict: Reject


class Parsed(NamedTuple):
    """A block's rows, as columns or dicts, with the line of each."""

    data: dict[str, Column] | list[Row]
    lines: Column
    problems: Sequence[Problem] = ()
    names: Sequence[str] = ()  #: the keys, all None, of the row that stands for a problem


@dataclass(kw_only=True)
class Block(ABC):
    """A piece of a source that holds whole records. It must pickle."""

    source: str  #: the file or other place, with no secret in it
    span: int  #: at least the number of its records
    weight: int  #: about how many bytes it holds
    consumed: int = 0  #: how many bytes of the reading's `size` it stands for
    notes: Sequence[str] = ()  #: for the stats
    step: str = field(default="", init=False)  # these three are the engine's
    demand: Use | None = field(default=None, init=False)
    first_order: int = field(default=0, init=False)

    @abstractmethod
    def parse(self) -> Parsed:
        """Make the rows. This may run on any thread or in any worker."""

    def orders(self, parsed: Parsed) -> Column:
        """The `order` of each record, be it a row or a problem."""
        return range(self.first_order, self.first_order + len(parsed.lines) + len(parsed.problems))

    def origin(self, order: Column, lines: Column) -> Origin:
        """Where the records come from that `parse` gave these lines."""
        return Origin(order, lines, Repeat(self.source, len(lines)))

    def read(self, ledger: Ledger) -> Parcel:
        """Parse the block, and open its account."""
        started = time.perf_counter()
        data, lines, problems, names = parsed = self.parse()
        order = entered = self.orders(parsed)
        if problems:
            numbers = values(entered)
            lost = [numbers[problem.before + n] for n, problem in enumerate(problems)]
            order = sorted(set(numbers).difference(lost))
            origin = self.origin(lost, [problem.line for problem in problems])
            blank = Batch({name: Repeat(None, len(lost)) for name in names}, origin)
            ledger.reject(self.step, blank, dict(enumerate(p.verdict for p in problems)))
        batch = Batch(data, self.origin(order, lines))
        if ledger.wanted.original:
            batch = Batch(data, replace(batch.origin, original=batch))
        seconds = time.perf_counter() - started
        ledger.tallies.append(Tally(self.step, entered, order, seconds, source=True))
        ledger.weight += self.weight
        ledger.consumed += self.consumed
        ledger.notes += self.notes
        return Parcel(batch, ledger)


@dataclass(kw_only=True)
class ReadyBlock(Block):
    """A block whose source has already made the rows."""

    parsed: Parsed

    def parse(self) -> Parsed:
        return self.parsed


@dataclass
class Reading:
    """A source, opened for one run."""

    blocks: Generator[Block]  #: in order, each of about `context.pace.size` bytes
    schema: Schema = field(default_factory=Schema)
    size: int | None = None  #: in bytes, for the progress bar
    #: Whether parsing on other threads pays. Never set it if `blocks` runs the user's code.
    parallel: bool = False


class Source(ABC):
    """Where rows come from. It holds only options, so it can be opened again."""

    kind: str  #: its name as the first step in the stats, such as "csv"
    name: str  #: what it reads, with no secret in it
    parts: tuple[str, ...] = ()  #: the name of each, if it reads a list of files

    @abstractmethod
    def open(self, context: Context) -> Reading:
        """Check that the input is there and find its columns. No sink has opened yet.

        Register what must be closed with `context.cleanup`.
        """

    def schema(self, context: Context) -> Schema:
        """The columns, for `explain`. This must not use up an input that can be read only once."""
        return Schema()

    def describe(self) -> About:
        """What it reads, for the dataflow. A `local` dataset exists only in this program."""
        about, *parts = map(self._dataset, (self.name, *self.parts))
        return about | {"parts": parts or None}

    def _dataset(self, name: str) -> About:
        return {"dataset": name, "local": self.kind == "rows" or name == "open file"}
