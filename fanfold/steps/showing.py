"""`print_row`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import partial

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.ledger import Ledger
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, check_names
from fanfold.steps.base import label
from fanfold.steps.fields import selection


class PrintRow(Step):
    """Prints each row as a dict, in which control characters are escaped."""

    def __init__(self, names: Iterable[object]) -> None:
        self.names = check_names("print_row", names, required=False)
        self.label = label("print_row", self.names)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = tuple(schema.find(name, self.name) for name in self.names)
        return schema

    def how(self) -> str:
        return "row by row"

    def describe(self, schema: Schema) -> About:
        return {"op": "pass"}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        shown = batch.rekey(partial(selection, self.names)) if self.names else batch
        sys.stdout.write("".join(f"{row!r}\n" for row in shown.rows()))
        return batch
