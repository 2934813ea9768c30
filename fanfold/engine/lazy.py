"""Polars, imported on first use.

The import takes about 0.2 s. A small file never needs it, and neither does a parent whose
workers parse and encode.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["pl"]


class _LazyPolars:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # doctest and pickle probe every global
            raise AttributeError(name)
        value = getattr(importlib.import_module("polars"), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _LazyPolars()
