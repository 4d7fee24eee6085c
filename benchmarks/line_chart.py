"""Line charts side by side, with one legend, as SVG."""

import math

import numpy as np

_COLOURS = ["#777", "#D55E00", "#E69F00", "#0072B2", "#56B4E9", "#009E73", "#CC79A7", "#222"]
_DASHES = ["2 3", "none", "7 4"]
_PANEL, _LEFT, _RIGHT, _TOP, _BOTTOM = 400, 56, 365, 36, 316


def line_charts(
    panels: dict[str, dict[str, np.ndarray]], ticks: dict[int, str], x_name: str, y_name: str
) -> str:
    """Each panel holds the same named lines, with one value for each of the `ticks`."""
    width = _PANEL * len(panels) + 160
    parts = [f'<rect width="{width}" height="370" fill="white"/>']
    for number, (title, lines) in enumerate(panels.items()):
        drawn = "\n".join(_panel(title, lines, ticks, x_name, y_name))
        parts.append(f'<g transform="translate({number * _PANEL})">\n{drawn}\n</g>')
    for number, name in enumerate(lines):
        x, y = _PANEL * len(panels), _TOP + 10 + 24 * number
        parts += [_line([(x, y), (x + 30, y)], number), _text(x + 38, y + 4, name, "start")]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} 370" role="img" '
        f'aria-label="{y_name} against {x_name}" font-family="sans-serif" font-size="13">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _panel(
    title: str, lines: dict[str, np.ndarray], ticks: dict[int, str], x_name: str, y_name: str
) -> list[str]:
    values = np.array(list(lines.values()))
    shown = values[:, 1:]  # a start far below the rest would squeeze the lines together
    step = next(step for step in (1, 2, 5, 10, 20) if np.ptp(shown) <= 7 * step)
    low, high = step * math.floor(shown.min() / step), step * math.ceil(values.max() / step)
    xs = np.interp(list(ticks), (min(ticks), max(ticks)), (_LEFT, _RIGHT))
    middle = (_LEFT + _RIGHT) / 2
    parts = [_text(middle, _TOP - 14, title), _text(middle, _BOTTOM + 42, x_name)]
    parts.append(f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 18, y_name)}</g>')
    parts += [_text(x, _BOTTOM + 20, name) for x, name in zip(xs, ticks.values(), strict=True)]
    for value in range(low, high + 1, step):
        y = np.interp(value, (low, high), (_BOTTOM, _TOP))
        parts.append(f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#E3E3E3"/>')
        parts.append(_text(_LEFT - 8, y + 4, value, "end"))
    heights = _BOTTOM - (values - low) / (high - low) * (_BOTTOM - _TOP)
    drawn = [_line(list(zip(xs, ys, strict=True)), n) for n, ys in enumerate(heights)]
    return [*parts, f'<svg width="{_PANEL}" height="{_BOTTOM}">', *drawn, "</svg>"]


def _line(points: list[tuple[float, float]], number: int) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline points="{path}" fill="none" stroke="{_COLOURS[number]}" stroke-width="2" '
        f'stroke-dasharray="{_DASHES[number % len(_DASHES)]}"/>'
    )


def _text(x: float, y: float, text: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="#222">{text}</text>'
