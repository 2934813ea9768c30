"""The exceptions that Fanfold raises, and helpers for their messages."""

from __future__ import annotations

import importlib
import re
import reprlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanfold.engine.stats import Stats

_PACKAGE = f"{Path(__file__).parent.parent}/"
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*):[^\s/]*@")
_URL_QUERY = re.compile(r"(://[^\s?'\"]*\?)([^\s'\"]*)")
_URL_TOKEN = re.compile(r"(https?://)[^\s/:@]+@")
_KEY = r"(?:api|access|secret|private)[_-]?key"
_SECRET = rf"(?:password|passwd|passphrase|pwd|secret|token|{_KEY}|authorization)"
_SECRET_NAME = re.compile(_SECRET + "$", re.IGNORECASE)
_NAMED_SECRET = re.compile(
    rf"""({_SECRET}(?:=(?!=)|['"]: ?(?=['"]))|\bBearer (?=\S{{8}}))"""
    r"""('[^'\n]*'|"[^"\n]*"|[^\s,;&)'"]+)""",
    re.IGNORECASE,
)
_stacks: dict[tuple[tuple[str, int, str], ...], str] = {}


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        repr(x)  # raises if it is too long, where newer Pythons would show its address
        return super().repr_int(x, level)


_brief = _Brief()
_brief.maxstring = _brief.maxother = 120


class Error(Exception):
    """The base of Fanfold's exceptions. One that ends a run carries the run's `stats`."""

    stats: Stats | None = None


class UsageError(Error, ValueError):
    """The pipeline can't work as it is written."""


class ColumnError(UsageError):
    """A step names a column that its rows can't have."""


class SourceError(Error):
    """A source can't be read."""


class SinkError(Error):
    """A sink can't be written."""


class WorkerError(Error):
    """A worker died, or something can't travel to or from it."""


class ScriptError(Error):
    """Your code raised outside any one row: in a factory or an `after` function."""


class RowError(Error):
    """Failed rows ended the run. The attributes describe the one that did."""

    source: str = ""
    line: int = 0
    step: str = ""
    category: str = ""
    reason: str = ""
    row: dict[str, Any] | None = None


class Stopped(BaseException):
    """Unwinds a thread or worker whose run has ended. `except Exception` must not catch it."""


def fault() -> type[Exception]:
    """For `except fault():` around users' code. A panic, as of Polars, is no `Exception`."""
    kind: Any = type(sys.exception())
    return kind if kind.__name__ == "PanicException" else Exception


def printable(text: str) -> str:
    """A text with escapes for lone surrogates, which a file's name that isn't UTF-8 has."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def brief(value: object) -> str:
    """A value's repr, cut to fit in a message, and redacted."""
    if isinstance(value, str) and len(value) < 10_000:
        return _brief.repr(redact(value))  # first, as the cut may hide what marks a secret
    try:
        return redact(_brief.repr(value))
    except ValueError:  # Python refuses to write out so many digits
        return f"<{type(value).__name__} with too many digits>"


def brief_cell(name: object, value: object) -> str:
    """As `brief`, but hides the value of a column such as `password`."""
    return "***" if _SECRET_NAME.search(str(name)) else brief(value)


def redact(text: str) -> str:
    """Hide the passwords and query values of the URLs in a text, and secrets given by name.

    >>> redact("no reply from https://ann:secret@host/a?key=k1")
    'no reply from https://ann:***@host/a?key=***'
    >>> redact("host=db password=secret")
    'host=db password=***'
    >>> redact("BEARER 0123456789 was refused")
    'BEARER *** was refused'
    """
    if "=" in text or "':" in text or '":' in text or "bearer " in text.lower():
        text = _NAMED_SECRET.sub(r"\1***", text)  # 10 µs, so only where it can match
    if "://" not in text:
        return text
    text = _URL_TOKEN.sub(r"\1***@", _URL_PASSWORD.sub(r"\1:***@", text))
    return _URL_QUERY.sub(lambda url: url[1] + re.sub("=[^&]*", "=***", url[2]), text)


