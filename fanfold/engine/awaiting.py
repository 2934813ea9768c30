"""Runs from async code: the one engine on a thread, and the user's coroutines on their loop."""

from __future__ import annotations

import asyncio
import contextvars
import queue
import threading
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any

import anyio
import anyio.from_thread
import anyio.to_thread

from fanfold.engine.batch import Batch
from fanfold.engine.errors import Stopped
from fanfold.engine.loop import Loop
from fanfold.engine.plan import Plan
from fanfold.engine.run import Options, Run
from fanfold.engine.stats import Stats

_PATIENCE = 1.5  # seconds to wait for a cancelled run, whose thread may be in the user's code


async def go(plan: Plan, options: Options) -> Stats:
    """Run to the end. Cancelling this aborts every sink."""
    failure: Exception | None = None
    async with anyio.from_thread.BlockingPortal() as portal:
        try:
            run = Run(plan, options, Loop(portal.start_task_soon))
            async for _ in _batches(run, wanted=False):
                pass
        except Exception as error:
            failure = error  # the portal would wrap it in a group
        await portal.stop(cancel_remaining=True)
    if failure is not None:
        raise failure
    return run.stats


def batches(plan: Plan) -> AsyncGenerator[Batch]:
    """The rows that reach the end, for `async for`."""
    loop = Loop()
    # A generator can't hold a portal across a yield, so outside asyncio the run has its own loop.
    with suppress(RuntimeError):
        running = asyncio.get_running_loop()
        loop = Loop(lambda task: asyncio.run_coroutine_threadsafe(task(), running))
    return _batches(Run(plan, Options(progress=False), loop), wanted=True)


async def _batches(run: Run, *, wanted: bool) -> AsyncGenerator[Batch]:
    requests: queue.SimpleQueue[Future[Batch | None] | None] = queue.SimpleQueue()

    def work() -> None:
        with closing(run.batches()) as made:
            chosen = (batch for batch in made if wanted)
            while reply := requests.get():
                try:
                    reply.set_result(next(chosen, None))
                except Stopped:
                    reply.set_result(None)
                except BaseException as error:
                    reply.set_exception(error)

    async def wait(function: Any, *arguments: Any) -> Any:
        limiter = anyio.CapacityLimiter(1)  # many runs must not use up the shared threads
        return await anyio.to_thread.run_sync(
            function, *arguments, abandon_on_cancel=True, limiter=limiter
        )

    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(work,), name="fanfold-collector", daemon=True
    )
    thread.start()
    try:
        while True:
            reply: Future[Batch | None] = Future()
            requests.put(reply)
            if (batch := await wait(reply.result)) is None:
                return
            yield batch
    finally:
        run.cancel()
        requests.put(None)
        with anyio.CancelScope(shield=True):
            await wait(thread.join, _PATIENCE)
