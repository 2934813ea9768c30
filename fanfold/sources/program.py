"""`through=`: an input's bytes pass through a program. No shell runs."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from fanfold.engine.context import POLL, Context
from fanfold.engine.errors import SourceError, redact
from fanfold.sources.inputs import Input, chunks

_SHOWN = 2000  # the last bytes of its standard error


def piped(input_: Input, program: Sequence[str], context: Context) -> Input:
    """The program's output for this input, which it gets decompressed."""
    command = list(map(os.fspath, program))
    if shutil.which(command[0]) is None:
        raise SourceError(
            f"through=: there is no program {command[0]!r}. Install it, or give its path. Each "
            "argument is an item of its own in the list."
        )
    output = partial(_Output, input_, command, context)
    return Input(input_.name, output, again=input_.again, unpacked=True)


class _Output(io.FileIO):
    """The pipe from a running program. Its end counts only if the program succeeded."""

    def __init__(self, input_: Input, command: list[str], context: Context) -> None:
        self._input, self._program, self._context = input_, command[0], context
        self._failure: BaseException | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        reader, writer = os.pipe()
        super().__init__(reader)
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=writer, stderr=self._log
            )
        finally:
            os.close(writer)
        context.cleanup.callback(self._stop)
        threading.Thread(target=self._feed, name="fanfold-through", daemon=True).start()

    def _feed(self) -> None:
        pipe = self._process.stdin
        assert pipe
        try:
            for data in chunks(self._input, self._context):
                pipe.write(data)
                pipe.flush()
        except BrokenPipeError:
            pass  # it wants no more, as with `head`: its exit status decides
        except BaseException as error:
            self._failure = error
        finally:
            with suppress(OSError):
                pipe.close()

    def read(self, size: int | None = -1, /) -> bytes:
        if data := super().read(size):
            return data
        while self._process.poll() is None:
            self._context.check()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(POLL)
        if self._failure is not None:
            raise self._failure
        if status := self._process.returncode:
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _SHOWN))
            said = redact(self._log.read().decode(errors="replace").strip())
            raise SourceError(
                f"{self._input.name}: {self._program} ended with status {status}. "
                + (f"It said:\n{said}" if said else "It said nothing.")
            )
        return b""

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()

    def close(self) -> None:
        super().close()
        if hasattr(self, "_process"):
            self._stop()
