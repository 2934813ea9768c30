"""`filter`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.access import Access
from fanfold.engine.batch import Batch, Row
from fanfold.engine.calls import FILTERED, RowCall
from fanfold.engine.cells import Guess, map_cells
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import UsageError
from fanfold.engine.lazy import pl
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema, fit
from fanfold.engine.step import Step, check_function, check_names, function_name
from fanfold.steps.base import label
from fanfold.steps.expressions import ExpressionFilter, is_expression
from fanfold.steps.functions import limited
from fanfold.steps.guarded import awaited
from fanfold.steps.matching import Comparand
from fanfold.steps.patterns import substitution

if TYPE_CHECKING:
    import polars

    from fanfold.engine.translate.tree import Formula


def filter_step(test: Any, by_keyword: Mapping[str, Any]) -> Step:
    """The step for `filter`'s arguments."""
    if test is not None and not isinstance(test, Mapping):
        if by_keyword:
            raise UsageError("filter takes a function or columns, not both. Chain two filters.")
        if is_expression(test):
            return ExpressionFilter(test)
        check_function("filter", test)
        return limited(RowCall("test", test, f"filter({function_name(test)})"))
    tests = {**(test or {}), **by_keyword}
    if not check_names("filter", tests, required=False):
        raise UsageError('filter needs a test, as in filter(status="paid").')
    if any(map(is_expression, tests.values())):
        raise UsageError('Give an expression by itself, as in filter(pl.col("qty") > 2).')
    return _CallFilter(tests) if any(map(callable, tests.values())) else _ValueFilter(tests)


class _Match:
    """A cell's test: one value, a collection of them, or a pattern."""

    def __init__(self, column: str, wanted: Any) -> None:
        self.column, self.step = column, f"filter({column})"
        self.pattern = wanted if isinstance(wanted, re.Pattern) else None
        searchable = self.pattern is not None and isinstance(self.pattern.pattern, str)
        self._search = substitution(wanted, "") if searchable else None
        many = isinstance(wanted, Collection | Iterator) and not isinstance(wanted, str | bytes)
        self.values: Collection[Any]
        sample: list[Any]
        if isinstance(wanted, range):
            self.values, sample = wanted, list(wanted[:1])
        else:
            sample = ["text"] if self.pattern else list(wanted) if many else [wanted]
            try:
                self.values = frozenset(sample)
            except TypeError:
                self.values = sample
        self.portable = all(map(cols.is_plain, sample))
        self._kinds = set(map(type, sample))
        self._comparand = Comparand(sample)

    def expression(self, name: str) -> list[Any]:
        """The test of this column: see `engine.describe`."""
        if self.pattern:
            op = "search" if self.pattern.flags == re.UNICODE else "call"
            return [op, ["col", name], ["value", self.pattern.pattern, name]]
        if isinstance(self.values, range) or len(self.values) != 1:
            return ["in", ["col", name], ["value", self.values, name]]
        return ["==", ["col", name], ["value", *self.values, name]]

    def __call__(self, value: Any) -> bool:
        self._comparand.check(value, self.column, self.step)
        if self.pattern:
            return isinstance(value, str) and bool(self.pattern.search(value))
        if isinstance(self.values, range) and type(value) is not int:  # it would search each number
            return isinstance(value, float | bool) and value % 1 == 0 and int(value) in self.values
        try:
            return value in self.values and value == value  # noqa: PLR0124  (NaN equals nothing)
        except TypeError:  # a list is in no set
            return False

    def kernel(self, series: polars.Series) -> Guess | None:
        if self._search is not None and series.dtype == pl.String:
            return self._search.search(series)
        kind = series.dtype.to_python()
        if (
            self.pattern
            or self._kinds != {kind}
            or series.dtype == pl.Float64
            or len(self.values) > len(series)
        ):
            return None
        options = cols.exact_series(list(self.values))
        return None if options is None else (series.is_in(options.implode()).fill_null(False), None)


class _ValueFilter(Step):
    def __init__(self, tests: Mapping[str, Any]) -> None:
        self.tests = [_Match(name, wanted) for name, wanted in tests.items()]
        self.label = label("filter", tests)
        self.portable = all(test.portable for test in self.tests)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = [schema.find(test.column, self.name) for test in self.tests]
        return schema

    def use(self) -> Use:
        return Use(self.names)

    def describe(self, schema: Schema) -> About:
        return {
            "op": "set",
            "keep": ["and", *map(_Match.expression, self.tests, self.names, strict=True)],
        }

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        for name, test in zip(self.names, self.tests, strict=True):
            if len(batch):
                column = self.column(batch, name, ledger)
                keep, _ = map_cells(column, test, test.kernel, absent=test(None))
                batch = ledger.drop(
                    self.name,
                    batch,
                    keep,
                    FILTERED._replace(reason=f"{name} did not pass the filter"),
                )
        return batch


class _CallFilter(RowCall):
    """Tests by column, of which some are the user's functions of a value."""

    def __init__(self, tests: Mapping[str, Any]) -> None:
        self.tests = {n: t if callable(t) else _Match(n, t) for n, t in tests.items()}
        super().__init__("test", bool, label("filter", tests))
        self._named = list(self.tests.items())

    def formula(self) -> Formula:
        from fanfold.engine.translate.reader import read_tests

        return read_tests(self._named)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._named = [(schema.find(name, self.name), test) for name, test in self.tests.items()]
        self._loose = schema.open  # then each row's keys decide which column a name fits
        return super().bind(schema, context)

    def describe(self, schema: Schema) -> About:
        first = next(test for test in self.tests.values() if not isinstance(test, _Match))
        return super().describe(schema) | {"function": first}

    def prove(self) -> Access:
        return Access(reads=dict.fromkeys(name for name, _ in self._named), reads_all=self._loose)

    def caller(self, context: Context) -> Callable[[Row], Any]:
        tests = self._named

        def passes(row: Row) -> Any:
            for name, test in tests:
                result = test(row[name] if name in row else row.get(fit(name, tuple(row))))
                if result is True:
                    continue
                result = awaited(result, context)
                if isinstance(result, Reject) or not result:
                    return result
            return True

        return passes
