"""Deletes a killed run's private folders at once: plain text and keys can't wait."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

# Its input ends only when our process dies. The folders' locks go at about the same time.
_CODE = """
import os, sys, time
parents = sys.stdin.buffer.read().split(b"\\0")[:-1]
sys.path.insert(0, sys.argv[1])
from pathlib import Path
from fanfold.engine.staging import sweep
for pause in (0.05, 0.5, 3):
    time.sleep(pause)
    for parent in parents:
        sweep(Path(os.fsdecode(parent)))
"""


@contextmanager
def janitor() -> Iterator[Callable[[Path], None]]:
    """Gives a function that takes a folder, which is swept if this process dies in the block."""
    command = [sys.executable, "-I", "-S", "-c", _CODE, str(Path(__file__).parents[2])]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    watched: set[Path] = set()
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:

        def watch(parent: Path) -> None:
            if parent not in watched and process.stdin and not process.stdin.closed:
                watched.add(parent)
                process.stdin.write(os.fsencode(parent.absolute()) + b"\0")

        try:
            yield watch
        finally:
            process.kill()
