"""The flags of `fanfold run` that add a step."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import fanfold as ff

if TYPE_CHECKING:
    from fanfold.cli.mismatches import Holds

#: The flag for each option of the steps.
OPTIONS = {"nulls": "--null", "formats": "--date-format", "as_text": "--as-text"} | {
    name: f"--{name}" for name in ("decimal", "thousands", "currency")
}


class Given(NamedTuple):
    """One use of a flag."""

    flag: str
    value: str
    arguments: argparse.Namespace  #: all of the command's
    holds: Holds  #: what the columns hold before this step


class Flag(NamedTuple):
    """A flag, and how it adds its step."""

    metavar: str | None
    help: str
    add: Callable[[ff.Pipeline, Given], ff.Pipeline]
    spreads: bool = True  #: whether it may stand inside `spread`


def names(text: str) -> list[str]:
    """Column names with commas between. One that holds a comma goes in double quotes."""
    import csv

    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def pair(text: str, example: str) -> tuple[str, str]:
    """The two sides of NAME=MORE."""
    left, sign, right = text.partition("=")
    if not (left.strip() and sign and right.strip()):
        raise ff.UsageError(f"{text!r} needs a name, = and more, as in {example}.")
    return left.strip(), right.strip()


def _convert(p: ff.Pipeline, given: Given) -> ff.Pipeline:
    a, options = given.arguments, {}
    if "date" in given.flag:
        options = {"formats": a.date_format or "ISO"}
    elif given.flag != "--as-bool":
        options = {"decimal": a.decimal, "thousands": a.thousands, "currency": a.currency}
    method: Callable[..., ff.Pipeline] = getattr(p, given.flag[2:].replace("-", "_"))
    return method(*names(given.value), nulls=a.null, **options)


def _expression(p: ff.Pipeline, given: Given) -> ff.Pipeline:
    from fanfold.cli.expressions import Expression

    if given.flag == "--filter":
        return ff.Pipeline(p.plan.then(Expression("test", given.value, given.holds)))
    name, text = pair(given.value, "--add 'total=qty * price'")
    return ff.Pipeline(p.plan.then(Expression("field", text, given.holds, name)))


def _rename(p: ff.Pipeline, given: Given) -> ff.Pipeline:
    return p.rename_fields(dict([pair(given.value, "--rename old=new")]))


def _sort(p: ff.Pipeline, given: Given) -> ff.Pipeline:
    keys = names(given.value)
    columns = [key.removesuffix(":desc") for key in keys]
    descending = [key.endswith(":desc") for key in keys]
    return p.sort(*columns, descending=descending, as_text=given.arguments.as_text)


def _limit(p: ff.Pipeline, given: Given) -> ff.Pipeline:
    if not given.value.isdecimal():
        raise ff.UsageError(f"--limit takes a whole number, not {given.value!r}.")
    return p.limit(int(given.value))


def _factory(p: ff.Pipeline, given: Given) -> ff.Pipeline:
    from fanfold.loading import load

    if given.flag == "--collect":
        return p.collect(load(given.value))
    return _spread(p, load(given.value), given.arguments)


def _spread(p: ff.Pipeline, factory: Any, arguments: argparse.Namespace) -> ff.Pipeline:
    return p.spread(
        factory,
        workers=arguments.workers,
        executor=arguments.executor,
        restarts=arguments.restarts,
        shared_storage=arguments.shared_storage,
    )


FLAGS = {
    "--trim": Flag(None, "strip the spaces around every cell", lambda p, g: p.trim()),
    "--as-int": Flag("A,B", "convert to whole numbers", _convert),
    "--as-float": Flag("A,B", "convert to floats", _convert),
    "--as-decimal": Flag("A,B", "convert to exact numbers, as for money", _convert),
    "--as-bool": Flag("A,B", "convert yes, no and the like to true and false", _convert),
    "--as-date": Flag("A,B", "convert to dates", _convert),
    "--as-datetime": Flag("A,B", "convert to dates with times", _convert),
    "--require": Flag(
        "A,B", "fail the rows where one is empty", lambda p, g: p.require(*names(g.value))
    ),
    "--filter": Flag("EXPR", "keep the rows where a Python expression holds", _expression),
    "--add": Flag("COL=EXPR", "set a column to a Python expression", _expression),
    "--select": Flag("A,B", "keep only these columns", lambda p, g: p.select(*names(g.value))),
    "--remove": Flag("A,B", "remove these columns", lambda p, g: p.remove_field(*names(g.value))),
    "--rename": Flag("A=B", "rename a column", _rename),
    "--sort": Flag("A,B:desc", "sort by these columns", _sort, False),
    "--unique": Flag(
        "A,B", "keep the first row for each key", lambda p, g: p.unique(*names(g.value)), False
    ),
    "--limit": Flag("N", "stop after this many rows", _limit, False),
    "--spread": Flag("FILE:NAME", "run this factory's steps in the workers", _factory, False),
    "--collect": Flag("FILE:NAME", "run this factory's steps on the collector", _factory, False),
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
    group.add_argument(
        "--as-text", action="store_true", help="let --sort put 10 before 9 in a column of text"
    )
    group = parser.add_argument_group("how values are written, for every conversion")
    group.add_argument(
        "--null",
        action="append",
        default=[],
        metavar="TEXT",
        help="a text that means no value; may be repeated",
    )
    group.add_argument("--decimal", metavar="SIGN", help="the decimal sign; a point by default")
    group.add_argument("--thousands", metavar="SIGN", help="the sign between thousands")
    group.add_argument("--currency", metavar="SIGN", help="a sign before or after numbers")
    group.add_argument(
        "--date-format",
        action="append",
        default=[],
        metavar="FORMAT",
        help="such as %%d/%%m/%%Y; ISO by default; may be repeated",
    )


def add_steps(pipeline: ff.Pipeline, arguments: argparse.Namespace) -> ff.Pipeline:
    """The pipeline with the flags' steps. `--workers` without `--spread` spreads expressions."""
    from fanfold.cli.mismatches import TEXT, Holds

    source = pipeline.plan.source
    holds = Holds(TEXT if source and source.kind in ("csv", "fixed_width") else None)
    steps = []
    for flag, value in arguments.steps:
        steps.append(Given(flag, value, arguments, holds))
        holds = _after(steps[-1])
    spreads = arguments.workers is not None and "--spread" not in dict(arguments.steps)
    for may_spread, group in groupby(steps, lambda given: FLAGS[given.flag].spreads):
        run = list(group)
        plain = _add_each(run, pipeline)  # also checks the flags before any worker starts
        if spreads and may_spread and any(FLAGS[given.flag].add is _expression for given in run):
            pipeline = _spread(pipeline, partial(_add_each, run), arguments)
        else:
            pipeline = plain
    return pipeline


def _add_each(steps: list[Given], pipeline: ff.Pipeline) -> ff.Pipeline:
    for given in steps:
        pipeline = FLAGS[given.flag].add(pipeline, given)
    return pipeline


def _after(given: Given) -> Holds:
    """What the columns hold after a step."""
    from fanfold.cli.exact import gives_exact
    from fanfold.cli.mismatches import DATE, EXACT, NUMBER, Holds

    holds, add = given.holds, FLAGS[given.flag].add
    left, _, right = map(str.strip, given.value.partition("="))
    if add is _convert:
        number = EXACT if given.flag == "--as-decimal" else NUMBER
        return holds.plus(DATE if "date" in given.flag else number, *names(given.value))
    if given.flag == "--rename":
        return holds.plus(holds.of(left), right)
    if given.flag == "--add":
        return holds.plus(EXACT if gives_exact(right, holds) else None, left)
    return Holds() if add is _factory else holds
