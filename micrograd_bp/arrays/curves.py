"""Curves that are given by samples: their values in between, and their slopes."""

from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import data, has_ours, real
from micrograd_bp.arrays.ordering import taken
from micrograd_bp.engine.conditions import require
from micrograd_bp.engine.op import quietly


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    """At a knot, the slope is the one between its two that is nearest to 0."""
    x, xp, fp = real(x), real(xp), real(fp)
    np.interp(0.0, np.empty(np.shape(xp)), np.empty(np.shape(fp)))  # for NumPy's errors
    require(np.all(np.diff(data(xp)) >= 0), TypeError, "np.interp needs an increasing xp")
    after = np.searchsorted(data(xp), data(x), "right")
    knots = [np.minimum(np.maximum(after + k, 0), len(xp) - 1) for k in (-2, -1, 0)]
    xs, ys = ([taken(a, k) for k in knots] for a in (xp, fp))
    before, slope = (
        (ys[k + 1] - ys[k]) / np.where(xs[k + 1] == xs[k], 1.0, xs[k + 1] - xs[k]) for k in (0, 1)
    )
    least = np.where(before * slope > 0, np.where(abs(before) < abs(slope), before, slope), 0.0)
    is_left, is_right = x < xp[0], x > xp[-1]
    gap = np.where(is_left | is_right, 0.0, x - xs[1])
    y = ys[1] + np.where(x == xs[1], least, slope) * gap
    if has_ours([xp, fp]) or not np.isfinite([xp, fp]).all():  # NumPy's steps beside an infinity
        with quietly():
            y = np.where(y != y, ys[2] + slope * (x - xs[2]), y)
        y = np.where((y != y) & ((x == xs[1]) | ((ys[1] == ys[2]) & (x == x))), ys[1], y)
    y = np.where(is_left, fp[0] if left is None else left, y)
    return real(np.where(is_right, fp[-1] if right is None else right, y))


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, spacings = real(f), list(map(real, varargs))
    models = [np.arange(np.size(x)) if np.ndim(x) else 1 for x in spacings]
    np.gradient(np.zeros(np.shape(f)), *models, axis=axis, edge_order=edge_order)  # for its errors
    axes = range(f.ndim) if axis is None else np.ravel(axis).tolist()

    def along(axis: int, spacing: Any) -> Any:
        y, h = np.moveaxis(f, axis, -1), np.diff(spacing) if np.ndim(spacing) else spacing
        is_even = not np.ndim(h) or (not has_ours(h) and (h == h[0]).all())
        h = np.ones(y.shape[-1] - 1) * h
        slopes, spans = np.diff(y) / h, h[:-1] + h[1:]
        first, last, bends = slopes[..., :1], slopes[..., -1:], np.diff(slopes) / spans
        inner = (y[..., 2:] - y[..., :-2]) / spans if is_even else slopes[..., :-1] + bends * h[:-1]
        if edge_order == 2:
            first, last = first - bends[..., :1] * h[0], last + bends[..., -1:] * h[-1]
        return np.moveaxis(np.concatenate([first, inner, last], -1), -1, axis)

    first, *rest = map(along, axes, (spacings or [1.0]) * len(axes))
    return (first, *rest) if rest else first
