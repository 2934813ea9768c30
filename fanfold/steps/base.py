"""The bases of the steps that change each cell of some columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fanfold.engine.batch import Batch
from fanfold.engine.cells import Guess, map_cells
from fanfold.engine.columns import Column, packed
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import brief
from fanfold.engine.lazy import pl
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Reject, invalid
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, check_names

if TYPE_CHECKING:
    import polars

_WORTH_PACKING = 2000  # cells that come as Python objects: fewer don't pay for importing Polars

#: What stands for no value, besides the empty text.
type Nulls = str | int | Iterable[str | int]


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

    def cells(self, column: Column) -> tuple[Column, dict[int, Reject]]:
        """A column's new cells, and the verdicts on those that have none."""
        if self.portable and len(column) >= _WORTH_PACKING:
            column = packed(column)
        return map_cells(column, self.convert, self.kernel)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = tuple(dict.fromkeys(schema.find(name, self.name) for name in self.names))
        return schema

    def use(self) -> Use | None:
        return Use((), self.names) if self.names else None

    def describe(self, schema: Schema) -> About:
        if not self.names:
            return {"op": self.verb}
        return {"op": "set", "values": {name: self.expression(name) for name in self.names}}

    def expression(self, name: str) -> list[Any]:
        """The expression for a column's new cell: see `engine.describe`."""
        return ["call", ["col", name]]

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        changes: dict[str, Column] = {}
        verdicts: dict[int, Reject] = {}
        for name in self.names or batch.names:
            column = self.column(batch, name, ledger) if self.names else batch.get(name, exact=True)
            changes[name], failed = self.cells(column)
            verdicts = _naming(name, failed) | verdicts if failed else verdicts
        return ledger.sift(self.name, batch, verdicts, batch.put(changes, exact=not self.names))


def _naming(name: str, verdicts: dict[int, Reject]) -> dict[int, Reject]:
    """The verdicts with their column's name. Many rows tend to share one."""
    marks = list(map(id, verdicts.values()))
    distinct = dict(zip(marks, verdicts.values(), strict=True))
    named = {mark: v._replace(reason=f"{name}: {v.reason}") for mark, v in distinct.items()}
    return dict(zip(verdicts, map(named.__getitem__, marks), strict=True))


class Conversion(CellStep):
    """An `as_` step. Spaces around text are ignored, and empty text or a null gives None."""

    what = ""  #: what a cell must be, such as "a number"

    def __init__(self, verb: str, names: Iterable[object], nulls: Nulls) -> None:
        super().__init__(verb, names)
        listed = nulls if isinstance(nulls, Iterable) and not isinstance(nulls, str) else [nulls]
        self.nulls = frozenset({"", *(str(text).strip() for text in listed if text is not None)})

    def expression(self, name: str) -> list[Any]:
        return [self.verb.replace("decimal", "Decimal"), self.text(name)]

    def text(self, name: str) -> list[Any]:
        """The expression for a cell, without `nulls`."""
        cell: list[Any] = ["col", name]
        for null in sorted(self.nulls - {""}):
            cell = ["nullif", cell, ["lit", null]]
        return cell

    def from_text(self, text: str) -> Any:
        """The value of a stripped text. None, or a Reject, if it has none."""
        raise NotImplementedError

    def from_other(self, value: Any) -> Any:
        """The value of a cell that is not text, or None if it has none."""
        raise NotImplementedError

    def hint(self, text: str) -> str:
        """The remedy for a stripped text that has no value."""
        return "" if any(map(str.isdigit, text)) else "if it means no value, list it in nulls="

    def parse(self, texts: polars.Series) -> polars.Series | None:
        """The kernel for text: the values that are certain, and null for the others."""
        return None

    def convert(self, value: Any) -> Any:
        text = value.strip() if isinstance(value, str) else None
        if value is None or text in self.nulls:
            return None
        try:
            if text is not None:
                result = self.from_text(text)
            elif len(self.nulls) > 1 and {str(value), str(value).removesuffix(".0")} & self.nulls:
                return None  # a workbook holds -999 as a number
            else:
                result = self.from_other(value)
        except ArithmeticError, TypeError, ValueError:  # NaN, or too many digits
            result = None
        if result is None:
            hint = "" if text is None else self.hint(text)
            return invalid(f"{brief(value)} is not {self.what}; {hint}".removesuffix("; "))
        return result

    def kernel(self, series: polars.Series) -> Guess | None:
        result = self.parse(series) if series.dtype == pl.String else None
        if result is None:
            return None
        unsure = None
        if result.null_count():
            unsure = result.is_null() & (series != "").fill_null(False)
        if len(self.nulls) > 1:
            listed = series.is_in([text for text in self.nulls if text]).fill_null(False)
            unsure = listed if unsure is None else unsure | listed
        return result, unsure
