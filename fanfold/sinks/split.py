"""A file for each value: `out/{country}.csv`."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from fanfold.engine.batch import Batch, Origin, Row
from fanfold.engine.bulk import Bulk
from fanfold.engine.context import Context
from fanfold.engine.errors import ColumnError, SinkError, summary
from fanfold.engine.schema import About, Schema
from fanfold.engine.sink import Destination, Writer
from fanfold.engine.spill import weigh
from fanfold.remote.urls import is_url, shown
from fanfold.sinks.csv_encoder import Chunk
from fanfold.sinks.output import FileWriter
from fanfold.sinks.shares import FIELD, Dealer, Key, Share, Shares, path_for
from fanfold.sinks.waiting import Waiting

_MEMORY = 32 << 20  # rows are gathered up to this, so that each file gets many at a time
_EACH = 400  # bytes that a share takes beside its rows
_OPEN = 32  # files in a turn. The first are written as rows come, and the others at the end


class Split(Destination):
    """Sends each row to the sink that `make` gives for its path."""

    def __init__(self, template: str, make: Callable[[str], Destination]) -> None:
        self.template, self.make, self.name = template, make, shown(template)
        #: Braces in a URL's password or query name no column.
        self.fields = tuple(dict.fromkeys(FIELD.findall(self.name)))

    def dealer(self) -> Dealer:
        """What finds each file's rows."""
        return Dealer(self.name, self.fields, self.make(self.template).encoder())

    def encoder(self) -> Dealer | None:
        return dealer if (dealer := self.dealer()).encode else None

    def describe(self) -> list[About]:
        return [one | {"dataset": self.name} for one in self.make(self.template).describe()]

    def writer(self, schema: Schema, context: Context) -> Writer:
        for field in self.fields:
            schema.find(field, f"save({self.name})")
        self.make(self.template).writer(schema, context)  # it checks its options, and opens nothing
        return _SplitWriter(self, schema, context)


class _SplitWriter(Writer):
    def __init__(self, sink: Split, schema: Schema, context: Context) -> None:
        self._sink, self._schema, self._context = sink, schema, context
        self._dealer = sink.dealer()
        self._unseen = set(sink.fields)
        self._keys: dict[Key, int] = {}  # the number of each one's file
        self._numbers: dict[str, int] = {}  # of each path, in first-seen order
        self._held: dict[int, list[Share]] = {}
        self._weight = 0
        self._writers: dict[int, Writer] = {}
        self._waiting = Waiting[dict[int, list[Share]]](sink.name, context)

    def open(self) -> None:
        fixed = os.path.expanduser(self._sink.template.partition("{")[0])
        root = Path(os.path.dirname(fixed)).resolve()
        nearest = next(folder for folder in (root, *root.parents) if folder.exists())
        self._folder = self._context.folder(None if is_url(fixed) else nearest)

    def write(self, batch: Batch, encoded: Shares | None) -> None:
        shares = encoded or self._dealer(batch)
        self._unseen &= shares.absent
        if self._dealer.encode:
            self._weight += _weigh(shares.each) + _EACH * len(shares.each)
        else:
            self._weight += weigh(batch) + _EACH * len(shares.each) * len(batch.names)
        for share in shares.each:
            if (number := self._keys.get(share.key)) is None:
                # Not cached, as the whole template may hold a password.
                path = path_for.__wrapped__(self._sink.template, self._sink.fields, share.key)
                number = self._numbers.setdefault(path, len(self._numbers))
                self._keys[share.key] = number
                if number < _OPEN and number not in self._writers:
                    self._start(number, path)
            self._held.setdefault(number, []).append(share)
        if self._weight >= _MEMORY:
            self._flush()

    def _flush(self) -> None:
        turns: dict[int, dict[int, list[Share]]] = {}
        held, self._held, self._weight = self._held, {}, 0
        while held:
            number, shares = held.popitem()
            if number < _OPEN:
                self._put(number, shares)
            else:
                turns.setdefault(number // _OPEN, {})[number] = list(_merged(shares))
        self._waiting.add(turns)

    def _put(self, number: int, shares: list[Share]) -> None:
        for _, rows, content in _merged(shares):
            bare = Batch({}, Origin.made(self._sink.name, rows))
            batch, encoded = (content, None) if isinstance(content, Batch) else (bare, content)
            if self._writers[number].write(batch, encoded):
                raise SinkError(f"{self._sink.name}: a sink for each value can't reject rows.")

    def _start(self, number: int, path: str) -> None:
        if not is_url(path):
            try:  # now, not at the commit, when other files have been published
                trial = self._folder.path / "names" / path.replace("..", "{}").lstrip("/")
                trial.parent.mkdir(parents=True, exist_ok=True)
                trial.touch(exist_ok=False)
            except OSError as error:
                raise SinkError(
                    f"{path} is too long a name, or differs from another only in a way that this "
                    f"disk ignores, such as letter case ({error.strerror}). Change the value."
                ) from None
        self._writers[number] = writer = self._sink.make(path).writer(self._schema, self._context)
        if isinstance(writer, FileWriter):
            writer.share(self._folder, str(number))
        writer.open()

    def finish(self) -> list[Row]:
        if self._numbers and self._unseen:
            raise ColumnError(f"save({self._sink.name}): no row has {min(self._unseen)!r}.")
        paths = list(self._numbers)
        results: dict[int, list[Row]] = {}
        for turn, items in self._waiting.each(range(math.ceil(len(paths) / _OPEN))):
            numbers = range(len(paths))[turn * _OPEN :][:_OPEN]
            for number in numbers if turn else ():
                self._start(number, paths[number])
            for files in items:
                for number, shares in files.items():
                    self._put(number, shares)
            for number in numbers:
                self._context.check()
                self._put(number, self._held.pop(number, []))
                results[number] = self._writers[number].finish()
        return [row for number in sorted(results) for row in results[number]]

    def commit(self) -> None:
        paths = list(self._numbers)
        for number in sorted(self._writers):
            try:
                self._writers[number].commit()
            except Exception as error:
                done = ", ".join(map(shown, paths[:number])) or "none"
                raise SinkError(
                    f"Could not commit {shown(paths[number])}: {summary(error)}. "
                    f"Already published: {done}."
                ) from error
            del self._writers[number]

    def abort(self) -> None:
        for number in sorted(self._writers, reverse=True):
            self._writers[number].abort()


def _weigh(shares: list[Share]) -> int:
    """About the bytes that encoded shares take. One of an unknown form is not held."""
    bulks = (s.content.data if isinstance(s.content, Chunk) else s.content for s in shares)
    return sum(len(bulk.data) if isinstance(bulk, Bulk) else _MEMORY for bulk in bulks)


def _merged(shares: list[Share]) -> Iterator[Share]:
    """One file's shares, with neighbours joined where their form allows."""

    def form(share: Share) -> object:
        content = share.content
        return content.names if isinstance(content, Chunk) else type(content)

    for _, group in groupby(shares, form):
        first, *others = run = list(group)
        rows, contents = sum(share.rows for share in run), [share.content for share in run]
        if others and isinstance(first.content, Batch):
            yield Share(first.key, rows, Batch.concat(contents))
        elif others and isinstance(first.content, Chunk):
            data = Bulk(b"".join(chunk.data.data for chunk in contents))
            yield Share(first.key, rows, Chunk(first.content.names, data))
        else:
            yield from run
