"""Eigenvalues, singular values and the pseudo-inverse. The gradient of `x` is `dx`."""

from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from micrograd_bp.arrays.any_array import data, guarded
from micrograd_bp.arrays.linalg import lapack
from micrograd_bp.arrays.linalg.blocks import Factorisation
from micrograd_bp.arrays.linalg.systems import read_from_below
from micrograd_bp.engine.conditions import Guard, require
from micrograd_bp.engine.op import Scalar

EPSILON = 2.0**-52
_REPEATED = (
    "{}vectors have no derivative at repeated values, and the second derivative of the values "
    "needs it: break the tie, or use solve, slogdet or cholesky"
)


def _are_tied(values: Any) -> Any:
    """For each pair, as far as rounding can tell."""
    w = data(values)
    return abs(w - w[:, None]) <= 8 * len(w) * EPSILON * np.max(abs(w))


def _is_single(values: Any) -> Any:
    return np.sum(_are_tied(values), axis=0) <= 1


def _over_gaps(x: Any, values: Any, power: int = 1) -> Any:
    """x[i, j] / (values[j]ᵖ − values[i]ᵖ). At a tie, a guard sees that x is not needed."""
    gaps = (values - values[:, None]) * (values + values[:, None] if power == 2 else 1.0)
    return x / np.where(_are_tied(values), np.inf, gaps)


def _shared(gradient: Any, values: Any) -> Any:
    """Equal values share their gradients equally, as in a sort."""
    w = data(values)
    ties = (abs(w - w[:, None]) <= 16 * EPSILON * abs(w)) | np.eye(len(w), dtype=bool)
    return np.sum(np.where(ties, gradient, 0.0), axis=1) / np.sum(ties, axis=1)


def eigh(a: Any, triangle: str) -> tuple[Any, Any]:
    def forward(a: Any) -> list[Any]:
        *results, has_converged = lapack.eigh(a, triangle)
        require(has_converged, LinAlgError, "Eigenvalues did not converge")
        return results

    def guard(w: Any, v: Any) -> Any:
        return guarded(v, _is_single(w), Guard(_REPEATED.format("eigen")))

    def pull(_: Any, w: Any, v: Any, dw: Any, dv: Any) -> list[Any]:
        v = guard(w, v)
        da = read_from_below(v @ (np.diag(_shared(dw, w)) + _over_gaps(v.T @ dv, w)) @ v.T)
        return [da if triangle == "L" else da.T]

    w, v = Factorisation("eigh", forward, pull)(a)
    return w, guard(w, v)


def _svd(is_full: bool, a: Any) -> list[Any]:
    is_finite = np.isfinite(a)  # or LAPACK may never return
    *results, has_converged = lapack.svd(np.where(is_finite, a, 0.0), is_full)
    require(np.all(is_finite) & has_converged, LinAlgError, "SVD did not converge")
    return results


def _padded(s: Any, length: int) -> Any:
    return np.concatenate([s, np.zeros(length - len(s))]) if length > len(s) else s


def _guard_side(x: Any, s: Any, has_sign: bool = False) -> Any:
    """Directions beyond the smaller side have the value 0."""
    zeros = min(len(x) - len(s) + has_sign, 2)
    is_single = _is_single(_padded(s, len(s) + zeros))
    own = is_single[np.minimum(np.arange(x.shape[1]), len(is_single) - 1)]
    return guarded(x, own, Guard(_REPEATED.format("singular ")))


def _guard_sides(u: Any, s: Any, v: Any) -> tuple[Any, Any]:
    """In a square matrix, a vector of u also changes its sign where its value passes 0."""
    return _guard_side(u, s, has_sign=len(u) == len(v)), _guard_side(v, s)


def _pull_svd(_: Any, u: Any, s: Any, v: Any, du: Any, ds: Any, dv: Any) -> list[Any]:
    (u, v), k = _guard_sides(u, s, v), len(s)
    inverses = 1.0 / np.where(data(s) > 0, s, np.inf)

    def side(x: Any, dx: Any) -> Any:
        """What the turning of x's columns adds, to be multiplied by the other side."""
        inner = x.T @ dx
        turning = x @ _over_gaps(inner - inner.T, _padded(s, len(inner)), 2)[:, :k] * s
        return turning + (dx - x @ inner) * inverses if len(x) > len(inner) else turning

    stretching = u[:, :k] * np.where(data(s) > 0, _shared(ds, s), 0.0)
    return [(stretching + side(u, du)) @ v[:, :k].T + u[:, :k] @ side(v, dv).T]


def svd(a: Any, is_full: bool) -> tuple[Any, Any, Any]:
    u, s, v = Factorisation("svd", partial(_svd, is_full), _pull_svd)(a)
    u, v = _guard_sides(u, s, v)
    return u, s, v.T


def _pull_pinv(a: Any, p: Any, dp: Any) -> list[Any]:
    """Golub and Pereyra's, in an order that makes no square of the longer side."""
    y, z = dp.T @ (p @ p.T), p.T @ (p @ dp.T)
    return [y - a @ (p @ y) + z - z @ (p @ a) - p.T @ (dp @ p.T)]


def pinv(a: Any, cutoff: float) -> tuple[Any, Scalar]:
    """And the rank."""
    if a.shape[0] < a.shape[1]:
        p, rank = pinv(a.T, cutoff)
        return p.T, rank

    def forward(a: Any) -> list[Any]:
        u, s, v = _svd(False, a)
        return [(v / np.where(s > cutoff * s[0], s, np.inf)) @ u.T]

    s = _svd(False, data(a))[1]
    is_kept = s > cutoff * s[0]
    is_exact = np.all(is_kept | (s <= 8 * len(a) * EPSILON * s[0]))
    message = "the derivative of a pseudo-inverse that cuts off more than rounding is not known"
    p = Factorisation("pinv", forward, _pull_pinv)(a)[0]
    return guarded(p, is_exact, Guard(message)), np.sum(is_kept)
