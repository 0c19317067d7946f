"""Means, spreads and norms, whose NumPy versions go wrong on objects.

Each has the parameters of NumPy's function, as far as they are supported.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import data, real
from micrograd_bp.engine import Op, kinks


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True and axis is None:
        return np.size(a)
    return np.sum(np.broadcast_to(where, np.shape(a)), axis, keepdims=keepdims)


def mean(a: Any, axis: Any = None, keepdims: bool = False, where: Any = True) -> Any:
    return np.sum(a, axis, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Any:
    a = a if isinstance(a, np.ndarray) else np.multiply(a, 1.0)
    weights = np.ones(np.shape(a)) if weights is None else weights
    np.average(np.ones(np.shape(a)), axis, np.ones(np.shape(weights)))  # for NumPy's errors
    if np.shape(weights) != np.shape(a):  # they lie along the axes
        others = tuple(range(np.ndim(weights), a.ndim))
        weights = np.moveaxis(
            np.expand_dims(weights, others), range(np.ndim(weights)), np.ravel(axis)
        )
    total = _count(a, axis, keepdims, weights)
    result = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (result, total) if returned else result


def var(
    a: Any,
    axis: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: float = 0,
) -> Any:
    gaps = a - (np.mean(a, axis, keepdims=True, where=where) if mean is None else mean)
    freedom = np.maximum(_count(a, axis, keepdims, where) - (ddof or correction), 0)
    return np.sum(gaps * gaps, axis, keepdims=keepdims, where=where) / freedom


def root(total: Any, degree: float = 2) -> Any:
    if degree == 2:
        return real(Op.over_arrays(kinks.root, total))
    return np.where(total == 0, 0.0, np.where(total == 0, 1.0, total) ** (1 / degree))


def std(a: Any, **options: Any) -> Any:
    return root(var(a, **options))


def _singular_values(a: Any) -> Any:
    """What rounding leaves of 0 is a kink. A value that is small because its terms are is none."""
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    terms = np.sum(abs(data(u)) * (abs(data(a)) @ np.swapaxes(abs(data(vt)), -1, -2)), -2)
    return np.where(s > 2.0**-46 * terms, s, data(s))


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(np.ndim(x))) if axis is None else tuple(np.atleast_1d(axis))
    np.linalg.norm(np.ones([1] * np.ndim(x)), ord, axis)  # for NumPy's errors
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        s = _singular_values(np.moveaxis(x, axes, (-2, -1)))
        size = np.sum(s, -1) if ord == "nuc" else real(s[..., 0 if ord > 0 else -1])
        return np.expand_dims(size, axes) if keepdims else size
    if ord is None or ord in ("fro", "f", 2):
        return root(np.sum(x * x, axes, keepdims=keepdims))
    sizes, extreme = abs(x), np.max if ord > 0 else np.min
    if len(axes) == 2:
        sums = np.sum(sizes, axes[abs(ord) != 1], keepdims=True)
        return extreme(sums, axes, keepdims=keepdims)
    if abs(ord) == math.inf:
        return extreme(sizes, axes, keepdims=keepdims)
    total = np.sum(sizes != 0 if ord == 0 else sizes ** float(ord), axes, keepdims=keepdims)
    return total * 1.0 if ord in (0, 1) else root(total, ord) if ord > 0 else total ** (1 / ord)


def skipping_nans(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def skipping(a: Any, where: Any = True, **options: Any) -> Any:
        present = ~np.isnan(a) & where
        if reduce not in (np.max, np.min) or "initial" in options:
            return reduce(a, where=present, **options)
        best = reduce(np.where(present, a, -math.inf if reduce is np.max else math.inf), **options)
        return np.where(np.any(present, **options), best, math.nan)

    return skipping
