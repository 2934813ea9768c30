"""Pickled messages over a socket between the parent and a worker process."""

from __future__ import annotations

import socket
import struct
import threading
from collections.abc import Sequence
from typing import Any

_SMALL = 1 << 16


class Channel:
    """Sends and receives the parts that `shipping.dumps` makes."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
        self.socket = connection
        self._lock = threading.RLock()

    def send(self, parts: Sequence[Any]) -> None:
        """Send one message. Any thread may call this."""
        sizes = [len(part) for part in parts]
        pieces = [struct.pack(f"=I{len(parts)}Q", len(parts), *sizes), *parts]
        with self._lock:
            for piece in [b"".join(pieces)] if sum(sizes) < _SMALL else pieces:
                self.socket.sendall(piece)

    def receive(self) -> list[bytes]:
        """Wait for one message. Raises EOFError when the other end has gone."""
        (count,) = struct.unpack("=I", self._read(4))
        return [self._read(size) for size in struct.unpack(f"={count}Q", self._read(8 * count))]

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:
            pieces.append(self.socket.recv(size, socket.MSG_WAITALL))
            if not pieces[-1]:
                raise EOFError
            size -= len(pieces[-1])
        return b"".join(pieces)
