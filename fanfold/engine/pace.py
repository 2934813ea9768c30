"""The size of the next block."""

from functools import cache

LARGEST = 4 << 20  # bytes: Polars' fixed cost for a block is then a few percent
_NARROW, _WIDE = 1 << 20, 7 << 20
SECONDS = 0.1  # of user code in a block
_GROWTH = 8


@cache
def _keep_block_memory() -> None:
    """Have the C library reuse the memory of blocks, and not map it anew for each.

    glibc raises its threshold for mapping to the size of the largest mapping that it has freed,
    up to 32 MB. These bytes are never touched, so they cost nothing.
    """
    bytes(30 << 20)


class Pace:
    """Keeps blocks small while rows are slow, so that all workers are busy and runs stop fast."""

    def __init__(self) -> None:
        _keep_block_memory()
        self.largest = LARGEST
        self.seconds = SECONDS  #: raised where a block costs more to send
        self.least_rows = 1  #: a step that works on many rows at once may raise this
        self.row_bytes = 64  #: as the source last saw
        self._size = LARGEST
        self._share = _WIDE

    @property
    def size(self) -> int:
        """The bytes to put in the next block. A block holds at least one record."""
        least = self.least_rows * self.row_bytes if self.least_rows > 1 else 1
        return min(max(min(self._size, self._share), least), self.largest)

    def widen(self) -> None:
        """For threads, which take turns at a block's fixed cost. A source's own limit stays."""
        if self.largest == LARGEST:
            self.largest = _WIDE
        if self._size == LARGEST:
            self._size = _WIDE

    def taper(self, share: int | None) -> None:
        """Near a source's end, make blocks of about `share` bytes. None once it has ended."""
        self._share = _WIDE if share is None else max(share, _NARROW)

    def start_small(self) -> None:
        """Begin with one record, as nobody knows yet how slow a row is."""
        self._size = 1

    def observe(self, weight: int, seconds: float) -> None:
        """Learn from a finished block of `weight` bytes."""
        if weight:
            fitting = int(weight * self.seconds / max(seconds, 1e-9))
            self._size = min(fitting, max(self._size, weight * _GROWTH))
