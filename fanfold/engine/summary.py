"""A run's stats as HTML, for notebooks and for the report. It runs no script."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fanfold.engine.errors import redact

if TYPE_CHECKING:
    from fanfold.engine.stats import Stats

# The module `html` takes as long to import as a whole report takes to make.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;"})
# Text takes its host's colour, and the others suit both light and dark.
STYLE = """<style>
.fanfold{--line:#8884;--soft:#8881;--blue:#3d7fd6;--amber:#d07a12;line-height:1.45}
.fanfold,.fanfold *{box-sizing:border-box;overflow-wrap:anywhere}
.fanfold h2{font-size:1.05em;margin:1.6em 0 .5em}
.fanfold .totals{display:flex;flex-wrap:wrap;gap:.5em}
.fanfold .totals div{flex:1 1 auto;padding:.5em .9em;border-radius:6px;background:var(--soft)}
.fanfold .totals b{display:block;font-size:1.45em}
.fanfold table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}
.fanfold th,.fanfold td{padding:.3em .6em .3em 0;text-align:left;vertical-align:baseline;
border-bottom:1px solid var(--line)}
.fanfold th{white-space:nowrap;font-size:.87em}
.fanfold .n{text-align:right;white-space:nowrap}
.fanfold .bar{width:25%}
.fanfold .bar i{display:block;height:.65em;min-width:1px;border-radius:2px;background:var(--blue)}
</style>"""


class Markup(str):
    """Text that is HTML already."""


def text(value: object) -> str:
    """Anything as HTML."""
    return value if isinstance(value, Markup) else redact(str(value)).translate(_ESCAPES)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table. An int is a count, a float is seconds, and a pair is a bar for a part of a whole."""

    def cell(value: object) -> str:
        if isinstance(value, tuple):
            return f'<td class=bar><i style="width:{value[0] / (value[1] or 1):.0%}"></i>'
        if isinstance(value, int | float):
            return f"<td class=n>{value:{',' if isinstance(value, int) else ',.2f'}}"
        return f"<td>{text(value)}"

    if not (rows := list(rows)):
        return "<p>None.</p>"
    kinds = (" class=n" * isinstance(value, int | float) for value in rows[0])
    head = "".join(f"<th{kind}>{name}" for name, kind in zip(heads, kinds, strict=True))
    return f"<table><tr>{head}{''.join('<tr>' + ''.join(map(cell, row)) for row in rows)}</table>"


def totals(stats: Stats) -> str:
    """The run's counts, and the style of all these parts."""
    counts = {name: f"{getattr(stats, name):,}" for name in ("read", "loaded", "dropped", "failed")}
    counts["seconds"] = f"{stats.seconds:,.2f}"
    tiles = "".join(f"<div><b>{count}</b>{name}</div>" for name, count in counts.items())
    return f"{STYLE}<div class=totals>{tiles}</div>"


def times(stats: Stats) -> str:
    """Time by step and by worker, and the bottleneck."""
    most = max((step.seconds for step in stats.steps), default=0)
    steps = ((s.name, s.seconds, (s.seconds, most)) for s in stats.steps)
    html = "<h2>Time by step</h2>"
    html += f"<p>Bottleneck: <b>{text(stats.bottleneck)}</b></p>" * bool(stats.bottleneck)
    html += table(("Step", "Seconds", ""), steps)
    workers = [
        (str(w.index), w.rows, w.busy, w.waiting, (w.busy, w.busy + w.waiting))
        for w in stats.workers
    ]
    heads = ("Worker", "Rows", "Busy, s", "Waiting, s", "")
    return html + f"<h2>Workers</h2>{table(heads, workers)}" * bool(workers)


def summary(stats: Stats) -> str:
    """All that the stats alone can show."""
    rejected = ((s.name, *item) for s in stats.steps for item in s.rejections.items())
    rejections = table(("Step", "Category", "Rows"), rejected)
    notes = "".join(f"<p>Note: {text(note)}</p>" for note in stats.notes)
    return (
        f"<div class=fanfold><h2>{text(stats.source)}</h2>{totals(stats)}{times(stats)}"
        f"<h2>Rejections</h2>{rejections}{notes}</div>"
    )
