"""Generates the loop that calls functions on rows.

Names and functions reach it as arguments: no user text becomes code.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import lru_cache
from types import CoroutineType
from typing import Any

from fanfold.engine.calls import FILTERED, as_row
from fanfold.engine.errors import UsageError, fault
from fanfold.engine.rejections import Reject
from fanfold.engine.takeback import Whole

# `lambda row: fetch(row)` is no `async def`, and yet its result must be awaited.
_CALLS = {
    "row": """
            result = f{n}(row)
            if type(result) is Coroutine: result = wait(result)
            if result is not row:
                result = as_row(result)
                if type(result) is Reject:
                    miss((index, {n}, result, {entered})); continue
                row = result; whole = index""",
    "test": """
            result = f{n}(row)
            if result is not True:
                if type(result) is Coroutine: result = wait(result)
                if type(result) is Reject or not result:
                    miss((index, {n}, result if type(result) is Reject else FILTERED, {entered}))
                    continue""",
    "field": """
            result = f{n}(row)
            if type(result) is Coroutine: result = wait(result)
            if type(result) is Reject:
                miss((index, {n}, result, {entered})); continue
            row[t{n}] = result""",
}


def _each(letter: str, count: int) -> str:
    return "[" + ", ".join(f"{letter}{n}" for n in range(count)) + "]"


@lru_cache(maxsize=128)
def loop_for(
    shape: tuple[tuple[str, bool], ...], taken: int | None, timed: bool
) -> Callable[..., Any]:
    """The loop for calls of these kinds.

    It returns the dicts that passed, and by position the rows that functions gave in place of
    theirs. With `taken` it lets each dict go at once, and returns that many columns instead.
    """
    text = f"""
def loop(rows, index, names, functions, targets, misses, spent, catch, judge, wait):
    {_each("n", taken or 0)} = names
    {_each("c", taken or 0)} = out = [[] for name in names]
    {_each("f", len(shape))} = functions
    {_each("t", len(shape))} = targets
    replaced = {{}}; whole = -1; first = index - len(misses)
    def miss(found):
        index, number, why, row = found
        misses.append((index, number, why, Whole(row) if number and whole == index else row))
    for index, row in enumerate(rows, index):"""
    for n, (kind, changes) in enumerate(shape):
        # The first call's row, as it entered, is still in the batch.
        entered = "None" if n == 0 else "before" if changes else "row"
        text += "\n        before = row.copy()" if entered == "before" else ""
        text += "\n        began = clock()" if timed else ""
        text += "\n        try:" + _CALLS[kind].format(n=n, entered=entered)
        text += f"""
        except UsageError:
            raise
        except catch and fault() as error:
            why = judge({n}, error, index, {entered}, whole == index)
            miss((index, {n}, why, {entered})); continue"""
        text += f"\n        finally: spent[{n}] += clock() - began" if timed else ""
    text += """
        if whole == index:
            replaced[index - len(misses) - first] = row; continue"""
    if taken is None:
        text += "\n        out.append(row)"
    text += "".join(f"\n        c{n}.append(row[n{n}])" for n in range(taken or 0))
    text += "\n    return out, replaced"
    scope: dict[str, Any] = {"as_row": as_row, "Reject": Reject, "FILTERED": FILTERED}
    scope |= {"UsageError": UsageError, "clock": time.perf_counter, "Whole": Whole}
    scope |= {"Coroutine": CoroutineType, "fault": fault}
    exec(compile(text, "<fanfold row loop>", "exec"), scope)
    loop: Callable[..., Any] = scope["loop"]
    return loop
