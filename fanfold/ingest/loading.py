"""Loads, lists and deletes data sets."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fanfold as ff
from fanfold import reading
from fanfold.databases.database import Address, Database
from fanfold.databases.scripts import run_script
from fanfold.engine.errors import Error, RowError, SourceError, blame
from fanfold.ingest.building import check_variables, pipeline
from fanfold.ingest.catalog import DATABASE, Catalog, DataSet, opened, staging_table
from fanfold.ingest.rejects import Rejects
from fanfold.ingest.template import CONFIG, Template, read_template, script

type PathName = str | os.PathLike[str]

#: A step's option that a message may name, and the schema's heading for it.
_HEADINGS = {"formats": "format"} | {n: n for n in ("nulls", "decimal", "thousands", "currency")}
_OPTIONS = ("encoding", "separator", "skip", "ragged", "sheet", "password", "through")


@dataclass(frozen=True)
class Outcome:
    """What became of one file."""

    file: str
    data_set: DataSet  #: for a file that was skipped, the one with the same content
    stats: ff.Stats | None = None

    @property
    def skipped(self) -> bool:
        """Whether its content was already loaded."""
        return self.stats is None


def load(
    template: str,
    *paths: PathName,
    config: PathName = CONFIG,
    db: Address = DATABASE,
    variables: Mapping[str, Any] | None = None,
    again: bool = False,
    dry_run: bool = False,
    rejects: PathName | None = None,
    max_errors: float | None = None,
    progress: bool | None = None,
    report: Callable[[Outcome], object] | None = None,
    **choice: Any,
) -> list[Outcome]:
    """Load files, globs or folders, each file as a data set in a transaction of its own.

    Content that is already loaded is skipped, unless `again`. The first file that fails raises,
    and those before it stay. `report` gets each outcome as soon as it is final. `choice` takes the
    options of `ff.files`, such as `pattern`.
    """
    chosen = read_template(template, config)
    check_variables(chosen, variables or {})
    database = Database(db)
    scripts = [script(path, database.backend) for path in chosen.process]
    files = [Path(row["file"]) for row in reading.files(*paths, **choice)]
    for file in files:
        chosen.check_file(file)
    if not files:
        return []
    emptied = [name for name, table in chosen.tables.items() if table.truncate]
    together = dry_run or bool(emptied)
    outcomes: list[Outcome] = []
    with ExitStack() as stack:
        failed = None
        if rejects is not None:
            failed = Rejects(rejects, files, stack.enter_context(tempfile.TemporaryFile()))
            stack.callback(failed.close)
        if dry_run and database.missing:  # connecting would make the file
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            database = Database(database.url.set(database=os.path.join(folder, "trial.db")))
        if dry_run:
            stack.enter_context(_lack_of_locks_explained(outcomes, len(files)))
        catalog = stack.enter_context(opened(database))
        again = again or bool(emptied)
        run = _Load(chosen, catalog, scripts, variables, again, failed, max_errors, progress)
        # PostgreSQL keeps a lock for each new table. These would be alike, and never be read.
        run.stages_once = dry_run and bool(chosen.columns) and not scripts
        with catalog.transaction(commit=not dry_run) if together else nullcontext():
            run.truncate(emptied)
            for file in files:
                content = _Content(file)  # read before the lock is taken, where that is possible
                with nullcontext() if together else catalog.transaction():
                    outcomes.append(run.load(file, content))
                if report and not together:
                    report(outcomes[-1])
    for outcome in outcomes if report and together else ():
        report(outcome)  # type: ignore[misc]
    return outcomes


@contextmanager
def _lack_of_locks_explained(done: Sized, total: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if "max_locks_per_transaction" in str(error) and len(done):
            error.args = (
                f"{error}\nA dry run is one transaction, and PostgreSQL had locks for "
                f"{len(done):,} of the {total:,} files. Try fewer at a time.",
            )
        raise


class _Content:
    """A file's digest, and the means to tell that it is still the file's."""

    def __init__(self, file: Path) -> None:
        self._file = file
        with blame(SourceError, f"Could not read {file}"), file.open("rb") as stream:
            self._stamp = self._now()
            self.sha256 = hashlib.file_digest(stream, "sha256").hexdigest()

    def _now(self) -> tuple[int, ...]:
        status = self._file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def check(self) -> None:
        if not self._file.exists() or self._now() != self._stamp:
            raise SourceError(f"{self._file} changed as it was read. Load it once it is complete.")


@dataclass
class _Load:
    """What one command does inside its transactions."""

    template: Template
    catalog: Catalog
    scripts: Sequence[tuple[Path, str]]
    variables: Mapping[str, Any] | None
    again: bool
    rejects: Rejects | None
    max_errors: float | None
    progress: bool | None
    stages_once: bool = False  #: whether all files go to the staging table of the first
    _staged_as: int | None = None

    def truncate(self, tables: Sequence[str]) -> None:
        for table in reversed(tables):  # a table that refers to another comes after it
            self.catalog.empty(table)
        if tables and len(tables) == len(self.template.tables) and not self.scripts:
            for data_set in self.catalog.data_sets(template=self.template.name, state="loaded"):
                data_set.state = "replaced"
                self.catalog.update(data_set)

    def load(self, file: Path, content: _Content) -> Outcome:
        catalog, name = self.catalog, self.template.name
        same = catalog.data_sets(template=name, sha256=content.sha256, state="loaded")
        if same and not self.again:
            return Outcome(str(file), same[-1])
        data_set = catalog.add(name, str(file), content.sha256)
        stats = self._write(file, data_set.id)
        content.check()
        data_set.rows, data_set.rejected = stats.loaded, stats.failed
        catalog.update(data_set)
        try:
            _run_scripts(catalog, self.scripts, data_set.id)
        except Error as error:
            error.args = (f"{file} was not loaded: {error}",)
            raise
        if self.rejects:  # before the commit, so that no failed row is ever lost unseen
            self.rejects.publish()
        return Outcome(str(file), data_set, stats)

    def _write(self, file: Path, number: int) -> ff.Stats:
        if self.stages_once:
            self._staged_as = self._staged_as or number
        connection, staged_as = self.catalog.connection, self._staged_as
        rows = pipeline(
            self.template, file, connection, number, self.variables, staged_as=staged_as
        )
        if self.rejects:
            rows = rows.on_rejection(self.rejects, only=ff.FAILED, original=True)
        try:
            return rows.go(progress=self.progress, max_errors=self.max_errors)
        except Error as error:
            if self.rejects and isinstance(error, RowError):
                self.rejects.publish()
            error.args = (_in_template_terms(str(error)),)
            raise


def _in_template_terms(message: str) -> str:
    """Messages name the library's options, such as `nulls=`. Say where a template has those."""
    message = re.sub(
        r"keep them with \.on_rejection.*On the command line: ", "give ", message, flags=re.DOTALL
    )
    named = dict.fromkeys(re.findall(r"\b(\w+)=", message))
    places = [f"{n}= is the schema's column {_HEADINGS[n]}" for n in named if n in _HEADINGS]
    places += [f"{n}= goes in options" for n in named if n in _OPTIONS]
    places += ["types= is a key of the table, or else give a schema"] * ("types" in named)
    return f"{message}\nIn a template, {'; '.join(places)}." if places else message


