"""Any text as the label of a Mermaid node."""

from __future__ import annotations

import re

_LONGEST = 600  # characters: by default Mermaid refuses a chart of over 50,000
# Mermaid acts on these even after it has decoded them: maths, icons, line breaks, its own marks.
_ACTIVE = re.compile(r"\$(?=\$)|:(?=fa-)|\\(?=n)|ﬂ(?=°)|¶(?=ß)")
# A line that holds `direction TB` anywhere is taken for that statement.
_UNSAFE = re.compile(r"[^\w .,()=+/\n-]|(?<=direction)\s")


def node_label(text: str) -> str:
    """The text in quotes, cut if it is very long.

    >>> print(node_label('a "b"'))
    "a #34;b#34;"
    """
    text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ..."
    text = _ACTIVE.sub("\\g<0>\N{WORD JOINER}", text)
    return '"' + _UNSAFE.sub(lambda sign: f"#{ord(sign[0])};", text).replace("\n", "<br>") + '"'
