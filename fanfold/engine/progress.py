"""The progress bar: on a terminal or in a notebook, and never in a log."""

from __future__ import annotations

import sys
import threading
import time
import warnings
from typing import Any

from fanfold.engine.stats import Stats

_DELAY = 0.2  # a run this short shows no bar, and so never imports tqdm


def _watched() -> bool:
    try:
        return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    except AttributeError, ValueError:  # it is missing, closed, or a logger's stand-in
        return False


class Progress:
    """Shows bytes and time left if the source's size is known, or else rows."""

    def __init__(self, show: bool | None, size: int | None) -> None:
        self._show = _watched() if show is None else show
        self._size, self._consumed = size, 0
        self._started = time.monotonic()
        self._due = self._started + (0 if show else _DELAY)
        self._bar: Any = None

    def update(self, consumed: int, stats: Stats) -> None:
        """Note that `consumed` more bytes are done."""
        self._consumed += consumed
        self._stats = stats
        if self._show and time.monotonic() >= self._due:
            self._draw()

    def _draw(self) -> None:
        now, stats = time.monotonic(), self._stats
        self._due = now + 0.1
        if self._bar is None:
            with warnings.catch_warnings(action="ignore"):  # a notebook with no widgets gets text
                from tqdm.auto import tqdm

            class Bar(tqdm):  # type: ignore[type-arg]
                monitor_interval = 0  # no thread that outlives the run

            Bar.set_lock(threading.RLock())  # tqdm's own lock needs /dev/shm
            unit = "B" if self._size else " rows"
            self._bar = Bar(total=self._size, unit=unit, unit_scale=True, dynamic_ncols=True)
            # The run began before the bar, whose speed and time left must count from then.
            self._bar.start_t = self._bar.last_print_t = time.time() - (now - self._started)
        rate = stats.read / max(now - self._started, 1e-9)
        speed = f"{rate:,.0f} rows/s, " if self._size else ""  # or else the bar's own is in rows
        self._bar.set_postfix_str(f"{speed}{stats.rejected:,} rejected", refresh=False)
        self._bar.update((self._consumed if self._size else stats.read) - self._bar.n)

    def close(self) -> None:
        """Leave the bar at its last figures."""
        if self._bar is not None:
            self._draw()
            self._bar.close()
