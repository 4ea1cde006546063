"""Draws each model's speed as a bar."""

from __future__ import annotations

import html

_WIDTH = 660
_NAMES_WIDTH = 200
_BARS_WIDTH = 400
_ROW_HEIGHT = 20
_TITLE_HEIGHT = 28


def chart(bars: list[tuple[str, float]]) -> str:
    """An SVG file, from each model's name and its ratio to LiteRT."""
    left = _NAMES_WIDTH
    unit = _BARS_WIDTH / max(1.0, *(ratio for _, ratio in bars))
    height = _ROW_HEIGHT * (len(bars) + 2)
    style = 'font-family="sans-serif" font-size="12"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" {style}>',
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',
        f'<text x="{left}" y="16">Speed on one thread; the line is LiteRT</text>',
    ]
    for row, (name, ratio) in enumerate(sorted(bars, key=lambda bar: -bar[1])):
        top = _TITLE_HEIGHT + _ROW_HEIGHT * row
        baseline = top + 12
        parts.append(f'<text x="{left - 6}" y="{baseline}" text-anchor="end">{html.escape(name)}</text>')
        parts.append(f'<rect x="{left}" y="{top}" width="{ratio * unit:.0f}" height="15" fill="#5b9b3c"/>')
        parts.append(f'<text x="{left + max(ratio, 1) * unit + 5:.0f}" y="{baseline}">{ratio:.2f}</text>')
    parts.append(f'<path d="M{left + unit:.0f} 24V{height - 10}" stroke="black"/>')
    return "\n".join([*parts, "</svg>\n"])
