"""The functions of `scipy.special` that are not ufuncs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import data, has_ours, real
from micrograd_bp.engine import special
from micrograd_bp.engine.conditions import require
from micrograd_bp.engine.refusals import refuse


def _below_peak(a: Any, axis: Any) -> tuple[Any, Any]:
    """The shift cancels, so it needs no gradient."""
    peak = np.max(data(a), axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return a - peak, peak


def _log_of_sum(shifted: Any, axis: Any) -> Any:
    """The largest term is 1. It is kept apart, so that it does not swallow the others' digits."""
    is_top = (shifted == 0) * 1.0
    rest, tops = (np.sum(x, axis, keepdims=True) for x in (np.exp(shifted) - is_top, is_top))
    less_one = rest + (tops - 1.0)
    is_empty = less_one == -1  # then no gradient goes back, where it would be 0 / 0
    return np.where(is_empty, -math.inf, np.log1p(np.where(is_empty, 0.0, less_one)))


def _logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = np.atleast_1d(real(a))
    if b is None and not return_sign:
        shifted, peak = _below_peak(a, axis)
        results = [_log_of_sum(shifted, axis) + peak]
    else:
        b = real(1.0 if b is None else b)
        peak = _below_peak(np.where(b == 0, -math.inf, a), axis)[1]
        is_void = (b == 0) & ~(a - peak < 700)  # no weight makes up for that
        total = np.sum(b * np.exp(np.where(is_void, 0.0, a - peak)), axis, keepdims=True)
        size = np.where(total == 0, 1.0, abs(total) if return_sign else total)
        results = [np.where(total == 0, -math.inf, np.log(size) + peak), np.sign(total)]
    value, *sign = (x if keepdims else real(np.squeeze(x, axis)) for x in results)
    return (value, *sign) if return_sign else value


def _softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(_below_peak(real(x), axis)[0])
    return terms / np.sum(terms, axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    shifted, _ = _below_peak(real(x), axis)
    return shifted - _log_of_sum(shifted, axis)


def _polygamma(n: Any, x: Any) -> Any:
    if has_ours(n):
        refuse("the order of polygamma must be a plain number")
    order, x = np.where(np.equal(n, 0), 1.0, n), real(x)
    factor = (-1.0) ** (order + 1) * special.ufunc("gamma")(order + 1)
    higher = factor * special.ufunc("_zeta")(order + 1, x)
    return higher if np.all(n) else np.where(np.equal(n, 0), special.ufunc("psi")(x), higher)


def _multigammaln(a: Any, d: int) -> Any:
    require(np.all(real(a) > (d - 1) / 2), ValueError, "a must be greater than (d - 1) / 2")
    terms = (special.ufunc("gammaln")(real(a) - k / 2) for k in range(d))
    return sum(terms, d * (d - 1) / 4 * math.log(math.pi))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "polygamma": _polygamma,
    "multigammaln": _multigammaln,
}
