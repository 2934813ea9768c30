"""The process of one job. It runs the tasks, and outlives the scheduler that started it.

It is run as a script and imports little, none of it Fanfold, because its start lies between the
end of one job and the start of the next. Its order is a line of JSON on standard input. It
holds the lock on a file, into which it writes the outcome.
"""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

GRACE = 5.0  # seconds between SIGTERM and SIGKILL
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Failure(Exception):
    """Ends an attempt, and tells why."""


class Waiter:
    """Sleeps until a child ends or a signal asks the job to stop."""

    def __init__(self) -> None:
        self.stopped = 0
        self._alarm, ring = os.pipe()
        os.set_blocking(ring, False)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_STOPS):
            signal.signal(number, self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def _note(self, number: int, frame: object) -> None:
        if number in _STOPS:
            self.stopped = number

    def until(self, happened: Callable[[], bool], deadline: float) -> bool:
        """Whether it happened before the deadline, and before any such signal."""
        while not happened():
            left = deadline - time.monotonic()
            if self.stopped or left <= 0:
                return False
            if select.select([self._alarm], [], [], min(left, 3600))[0]:
                os.read(self._alarm, 512)
        return True


class Group:
    """The process group of an attempt's tasks.

    Its founder is a fork of this process, which kills the group if this process dies. The fork
    also holds the job's lock, so the job counts as running until its tasks are gone.
    """

    def __init__(self) -> None:
        lifeline, self._lifeline = os.pipe()
        self.id = os.fork()
        if not self.id:
            try:
                os.close(self._lifeline)
                os.read(lifeline, 1)
                os.killpg(os.getpid(), signal.SIGKILL)
            finally:
                os._exit(1)
        os.close(lifeline)
        os.setpgid(self.id, self.id)
        self._task = self.status = 0

    def start(self, arguments: list[str], variables: dict[str, str]) -> None:
        """Start a task."""
        self._task = os.posix_spawnp(
            arguments[0],
            arguments,
            os.environ | variables,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setpgroup=self.id,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
        )

    def idle(self) -> bool:
        """Whether the task has ended. `status` is then its exit status, or minus its signal."""
        if self._task and (ended := os.waitpid(self._task, os.WNOHANG))[0]:
            self._task, self.status = 0, os.waitstatus_to_exitcode(ended[1])
        return not self._task

    def _signal(self, number: int) -> bool:
        """Whether anything was left to take it. A task may have made a group of its own."""
        reached = False
        for group in (self.id,) if self.idle() else (self.id, self._task):
            try:
                os.killpg(group, number)
                reached = True
            except ProcessLookupError, PermissionError:
                pass
        return reached

    def end(self) -> None:
        """End whatever still runs, giving it time to clear up."""
        os.setpgid(self.id, os.getpgrp())  # while the founder lives, no other group gets the id
        deadline = time.monotonic() + GRACE
        self._signal(signal.SIGTERM)
        while self._signal(0) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._signal(signal.SIGKILL)
        os.close(self._lifeline)
        os.kill(self.id, signal.SIGKILL)
        os.waitpid(self.id, 0)


def _say(text: str) -> None:
    try:  # noqa: SIM105
        os.write(1, f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {text}\n".encode(errors="replace"))
    except OSError:  # a full disk must not hide the outcome
        pass


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _take_report(path: str) -> dict[str, Any]:
    """What one of Fanfold's own tasks has told of itself."""
    try:
        with open(path, "rb") as file:
            os.unlink(path)
            return dict(json.load(file))
    except OSError, ValueError:
        return {}


def _attempt(order: dict[str, Any], waiter: Waiter, reports: list[dict[str, Any]]) -> None:
    timeout = order["timeout"] or float("inf")
    deadline, group = time.monotonic() + timeout, Group()
    try:
        for task in order["tasks"]:
            name = task["name"]
            if waiter.stopped:
                raise Failure(f"stopped by {_signal_name(waiter.stopped)} before {name}")
            _say(name)
            try:
                os.chdir(order["folder"])
                group.start(task["arguments"], task["variables"])
            except OSError as error:
                raise Failure(f"{name} could not start: {error.strerror}") from None
            if not waiter.until(group.idle, deadline):
                if waiter.stopped:
                    raise Failure(f"{name} was stopped by {_signal_name(waiter.stopped)}")
                raise Failure(f"{name} timed out: the job's timeout is {timeout:g} s")
            reports.append(report := _take_report(order["report"]))
            if group.status < 0:
                raise Failure(f"{name} was killed by {_signal_name(-group.status)}")
            if group.status and "error" in report:
                raise Failure(f"{name}: {report['error']}")
            if group.status:
                raise Failure(f"{name} exited with status {group.status}")
    finally:
        group.end()


def main(outcome: int) -> None:
    """Run the job, and write its outcome to the locked file with this descriptor."""
    os.set_inheritable(outcome, False)
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):  # the scheduler died or failed before it recorded the start
        return
    waiter, order = Waiter(), json.loads(line)
    os.environ.update(order["environment"])
    log = os.open(order["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    for attempt in range(1, order["retries"] + 2):
        os.environ["FANFOLD_ATTEMPT"] = str(attempt)
        reports: list[dict[str, Any]] = []
        cause = None
        try:
            _attempt(order, waiter, reports)
        except Failure as failure:
            cause = str(failure)
        _say(f"failed: {cause}" if cause else "done")
        if not cause or attempt > order["retries"]:
            break
        waiter.until(lambda: False, time.monotonic() + order["retry_delay"])
        if waiter.stopped:
            break
        _say(f"attempt {attempt + 1} of {order['retries'] + 1}")
    with open(outcome, "w") as file:
        json.dump(
            {"ended": time.time(), "attempts": attempt, "cause": cause, "reports": reports}, file
        )


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)