def summary(error: BaseException) -> str:
    """An exception's type and message."""
    return printable(redact(f"{type(error).__name__}: {_message(error)}".removesuffix(": ")))


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message can't be shown)"


def as_cause(error: BaseException) -> BaseException | None:
    """An exception to chain to one of ours, unless printing the chain would show a secret."""
    links = [error]
    for link in links:
        if redact(message := _message(link) + _notes(link)) != message:
            return None
        links += [e for e in (_cause(link), *_members(link)) if e is not None and e not in links]
    return error


def _notes(error: BaseException) -> str:
    return "".join(f"\n{note}" for note in getattr(error, "__notes__", ()))


def _members(error: BaseException) -> tuple[BaseException, ...]:
    return error.exceptions if isinstance(error, BaseExceptionGroup) else ()


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def user_traceback(error: BaseException, causes: int = 3) -> str:
    """An exception's traceback, without Fanfold's own frames."""
    frames = traceback.walk_tb(error.__traceback__)
    every = [(f.f_code.co_filename, line, f.f_code.co_name) for f, line in frames]
    places = tuple([place for place in every if not _is_ours(place[0])])
    if places not in _stacks:  # formatting costs 100 µs, and rows tend to fail in one place
        if len(_stacks) > 256:
            _stacks.clear()
        lines = traceback.format_list([(*place, None) for place in places])
        _stacks[places] = redact("".join(["Traceback (most recent call last):\n", *lines]))
    text = (_stacks[places] if places else "") + summary(error) + redact(_notes(error))
    for member in _members(error)[:causes]:
        text += f"\n\nin that group:\n\n{user_traceback(member, causes - 1)}"
    if (cause := _cause(error)) is not None and causes:
        return f"{user_traceback(cause, causes - 1)}\n\nwhich led to:\n\n{text}"
    return text


def _is_ours(filename: str) -> bool:
    return filename.startswith((_PACKAGE, "<fanfold")) or filename.endswith("/contextlib.py")


@contextmanager
def blame(kind: type[Error], what: str, *, debug: bool = False) -> Iterator[None]:
    """Turn any other exception into `kind`, saying `what` failed. `debug` lets it through."""
    try:
        yield
    except Error:
        raise
    except fault() as error:
        if debug:
            raise
        detail = user_traceback(error)
        more = f"\n\n{detail}" if detail.startswith("Traceback") and not _is_system(error) else ""
        raise kind(f"{what}: {summary(error)}{more}") from as_cause(error)


def _is_system(error: Exception) -> bool:
    """Whether it is the system's refusal, such as a full disk, of something that we asked."""
    return (
        isinstance(error, OSError)
        and error.errno is not None
        and all(
            _is_ours(frame.f_code.co_filename)
            or "site-packages" in frame.f_code.co_filename
            or frame.f_globals.get("__name__", "").split(".")[0] in sys.stdlib_module_names
            for frame, _ in traceback.walk_tb(error.__traceback__)
        )
    )


def need(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"This needs {module}, which comes with the extra fanfold[{extra}] and can't be "
            f"imported ({error}). {_installing(extra)}"
        ) from error


def _installing(extra: str) -> str:
    """Name the extra's own packages: who installed a wheel or a git URL has no clone."""
    import shlex
    from importlib import metadata

    try:
        listed = [line.partition("; ") for line in metadata.requires("fanfold") or ()]
    except metadata.PackageNotFoundError:
        listed = []
    if wanted := [name for name, _, marker in listed if marker == f"extra == {extra!r}"]:
        return f"Run: pip install {shlex.join(wanted)}"
    return f'In Fanfold\'s folder, run: pip install ".[{extra}]"'


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse an option that is neither None nor a whole number from `least` up."""
    if value is not None and (type(value) is not int or value < least):
        raise UsageError(f"{name} must be a whole number from {least} up, not {brief(value)}.")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse an option that is not one of `choices`."""
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {brief(value)}.")
