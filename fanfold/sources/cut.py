"""Whole records, read or yet to be read."""

from __future__ import annotations

from typing import NamedTuple

from fanfold.engine.bulk import Bulk
from fanfold.sources.stream import Piece


class Cut(NamedTuple):
    """As a `Piece`, but its bytes may still be on the storage."""

    data: Bulk
    size: int
    line: int
    lines: int
    consumed: int

    @classmethod
    def of(cls, piece: Piece) -> Cut:
        """A piece that has been read."""
        return cls(Bulk(piece.data), len(piece.data), piece.line, piece.lines, piece.consumed)
