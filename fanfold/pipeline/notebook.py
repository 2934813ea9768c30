"""Rows as a table for notebooks."""

from __future__ import annotations

from fanfold.engine.batch import Row

SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 10, 100, 200


def html_table(title: str, rows: list[Row], note: str = "") -> str:
    """Rows as a table. All text is escaped, and notebooks are told not to read `$` as maths."""
    from html import escape

    def cell(tag: str, value: object) -> str:
        text = str(value)
        text = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
        inner = "<i>None</i>" if value is None else escape(text)
        return f'<{tag} style="white-space: pre-wrap">{inner}</{tag}>'

    names = list(dict.fromkeys(key for row in rows for key in row))
    if len(names) > _SHOWN_COLUMNS:
        note += f" Only {_SHOWN_COLUMNS} of {len(names):,} columns are shown."
        del names[_SHOWN_COLUMNS:]
    head = "".join(cell("th", name) for name in names)
    body = "".join(f"<tr>{''.join(cell('td', row.get(n, '')) for n in names)}</tr>" for row in rows)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if rows else ""
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(title)}</code>{table}'
        f'<p style="white-space: pre-wrap">{escape(note.strip())}</p></div>'
    )
