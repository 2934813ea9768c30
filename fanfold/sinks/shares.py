"""Each file's share of a batch, for a path such as `out/{country}.csv`. Workers can find them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.bulk import Bulk
from fanfold.engine.columns import Column
from fanfold.engine.lazy import pl
from fanfold.remote.urls import spelled
from fanfold.sinks.csv_encoder import Chunk, CsvEncoder
from fanfold.sinks.table import detached
from fanfold.sinks.text import cell_text

FIELD = re.compile(r"\{(?!worker\})([^{}/]+)\}")
_UNSAFE = re.compile(r"[\x00-\x1f\x7f/\\%{}?#]|^[.~]|^-\Z")
_FEW = 128  # rows in a share, below which Polars' fixed costs outweigh its speed

type Key = tuple[str, ...]  #: the text of each field


class Share(NamedTuple):
    """Some rows of one file."""

    key: Key
    rows: int
    content: Any  #: what the format's encoder made of them, or else their batch


class Shares(NamedTuple):
    """Those of one batch, in first-seen order."""

    each: list[Share]
    absent: set[str]  #: the fields that none of the rows has


def name_for(text: str) -> str:
    """A value as a part of a file's name, which can't lead to another folder.

    >>> [name_for(text) for text in ("São Paulo", "../a", "")]
    ['São Paulo', '%2E.%2Fa', '_empty_']
    """
    return _UNSAFE.sub(lambda sign: f"%{ord(sign[0]):02X}", text) or "_empty_"


@lru_cache(maxsize=1 << 14)
def path_for(template: str, fields: tuple[str, ...], key: Key) -> str:
    """A template with these values for its fields."""
    texts = {f: spelled(name_for(text), template) for f, text in zip(fields, key, strict=True)}
    return FIELD.sub(lambda field: texts.get(field[1], field[0]), template)


@dataclass(frozen=True)
class Dealer:
    """A pure function from a batch to its shares."""

    template: str  #: with no secret in it
    fields: tuple[str, ...]
    encode: Callable[[Batch], Any] | None

    def __call__(self, batch: Batch) -> Shares:
        columns = [batch.get(field) for field in self.fields]
        absent = {
            field
            for field, column in zip(self.fields, columns, strict=True)
            if not cols.is_series(column) and all(value is cols.ABSENT for value in column)
        }
        keys, counts, indexes = self._groups_by_polars(columns) or self._groups(columns)
        contents = self._contents(detached(batch).take(indexes), counts)
        return Shares(list(map(Share, keys, counts, contents, strict=True)), absent)

    def _groups(self, columns: list[Column]) -> tuple[list[Key], list[int], Column]:
        """Each file's key and number of rows, and the indexes of all rows, file by file."""
        by_key: dict[Key, list[int]] = {}
        for index, key in enumerate(zip(*map(_texts, columns), strict=True)):
            by_key.setdefault(key, []).append(index)
        files: dict[str, tuple[Key, list[int]]] = {}  # several keys may spell one path
        for key, indexes in by_key.items():
            files.setdefault(path_for(self.template, self.fields, key), (key, []))[1].extend(
                indexes
            )
        keys, groups = zip(*files.values(), strict=True)
        return list(keys), list(map(len, groups)), list(chain.from_iterable(map(sorted, groups)))

    def _groups_by_polars(
        self, columns: list[Column]
    ) -> tuple[list[Key], list[int], Column] | None:
        # Polars takes 0.0 and -0.0 for one value.
        if not all(cols.is_series(c) and not c.dtype.is_float() for c in columns):
            return None
        frame = pl.DataFrame({str(n): column for n, column in enumerate(columns)})
        found = frame.with_row_index().group_by(frame.columns, maintain_order=True).agg("index")
        keys = list(zip(*(_texts(found[name]) for name in frame.columns), strict=True))
        if len({path_for(self.template, self.fields, key) for key in keys}) < len(keys):
            return None
        return keys, found["index"].list.len().to_list(), found["index"].explode()

    def _contents(self, batch: Batch, counts: list[int]) -> list[Any]:
        encode, bounds = self.encode, [0, *accumulate(counts)]
        if isinstance(encode, CsvEncoder) and batch.on_polars:
            names, bulk = encode(batch)
            ends = pairwise([0, *_record_ends(bulk.data, bounds[1:])])
            return [Chunk(names, Bulk(bulk.data[start:stop])) for start, stop in ends]
        if len(batch) < _FEW * len(counts):
            batch = batch.each(cols.values)
        parts = [batch.slice(start, stop) for start, stop in pairwise(bounds)]
        return parts if encode is None else list(map(encode, parts))


def _texts(column: Column) -> Sequence[str]:
    values = cols.values(column)
    if set(map(type, values)) == {str}:
        return values
    return ["" if value is cols.ABSENT else cell_text(value) for value in values]


def _record_ends(data: bytes, counts: list[int]) -> list[int]:
    """The offsets after so many records of our own CSV, where quotes stand only in pairs."""
    lines = pl.Series([data]).cast(pl.String).str.split("\n")[0]
    ends = (lines.str.len_bytes().cast(pl.Int64) + 1).cum_sum()
    if len(lines) > counts[-1] + 1:
        ends = ends.filter(lines.str.count_matches('"', literal=True).cum_sum() % 2 == 0)
    return ends[[count - 1 for count in counts]].to_list()  # type: ignore[no-any-return]
