"""The rows that `exchange` has read, while they wait to go on together."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.bundle import Lines, joined
from fanfold.engine.ledger import Ledger, Parcel, Tally
from fanfold.engine.numbering import renumber
from fanfold.engine.rejections import Reject
from fanfold.engine.source import Block
from fanfold.steps.helper import Helper

_PATIENCE = 0.1  # seconds that the rows of small files wait for more
_FEW = 2000  # parsed rows, from which a batch is worth going on alone

type _Piece = Lines | Parcel


class Gathering:
    """New rows, and the account of the rows that they replace."""

    def __init__(self, step: str, account: Ledger, *, local: bool) -> None:
        """`local` is for a worker that numbers the new rows by itself."""
        self._step, self._account, self._local = step, account, local
        self._orders: list[int] = []  # of the rows that were reached since the last release
        self._moves: list[int] = []  # by how much each moves up, and the rejected ones before it
        self._turns: list[int] = []  # their new numbers, until they are counted
        self._own = Ledger(account.wanted)  # those that the step rejected, by their new numbers
        self._pieces: list[_Piece] = []
        self._rows = self._weight = 0
        self._since = 0.0  # when the first of the pieces came
        self._ahead: Callable[[], Parcel] | None = None  # waits for what a thread is parsing
        self.pack = False  #: whether columns should move to Polars

    @property
    def holds(self) -> bool:
        """Whether any new rows are waiting."""
        return bool(self._pieces or self._ahead)

    @property
    def late(self) -> bool:
        """Whether new rows have waited long enough for more."""
        return self.holds and time.monotonic() - self._since > _PATIENCE

    def reach(self, order: int, move: int) -> None:
        """Note that the turn of the row with this `order` has come."""
        self._orders.append(order)
        self._moves.append(move)
        self._turns.append(order + move)

    def reject(self, row: Batch, verdict: Reject) -> None:
        """Reject the row whose turn it is."""
        row = Batch(row.data, replace(row.origin, order=self._turns[-1:]))
        self._own.reject(self._step, row, {0: verdict})

    def add(self, piece: Block | Parcel) -> None:
        """Hold rows that are numbered already. Only lines can be parsed after their file closes."""
        if not self._pieces:
            self._since = time.monotonic()
        if isinstance(piece, Lines):
            self._weight += piece.weight
        else:
            piece = piece if isinstance(piece, Parcel) else self._read(piece)
            self._rows += len(piece.batch)
            self._weight += piece.ledger.weight
        self._pieces.append(piece)

    def due(self, room: int) -> bool:
        """Whether there is enough to go on, for blocks of `room` bytes."""
        return self._rows >= _FEW or self._weight >= room or self.late

    def release(self, *, all: bool = False, helper: Helper | None = None) -> list[Parcel]:
        """What is held, with the account up to the last row reached, or `all` of it.

        Lines that came quickly are parsed by the `helper`, and come with the next release.
        """
        ledger = self._account if all else self._account.split(self._orders[-1])
        renumber(Parcel(EMPTY, ledger), self._moved)
        ledger.tallies.append(Tally(self._step, self._turns))
        ledger.rejected += self._own.rejected
        self._turns, self._own.rejected = [], []
        del self._orders[:-1], self._moves[:-1]
        pieces, self._pieces, self._rows, self._weight = self._pieces, [], 0, 0
        earlier, self._ahead = self._ahead, None
        done = [earlier()] if earlier else []
        unparsed = any(isinstance(piece, Lines) for piece in pieces)
        if helper is not None and unparsed and time.monotonic() - self._since < 2 * _PATIENCE:
            self._ahead = helper.start(partial(self._merged, pieces, ledger)).result
        else:
            done.append(self._merged(pieces, ledger))
        return done

    def _moved(self, old: cols.Column) -> list[int]:
        orders, moves = self._orders, self._moves
        return [n + moves[bisect_left(orders, n, hi=len(orders) - 1)] for n in cols.values(old)]

    def _read(self, block: Block) -> Parcel:
        return block.read(Ledger(self._account.wanted))

    def _merged(self, pieces: list[_Piece], ledger: Ledger) -> Parcel:
        parcels: list[Parcel] = []
        for parsed, group in groupby(pieces, lambda piece: isinstance(piece, Parcel)):
            run: list[Any] = list(group)
            parcels += run if parsed else map(self._read, joined(run, numbered=True))
        for parcel in parcels:
            parcel.ledger.weight *= not self._local  # the parent paces the blocks that it deals
            ledger.absorb(parcel.ledger)
        batch = Batch.concat([parcel.batch for parcel in parcels])
        if self.pack and len(batch) >= _FEW // 8 and isinstance(batch.data, dict):
            batch = Batch({name: cols.packed(c) for name, c in batch.data.items()}, batch.origin)
        ledger.tallies.append(Tally(self._step, (), batch.origin.order))
        ledger.local = ledger.local or self._local
        return Parcel(batch, ledger)
