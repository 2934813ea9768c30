"""The steps that fit a file's records to a template."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.cells import Guess
from fanfold.engine.columns import ABSENT, Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, brief
from fanfold.engine.lazy import pl
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import invalid
from fanfold.engine.schema import About, Schema, fit, fold, suggest
from fanfold.engine.step import Step
from fanfold.sinks.text import cell_text
from fanfold.steps.base import CellStep

if TYPE_CHECKING:
    import polars

ROW, DATA_SET = OWN = ("_row", "_data_set_id")
#: In `context.shared`: the picked columns that the file's header lacks.
LACKING = "ingest: lacking"
_BLANK = " \t"
_INDEX = re.compile("0|[1-9][0-9]{0,17}")
_MOST_NAMED = 20


def _path(source: str, names: tuple[str, ...]) -> list[str]:
    """The field, and the keys below it, that a field's name or a JSON Pointer (RFC 6901) means."""
    if not source.startswith("/") or fit(source, names) in names:
        return [source]
    return [key.replace("~1", "/").replace("~0", "~") for key in source.split("/")[1:]]


def _follow(value: Any, keys: list[str]) -> Any:
    for key in keys:
        if isinstance(value, dict):
            value = value[key] if key in value else value.get(fit(key, tuple(value)), ABSENT)
        elif isinstance(value, list) and _INDEX.fullmatch(key) and int(key) < len(value):
            value = value[int(key)]
        else:
            return ABSENT
    return value


class Pick(Step):
    """Takes each of `sources` from the record, as None if it is not there, and numbers the rows.

    With `keep`, the record's own fields stay too. A file must have the `required` columns, and
    with `needs_one` at least one of all. If it has a header, that must name the `headed` ones too.
    """

    label = "pick"

    def __init__(
        self,
        file: str,
        sources: Mapping[str, str],
        required: Collection[str],
        data_set_id: int,
        *,
        headed: Collection[str],
        keep: bool,
        needs_one: bool,
    ) -> None:
        self.file, self.sources, self.required = file, sources, required
        self.data_set_id, self.keep, self.needs_one = data_set_id, keep, needs_one
        self.headed = headed

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._context, self._count = context, 0
        self._fields = dict.fromkeys(schema.names)
        self._found: set[str] = set()
        if not schema.open:
            names = schema.names
            self._found = {
                name
                for name, source in self.sources.items()
                if fit(_path(source, names)[0], names) in names
            }
            self._check([*self.required, *self.headed])
            context.shared[LACKING] = self.sources.keys() - self._found
        kept = schema if self.keep else Schema(open=False)
        return kept.plus(*self.sources, *OWN)

    def describe(self, schema: Schema) -> About:
        values: dict[str, Any] = {}
        for name, source in self.sources.items():
            field, *keys = _path(source, schema.names)
            values[name] = ["call", ["col", field]] if keys else ["col", field]
        values |= {ROW: ["call"], DATA_SET: ["param", "data_set_id", "int"]}
        return {"op": "set", "values": values, "only": not self.keep}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        names, count = batch.names, len(batch)
        if len(self._fields) < 10_000:
            self._fields |= dict.fromkeys(names)
        picked = {name: self._column(batch, names, name) for name in self.sources}
        picked[ROW] = range(self._count + 1, self._count + count + 1)
        picked[DATA_SET] = Repeat(self.data_set_id, count)
        self._count += count
        if not self.keep:
            return Batch(picked, batch.origin)
        for name in picked.keys() & set(map(fold, names)):
            raise SourceError(
                f"{self.file} has a column {name}, which is added to every row. Give the template "
                "a schema that leaves it out or renames it."
            )
        return batch.put(picked, exact=True)

    def _column(self, batch: Batch, names: tuple[str, ...], name: str) -> Column:
        field, *keys = _path(self.sources[name], names)
        column = batch.get(field)
        if keys:
            column = [_follow(value, keys) for value in cols.values(column)]
        if cols.is_series(column) or any(value is not ABSENT for value in column):
            self._found.add(name)
        return column if cols.is_series(column) else [None if v is ABSENT else v for v in column]

    def _unused(self) -> list[str]:
        names = tuple(self._fields)
        used = {fold(_path(source, names)[0]) for source in self.sources.values()}
        return [name for name in names if fold(name) not in used]

    def _check(self, required: Collection[str]) -> None:
        """Refuse a file that lacks a required column, or has none that is wanted."""
        lacking = [self.sources[name] for name in required if name not in self._found]
        if not self._found and self.needs_one:
            lacking = list(self.sources.values())
        if lacking:
            hint = suggest(lacking[0], self._unused() or self._fields)
            raise SourceError(
                f"{self.file} has no column {_listed(lacking)}. {hint} Check that the file is of "
                "this template's kind. If it has another name for a column, give that as the "
                "column's source."
            )

    def finish(self) -> Iterator[Parcel]:
        ledger = self._context.ledger()
        if self._count:
            self._check(self.required)
            if lacking := [s for name, s in self.sources.items() if name not in self._found]:
                ledger.notes.append(f"{self.file} has no column {_listed(lacking)}")
            if not self.keep and (unused := self._unused()):
                ledger.notes.append(f"{self.file}: not in the schema, left out: {_listed(unused)}")
        yield Parcel(EMPTY, ledger)


def _listed(names: list[str]) -> str:
    return ", ".join(map(brief, names[:_MOST_NAMED])) + ", ..." * (len(names) > _MOST_NAMED)


class Gather(Step):
    """Passes on all rows as one batch."""

    label = "gather"

    def describe(self, schema: Schema) -> About:
        return {"op": "pass"}

    def open(self, context: Context) -> None:
        self._held: list[Batch] = []

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        self._held.append(batch)
        return EMPTY

    def finish(self) -> list[Batch]:
        held, self._held = self._held, []
        return [Batch.concat(held)] if held else []


class AsText(CellStep):
    """Any value as the CSV sink spells it. A blank cell, or one of `nulls`, gives None."""

    def __init__(self, names: Iterable[object], nulls: Iterable[str] = ()) -> None:
        super().__init__("as_text", names)
        self.nulls = ("", *nulls)

    def expression(self, name: str) -> list[Any]:
        return ["as_str", ["col", name]]

    def convert(self, value: Any) -> str | None:
        text = cell_text(value)
        return None if text.strip(_BLANK) in self.nulls else text

    def kernel(self, series: polars.Series) -> Guess | None:
        if series.dtype != pl.String:
            return None
        if len(self.nulls) == 1 and not (series < "!").any():
            return series, None
        empty = series.str.strip_chars(_BLANK).is_in(self.nulls)
        return series.set(empty.fill_null(False), None), None


class InUtc(CellStep):
    """Moves a time that has an offset to UTC, as its column holds no offset."""

    def __init__(self, names: Iterable[object]) -> None:
        super().__init__("in_utc", names)

    def convert(self, value: Any) -> Any:
        if value is None or value.utcoffset() is None:
            return value
        try:
            return value.astimezone(dt.UTC).replace(tzinfo=None)
        except OverflowError:
            return invalid(f"{value} is outside the years 1 to 9999 in UTC")

    def kernel(self, series: polars.Series) -> Guess | None:
        return series, None  # a series holds no offsets
