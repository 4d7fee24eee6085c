"""Draws a learning curve as Markdown, which is how Dagster's UI shows a picture."""

from __future__ import annotations

from base64 import b64encode
from typing import Any

_LINES = {"loss": "#2f5fd0", "validation_loss": "#e86a33", "validation_f1": "#12805c"}


def curve_markdown(epochs: list[dict[str, Any]]) -> str:
    known = {
        name: [(n, epoch[name]) for n, epoch in enumerate(epochs) if epoch.get(name) is not None]
        for name in _LINES
    }
    top = max([1, *(value for points in known.values() for _, value in points)])
    step = 400 / max(len(epochs) - 1, 1)
    shapes = [
        '<rect width="480" height="250" fill="#fff"/>',
        '<path d="M50 30V210H450" stroke="#aab4c4" fill="none"/>',
        f'<text x="18" y="34">{top:.1f}</text><text x="30" y="214">0</text>',
        f'<text x="50" y="230">epoch 1</text><text x="440" y="230">{len(epochs)}</text>',
    ]
    for place, (name, colour) in enumerate(_LINES.items()):
        points = [(50 + step * n, 210 - 180 * value / top) for n, value in known[name]]
        line = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
        shapes.append(f'<polyline points="{line}" stroke="{colour}" stroke-width="2" fill="none"/>')
        shapes += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{colour}"/>' for x, y in points]
        label = name.replace("_", " ")
        shapes.append(f'<text x="{70 + 130 * place}" y="18" fill="{colour}">{label}</text>')
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="480" height="250" '
        f'font-family="sans-serif" font-size="12">{"".join(shapes)}</svg>'
    )
    return f"![Learning curve](data:image/svg+xml;base64,{b64encode(svg.encode()).decode()})"
