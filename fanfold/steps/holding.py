"""What the steps share that read all their input before they give a row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.ledger import Former, Parcel, compact


def holds_all_rows(context: Context) -> None:
    """For such a step's `bind`."""
    next(reversed(context.entries.values())).holds = True


def has_holder(context: Context) -> bool:
    """For `bind`: whether any step of this pipeline so far is such a step."""
    return any(entry.holds for entry in context.entries.values())


def follows_holder(context: Context) -> bool:
    """For `bind`: whether the step before this one is such a step."""
    return any(entry.holds for entry in list(context.entries.values())[-2:-1])


def precedes_holder(step: str, context: Context) -> bool:
    """Once all are bound: whether such a step comes after the one with this name."""
    entries = context.entries
    return any(entry.holds for entry in list(entries.values())[list(entries).index(step) + 1 :])


def release(step: str, batches: Iterable[Batch], context: Context) -> Iterator[Parcel]:
    """Cut held rows into blocks as a source would: small while the steps after them are slow."""
    pace, most = context.pace, 1  # nobody knows yet how slow those steps are
    # Elsewhere no collector tells the pace how long a block took.
    paced = not (context.seat or context.aside or context.owner)
    # A limit takes rows with one `order` together, but these go on in any portions.
    dealt = context.in_worker and context.seat is not None
    cut = context.wanted.halts and not context.aside
    unties = cut and not (dealt and precedes_holder(step, context))
    for batch in batches:
        start = 0
        while start < len(batch):
            rows = min(most, max(1, pace.size // pace.row_bytes)) if paced else most
            piece, ledger = batch.slice(start, start + rows), context.ledger()
            ledger.weight = len(piece) * pace.row_bytes
            if unties:
                own = range(most - 1, most - 1 + len(piece))
                if dealt:
                    ledger.dealt = Former(own, compact(piece.origin.order))
                piece = Batch(piece.data, replace(piece.origin, order=own))
            yield Parcel(piece, ledger)
            start, most = start + rows, most + len(piece)
