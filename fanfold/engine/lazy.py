"""Polars, imported on first use.

The import takes about 0.2 s. A small file never needs it, and neither does a parent whose
workers parse and encode.
"""

import gc
import importlib
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["pl"]


@cache
def _polars() -> ModuleType:
    """The import makes no garbage, and looking for some would take a tenth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module("polars")
    finally:
        if collecting:
            gc.enable()


class _LazyPolars:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # doctest and pickle probe every global
            raise AttributeError(name)
        value = getattr(_polars(), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _LazyPolars()
