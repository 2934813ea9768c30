"""Show where data comes from and where it goes, without running anything.

examples:
  fanfold explain job.py:pipeline --format mermaid
  fanfold explain scores --config ingest.toml --file week1.csv
  fanfold explain assets/
  fanfold explain --from-log run.jsonl --format json
"""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

import fanfold as ff
from fanfold.engine.describe import datasets
from fanfold.engine.explain import describe
from fanfold.engine.flow import source_of
from fanfold.engine.plan import Plan
from fanfold.engine.schema import About
from fanfold.engine.source import Source
from fanfold.lineage.dataflow import Dataflow, Flow, Reduction
from fanfold.lineage.log import dataflow_from
from fanfold.loading import load

if TYPE_CHECKING:
    from fanfold.jobs.assets import Task


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.description = __doc__
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("target", nargs="?", help="FILE.py:NAME, an ingest template, or a folder of assets")
    add("--from-log", metavar="PATH", help="a log that --log wrote")
    add = parser.add_argument
    add("--format", choices=("text", "json", "sql", "mermaid"), default="text")
    add("--run", default="", metavar="ID", help="a run in the log; by default the last")
    add("--config", metavar="PATH", help="the file of templates; by default ingest.toml")
    add("--file", metavar="PATH", help="a file of the template's kind, for its header")
    add("--db", metavar="URL", help="the template's database")


def execute(arguments: argparse.Namespace) -> int:
    """Print the dataflow."""
    target = arguments.target
    if arguments.run and target:
        raise ff.UsageError("--run chooses a run in a log. Give it with --from-log.")
    with redirect_stdout(sys.stderr):  # what the user's file prints is no part of it
        if target is None:
            _no_template(arguments)
            dataflow = dataflow_from(arguments.from_log, arguments.run)
        elif os.path.isdir(target) and not arguments.config:
            _no_template(arguments)
            dataflow = _assets(target)
        elif ":" in target or target.endswith(".py"):
            _no_template(arguments)
            if not isinstance(found := load(target), ff.Pipeline):
                raise ff.UsageError(
                    f"{target} is a {type(found).__name__}, not a pipeline. "
                    "Name a variable that holds one, without its .go()."
                )
            dataflow = found.dataflow()
        elif not arguments.config and not os.path.exists("ingest.toml"):
            raise ff.UsageError(
                f"{target} is no folder of assets, and there is no ingest.toml that could have "
                "such a template. Give --config, or a pipeline as job.py:pipeline."
            )
        else:
            plan = _template(target, arguments.config, arguments.db, arguments.file)
            dataflow = Reduction(describe(plan) if arguments.file else _unread(plan)).dataflow
    print(dataflow if arguments.format == "text" else getattr(dataflow, f"to_{arguments.format}")())
    return 0


def _no_template(arguments: argparse.Namespace) -> None:
    for flag in ("config", "file", "db"):
        if getattr(arguments, flag):
            raise ff.UsageError(f"--{flag} is only for an ingest template. Leave it out.")


class _AnyFile(Source):
    """Stands for files that are yet to come."""

    def __init__(self, kind: str, name: str) -> None:
        self.kind, self.name = kind, name

    def open(self, context: object) -> NoReturn:
        raise ff.UsageError(f"{self.name} stands for a file, and can't be read.")


def _unread(plan: Plan, name: str = "") -> list[About]:
    source = source_of(plan)
    return describe(replace(plan, source=_AnyFile(source.kind, name or source.name)))


def _template(name: str, config: str | None, db: str | None, file: str | None) -> Plan:
    from fanfold import ingest

    template = ingest.read_template(name, config or "ingest.toml")
    return ingest.pipeline(template, file or "FILE", db or "sqlite:///fanfold.db").plan


def _task(task: Task) -> list[About]:
    """A task's raw plan, if it can be had without running anything."""
    from fanfold.jobs.variables import expand, names

    if os.environ.keys() >= set(names(task.texts)):
        if task.ingest:
            config, db = expand(task.config or ""), expand(task.db or "")
            plan = _template(expand(task.ingest), config, db, None)
            return _unread(plan, ", ".join(task.paths or ()))
        # A function is not called, as it may run its pipeline.
        if task.pipeline and isinstance(found := load(expand(task.pipeline)), ff.Pipeline):
            for attempt in (describe, _unread):
                with suppress(ff.SourceError):  # another asset has yet to write a file
                    return attempt(found.plan)
    return []


def _assets(root: str) -> Dataflow:
    """For each asset, the flows of its pipelines and templates, and one from what it depends on."""
    from fanfold import jobs

    graph, reduction = jobs.load(root), Reduction([])
    for name, asset in graph.assets.items():
        for task in asset.tasks:
            with chdir(graph.folder(name)):
                plan = _task(task)
            for one in (one for step in plan for one in datasets(step)):
                if not one.get("local") and "://" not in one["dataset"]:
                    one["dataset"] = os.path.normpath(graph.folder(name) / one["dataset"])
            reduction.add(plan)
        table = asset.dataset
        inputs = asset.depends + ([table.source.table] if table and table.source else [])
        tasks = "\n".join(f"-- {name}: {task.kind} {task.label}" for task in asset.tasks)
        outputs = [*dict.fromkeys([name, *([table.table] if table else [])])]
        reduction.dataflow.flows.append(Flow(inputs, tasks or f"-- {name}: no tasks", outputs))
    return reduction.dataflow
