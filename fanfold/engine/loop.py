"""The event loop on which a run's async functions, sources and sinks all run."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from fanfold.engine.errors import UsageError, brief, fault, summary

if TYPE_CHECKING:
    from concurrent.futures import Future

type Submit = Callable[[Callable[[], Coroutine[Any, Any, Any]]], Future[Any]]

_PATIENCE = 0.5  # seconds for cancelled tasks to end


class Loop:
    """The caller's loop if `submit` reaches one, or else an anyio portal started on first use."""

    def __init__(self, submit: Submit | None = None) -> None:
        self._submit, self._own = submit, False
        self._lock = threading.Lock()
        self._stack = ExitStack()

    def start(self, function: Callable[[], Awaitable[Any]]) -> Future[Any]:
        """Run `await function()` as a task. Cancelling the future cancels the task."""

        async def task() -> Any:
            # What is no `Exception` would take the loop down, and its other tasks with it.
            try:
                return await function()
            except SystemExit as error:
                raise UsageError(
                    f"An async function called sys.exit({brief(error.code)}). To end the run, "
                    "raise an exception, or use limit."
                ) from error
            except fault() as error:
                if isinstance(error, Exception):
                    raise
                raise RuntimeError(summary(error)) from error

        with self._lock:
            if self._submit is None:
                from anyio.from_thread import start_blocking_portal

                portal = self._stack.enter_context(start_blocking_portal())
                self._stack.callback(portal.call, portal.stop, True)
                self._submit, self._own = portal.start_task_soon, True
        return self._submit(task)

    def close(self) -> None:
        """Stop the portal, if one was started. A coroutine that blocks the loop is left behind."""
        if self._own:
            closer = threading.Thread(target=self._stack.close, name="fanfold-loop", daemon=True)
            closer.start()
            closer.join(_PATIENCE)
