"""Runs a folder of data assets in dependency order.

`assets` and `graph` read the folder, and run nothing. `rounds` holds the rules, and `scheduler`
applies them to the `state` file. Each job is a `supervisor` process, which `processes` starts.
"""

from fanfold.jobs.assets import Asset
from fanfold.jobs.graph import Graph, load
from fanfold.jobs.graphql import graphql_resolvers, graphql_schema
from fanfold.jobs.rounds import Job
from fanfold.jobs.scheduler import log_path, plan, run, status, tick
from fanfold.jobs.validation import Mismatch, validate

__all__ = [
    "Asset",
    "Graph",
    "Job",
    "Mismatch",
    "graphql_resolvers",
    "graphql_schema",
    "load",
    "log_path",
    "plan",
    "run",
    "status",
    "tick",
    "validate",
]
