"""Means, spreads, norms and order statistics, whose NumPy versions go wrong on objects.

Each has the parameters of NumPy's function, as far as they are supported.
"""

import math
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import plain
from micrograd_bp.arrays.ufuncs import along
from micrograd_bp.arrays.value_array import as_array, known_numbers, wrap
from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import data_of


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
    """The tip of a cone has slope 0, where the root's own slope is infinite."""
    safe = np.where(total == 0, 1.0, total)
    return np.where(total == 0, 0.0, np.sqrt(safe) if degree == 2 else safe ** (1 / degree))


def std(a: Any, **options: Any) -> Any:
    return root(var(a, **options))


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(np.ndim(x))) if axis is None else tuple(np.atleast_1d(axis))
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        refuse(f"the matrix norm of order {ord!r} needs singular values, which Values lack")
    np.linalg.norm(np.ones(np.shape(x)), ord, axis)  # for NumPy's errors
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


def _sorted(xs: list[Scalar]) -> list[Scalar]:
    """NaNs last. Equal numbers share their gradients equally."""
    numbers, result = known_numbers(np.fromiter(xs, object, len(xs))).tolist(), []
    for _, group in groupby(np.argsort(numbers).tolist(), numbers.__getitem__):
        tied = [xs[i] for i in group]
        result += [ops.greatest(*tied) if len(tied) > 1 else tied[0]] * len(tied)
    return result


def sort(a: Any, axis: int | None = -1, kind: Any = None, stable: Any = None) -> Any:
    array = plain(a).flatten() if axis is None else plain(a).copy()
    rows = np.moveaxis(array, axis or 0, -1)
    for index in np.ndindex(rows.shape[:-1]):
        rows[index] = _sorted(rows[index].tolist())
    return wrap(array)


def partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Any:
    order = np.argpartition(known_numbers(a), kth, axis)
    return np.take_along_axis(a, order, axis)


def unique(ar: Any, **options: Any) -> Any:
    if options.get("axis") is not None:
        refuse("np.unique cannot take axis= on Values")
    found = np.unique(known_numbers(ar), **options)
    ordered = sort(ar, None)
    numbers, *rest = found if isinstance(found, tuple) else [found]
    picked = ordered[np.searchsorted(known_numbers(ordered), numbers)]
    return (picked, *rest) if rest else picked


def quantiles(scale: float, skips_nans: bool) -> Callable[..., Any]:
    def one(xs: list[Scalar], q: float, method: str) -> Scalar:
        known = [x for x in _sorted(xs) if not math.isnan(data_of(x))]
        if not known or (len(known) < len(xs) and not skips_nans):
            return math.nan
        position = float(np.quantile(np.arange(len(known)), q, method=method))  # type: ignore[call-overload]
        low, share = int(position), position % 1
        return known[low] * (1 - share) + known[low + 1] * share if share else known[low]

    def quantile(
        a: Any,
        q: Any = scale / 2,
        axis: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        levels = np.asarray(q, float) / scale
        results = [
            along(lambda xs, q=q: one(xs, q, method), plain(a), axis, keepdims)  # type: ignore[misc]
            for q in levels.flat
        ]
        return as_array(np.stack(results).reshape(levels.shape + results[0].shape))

    return quantile
