"""Load files into a database as a template in ingest.toml describes them, and remove them again.

examples:
  fanfold ingest infer week1.csv > schemas/scores.csv
  fanfold ingest templates --config ingest.toml
  fanfold ingest load scores inbox/ --pattern '*.csv'
  fanfold ingest list
  fanfold ingest delete 3
  fanfold ingest verify scores old_scores --exclude loaded_at
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import fanfold as ff
from fanfold.cli import add_action, sources
from fanfold.cli.run import limit
from fanfold.cli.steps import pair

if TYPE_CHECKING:
    from fanfold.ingest import Outcome

_SHARED = {
    "config": ("PATH", "ingest.toml", "the file of templates"),
    "db": ("URL", "sqlite:///fanfold.db", "the database"),
}
#: The options of `ff.files`.
_CHOICE: dict[str, dict[str, Any]] = {
    "pattern": {"metavar": "GLOB", "help": "only files with such a name"},
    "directory_pattern": {"metavar": "GLOB", "help": "only files under such a folder"},
    "depth": {"type": int, "metavar": "N", "help": "1 enters no subfolder"},
    "modified_after": {"metavar": "DATE", "help": "only files from this date on"},
    "modified_before": {"metavar": "DATE", "help": "only files before this date"},
    "date_from_name": {"metavar": "FORMAT", "help": "a file's date is in its name, as %%Y-%%m-%%d"},
    "date_from_directory": {"metavar": "FORMAT", "help": "it is in its folder's name"},
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.description = __doc__
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, run: Callable[..., int], summary: str) -> argparse.ArgumentParser:
        own = add_action(actions, name, summary, __doc__)
        own.set_defaults(run=run)
        _add_shared(own, defaults=False)
        return own

    _add_shared(parser, defaults=True)
    load = action("load", _load, "load files, each as a numbered data set")
    add = load.add_argument
    add("template", metavar="TEMPLATE", help="its name in the file of templates")
    add("paths", nargs="+", metavar="PATH", help="a file, a glob or a folder")
    add("--var", action="append", default=[], metavar="NAME=VALUE", help="for a table's column")
    add("--again", action="store_true", help="load even content that is already loaded")
    add("--dry-run", action="store_true", help="check everything, and leave the database as it is")
    add("--rejects", metavar="PATH", help="write failed rows here, and go on")
    add("--max-errors", type=limit, metavar="N", help="how many rows of a file may fail, or inf")
    add("-q", "--quiet", action="store_true", help="print only notes and errors")
    add = load.add_argument_group("which files").add_argument
    for name, settings in _CHOICE.items():
        add(f"--{name.replace('_', '-')}", **settings)
    add = action("list", _list, "list the data sets").add_argument
    add("--json", action="store_true", help="as one JSON array")
    add = action("delete", _delete, "remove a data set by its delete scripts").add_argument
    add("id", type=int, metavar="ID", help="its number, as `list` shows it")
    action("templates", _templates, "list and check the templates")
    infer = action("infer", _infer, "print a schema to start from")
    infer.add_argument("file", metavar="FILE", help="a file of the kind to describe")
    sources.configure(infer)
    add = action("verify", _verify, "compare two tables, and exit 1 if they differ").add_argument
    add("tables", nargs=2, metavar="TABLE", help="the two tables")
    add("--other-db", metavar="URL", help="the second table's database")
    add("--exclude", action="append", default=[], metavar="COL", help="a column to leave out")


def _add_shared(parser: argparse.ArgumentParser, *, defaults: bool) -> None:
    """These may stand before the action or after it."""
    for name, (metavar, default, what) in _SHARED.items():
        parser.add_argument(
            f"--{name}",
            default=default if defaults else argparse.SUPPRESS,
            metavar=metavar,
            help=f"{what}; {default} by default",
        )


def execute(arguments: argparse.Namespace) -> int:
    """Do the action."""
    status: int = arguments.run(arguments)
    return status


def _load(arguments: argparse.Namespace) -> int:
    from fanfold import ingest

    def say(text: str) -> None:
        if not arguments.quiet:
            print(text, file=sys.stderr if arguments.rejects == "-" else sys.stdout, flush=True)

    def report(outcome: Outcome) -> None:
        data_set = outcome.data_set
        if outcome.stats is None:
            say(f"{outcome.file}: skipped, already loaded as data set {data_set.id}")
            return
        verb = "would be loaded" if arguments.dry_run else "loaded"
        counts = f"{data_set.rows:,} rows, {data_set.rejected:,} rejected"
        say(f"{outcome.file}: {verb} as data set {data_set.id}, {counts}")
        for note in outcome.stats.notes:
            print(f"note: {note}", file=sys.stderr)

    outcomes = ingest.load(
        arguments.template,
        *arguments.paths,
        config=arguments.config,
        db=arguments.db,
        variables=dict(pair(text, "--var region=north") for text in arguments.var),
        again=arguments.again,
        dry_run=arguments.dry_run,
        rejects=arguments.rejects,
        max_errors=arguments.max_errors,
        progress=False if arguments.quiet else None,
        report=report,
        **{name: getattr(arguments, name) for name in _CHOICE},
    )
    if not outcomes:
        say("There is no file to load.")
    return 0


def _print_table(rows: Sequence[Sequence[object]]) -> None:
    from fanfold.jobs.report import aligned

    print(aligned(rows))


def _list(arguments: argparse.Namespace) -> int:
    import msgspec

    from fanfold import ingest

    found = ingest.data_sets(arguments.db)
    if arguments.json:
        print(msgspec.json.encode(found).decode())
    else:
        _print_table([ingest.DataSet.__struct_fields__, *map(msgspec.structs.astuple, found)])
    return 0


def _delete(arguments: argparse.Namespace) -> int:
    from fanfold import ingest

    data_set = ingest.delete(arguments.id, config=arguments.config, db=arguments.db)
    print(f"Deleted data set {data_set.id} ({data_set.file}).")
    return 0


def _templates(arguments: argparse.Namespace) -> int:
    from fanfold import ingest

    rows: list[Sequence[object]] = [("template", "type", "columns", "tables", "process", "delete")]
    for t in ingest.templates(arguments.config).values():
        lists = (t.tables, [path.name for path in t.process], [path.name for path in t.delete])
        rows.append((t.name, t.type, len(t.columns) or "-", *(", ".join(n) or "-" for n in lists)))
    _print_table(rows)
    return 0


def _infer(arguments: argparse.Namespace) -> int:
    from fanfold import ingest

    rows = ingest.infer(arguments.file, **sources.given(arguments))
    ff.rows(rows).save(ff.sinks.Csv(sys.stdout)).go(progress=False)
    for row in rows:
        if row.get("note"):
            print(f"note: {row['name']}: {row['note']}", file=sys.stderr)
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    from fanfold import ingest

    differences = ingest.verify(
        *arguments.tables, db=arguments.db, other_db=arguments.other_db, exclude=arguments.exclude
    )
    print(differences)
    return int(bool(differences))
