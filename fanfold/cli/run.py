"""Read files, apply steps, and write the rows. Stats and progress go to standard error.

examples:
  fanfold run orders.csv --as-int qty --filter 'qty > 2' -o large.csv --rejects failed.csv
  fanfold run 'in/*.csv.gz' --spread job.py:worker -o out.jsonl
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import fanfold as ff
from fanfold.cli import sources, steps, systems


def limit(text: str) -> float:
    """A number of rows, or "inf"."""
    return float(text) if text == "inf" else int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.description = __doc__
    parser.usage = "%(prog)s SOURCE... [-o OUT]... [steps, in the order given] [options]"
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a file, a glob, a URL, or - for standard input",
    )
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="OUT",
        help="a file to write; CSV on standard output by default",
    )
    add("--to", choices=("csv", "json", "jsonl"), default="csv", help="for standard output")
    add("--workers", type=int, metavar="N", help="for --spread, or else for --filter and --add")
    add("--executor", default="process", metavar="NAME", help="process (default), thread or ray")
    add("--restarts", type=int, default=0, metavar="N", help="times to replace a worker that dies")
    add("--shared-storage", action="store_const", const=True, help="Ray's nodes have these files")
    add("--rejects", metavar="PATH", help="write failed rows here, and go on")
    add("--original", action="store_true", help="write them as read, ready to fix and run again")
    add("--max-errors", type=limit, metavar="N", help="how many rows may fail, or inf")
    add("--max-error-rate", type=float, metavar="SHARE", help="the share that may fail, 0 to 1")
    add("--stats", metavar="PATH", help="write the stats here, as JSON")
    add("--log", metavar="PATH", help="append the plan and the outcome here, as JSON lines")
    add("--report", metavar="PATH", help="write a page about the run here")
    add("--report-samples", type=int, default=0, metavar="N", help="quote N rejected rows a kind")
    add("--openlineage", action="store_true", help="send OpenLineage events")
    add("--temp-dir", metavar="PATH", help="a folder for spill files")
    add("-q", "--quiet", action="store_true", help="show no progress and no stats")
    steps.configure(parser)
    sources.configure(parser)
    systems.configure(parser)


def _pipeline(arguments: argparse.Namespace) -> ff.Pipeline:
    pipeline = steps.add_steps(systems.read(arguments), arguments)
    if not (target := arguments.rejects):
        return pipeline
    if arguments.encrypt_for:
        target = lambda p: systems.encrypted(p.save(arguments.rejects), arguments)  # noqa: E731
    return pipeline.on_rejection(target, only=ff.FAILED, original=arguments.original)


def execute(arguments: argparse.Namespace) -> int:
    """Run the pipeline that the arguments describe."""
    from fanfold.engine.errors import check_count

    check_count("--workers", arguments.workers)
    stdout = sys.stdout
    paths = arguments.output or ["-"]
    if arguments.rejects == "-" and "-" in paths:
        raise ff.UsageError("--rejects - would mix the failed rows with the others. Give a path.")
    outputs = [getattr(ff.sinks, arguments.to.title())(stdout) if p == "-" else p for p in paths]
    _check_stats_path(arguments)
    # A function's prints must not land among the rows.
    with redirect_stdout(sys.stderr if "-" in paths else stdout), _naming_flags():
        pipeline = systems.encrypted(_pipeline(arguments).save(*outputs), arguments)
        rows_on_screen = "-" in paths and stdout.isatty()
        try:
            stats = pipeline.go(
                progress=False if arguments.quiet or rows_on_screen else None,
                max_errors=arguments.max_errors,
                max_error_rate=arguments.max_error_rate,
                temp_dir=arguments.temp_dir,
                log=arguments.log,
                report=arguments.report,
                report_samples=arguments.report_samples,
                openlineage=arguments.openlineage,
            )
        except ff.Error as error:
            # With a file among the outputs, a closed pipe has cost the user that file.
            if isinstance(error.__cause__, BrokenPipeError) and paths == ["-"]:
                raise error.__cause__ from None
            _write_stats(error.stats, arguments)
            raise
    _write_stats(stats, arguments)
    if not arguments.quiet:
        print(stats, file=sys.stderr)
    return 0


@contextmanager
def _naming_flags() -> Iterator[None]:
    """Messages name the library's options, such as `nulls=`. Say which flags those are."""
    try:
        yield
    except ff.Error as error:
        flags = steps.OPTIONS | sources.OPTIONS
        named = dict.fromkeys(re.findall(r"\b(\w+)=", str(error)))
        if found := [f"{name}= is {flags[name]}" for name in named if name in flags]:
            error.args = (f"{error}\nOn the command line, {'; '.join(found)}.",)
        raise


def _check_stats_path(arguments: argparse.Namespace) -> None:
    from glob import glob
    from os.path import dirname, isdir, realpath

    from fanfold.remote.urls import check_local

    for option in ("stats", "log", "report", "temp_dir"):
        check_local(f"--{option.replace('_', '-')}", getattr(arguments, option))
    if arguments.stats:
        path = realpath(arguments.stats)
        read = [
            name for source in arguments.sources for name in (source, *glob(source, recursive=True))
        ]
        others = (arguments.rejects, arguments.log, arguments.report)
        if isdir(path):
            raise ff.UsageError(f"--stats {arguments.stats} is a folder. Name a file.")
        if path in map(realpath, [*read, *arguments.output, *filter(None, others)]):
            raise ff.UsageError(f"--stats {arguments.stats} would replace a file of this run.")
        if not isdir(dirname(path)):
            raise ff.UsageError(f"--stats {arguments.stats}: there is no such folder.")


def _write_stats(stats: ff.Stats | None, arguments: argparse.Namespace) -> None:
    if arguments.stats and stats is not None:
        with open(arguments.stats, "w", encoding="utf-8") as file:
            print(stats.to_json(), file=file)
