"""Results as a bar chart."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from fanfold.bench.results import Result

_LABELS, _BARS, _FIGURES, _LINE = 190, 400, 130, 22  # pixels
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.name { text-anchor: end } .title { font-weight: 600 }
.page { fill: #fff } .ours { fill: #0969da } .peer { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #57606a }
}"""


def svg(results: Sequence[Result]) -> str:
    """A bar of rows a second for each entrant. Each job has its own scale."""
    parts, y = [], 4
    for result in results:
        y += _LINE
        title = f"{result.name}, {result.rows:,} rows (longer is faster)"
        parts.append(f'<text class="title" x="10" y="{y}">{escape(title)}</text>')
        fastest = min(timing.seconds for timing in result.timings.values())
        for number, (name, timing) in enumerate(result.timings.items()):
            y += _LINE
            width = round(_BARS * fastest / timing.seconds)
            kind = "peer" if number else "ours"
            parts += [
                f'<text class="name" x="{_LABELS - 8}" y="{y}">{escape(name)}</text>',
                f'<rect class="{kind}" x="{_LABELS}" y="{y - 13}" width="{width}" height="17"/>',
                f'<text x="{_LABELS + width + 6}" y="{y}">'
                f"{result.rows / timing.seconds:,.0f} rows/s</text>",
            ]
        y += _LINE // 2
    size = f'width="{_LABELS + _BARS + _FIGURES}" height="{y + 4}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img"><style>{_STYLE}</style>'
    return "\n".join([head, f'<rect class="page" {size}/>', *parts, "</svg>", ""])
