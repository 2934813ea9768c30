"""The source of file rows: the files under some folders."""

from __future__ import annotations

import datetime as dt
import fnmatch
import glob
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from fanfold.engine.batch import Row
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError, brief, check_count
from fanfold.engine.rejections import Reject, invalid
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Reading, Source
from fanfold.remote.urls import check_local
from fanfold.sources.disk import look_up
from fanfold.sources.records import ready, sifted

type Pattern = str | re.Pattern[str]
type Moment = dt.date | str

FILE_ROW = Schema(("file", "filename", "size", "modified"), open=False)
_ROW_BYTES = 512
_DIRECTIVES = {"Y": r"\d{4}", "j": r"\d{3}", "b": r"[^\W\d]{3}", "B": r"[^\W\d]{3,}"}
_DIRECTIVES |= dict.fromkeys("ymdHMS", r"\d\d")


def matches(pattern: Pattern | None, path: str) -> bool:
    """Whether a pattern fits a path's last part or, if it has a slash, the whole path."""
    if pattern is None:
        return True
    text = pattern if isinstance(pattern, str) else pattern.pattern
    subject = path if "/" in text else path.rpartition("/")[2]
    if isinstance(pattern, str):
        # macOS keeps an accent apart from its letter, and a keyboard does not.
        name, glob = (normalize("NFC", each.lower()) for each in (subject, pattern))
        return fnmatch.fnmatchcase(name, glob.replace("**/", "*"))
    return pattern.search(subject) is not None


def is_hidden(name: str, pattern: Pattern | None = None) -> bool:
    """Whether a name is one that systems and editors leave behind, and nobody asked for."""
    asked = isinstance(pattern, str) and pattern.startswith((".", "~"))
    return name.startswith((".", "~$", "__MACOSX")) and name not in (".", "..") and not asked


class Dates:
    """Where a file's date comes from, and which dates are wanted."""

    def __init__(
        self, after: Moment | None, before: Moment | None, name: str | None, folder: str | None
    ) -> None:
        if name and folder:
            raise UsageError("Give date_from_name= or date_from_directory=, not both.")
        self._after = dt.datetime.min if after is None else _local("modified_after", after)
        self._before = dt.datetime.max if before is None else _local("modified_before", before)
        self._format, self._in_name = name or folder or "", bool(name)
        parts = re.split("%(.)", self._format)
        if self._format and (len(parts) == 1 or not set(parts[1::2]) <= set(_DIRECTIVES)):
            raise UsageError(
                f"{self._format!r} is no date format for a file. Use "
                f"{' '.join(f'%{sign}' for sign in _DIRECTIVES)}, as in '%Y-%m-%d'."
            )
        shape = "".join(_DIRECTIVES[p] if n % 2 else re.escape(p) for n, p in enumerate(parts))
        self._find = re.compile(rf"(?<!\d)(?=({shape})(?!\d))", re.IGNORECASE).findall

    def of(self, path: Path, stamp: float) -> dt.datetime | Reject | None:
        """A file's date, or the verdict if it has none. None if the date is not wanted."""
        date = self._written(path) if self._format else dt.datetime.fromtimestamp(stamp)
        return date if isinstance(date, Reject) or self._after <= date < self._before else None

    def _written(self, path: Path) -> dt.datetime | Reject:
        texts = self._find(path.name) if self._in_name else self._find(str(path.parent))[::-1]
        for text in texts:
            with suppress(ValueError):
                return dt.datetime.strptime(text, self._format)
        place = "name" if self._in_name else "folder"
        return invalid(f"the {place} of {path} has no date like {self._format}", str(path))


def _local(option: str, moment: Moment) -> dt.datetime:
    try:
        time = dt.datetime.fromisoformat(str(moment))
    except ValueError:
        raise UsageError(f"{option}= takes a date, as '2024-03-01', not {brief(moment)}.") from None
    return time.astimezone().replace(tzinfo=None) if time.tzinfo else time


class FilesSource(Source):
    """See `fanfold.files`."""

    kind = "files"

    def __init__(
        self,
        roots: Sequence[str | os.PathLike[str]],
        pattern: Pattern | None,
        folders: Pattern | None,
        depth: int | None,
        dates: Dates,
    ) -> None:
        if not roots or not all(isinstance(root, str | os.PathLike) for root in roots):
            raise UsageError('ff.files takes one or more folders, as in ff.files("in", "late").')
        check_count("depth", depth)
        for root in roots:
            check_local("ff.files", root, "Give ff.read a URL with a glob, or use ff.ssh.")
        self._roots = [os.fspath(root) for root in roots]
        self._pattern, self._folders, self._depth, self._dates = pattern, folders, depth, dates
        self.name = ", ".join(self._roots)

    def schema(self, context: Context) -> Schema:
        return FILE_ROW

    def open(self, context: Context) -> Reading:
        # All are listed now, so that what the run writes is never among them.
        found: dict[str, str] = {}
        for root in self._roots:
            root = os.path.expanduser(root)
            starts = [root] if os.path.exists(root) else sorted(glob.glob(root, recursive=True))
            if not starts:
                raise SourceError(f"There is no folder {root}. The current one is {os.getcwd()}.")
            for start in starts:
                for path in self._under(start, context):
                    found.setdefault(os.path.abspath(path), path)
        paths = sorted(map(Path, found.values()), key=lambda path: path.parts)
        return Reading(self._blocks(list(self._rows(paths, context)), context), FILE_ROW)

    def _under(self, start: str, context: Context) -> Iterator[str]:
        if not os.path.isdir(start):
            yield from [start] if matches(self._pattern, start) else []
            return
        # Each folder's path, its path from the root, whether it is wanted, and those above it.
        waiting = [(start, "", self._folders is None, [os.path.realpath(start)])]
        while waiting:
            context.check()
            folder, inner, wanted, above = waiting.pop()
            for entry in list(os.scandir(folder)):
                path = inner + entry.name
                if not entry.is_dir():
                    fits = wanted and matches(self._pattern, path)
                    if fits and entry.is_file() and not is_hidden(entry.name, self._pattern):
                        yield entry.path
                elif len(above) != self._depth and not is_hidden(entry.name, self._folders):
                    real = os.path.realpath(entry)
                    if real not in above:  # a link may lead back up
                        fits = wanted or matches(self._folders, path)
                        waiting.append((entry.path, f"{path}/", fits, [*above, real]))

    def _rows(self, paths: list[Path], context: Context) -> Iterator[Row | Reject]:
        for path in paths:
            real, status = look_up(str(path), context) or (path, path.stat())  # which says why not
            context.inputs.add(real)
            date = self._dates.of(path, status.st_mtime)
            if isinstance(date, Reject):
                yield date
            elif date is not None:
                yield file_row(path, path.name, status.st_size, date)

    def _blocks(self, rows: list[Row | Reject], context: Context) -> Generator[Block]:
        if not rows:
            yield ready(self.name, sifted([]), 0, notes=[f"{self.name}: no file was found"])
        start = 0
        while part := rows[start : start + max(1, context.pace.size // _ROW_BYTES)]:
            parsed = sifted(enumerate(part, start + 1), FILE_ROW.names)
            yield ready(self.name, parsed, _ROW_BYTES * len(part))
            start += len(part)


def file_row(file: object, filename: str, size: int, modified: dt.datetime | None) -> Row:
    """A row that any file source can read."""
    return {"file": file, "filename": filename, "size": size, "modified": modified}
