"""Fanfold runs plain Python row functions over large files on every core.

Names load on first use, so that the command line and each worker start quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanfold import ingest as ingest
    from fanfold import jobs as jobs
    from fanfold import sinks as sinks
    from fanfold import testing as testing
    from fanfold.connecting import http as http
    from fanfold.connecting import sql as sql
    from fanfold.connecting import ssh as ssh
    from fanfold.engine.batch import Row as Row
    from fanfold.engine.context import worker_index as worker_index
    from fanfold.engine.errors import ColumnError as ColumnError
    from fanfold.engine.errors import Error as Error
    from fanfold.engine.errors import RowError as RowError
    from fanfold.engine.errors import ScriptError as ScriptError
    from fanfold.engine.errors import SinkError as SinkError
    from fanfold.engine.errors import SourceError as SourceError
    from fanfold.engine.errors import UsageError as UsageError
    from fanfold.engine.errors import WorkerError as WorkerError
    from fanfold.engine.rejections import DROPPED as DROPPED
    from fanfold.engine.rejections import FAILED as FAILED
    from fanfold.engine.rejections import Category as Category
    from fanfold.engine.rejections import Reject as Reject
    from fanfold.engine.rejections import reject as reject
    from fanfold.engine.sink import Sink as Sink
    from fanfold.engine.stats import Stats as Stats
    from fanfold.pipeline import Pipeline as Pipeline
    from fanfold.pipeline.combining import concat as concat
    from fanfold.reading import archive as archive
    from fanfold.reading import csv as csv
    from fanfold.reading import excel as excel
    from fanfold.reading import files as files
    from fanfold.reading import fixed_width as fixed_width
    from fanfold.reading import json as json
    from fanfold.reading import jsonl as jsonl
    from fanfold.reading import parquet as parquet
    from fanfold.reading import read as read
    from fanfold.reading import rows as rows
    from fanfold.steps.aggregates import count as count
    from fanfold.steps.aggregates import first as first
    from fanfold.steps.aggregates import last as last
    from fanfold.steps.aggregates import max as max
    from fanfold.steps.aggregates import mean as mean
    from fanfold.steps.aggregates import min as min
    from fanfold.steps.aggregates import sum as sum

__version__ = "0.1.0"

_MODULES = ["ingest", "jobs", "sinks", "testing"]
_NAMES = {
    "engine.batch": "Row",
    "engine.context": "worker_index",
    "engine.errors": "Error ColumnError RowError ScriptError SinkError SourceError UsageError "
    "WorkerError",
    "engine.rejections": "DROPPED FAILED Category Reject reject",
    "engine.sink": "Sink",
    "engine.stats": "Stats",
    "pipeline": "Pipeline",
    "pipeline.combining": "concat",
    "reading": "archive csv excel files fixed_width json jsonl parquet read rows",
    "connecting": "http sql ssh",
    "steps.aggregates": "count first last max mean min sum",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __all__ = sorted([*_MODULES, *_HOMES])  # noqa: PLE0605

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'fanfold' has no attribute {name!r}")
        module = importlib.import_module(f"fanfold.{_HOMES.get(name, name)}")
        value = globals()[name] = getattr(module, name) if name in _HOMES else module
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
