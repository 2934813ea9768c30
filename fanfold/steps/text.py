"""`trim` and `replace_values`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fanfold.engine.cells import Guess
from fanfold.engine.columns import exact_series, is_plain
from fanfold.engine.errors import UsageError
from fanfold.engine.lazy import pl
from fanfold.steps.base import CellStep
from fanfold.steps.matching import Comparand

if TYPE_CHECKING:
    import polars


class Trim(CellStep):
    """Python's `str.strip`."""

    all_by_default = True

    def __init__(self, names: Iterable[object]) -> None:
        super().__init__("trim", names)

    def convert(self, value: Any) -> Any:
        return value.strip() if isinstance(value, str) else value

    def kernel(self, series: polars.Series) -> Guess:
        if series.dtype != pl.String:
            return series, None
        # Only Python takes these four for spaces.
        return series.str.strip_chars(), series.str.contains("[\x1c-\x1f]").fill_null(False)


class ReplaceValues(CellStep):
    """Looks each cell up in a dict, and leaves those that are not in it."""

    def __init__(self, name: str, mapping: Mapping[Any, Any]) -> None:
        super().__init__("replace_values", [name])
        if not isinstance(mapping, Mapping):
            raise UsageError('replace_values takes a dict, as in {"UK": "United Kingdom"}.')
        self.mapping = dict(mapping)
        self._keys = Comparand(self.mapping)
        self.portable = all(map(is_plain, [*self.mapping, *self.mapping.values()]))
        self._text_only = all(type(old) is str and type(new) is str for old, new in mapping.items())

    def convert(self, value: Any) -> Any:
        self._keys.check(value, self.names[0], self.name)
        try:
            return self.mapping.get(value, value)
        except TypeError:  # a list is in no dict
            return value

    def kernel(self, series: polars.Series) -> Guess | None:
        if (
            series.dtype != pl.String
            or not self._text_only
            or not 0 < len(self.mapping) <= len(series)
        ):
            return None
        old, new = exact_series(list(self.mapping)), exact_series(list(self.mapping.values()))
        return None if old is None or new is None else (series.replace(old, new), None)
