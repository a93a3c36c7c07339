"""How a Result shows itself in a notebook."""

from __future__ import annotations

import html
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

_LEFT, _TOP, _WIDTH, _HEIGHT = 45, 10, 430, 220
_LOWEST = -0.2
_COLOURS = ("#1f77b4", "#d95f02", "#1b9e77", "#7570b3", "#e7298a", "#a6761d")


def _y(correlation: float) -> float:
    return _TOP + _HEIGHT * (1 - max(correlation, _LOWEST)) / (1 - _LOWEST)


def _label(x: float, y: float, text: str, anchor: str, colour: str = "currentColor") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{html.escape(text)}</text>'


def fsc_chart(curves: Mapping[str, NDArray[np.float64]], limit_per_angstrom: float) -> str:
    """Inline SVG of curves that run from shell 0 to that frequency, by their names."""
    right, bottom = _LEFT + _WIDTH, _TOP + _HEIGHT
    parts = [
        f'<path d="M{_LEFT} {_TOP}V{bottom}H{right}" fill="none" stroke="currentColor"/>',
        f'<path d="M{_LEFT} {_y(0.143):.0f}H{right}" stroke="gray" stroke-dasharray="4"/>',
        _label(_LEFT + _WIDTH / 2, bottom + 34, "FSC against resolution (Å)", "middle"),
    ]
    parts += [_label(_LEFT - 6, _y(level) + 4, f"{level:g}", "end") for level in (0, 0.143, 0.5, 1)]
    for share in np.linspace(0.2, 1, 5):
        parts.append(_label(_LEFT + share * _WIDTH, bottom + 16, f"{1 / (share * limit_per_angstrom):.1f}", "middle"))
    for number, (name, curve) in enumerate(curves.items()):
        colour = _COLOURS[number % len(_COLOURS)]
        along = np.linspace(_LEFT, right, len(curve))
        points = " ".join(f"{x:.1f},{_y(value):.1f}" for x, value in zip(along[1:], curve[1:], strict=True))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_label(right + 10, _TOP + 14 + 16 * number, name, "start", colour))
    size = f'width="{right + 200}" height="{max(bottom + 42, _TOP + 16 * len(curves) + 8)}"'
    return f'<svg {size} font-size="12" role="img" aria-label="Fourier shell correlation">{"".join(parts)}</svg>'
