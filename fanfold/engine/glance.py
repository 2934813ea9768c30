"""A notebook shows a pipeline's first rows unasked. That must not use up an input."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fanfold.engine.errors import SourceError

_GLANCING: ContextVar[bool] = ContextVar("glancing", default=False)


@contextmanager
def glancing() -> Iterator[None]:
    """Mark the runs inside as ones that nobody asked for."""
    token = _GLANCING.set(True)
    try:
        yield
    finally:
        _GLANCING.reset(token)


def refuse_glance(name: str, why: str = "can be read only once") -> None:
    """A source calls this before it touches an input that reading would use up or change."""
    if _GLANCING.get():
        raise SourceError(f"No rows are shown, as {name} {why}.")
