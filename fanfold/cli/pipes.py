"""Lets a command finish, and tell its true status, after `| head` has stopped reading."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any


class _Unheeded(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


@contextmanager
def outliving_readers() -> Iterator[None]:
    """Drop what is printed to a closed pipe."""
    with ExitStack() as stack:
        for old, original, redirect in (
            (sys.stdout, sys.__stdout__, redirect_stdout),
            (sys.stderr, sys.__stderr__, redirect_stderr),
        ):
            if original is None or old is not original:
                continue
            original.flush()
            new = io.TextIOWrapper(
                io.BufferedWriter(_Unheeded(original.fileno(), "w", closefd=False)),
                original.encoding,
                "backslashreplace",
                line_buffering=bool(original.line_buffering or original.write_through),
            )
            stack.callback(_flush, new)
            stack.enter_context(redirect(new))
        yield


def _flush(stream: io.TextIOBase) -> None:
    with suppress(OSError):  # a full disk has been reported
        stream.flush()
