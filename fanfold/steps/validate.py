"""`validate`."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.columns import ABSENT, Column
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, brief, summary
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Reject, invalid, raised
from fanfold.engine.schema import Schema, fit
from fanfold.engine.step import Step
from fanfold.steps.empties import missing

_PLACE = re.compile(r"(.*) - at `\$\.(.*)`", re.DOTALL)


class _Field(NamedTuple):
    attribute: str
    key: str  #: its name in the data
    required: bool
    empties: dict[Any, Any]  #: what "" and None stand for, where the type can't hold them


def _field(field: inspect.Field) -> _Field:
    kinds, pending = [], [field.type]
    for kind in pending:
        if isinstance(kind, inspect.UnionType):
            pending += kind.types
        elif isinstance(kind, inspect.Metadata):
            pending.append(kind.type)
        else:
            kinds.append(kind)
    text = any(
        isinstance(kind, inspect.StrType | inspect.AnyType) or "" in getattr(kind, "values", ())
        for kind in kinds
    )
    optional = any(isinstance(kind, inspect.NoneType | inspect.AnyType) for kind in kinds)
    empties: dict[Any, Any] = {} if optional else {None: ABSENT}
    if not text:
        empties[""] = None if optional and field.required else ABSENT
    return _Field(field.name, field.encode_name, field.required, empties)


class Validate(Step):
    """Builds the model from each row. It is not portable: `__post_init__` is user code."""

    def __init__(self, model: type) -> None:
        if not isinstance(model, type) or not (
            issubclass(model, msgspec.Struct) or dataclasses.is_dataclass(model)
        ):
            raise UsageError(f"validate takes a msgspec Struct or a dataclass, not {brief(model)}.")
        self.model, self.label = model, f"validate({model.__name__})"
        try:
            described: Any = inspect.type_info(model)
        except (NameError, TypeError) as error:
            raise UsageError(f"{self.label}: its types can't be used: {summary(error)}") from None
        self._fields = list(map(_field, described.fields))
        self._closed = getattr(described, "forbid_unknown_fields", False)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._caught = () if context.settings.debug else (Exception,)
        for field in self._fields:
            if field.required:
                schema.find(field.key, self.name)
        return schema.plus(*(schema.target(field.key) for field in self._fields))

    def how(self) -> str:
        return f"row by row, with only {', '.join(field.key for field in self._fields)}"

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        given = {field.key: _cells(batch.get(field.key), field.empties) for field in self._fields}
        if self._closed:
            keys = tuple(given)
            given |= {n: batch.get(n, exact=True) for n in batch.names if fit(n, keys) not in keys}
        rows = Batch(dict(given), batch.origin).rows()
        for key, column in given.items():
            if not cols.is_series(column) and type(ABSENT) in set(map(type, column)):
                for row in rows:
                    if row[key] is ABSENT:
                        del row[key]
        made, verdicts = [], {}
        convert, model = msgspec.convert, self.model
        for index, row in enumerate(rows):
            try:
                made.append(convert(row, model, strict=False))
            except msgspec.ValidationError as error:
                verdicts[index] = self._verdict(str(error), row)
            except self._caught as error:
                verdicts[index] = raised(error)
        passed = ledger.sift(self.name, batch, verdicts)
        changes = {f.key: [getattr(one, f.attribute) for one in made] for f in self._fields}
        for column in changes.values():
            if msgspec.UnsetType in set(map(type, column)):
                column[:] = [ABSENT if cell is msgspec.UNSET else cell for cell in column]
        return passed.put(changes) if made else passed

    def _verdict(self, message: str, row: Row) -> Reject:
        for field in self._fields:
            if field.required and field.key not in row:
                return missing(field.key)
        if place := _PLACE.fullmatch(message):
            keys = [key for key in row if place[2].startswith(key)]
            if keys:
                return invalid(f"{place[2]}: {brief(row[max(keys, key=len)])}: {place[1]}")
        return invalid(message)


def _cells(column: Column, empties: dict[Any, Any]) -> Column:
    return [
        empties.get(cell, cell) if cell is None or type(cell) is str else cell
        for cell in cols.values(column)
    ]
