"""Run a folder of data assets in dependency order. An asset is a folder with an asset.toml.

examples:
  fanfold jobs run assets --load 4
  fanfold jobs plan assets --only permits
  fanfold jobs tick assets --load 4 -q
  fanfold jobs status assets
  fanfold jobs logs assets permits
  fanfold jobs validate assets
  fanfold jobs graphql assets --resolvers api.py > schema.graphql
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec

from fanfold import jobs
from fanfold.cli import add_action
from fanfold.engine.errors import SinkError, blame
from fanfold.jobs import report


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.description = __doc__
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(function: Callable[[argparse.Namespace], int]) -> Callable[..., object]:
        own = add_action(actions, function.__name__[1:], function.__doc__, __doc__)
        own.add_argument("root", metavar="ROOT", help="the folder of assets")
        own.set_defaults(action=function)
        return own.add_argument

    plan, tick, run, status, logs, validate, graphql = map(
        action, (_plan, _tick, _run, _status, _logs, _validate, _graphql)
    )
    plan("--format", choices=("text", "json", "mermaid"), default="text", help="of the order")
    for add in (tick, run):
        add("--load", type=int, metavar="N", help="the most points at once; by default, the CPUs")
        add("-q", "--quiet", action="store_true", help="tell only of failures")
    for add in (plan, tick, run):
        add("--openlineage", action="store_true", help="send events for jobs and their pipelines")
    for add in (plan, run):
        add("--failed", action="store_true", help="only what failed or was cancelled")
        add(
            "--only",
            action="append",
            default=[],
            metavar="NAME",
            help="only this asset, with what it needs; may be repeated",
        )
    status("--json", action="store_true", help="print one JSON array")
    logs("name", metavar="NAME", help="the job")
    logs("--round", type=int, metavar="N", help="of this round, and not the latest")
    validate("--json", action="store_true", help="print one JSON object a line")
    graphql(
        "--resolvers",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write a Python module that serves the schema, to FILE or to standard output",
    )


def execute(arguments: argparse.Namespace) -> int:
    """Do the action that the arguments name."""
    if getattr(arguments, "openlineage", False):
        os.environ["FANFOLD_OPENLINEAGE"] = "1"  # the jobs inherit it
    return int(arguments.action(arguments))


def _print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def _plan(arguments: argparse.Namespace) -> int:
    """check the assets, print their order, and open a new round"""
    planned = jobs.plan(arguments.root, only=arguments.only, failed=arguments.failed)
    if arguments.format == "json":
        _print_json(planned)
    else:
        print((report.order if arguments.format == "text" else report.mermaid)(planned))
    return 0


def _tick(arguments: argparse.Namespace) -> int:
    """harvest ended jobs, start ready ones, and exit at once (for cron)"""
    for job in jobs.tick(arguments.root, load=arguments.load):
        if job.cause or not arguments.quiet:
            print(report.event(job))
    return 0


def _run(arguments: argparse.Namespace) -> int:
    """plan a round, and stay to its end"""
    with closing(report.Progress()) as progress:
        ended = jobs.run(
            arguments.root,
            load=arguments.load,
            only=arguments.only,
            failed=arguments.failed,
            watch=None if arguments.quiet else progress.update,
        )
    failed = any(job.state != "done" for job in ended)
    if failed or not arguments.quiet:
        print(report.table(ended) if ended else "There is nothing to run.")
    return int(failed)


def _status(arguments: argparse.Namespace) -> int:
    """show each job's state, times and rows, and why it failed"""
    latest = jobs.status(arguments.root)
    if arguments.json:
        _print_json(latest)
    else:
        print(report.table(latest) if latest else f"No job is planned in {arguments.root}.")
    return 0


def _logs(arguments: argparse.Namespace) -> int:
    """show a job's output"""
    with jobs.log_path(arguments.root, arguments.name, round=arguments.round).open("rb") as log:
        shutil.copyfileobj(log, sys.stdout.buffer)
    return 0


def _validate(arguments: argparse.Namespace) -> int:
    """compare each [dataset] with the live table"""
    mismatches = jobs.validate(arguments.root)
    for each in mismatches:
        if arguments.json:
            _print_json(each)
        else:
            print(f"{each.asset}: {each.role} {each.table}: {each.message}")
    if not mismatches and not arguments.json:
        print("Every dataset matches its table.")
    return int(bool(mismatches))


def _graphql(arguments: argparse.Namespace) -> int:
    """print a GraphQL schema for the datasets"""
    schema = jobs.graphql_schema(arguments.root)
    from graphql import print_schema

    if arguments.resolvers == "-":
        print(jobs.graphql_resolvers(arguments.root), end="")
        return 0
    if arguments.resolvers:
        path = Path(arguments.resolvers)
        with blame(SinkError, f"Could not write {path}"):
            path.write_text(jobs.graphql_resolvers(arguments.root, path.parent), encoding="utf-8")
    print(print_schema(schema))
    return 0
