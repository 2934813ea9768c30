"""A file for each value: `out/{country}.csv`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import ColumnError, SinkError, summary
from fanfold.engine.schema import About, Schema
from fanfold.engine.sink import Destination, Writer
from fanfold.engine.spill import Spool, weigh
from fanfold.remote.urls import is_url, shown, spelled
from fanfold.sinks.output import FileWriter
from fanfold.sinks.table import detached
from fanfold.sinks.text import cell_text

FIELD = re.compile(r"\{(?!worker\})([^{}/]+)\}")
_UNSAFE = re.compile(r"[\x00-\x1f\x7f/\\%{}?#]|^[.~]|^-\Z")
_MEMORY = 32 << 20  # rows are gathered up to this, so that each file gets many at a time
_OPEN = 32  # files that are written at once; the rows of others wait their turn on disk


def name_for(value: object) -> str:
    """A value as a part of a file's name, which can't lead to another folder.

    >>> [name_for(value) for value in ("São Paulo", "../a", None)]
    ['São Paulo', '%2E.%2Fa', '_empty_']
    """
    text = _text(value)
    return _UNSAFE.sub(lambda sign: f"%{ord(sign[0]):02X}", text) or "_empty_"


class Split(Destination):
    """Sends each row to the sink that `make` gives for its path."""

    def __init__(self, template: str, make: Callable[[str], Destination]) -> None:
        self.template, self.make, self.name = template, make, shown(template)
        #: Braces in a URL's password or query name no column.
        self.fields = list(dict.fromkeys(FIELD.findall(self.name)))

    def path(self, values: tuple[str, ...]) -> str:
        """The path for these values of the fields."""
        names = (spelled(name_for(value), self.template) for value in values)
        texts = dict(zip(self.fields, names, strict=True))
        return FIELD.sub(lambda field: texts.get(field[1], field[0]), self.template)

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
        self._fields = sink.fields
        self._unseen = set(self._fields)
        self._numbers: dict[str, int] = {}  # of each path, in first-seen order
        self._held: list[Batch] = []
        self._weight = 0
        self._writers: dict[int, Writer] = {}
        self._waiting: dict[int, Spool[tuple[Batch, list[int]]]] = {}

    def open(self) -> None:
        fixed = os.path.expanduser(self._sink.template.partition("{")[0])
        root = Path(os.path.dirname(fixed)).resolve()
        nearest = next(folder for folder in (root, *root.parents) if folder.exists())
        self._folder = self._context.folder(None if is_url(fixed) else nearest)

    def write(self, batch: Batch, encoded: None) -> None:
        self._held.append(detached(batch))
        self._weight += weigh(self._held[-1])
        if self._weight >= _MEMORY:
            self._flush()

    def _flush(self) -> None:
        batch, self._held, self._weight = Batch.concat(self._held), [], 0
        names = []
        for field in self._fields:
            values = cols.values(batch.get(field))
            if field in self._unseen and any(value is not cols.ABSENT for value in values):
                self._unseen.remove(field)
            is_text = set(map(type, values)) == {str}
            names.append(values if is_text else [_text(value) for value in values])
        groups: dict[tuple[str, ...], list[int]] = {}
        for index, key in enumerate(zip(*names, strict=True)):
            groups.setdefault(key, []).append(index)
        numbers = [0] * len(batch)
        for key, indexes in groups.items():
            path = self._sink.path(key)
            number = self._numbers.setdefault(path, len(self._numbers))
            if number < _OPEN and number not in self._writers:
                self._start(number, path)
            for index in indexes:
                numbers[index] = number
        self._deal(batch, numbers, 0)

    def _deal(self, batch: Batch, numbers: list[int], turn: int) -> None:
        """Write the rows whose files are open in this turn, and keep the others for theirs."""
        shares: dict[int, list[int]] = {}
        for index, number in enumerate(numbers):
            shares.setdefault(number, []).append(index)
        later: dict[int, list[int]] = {}
        for number, indexes in shares.items():
            if number // _OPEN != turn:
                later.setdefault(number // _OPEN % _OPEN, []).extend(indexes)
            elif self._writers[number].write(batch.take(indexes), None):
                raise SinkError(f"{self._sink.name}: a sink for each value can't reject rows.")
        for slot, indexes in later.items() if turn == 0 else ():
            if slot not in self._waiting:
                self._waiting[slot] = Spool(self._sink.name, self._context, self._context.cleanup)
            self._waiting[slot].append((batch.take(indexes), [numbers[n] for n in indexes]))

    def _start(self, number: int, path: str) -> None:
        if not is_url(path):
            try:  # now, not at the commit, when other files have been published
                (self._folder.path / "names" / path.replace("..", "%").lstrip("/")).mkdir(
                    parents=True
                )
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
        self._flush()
        if self._numbers and self._unseen:
            raise ColumnError(f"save({self._sink.name}): no row has {min(self._unseen)!r}.")
        paths = list(self._numbers)
        results = {n: writer.finish() for n, writer in self._writers.items()}
        for slot in list(self._waiting):
            for turn, pieces in self._turns(slot):
                numbers = range(turn * _OPEN, min(len(paths), (turn + 1) * _OPEN))
                for number in numbers:
                    self._start(number, paths[number])
                for batch, owners in pieces:
                    self._deal(batch, owners, turn)
                results |= {number: self._writers[number].finish() for number in numbers}
        return [row for number in sorted(results) for row in results[number]]

    def _turns(self, slot: int) -> Iterator[tuple[int, Iterator[tuple[Batch, list[int]]]]]:
        """Each turn that shares this spool, with the rows that waited."""
        spool = self._waiting.pop(slot)
        turns = [t for t in range(slot, -(-len(self._numbers) // _OPEN), _OPEN) if t]
        for turn in turns:
            rest = Spool[tuple[Batch, list[int]]](
                self._sink.name, self._context, self._context.cleanup
            )
            yield turn, _sieve(spool, turn, rest)
            spool = rest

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


def _text(value: Any) -> str:
    return "" if value is cols.ABSENT else cell_text(value)


def _sieve(
    spool: Spool[tuple[Batch, list[int]]], turn: int, rest: Spool[tuple[Batch, list[int]]]
) -> Iterator[tuple[Batch, list[int]]]:
    """One turn's rows. The others go to `rest`."""
    for batch, numbers in spool:
        if others := [index for index, number in enumerate(numbers) if number // _OPEN != turn]:
            rest.append((batch.take(others), [numbers[index] for index in others]))
        yield batch, numbers