def _run_scripts(catalog: Catalog, scripts: Sequence[tuple[Path, str]], number: int) -> None:
    for path, text in scripts:
        text = text.replace("{table_name}", staging_table(number))
        run_script(catalog.connection, text.replace("{data_set_id}", str(number)), str(path))


def data_sets(db: Address = DATABASE) -> list[DataSet]:
    """Every data set of a database, oldest first, with the deleted ones."""
    database = Database(db)
    if database.missing:
        return []
    with opened(database) as catalog:
        return catalog.data_sets()


def delete(data_set_id: int, *, config: PathName = CONFIG, db: Address = DATABASE) -> DataSet:
    """Run the template's `delete` scripts and drop the staging table, in one transaction."""
    database = Database(db)
    unknown = Error(f"{database.name} has no data set {data_set_id}. See `fanfold ingest list`.")
    if database.missing or not 0 < data_set_id < 1 << 31:
        raise unknown
    with opened(database) as catalog, catalog.transaction():
        if not (found := catalog.data_sets(id=data_set_id)):
            raise unknown
        data_set = found[0]
        if data_set.state != "loaded":
            raise Error(f"Data set {data_set.id} is already {data_set.state}.")
        template = read_template(data_set.template, config)
        if not template.delete:
            raise Error(
                f"The template {template.name} has no delete script, so nothing says which rows "
                f'data set {data_set.id} left in your tables. Add delete = ["FILE.sql"] to it in '
                f"{config}."
            )
        _run_scripts(catalog, [script(p, catalog.backend) for p in template.delete], data_set.id)
        data_set.state = "deleted"
        catalog.update(data_set)
    return data_set
