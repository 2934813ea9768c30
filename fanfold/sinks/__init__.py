"""Sinks: one format or system a file. Each loads on first use."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanfold.sinks.csv import Csv as Csv
    from fanfold.sinks.excel import Excel as Excel
    from fanfold.sinks.json import Json as Json
    from fanfold.sinks.json import Jsonl as Jsonl
    from fanfold.sinks.parquet import Parquet as Parquet
    from fanfold.sinks.sql import Sql as Sql

_HOMES = {
    "Csv": "csv",
    "Excel": "excel",
    "Json": "json",
    "Jsonl": "json",
    "Parquet": "parquet",
    "Sql": "sql",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'fanfold.sinks' has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
