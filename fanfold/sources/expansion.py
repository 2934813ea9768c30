"""How far an archive or a workbook may expand."""

from fanfold.engine.errors import SourceError

_ALWAYS, _RATIO = 256 << 20, 200


def most_bytes(packed: int) -> int:
    """The default limit for a file of this size."""
    return max(_ALWAYS, _RATIO * packed)


def check_expansion(name: str, size: int, limit: int, remedy: str) -> None:
    """Refuse a file that holds more than the limit."""
    if size > limit:
        raise SourceError(
            f"{name} expands to at least {size:,} bytes, past the limit of {limit:,}. {remedy}"
        )
