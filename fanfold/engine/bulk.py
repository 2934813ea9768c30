"""Large bytes that cross to another process without being copied into a pickle."""

from __future__ import annotations

import pickle
from typing import Any, SupportsIndex


class Bulk:
    """Wraps bytes, so that they travel beside the pickle that holds them."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        self.data = data if type(data) is bytes else bytes(data)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return Bulk, (pickle.PickleBuffer(self.data) if int(protocol) >= 5 else self.data,)
