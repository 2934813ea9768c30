"""Read files, apply steps, and write the rows. Stats and progress go to standard error.

examples:
  fanfold run orders.csv --as-int qty --filter 'qty > 2' -o large.csv --rejects failed.csv
  fanfold run 'in/*.csv.gz' --spread job.py:worker -o out.jsonl
"""

from __future__ import annotations

import argparse
import sys
from contextlib import redirect_stdout
from typing import Any

import fanfold as ff
from fanfold.cli import steps

_SOURCE_OPTIONS: dict[str, dict[str, Any]] = {
    "separator": {
        "type": lambda text: "\t" if text in ("\\t", "tab") else text,
        "metavar": "SIGN",
        "help": "between cells; found from the file by default",
    },
    "quote": {"metavar": "SIGN", "help": "around cells; '' for none"},
    "escape": {"metavar": "SIGN", "help": "makes the next character plain"},
    "skip": {"type": int, "metavar": "N", "help": "lines above the header"},
    "field_names": {"type": steps.names, "metavar": "A,B", "help": "the fields to read"},
    "ragged": {"choices": ("reject", "pad", "truncate"), "help": "for rows of the wrong length"},
    "encoding": {"metavar": "NAME", "help": "such as cp1252 or utf-16; UTF-8 by default"},
    "encoding_errors": {"metavar": "NAME", "help": "such as replace"},
    "block_size": {"type": int, "metavar": "BYTES", "help": "chosen as the run goes by default"},
}


def limit(text: str) -> float:
    """A number of rows, or "inf"."""
    return float(text) if text == "inf" else int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.description = __doc__
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a file, a glob, or - for standard input")
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="OUT",
        help="a file to write; CSV on standard output by default",
    )
    add("--workers", type=int, metavar="N", help="for --spread, or else for --filter and --add")
    add("--executor", default="process", help="process (the default) or thread")
    add("--rejects", metavar="PATH", help="write failed rows here, and go on")
    add("--max-errors", type=limit, metavar="N", help="how many rows may fail, or inf")
    add("--max-error-rate", type=float, metavar="SHARE", help="the share that may fail, 0 to 1")
    add("--stats", metavar="PATH", help="write the stats here, as JSON")
    add("--temp-dir", metavar="PATH", help="a folder for spill files")
    add("-q", "--quiet", action="store_true", help="show no progress and no stats")
    steps.configure(parser)
    group = parser.add_argument_group("the source's options")
    group.add_argument("--format", metavar="EXT", help="such as jsonl, where no extension tells")
    group.add_argument(
        "--no-header", action="store_true", help="the first line is a row; needs --field-names"
    )
    for name, settings in _SOURCE_OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **settings)


def _pipeline(arguments: argparse.Namespace) -> ff.Pipeline:
    given = {name: getattr(arguments, name) for name in _SOURCE_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"header": False} if arguments.no_header else {}
    pipeline = steps.add_steps(
        ff.read(arguments.sources, format=arguments.format, **options), arguments
    )
    return (
        pipeline.on_rejection(arguments.rejects, only=ff.FAILED) if arguments.rejects else pipeline
    )


def execute(arguments: argparse.Namespace) -> int:
    """Run the pipeline that the arguments describe."""
    from fanfold.engine.errors import check_count

    check_count("--workers", arguments.workers)
    stdout = sys.stdout
    outputs = [ff.sinks.Csv(stdout) if path == "-" else path for path in arguments.output or ["-"]]
    _check_stats_path(arguments)
    with redirect_stdout(sys.stderr):  # a function's prints must not land among the rows
        pipeline = _pipeline(arguments).save(*outputs)
        rows_on_screen = not arguments.output and stdout.isatty()
        try:
            stats = pipeline.go(
                progress=False if arguments.quiet or rows_on_screen else None,
                max_errors=arguments.max_errors,
                max_error_rate=arguments.max_error_rate,
                temp_dir=arguments.temp_dir,
            )
        except ff.Error as error:
            # With a file among the outputs, a closed pipe has cost the user that file.
            if isinstance(error.__cause__, BrokenPipeError) and arguments.output in ([], ["-"]):
                raise error.__cause__ from None
            _write_stats(error.stats, arguments)
            raise
    _write_stats(stats, arguments)
    if not arguments.quiet:
        print(stats, file=sys.stderr)
    return 0


def _check_stats_path(arguments: argparse.Namespace) -> None:
    from os.path import dirname, isdir, realpath

    if arguments.stats:
        path = realpath(arguments.stats)
        if path in map(realpath, [*arguments.sources, *arguments.output, arguments.rejects or "."]):
            raise ff.UsageError(f"--stats {arguments.stats} would replace a file of this run.")
        if not isdir(dirname(path)):
            raise ff.UsageError(f"--stats {arguments.stats}: there is no such folder.")


def _write_stats(stats: ff.Stats | None, arguments: argparse.Namespace) -> None:
    if arguments.stats and stats is not None:
        with open(arguments.stats, "w", encoding="utf-8") as file:
            print(stats.to_json(), file=file)
