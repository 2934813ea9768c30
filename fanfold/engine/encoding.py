"""JSON for values that may hold lone surrogates, which UTF-8 has no bytes for."""

from __future__ import annotations

from typing import Any

import msgspec

from fanfold.engine.errors import printable


def to_json(value: Any, encoder: msgspec.json.Encoder) -> bytes:
    r"""As `encoder.encode(value)`. Half of a surrogate pair in a string becomes its escape.

    >>> to_json({"cut": "a\ud83d"}, msgspec.json.Encoder())
    b'{"cut":"a\\ud83d"}'
    """
    try:
        return encoder.encode(value)
    except UnicodeEncodeError:
        return encoder.encode(_escaped(msgspec.to_builtins(value, enc_hook=encoder.enc_hook)))


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escaped, value))
    if isinstance(value, str):
        import json

        return msgspec.Raw(printable(json.dumps(value, ensure_ascii=False)))
    return value
