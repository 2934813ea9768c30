"""`default_values`, `defaults_by` and `require`: the steps on cells that are None, "" or absent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.columns import Column
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import UsageError
from fanfold.engine.lazy import pl
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, check_names
from fanfold.steps.base import label
from fanfold.steps.fields import constant


def _empties(column: Column) -> Column:
    """A mask of the cells for which `is_empty` holds."""
    if not cols.is_series(column):
        return list(map(cols.is_empty, column))
    return (column == "").fill_null(True) if column.dtype == pl.String else column.is_null()


def _choose(mask: Column, chosen: Column, others: Column) -> Column:
    """The cells of `chosen` where the mask holds, and of `others` elsewhere."""
    if cols.is_series(mask) and cols.is_series(others):
        if not mask.any():
            return others
        series = cols.exact_series(chosen)
        if series is not None and series.dtype == others.dtype:
            return series.zip_with(mask, others)
    cells = zip(*map(cols.values, (mask, chosen, others)), strict=True)
    return [new if flag else old for flag, new, old in cells]


def _check_map(verb: str, given: object, example: str) -> dict[str, Any]:
    if not isinstance(given, Mapping) or any(map(callable, given.values())):
        raise UsageError(f"{verb} takes a dict, as in {example}. For a function, use add_field.")
    check_names(verb, given, required=False)
    return dict(given)


class DefaultValues(Step):
    """Fills empty cells with constants."""

    def __init__(self, defaults: Mapping[str, Any]) -> None:
        self.defaults = _check_map("default_values", defaults, '{"country": "US"}')
        self.label = label("default_values", self.defaults)
        self.portable = all(map(cols.is_plain, self.defaults.values()))

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.defaults = {schema.find(n, self.name): value for n, value in self.defaults.items()}
        return schema.plus(*map(schema.target, self.defaults))

    def use(self) -> Use:
        return Use((), [*self.defaults])

    def describe(self, schema: Schema) -> About:
        filled = {n: ["fill", ["col", n], ["value", v, n]] for n, v in self.defaults.items()}
        return {"op": "set", "values": filled}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        for name, value in self.defaults.items():
            column = batch.get(name)
            batch = batch.put(
                {name: _choose(_empties(column), constant(value, len(batch)), column)}
            )
        return batch


class DefaultsBy(Step):
    """Fills empty cells from other columns. Where both are empty, the cell stays as it is."""

    portable = True

    def __init__(self, others: Mapping[str, str]) -> None:
        self.others = _check_map("defaults_by", others, '{"ship_to": "bill_to"}')
        if not all(isinstance(other, str) for other in self.others.values()):
            raise UsageError(
                "defaults_by fills each column from one other, given by name. For constants, use "
                "default_values."
            )
        self.label = label("defaults_by", self.others)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.others = {
            schema.find(name, self.name): schema.find(other, self.name)
            for name, other in self.others.items()
        }
        return schema.plus(*map(schema.target, self.others))

    def use(self) -> Use:
        return Use([*self.others.values()], [*self.others])

    def describe(self, schema: Schema) -> About:
        filled: dict[str, Any] = {}
        for name, other in self.others.items():
            filled[name] = ["fill", ["col", name], filled.get(other, ["col", other])]
        return {"op": "set", "values": filled}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        for name, other in self.others.items():
            column, spare = batch.get(name), self.column(batch, other, ledger)
            spare = _choose(_empties(spare), column, spare)
            batch = batch.put({name: _choose(_empties(column), spare, column)})
        return batch


class Require(Step):
    """Fails a row for the first of the columns that is empty in it."""

    portable = True

    def __init__(self, names: Iterable[object]) -> None:
        self.names = check_names("require", names)
        self.label = label("require", self.names)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = tuple(schema.find(name, self.name) for name in self.names)
        return schema

    def use(self) -> Use:
        return Use(self.names)

    def describe(self, schema: Schema) -> About:
        return {"op": "set", "keep": ["and", *(["filled", ["col", n]] for n in self.names)]}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        verdicts: dict[int, Reject] = {}
        for name in self.names:
            mask = _empties(self.column(batch, name, ledger))
            if cols.is_series(mask):
                indexes = mask.arg_true().to_list()
            else:
                indexes = [index for index, flag in enumerate(mask) if flag]
            verdicts = dict.fromkeys(indexes, missing(name)) | verdicts
        return ledger.sift(self.name, batch, verdicts)


def missing(name: str) -> Reject:
    """The verdict on a row that has no value in this column."""
    return Reject(f"{name} is empty", Category.MISSING_DATA)
