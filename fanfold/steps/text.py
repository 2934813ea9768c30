"""`trim`, `replace_all` and `replace_values`."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fanfold.engine.cells import Guess
from fanfold.engine.columns import Column, exact_series, is_plain, values
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, brief
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Reject, invalid, raised
from fanfold.engine.schema import Schema
from fanfold.steps.base import CellStep
from fanfold.steps.fields import CONTAINERS
from fanfold.steps.matching import Comparand
from fanfold.steps.patterns import substitution

if TYPE_CHECKING:
    import polars

#: What Python strips, which is four characters more than Polars does. The last is U+3000.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))


class Trim(CellStep):
    """Python's `str.strip`."""

    all_by_default = True

    def __init__(self, names: Iterable[object]) -> None:
        super().__init__("trim", names)

    def expression(self, name: str) -> list[Any]:
        return ["trim", ["col", name]]

    def convert(self, value: Any) -> Any:
        return value.strip() if isinstance(value, str) else value

    def kernel(self, series: polars.Series) -> Guess:
        if series.dtype != pl.String:
            return series, None
        return series.str.strip_chars(_SPACES), None


class ReplaceAll(CellStep):
    """Python's `re.sub`. A cell that is not text fails: left alone, it might leak unmasked."""

    def __init__(
        self, name: str, pattern: str | re.Pattern[str], repl: str | Callable[[re.Match[str]], str]
    ) -> None:
        super().__init__("replace_all", [name])
        if not isinstance(repl, str) and not callable(repl):
            raise UsageError(f"replace_all puts in text or a function's result, not {brief(repl)}.")
        try:
            self.pattern, self.repl = re.compile(pattern), repl
            self.pattern.sub(repl if isinstance(repl, str) else "", "")
        except (re.error, IndexError, TypeError) as error:
            raise UsageError(
                f"{self.label}: {error}. The pattern and its replacement are those of re.sub; "
                "for plain text, use re.escape(text)."
            ) from None
        self.portable = isinstance(repl, str)
        self._fast = substitution(self.pattern, repl) if isinstance(repl, str) else None

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._caught = () if context.settings.debug else (Exception,)
        return super().bind(schema, context)

    def convert(self, value: Any) -> Any:
        if not isinstance(value, str):
            return None if value is None else invalid(f"{brief(value)} is not text")
        try:
            return self.pattern.sub(self.repl, value)
        except self._caught as error:
            return raised(error)

    def kernel(self, series: polars.Series) -> Guess | None:
        return self._fast(series) if self._fast and series.dtype == pl.String else None

    def cells(self, column: Column) -> tuple[Column, dict[int, Reject]]:
        # A function may keep state, so it sees every cell, in order.
        return super().cells(column if self.portable else values(column))

    def how(self) -> str:
        return "on columns" if self._fast else "cell by cell"

    def expression(self, name: str) -> list[Any]:
        if not isinstance(self.repl, str) or self.pattern.flags != re.UNICODE or r"\g" in self.repl:
            return super().expression(name)
        texts = (["value", text, name] for text in (self.pattern.pattern, self.repl))
        return ["sub", ["col", name], *texts]


class ReplaceValues(CellStep):
    """Looks each cell up in a dict, and leaves those that are not in it."""

    def __init__(self, name: str, mapping: Mapping[Any, Any]) -> None:
        super().__init__("replace_values", [name])
        if not isinstance(mapping, Mapping):
            raise UsageError('replace_values takes a dict, as in {"UK": "United Kingdom"}.')
        self.mapping = dict(mapping)
        self._keys = Comparand(self.mapping)
        self.portable = all(map(is_plain, [*self.mapping, *self.mapping.values()]))
        self._copies = any(isinstance(new, CONTAINERS) for new in self.mapping.values())
        self._text_only = all(type(old) is str and type(new) is str for old, new in mapping.items())

    def expression(self, name: str) -> list[Any]:
        if len(self.mapping) > 20:
            return super().expression(name)
        pairs = (["value", value, name] for pair in self.mapping.items() for value in pair)
        return ["map", ["col", name], *pairs]

    def convert(self, value: Any) -> Any:
        self._keys.check(value, self.names[0], self.name)
        try:
            new = self.mapping.get(value, value)
        except TypeError:  # a list is in no dict
            return value
        return copy.deepcopy(new) if self._copies and isinstance(new, CONTAINERS) else new

    def cells(self, column: Column) -> tuple[Column, dict[int, Reject]]:
        # The equal cells of a series would share one answer.
        return super().cells(values(column) if self._copies else column)

    def kernel(self, series: polars.Series) -> Guess | None:
        if (
            series.dtype != pl.String
            or not self._text_only
            or not 0 < len(self.mapping) <= len(series)
        ):
            return None
        old, new = exact_series(list(self.mapping)), exact_series(list(self.mapping.values()))
        return None if old is None or new is None else (series.replace(old, new), None)
