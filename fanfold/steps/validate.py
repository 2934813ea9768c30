"""`validate`."""

from __future__ import annotations

import dataclasses
import re
from operator import attrgetter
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
from fanfold.engine.schema import About, Schema, fit
from fanfold.engine.step import Step
from fanfold.steps import dates, numbers
from fanfold.steps.base import Conversion
from fanfold.steps.empties import missing

_PLACE = re.compile(r"(.*) - at `\$\.(.*)`", re.DOTALL)
_PLAIN = numbers.NumberFormat(assumed=True)
#: msgspec would read whole numbers through a float, and so lose digits, and "null" as None.
_CONVERSIONS: dict[type, Conversion] = {
    inspect.IntType: numbers.AsInt("validate", [""], (), _PLAIN),
    inspect.FloatType: numbers.AsFloat("validate", [""], (), _PLAIN),
    inspect.DecimalType: numbers.AsDecimal("validate", [""], (), _PLAIN),
    inspect.BoolType: numbers.AsBool("validate", [""], ()),
    inspect.DateType: dates.AsDate("validate", [""], (), dates.ISO),
    inspect.DateTimeType: dates.AsDatetime("validate", [""], (), dates.ISO),
}


class _Field(NamedTuple):
    attribute: str
    key: str  #: its name in the data
    required: bool
    empties: dict[Any, Any]  #: what "" and None stand for, where the type can't hold them
    conversion: Conversion | None

    def cells(self, column: Column) -> tuple[Column, dict[int, Reject]]:
        """The cells as the model is to get them, and the verdicts on those that won't convert."""
        empty = self.empties.get
        if self.conversion is None:
            cells = cols.values(column)
            return [empty(c, c) if c is None or type(c) is str else c for c in cells], {}
        converted, failed = self.conversion.cells(column)
        if not cols.is_series(converted) or converted.null_count():
            converted = [
                empty(None if old is None else "") if new is None else new
                for old, new in zip(cols.values(column), cols.values(converted), strict=True)
            ]
        return converted, {i: invalid(f"{self.key}: {why.reason}") for i, why in failed.items()}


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
    filled = [type(kind) for kind in kinds if not isinstance(kind, inspect.NoneType)]
    conversion = _CONVERSIONS.get(filled[0]) if len(filled) == 1 else None
    return _Field(field.name, field.encode_name, field.required, empties, conversion)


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

    def describe(self, schema: Schema) -> About:
        keys = [field.key for field in self._fields]
        every = ["call", *(["col", key] for key in keys)]
        mixes = hasattr(self.model, "__post_init__")
        values = {key: every if mixes else ["call", ["col", key]] for key in keys}
        return {"op": "set", "values": values, "keep": every}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        given: dict[str, Column] = {}
        verdicts: dict[int, Reject] = {}
        for field in self._fields:
            given[field.key], failed = field.cells(batch.get(field.key))
            verdicts = failed | verdicts
        if self._closed:
            keys = tuple(given)
            given |= {n: batch.get(n, exact=True) for n in batch.names if fit(n, keys) not in keys}
        rows = Batch(dict(given), batch.origin).rows()
        for key, column in given.items():
            if not cols.is_series(column) and type(ABSENT) in set(map(type, column)):
                for row in rows:
                    if row[key] is ABSENT:
                        del row[key]
        made = []
        convert, model = msgspec.convert, self.model
        for index, row in enumerate(rows):
            if index in verdicts:
                continue
            try:
                made.append(convert(row, model, strict=False))
            except msgspec.ValidationError as error:
                verdicts[index] = self._verdict(str(error), row)
            except self._caught as error:
                verdicts[index] = raised(error)
        passed = ledger.sift(self.name, batch, verdicts)
        changes = {f.key: list(map(attrgetter(f.attribute), made)) for f in self._fields}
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
