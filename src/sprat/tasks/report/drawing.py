"""Figures as inline SVG and PNG, so that a report needs no other file and no script."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from PIL import Image

from sprat.arrays import Array

COLOURS = "#1769aa", "#d9541e", "#2a8c4a", "#8e4bb5", "#b08a00", "#00939c", "#c2377c", "#6b7280"
_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _MARGIN = 420, 230, 56, 38, 12
_MOST_POINTS = 1500


def as_text(value: object) -> str:
    """For HTML."""
    return escape(str(value))


def _fractions(values: Array, low: float, high: float) -> Array:
    return np.asarray((values - low) / (high - low) if high > low else np.full(values.shape, 0.5))


def _line(x: Array, y: Array, number: int) -> str:
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
    dot = f'<circle cx="{x[0]:.1f}" cy="{y[0]:.1f}" r="3" fill="{_colour(number)}"/>' if len(x) == 1 else ""
    return f'<polyline points="{points}" stroke="{_colour(number)}"/>{dot}'


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _ticks(low: float, high: float, least_step: float = 0) -> Array:
    """Round numbers that span a range."""
    rough = max((high - low) / 5 or abs(high) / 10 or 1, least_step)
    power = 10 ** np.floor(np.log10(rough))
    step = power * next(factor for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = np.floor(low / step)
    return np.asarray(np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step + 0.0)


class _Axes:
    def __init__(self, x_ticks: Array, y_ticks: Array) -> None:
        self.x_ticks, self.y_ticks = x_ticks, y_ticks

    def x(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.x_ticks[[0, -1]], [_LEFT, _WIDTH - 2 * _MARGIN]))

    def y(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.y_ticks[[0, -1]], [_HEIGHT - _BOTTOM, _MARGIN]))

    def svg(self, marks: str, x_title: str, title: str) -> str:
        frame = [
            f'<path d="M{_LEFT} {y:.1f}H{_WIDTH - 2 * _MARGIN}" class="grid"/>'
            f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{tick:g}</text>'
            for tick, y in zip(self.y_ticks, self.y(self.y_ticks), strict=True)
        ]
        labels = [(x, 16, f"{tick:g}") for tick, x in zip(self.x_ticks, self.x(self.x_ticks), strict=True)]
        frame += [
            f'<text x="{x:.1f}" y="{_HEIGHT - _BOTTOM + down}" text-anchor="middle">{text}</text>'
            for x, down, text in (*labels, ((_LEFT + _WIDTH) / 2 - _MARGIN, 33, x_title))
        ]
        box = f'viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        return f'<svg {box} role="img" aria-label="{escape(title)}">{"".join(frame)}{marks}</svg>'


def legend(names: Sequence[str]) -> str:
    items = (f'<span><i style="background:{_colour(k)}"></i>{escape(n)}</span>' for k, n in enumerate(names))
    return f'<p class="legend">{"".join(items)}</p>'


def curves(title: str, series: Mapping[str, Sequence[float]]) -> str:
    """One value an epoch."""
    shown = {name: np.array(values) for name, values in series.items() if values}
    every = np.concatenate(list(shown.values()))
    epochs = np.arange(1, max(map(len, shown.values())) + 1)
    axes = _Axes(_ticks(0, len(epochs), 1), _ticks(every.min(), every.max()))
    lines = "".join(_line(axes.x(epochs), axes.y(values), k) for k, values in enumerate(shown.values()))
    return f"<figure><h3>{title}</h3>{axes.svg(lines, 'epoch', title)}{legend(list(shown))}</figure>"


def shares_above(title: str, x_title: str, series: Mapping[str, Array]) -> str:
    shown = {name: values for name, values in series.items() if len(values)}
    percent = np.linspace(100, 0, 401)
    every = np.concatenate([[0], *shown.values()])
    axes = _Axes(_ticks(every.min(), every.max()), _ticks(0, 100))
    lines = [
        _line(axes.x(np.percentile(own, 100 - percent)), axes.y(percent), k)
        for k, own in enumerate(shown.values())
    ]
    lines.append(_line(axes.x(np.zeros(2)), axes.y(np.array([0, 100])), -1))
    return f"<figure><h3>{title}</h3>{axes.svg(''.join(lines), x_title, title)}{legend(list(shown))}</figure>"


def scatter(true: Array, predicted: Array) -> str:
    true, predicted = (values.ravel()[:: values.size // _MOST_POINTS + 1] for values in (true, predicted))
    ticks = _ticks(float(min(true.min(), predicted.min())), float(max(true.max(), predicted.max())))
    axes = _Axes(ticks, ticks)
    dots = "".join(
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2" fill="{COLOURS[0]}" opacity=".4"/>'
        for x, y in zip(axes.x(true), axes.y(predicted), strict=True)
    )
    svg = axes.svg(dots + _line(axes.x(ticks), axes.y(ticks), -1), "true", "Predicted against true values")
    return f"<figure>{svg}</figure>"


def signal(window: Array) -> str:
    """The first channels of standardised `(time, channels)`, in a range of at least four deviations."""
    window = window[:: len(window) // 512 + 1, : len(COLOURS)]
    x = _fractions(np.arange(len(window)), 0, len(window) - 1) * 240
    y = 98 - _fractions(window, min(window.min(), -2), max(window.max(), 2)) * 96
    lines = "".join(_line(x, channel, k) for k, channel in enumerate(y.T))
    return f'<svg viewBox="0 0 240 100" class="signal" role="img" aria-label="The signal">{lines}</svg>'


def picture(pixels: Array, kind: str = "image") -> str:
    """`(height, width)` or with channels. Values outside [0, 1] stretch the scale."""
    pixels = np.atleast_3d(pixels).astype(np.float32)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    levels = 255 * _fractions(pixels, min(pixels.min(), 0), max(pixels.max(), 1))
    file = io.BytesIO()
    Image.fromarray(levels.round().astype(np.uint8)).save(file, "png")
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="The {kind}" class="{kind}" src="data:image/png;base64,{data}">'
