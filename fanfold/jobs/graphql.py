"""A GraphQL schema for the datasets, and a module that serves it. graphql-core loads late."""

from __future__ import annotations

import os
import re
from pathlib import Path
from pprint import pformat
from typing import TYPE_CHECKING, Any

import msgspec

from fanfold.engine.errors import UsageError, need
from fanfold.jobs.assets import Dataset
from fanfold.jobs.graph import Root, load

if TYPE_CHECKING:
    from graphql import GraphQLSchema

_WRITTEN_PASSWORD = re.compile(r"(://[^/:@]*:|password=)(?!\$\{\w+\}(@|&|$))([^@]+@|(?<==).)")
_MODULE = '''\
"""Serves the datasets, read-only. Written by `fanfold jobs graphql --resolvers`.

Give `schema` to any server that is built on graphql-core, or call `execute`.
"""

from pathlib import Path

from graphql import graphql_sync

from fanfold.jobs.graphql import build

DATASETS = {datasets}

schema = build(DATASETS, Path(__file__).absolute().parent)


def execute(query, variables=None):
    """The answer to a query, as a dict that is ready to be sent as JSON."""
    return graphql_sync(schema, query, variable_values=variables).formatted
'''


class Served(msgspec.Struct):
    """An asset's dataset, with the folder from which an SQLite path starts."""

    name: str
    folder: str
    dataset: Dataset


def _datasets(root: Root, start: Root) -> list[dict[str, Any]]:
    graph, served = load(root), []
    for name, dataset in graph.datasets().items():
        description = dataset.description or graph.assets[name].description
        dataset = msgspec.structs.replace(dataset, description=description, source=None)
        folder = os.path.relpath(graph.folder(name).resolve(), Path(start).resolve())
        served.append(Served(name, folder, dataset))
    if not served:
        raise UsageError(f"No active asset under {root} has a [dataset].")
    return list(msgspec.to_builtins(served))


def build(datasets: list[dict[str, Any]], start: Path) -> GraphQLSchema:
    """The schema with its resolvers. The modules that `graphql_resolvers` writes call this."""
    need("graphql", "graphql")
    from fanfold.jobs.graphql_types import schema_of

    return schema_of(msgspec.convert(datasets, list[Served]), start)


def graphql_schema(root: Root) -> GraphQLSchema:
    """A schema that answers queries on the datasets under `root`. It opens no database yet."""
    return build(_datasets(root, "."), Path.cwd())


def graphql_resolvers(root: Root, folder: Root = ".") -> str:
    """The source of a module, to be saved in `folder`, that serves the schema."""
    datasets = _datasets(root, folder)
    for each in datasets:
        if _WRITTEN_PASSWORD.search(each["dataset"]["db"]):
            raise UsageError(
                f"The dataset of {each['name']!r} has a password in its db, which would be copied "
                "into the module. Take it from a variable, as in ${DB_PASSWORD}."
            )
    return _MODULE.format(datasets=pformat(datasets, width=100, sort_dicts=False))
