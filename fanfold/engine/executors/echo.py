"""Makes another process feel like the parent: its prints and logging arrive there."""

from __future__ import annotations

import codecs
import io
import logging
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fanfold.engine.columns import is_plain
from fanfold.engine.errors import SinkError, blame


@dataclass
class Echo:
    """Text for "stdout" or "stderr", or the fields of a "log" record."""

    stream: str
    content: Any

    def play(self) -> None:
        """Print or log it in this process."""
        if self.stream == "log":
            logging.getLogger(self.content["name"]).handle(logging.makeLogRecord(self.content))
        elif (stream := getattr(sys, self.stream)) is not None:
            with blame(SinkError, f"Could not write what a worker printed to {self.stream}"):
                stream.write(self.content)
                stream.flush()


@dataclass
class Habits:
    """The parent's settings that a worker takes on."""

    argv: list[str]
    log_levels: dict[str, int]
    log_disabled: int
    log_handled: list[str]  #: the loggers that have handlers of their own
    warning_filters: list[Any]
    decimal_context: Any
    recursion_limit: int

    @classmethod
    def here(cls) -> Habits:
        """The settings of this process."""
        known = {"": logging.root, **logging.root.manager.loggerDict}
        loggers = {n: log for n, log in known.items() if isinstance(log, logging.Logger)}
        decimal = sys.modules.get("decimal")
        return cls(
            sys.argv,
            {name: log.level for name, log in loggers.items()},
            logging.root.manager.disable,
            [name for name, log in loggers.items() if log.handlers],
            # A library's own category would import that library in every worker.
            [rule for rule in warnings.filters if rule[2].__module__ == "builtins"],
            decimal and decimal.getcontext(),
            sys.getrecursionlimit(),
        )

    def adopt(self, send: Callable[[Echo], None]) -> None:
        """Take on the settings, and pass all prints and logging to `send`."""
        sys.argv = self.argv
        sys.setrecursionlimit(self.recursion_limit)
        if self.decimal_context is not None:
            sys.modules["decimal"].setcontext(self.decimal_context)
        for name, level in self.log_levels.items():
            if level or not name:
                logging.getLogger(name).setLevel(level)
        logging.disable(self.log_disabled)
        # If the parent has not set up logging, `basicConfig` in a factory must still work.
        logging.lastResort = _LogForwarder(send)
        logging.root.handlers = [logging.lastResort] if "" in self.log_handled else []
        warnings.resetwarnings()
        warnings.filters = self.warning_filters
        for name in ("stdout", "stderr"):
            raw = io.BufferedWriter(_Forwarder(name, send))
            setattr(
                sys, name, io.TextIOWrapper(raw, "utf-8", "backslashreplace", line_buffering=True)
            )

    def drop_twin_handlers(self) -> None:
        """A module that adds a handler when imported did so in the parent too: keep that one."""
        for logger in map(logging.getLogger, filter(None, self.log_handled)):
            logger.propagate = "" in self.log_handled
            logger.handlers = [] if logger.propagate else [*filter(None, [logging.lastResort])]


def stop_forwarding() -> None:
    """Print straight to the streams that this process was started with."""
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    logging.root.handlers, logging.lastResort = [], logging.StreamHandler()


class _Forwarder(io.RawIOBase):
    def __init__(self, stream: str, send: Callable[[Echo], None]) -> None:
        self._stream, self._send = stream, send
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1 if self._stream == "stdout" else 2

    def write(self, data: Any) -> int:
        self._send(Echo(self._stream, self._decode(bytes(data))))
        return len(data)


class _LogForwarder(logging.Handler):
    def __init__(self, send: Callable[[Echo], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.format(record)  # fills in `message` and `exc_text`
        except Exception:
            self.handleError(record)
            return
        fields = {k: v if is_plain(v) else str(v) for k, v in vars(record).items()}
        self._send(Echo("log", fields | {"msg": record.message, "args": None, "exc_info": None}))
