"""The base of the steps that change each cell of some columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fanfold.engine.batch import Batch
from fanfold.engine.cells import Guess, map_cells
from fanfold.engine.columns import Column
from fanfold.engine.context import Context
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step, check_names

if TYPE_CHECKING:
    import polars


def label(verb: str, names: Iterable[str]) -> str:
    """A step's label, cut short if it names many columns."""
    shown = list(names)
    return f"{verb}({', '.join(shown if len(shown) < 5 else [*shown[:3], '...'])})"


class CellStep(Step):
    """`convert` defines the step. `kernel` may answer for the cells that it is sure of."""

    portable = True
    all_by_default = False  #: whether naming no column means every column

    def __init__(self, verb: str, names: Iterable[object]) -> None:
        self.verb = verb
        self.names = check_names(verb, names, required=not self.all_by_default)
        self.label = label(verb, self.names)

    def convert(self, value: Any) -> Any:
        """A cell's new value, or a Reject whose reason shows the value."""
        raise NotImplementedError

    def kernel(self, series: polars.Series) -> Guess | None:
        """See `engine.cells`."""
        return None

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = tuple(dict.fromkeys(schema.find(name, self.name) for name in self.names))
        return schema

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        changes: dict[str, Column] = {}
        verdicts: dict[int, Reject] = {}
        for name in self.names or batch.names:
            column = self.column(batch, name, ledger) if self.names else batch.get(name, exact=True)
            changes[name], failed = map_cells(column, self.convert, self.kernel)
            named = {v: v._replace(reason=f"{name}: {v.reason}") for v in set(failed.values())}
            verdicts = {index: named[verdict] for index, verdict in failed.items()} | verdicts
        return ledger.sift(self.name, batch, verdicts, batch.put(changes, exact=not self.names))
