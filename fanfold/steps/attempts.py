"""One row's call: its turn under a rate, its time limit, and its retries."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from fanfold.engine.batch import Row
from fanfold.engine.context import Seat
from fanfold.engine.errors import UsageError, brief, check_count, fault
from fanfold.engine.rejections import Category, Reject, raised

MOST_CALLS = 10_000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 60.0  # seconds
_SLACK = 10_000_000  # ns of lateness that later turns make up for: sleep is never exact


@dataclass(frozen=True)
class Limits:
    """The options of a slow call."""

    concurrency: int = 1
    retries: int = 0
    timeout: float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        for name, count, least in (
            ("concurrency", self.concurrency, 1),
            ("retries", self.retries, 0),
        ):
            check_count(name, "None" if count is None else count, least)
        if self.concurrency > MOST_CALLS:
            raise UsageError(
                f"concurrency can be at most {MOST_CALLS:,}, not {self.concurrency:,}."
            )
        for name, unit in ("timeout", "seconds"), ("rate", "calls a second"):
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value < math.inf):
                raise UsageError(f"{name} must be a number of {unit} above 0, not {brief(value)}.")


class Turns:
    """Spaces calls evenly.

    Workers need no messages to share a rate. The clock is cut into slots, one for each call of
    the whole run, and a worker takes only every `seat.count`-th.
    """

    def __init__(self, rate: float, seat: Seat | None) -> None:
        slot, self._seat = math.ceil(1e9 / rate), seat or Seat(0, 1)
        self._period, self._phase = slot * self._seat.count, slot * self._seat.index
        self._next = 0

    async def wait(self, sleep: Callable[[float], Awaitable[None]]) -> None:
        """Wait for the next turn. Only one caller may wait at a time."""
        now = time.monotonic_ns()
        due = self._next if now - self._next < _SLACK else now
        if self._seat.count > 1:
            due += (self._phase - due) % self._period
        if due > now:
            await sleep((due - now) / 1e9)
            now = time.monotonic_ns()
        self._next = (due if now - due < _SLACK else now) + self._period


class TimedOut(Exception):
    """Our own limit ran out, which is not the same as a TimeoutError of the function's."""


@dataclass
class Attempts:
    """Calls `once` until it returns. It waits only through `sleep`, and so needs no event loop."""

    once: Callable[[Row], Awaitable[Any]]
    sleep: Callable[[float], Awaitable[None]]
    limits: Limits
    turns: Turns | None
    debug: bool
    line: AbstractAsyncContextManager[Any]  #: where calls queue for their turn

    async def __call__(self, row: Row) -> Any:
        """What `once` gives, or the verdict on the last failure."""
        limits, tries = self.limits, 0
        guarded = limits.retries or limits.timeout
        while True:
            if self.turns is not None:
                async with self.line:
                    await self.turns.wait(self.sleep)
            tries += 1
            try:
                return await self.once(_fresh(row, {}) if guarded else row)
            except UsageError:
                raise
            except fault() as error:
                if tries > limits.retries:
                    if self.debug:
                        raise
                    return self._verdict(error, row, tries)
                pause = _pause(error, tries)
            await self.sleep(pause)

    def _verdict(self, error: Exception, row: Row, tries: int) -> Reject:
        if isinstance(error, TimedOut):
            verdict = Reject(f"timed out after {self.limits.timeout:g} s", Category.RUNTIME_ERROR)
        else:
            verdict = raised(error, row)
        return verdict._replace(reason=verdict.reason + f" (tried {tries} times)" * (tries > 1))


def _pause(error: Exception, tries: int) -> float:
    """The seconds before the next try. An HTTP error's Retry-After may ask for more."""
    jitter = 0.5 + os.urandom(1)[0] / 510  # not `random`, which the user may have seeded
    pause: float = _FIRST_PAUSE * 2 ** min(tries - 1, 16) * jitter
    headers = getattr(getattr(error, "response", error), "headers", None)
    asked = str(headers.get("Retry-After")) if headers and hasattr(headers, "get") else ""
    return min(max(pause, float(asked) if asked.isdecimal() else 0), _LONGEST_PAUSE)


def _fresh(value: Any, seen: dict[int, Any]) -> Any:
    """A copy of the dicts, lists and sets in a value, so that a failed try leaves no trace."""
    kind = type(value)
    if kind not in (dict, list, set):
        return value
    if id(value) not in seen:
        copy = seen[id(value)] = value.copy()
        for key, item in (
            value.items() if kind is dict else enumerate(value) if kind is list else ()
        ):
            if type(item) in (dict, list, set):
                copy[key] = _fresh(item, seen)
    return seen[id(value)]
