"""The flags of `fanfold run` that add a step."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import fanfold as ff

if TYPE_CHECKING:
    from fanfold.engine.calls import Kind


class Flag(NamedTuple):
    """A flag, and how it adds its step, given its value and all arguments."""

    metavar: str | None
    help: str
    add: Callable[[ff.Pipeline, str, argparse.Namespace], ff.Pipeline]
    calls_python: bool = False  #: whether `--workers` should run it in processes


def names(text: str) -> list[str]:
    """Column names with commas between. One that holds a comma goes in double quotes."""
    import csv

    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _pair(text: str, example: str) -> tuple[str, str]:
    left, sign, right = text.partition("=")
    if not (left.strip() and sign and right.strip()):
        raise ff.UsageError(f"{text!r} needs a name, = and more, as in {example}.")
    return left.strip(), right.strip()


def _expression(p: ff.Pipeline, kind: Kind, text: str, target: str = "") -> ff.Pipeline:
    from fanfold.cli.expressions import Expression

    label = f"add_field({target})" if target else f"filter({text})"
    return ff.Pipeline(p.plan.then(Expression(kind, text, label, target)))


def _add(p: ff.Pipeline, text: str, _: argparse.Namespace) -> ff.Pipeline:
    name, expression = _pair(text, "--add 'total=qty * price'")
    return _expression(p, "field", expression, name)


def _limit(p: ff.Pipeline, text: str, _: argparse.Namespace) -> ff.Pipeline:
    if not text.isdecimal():
        raise ff.UsageError(f"--limit takes a whole number, not {text!r}.")
    return p.limit(int(text))


def _load(reference: str) -> Any:
    from fanfold.cli.loading import load

    return load(reference)


def _numbers(a: argparse.Namespace) -> dict[str, Any]:
    return {"nulls": a.null, "decimal": a.decimal, "thousands": a.thousands, "currency": a.currency}


FLAGS = {
    "--trim": Flag(None, "strip the spaces around every cell", lambda p, v, a: p.trim()),
    "--as-int": Flag(
        "COL", "convert to whole numbers", lambda p, v, a: p.as_int(*names(v), **_numbers(a))
    ),
    "--as-float": Flag(
        "COL", "convert to floats", lambda p, v, a: p.as_float(*names(v), **_numbers(a))
    ),
    "--filter": Flag(
        "EXPR",
        "keep the rows where a Python expression holds",
        lambda p, v, a: _expression(p, "test", v),
        True,
    ),
    "--add": Flag("COL=EXPR", "set a column to a Python expression", _add, True),
    "--select": Flag("A,B", "keep only these columns", lambda p, v, a: p.select(*names(v))),
    "--rename": Flag(
        "A=B",
        "rename a column",
        lambda p, v, a: p.rename_fields(dict([_pair(v, "--rename old=new")])),
    ),
    "--unique": Flag(
        "COL", "keep the first row for each value", lambda p, v, a: p.unique(*names(v))
    ),
    "--limit": Flag("N", "stop after this many rows", _limit),
    "--spread": Flag(
        "FILE:NAME",
        "run this factory's steps in the workers",
        lambda p, v, a: p.spread(_load(v), workers=a.workers, executor=a.executor),
    ),
    "--collect": Flag(
        "FILE:NAME",
        "run this factory's steps on the collector",
        lambda p, v, a: p.collect(_load(v)),
    ),
}


class _InOrder(argparse.Action):
    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        namespace.steps = [*namespace.steps, (option_string, values or "")]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    group = parser.add_argument_group("steps, which run in the order given")
    for name, flag in FLAGS.items():
        count = None if flag.metavar else 0
        group.add_argument(
            name,
            dest="steps",
            default=[],
            action=_InOrder,
            nargs=count,
            metavar=flag.metavar,
            help=flag.help,
        )
    group = parser.add_argument_group("how values are written, for every conversion")
    group.add_argument(
        "--null", action="append", default=[], metavar="TEXT", help="a text that means no value"
    )
    group.add_argument("--decimal", default=".", metavar="SIGN", help="the decimal sign")
    group.add_argument("--thousands", metavar="SIGN", help="the sign between thousands")
    group.add_argument("--currency", metavar="SIGN", help="a sign before or after numbers")


def add_steps(pipeline: ff.Pipeline, arguments: argparse.Namespace) -> ff.Pipeline:
    """The pipeline with the flags' steps. `--workers` without `--spread` spreads expressions."""
    from itertools import groupby

    spreads = arguments.workers is not None and "--spread" not in dict(arguments.steps)
    for calls_python, group in groupby(arguments.steps, lambda step: FLAGS[step[0]].calls_python):
        steps = list(group)

        def add(p: ff.Pipeline, steps: Any = steps) -> ff.Pipeline:
            for name, value in steps:
                p = FLAGS[name].add(p, value, arguments)
            return p

        plain = add(pipeline)  # also checks the flags before any worker starts
        if spreads and calls_python:
            pipeline, spreads = (
                pipeline.spread(add, workers=arguments.workers, executor=arguments.executor),
                False,
            )
        else:
            pipeline = plain
    return pipeline
