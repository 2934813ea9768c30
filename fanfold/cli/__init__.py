"""The command line: one command a file. Each has `configure(parser)` and `execute(arguments)`."""

from __future__ import annotations

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NoReturn

import fanfold
from fanfold.cli.pipes import outliving_readers

COMMANDS = {
    "run": "transform files, with steps given as flags or in a Python file",
    "ingest": "load files into a database from a template, list them, and delete them",
    "explain": "show where data comes from and goes: of a pipeline, a template, assets or a log",
    "bench": "measure throughput: of the standard jobs, or of your own factory",
    "jobs": "run a folder of data assets in dependency order",
}


def _parser(command: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fanfold",
        description="Run Python row functions over large files on every core.",
        epilog="example: fanfold run orders.csv --as-int qty --filter 'qty > 2' -o large.csv",
    )
    parser.add_argument("--version", action="version", version=f"fanfold {fanfold.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        own = commands.add_parser(
            name,
            help=summary,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if name == command:  # the others need not be imported
            importlib.import_module(f"{__name__}.{name}").configure(own)
    return parser


def add_action(
    actions: argparse._SubParsersAction[argparse.ArgumentParser],
    name: str,
    summary: str | None,
    manual: str | None,
) -> argparse.ArgumentParser:
    """Add an action to a command. Its help repeats its own examples from the command's `manual`."""
    examples = [line for line in (manual or "").splitlines() if line.split()[2:3] == [name]]
    return actions.add_parser(
        name,
        help=summary,
        description="\n".join([summary or "", "", "example:", *examples]),
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _terminated(*_: object) -> NoReturn:
    sys.exit(128 + signal.SIGTERM)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if done, 1 if failed, 2 for a wrong call, 130 for Ctrl-C."""
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parser(argv[0] if argv else None).parse_args(argv)
    signal.signal(signal.SIGTERM, _terminated)
    # `run` prints its product, so a closed pipe ends it. The others have work and a status left.
    with nullcontext() if arguments.command == "run" else outliving_readers():
        return _execute(arguments)


def _execute(arguments: argparse.Namespace) -> int:
    try:
        status: int = importlib.import_module(f"{__name__}.{arguments.command}").execute(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt as interrupt:
        print(
            "fanfold: interrupted", *getattr(interrupt, "__notes__", ()), sep="\n", file=sys.stderr
        )
        return 130
    except Exception as error:
        return _report(error, arguments.command)


def _report(error: Exception, command: str) -> int:
    from fanfold.engine.errors import Error, UsageError, user_traceback

    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try again as it exits
    if isinstance(error, BrokenPipeError) and command == "run":
        return 0  # `| head` has all that it wants
    print(
        f"fanfold: {error if isinstance(error, Error) else user_traceback(error)}", file=sys.stderr
    )
    return 2 if isinstance(error, UsageError) else 1
