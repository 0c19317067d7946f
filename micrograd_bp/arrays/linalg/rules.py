"""Each factorisation of a single matrix, and its derivative. The gradient of `x` is `dx`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from micrograd_bp.arrays.any_array import data, either, has_values
from micrograd_bp.arrays.linalg import lapack, unrolled
from micrograd_bp.arrays.linalg.blocks import Factorisation
from micrograd_bp.engine import Op
from micrograd_bp.engine.conditions import Guard, require
from micrograd_bp.engine.op import Scalar

EPSILON = 2.0**-52
_REPEATED = (
    "{} vectors have no derivative at repeated values, and the second derivative of the values "
    "needs it: break the tie, or use solve, slogdet or cholesky"
)


def _lower(x: Any, diagonal: float = 1.0) -> Any:
    i, j = np.ogrid[: len(x), : len(x)]
    return np.where(i > j, x, np.where(i == j, diagonal * x, 0.0)) if diagonal != 1 else np.tril(x)


def _read_from_below(symmetric_gradient: Any) -> Any:
    """An entry below the diagonal stands for its mirror image too."""
    return _lower(symmetric_gradient + symmetric_gradient.T, 0.5)


def _guarded(x: Any, holds: Any, message: str) -> Any:
    if not has_values(x) or (type(holds) in (np.ndarray, np.bool_) and holds.all()):
        return x
    return Op.over_arrays(Guard(message), x, holds)


def pivots(a: Any) -> tuple[Any, Scalar]:
    """The diagonal of the upper factor of LU, and the sign of its swaps. They have no gradient."""
    if unrolled.suits(a):
        upper, _, sign = unrolled.eliminated(data(a))
        return np.diagonal(upper), sign
    factors, swaps = lapack.lu(data(a))
    return np.diagonal(factors), 1.0 - 2.0 * (np.sum(swaps != np.arange(1.0, len(a) + 1)) % 2)


def _solver(name: str, routine: Any, is_transposed: bool, part: Callable[[Any], Any]) -> Any:
    def pull(a: Any, _: Any, x: Any, dx: Any) -> tuple[Any, Any]:
        db = _solver(name, routine, not is_transposed, part)(a, dx)[0]
        return part(-x @ db.T if is_transposed else -db @ x.T), db

    return Factorisation(name, lambda a, b: [routine(a, b, is_transposed)], pull)


def solve(a: Any, b: Any) -> Any:
    """A singular matrix gives infinities here."""
    if unrolled.suits(a):
        upper, rows, _ = unrolled.eliminated(a, b)
        return unrolled.solve_lower(upper.T, rows, True)
    return _solver("solve", lapack.solve, False, lambda x: x)(a, b)[0]


def solve_lower(a: Any, b: Any, is_transposed: bool = False) -> Any:
    if unrolled.suits(a):
        return unrolled.solve_lower(a, b, is_transposed)
    return _solver("solve_triangular", lapack.solve_lower, is_transposed, _lower)(a, b)[0]


def inverse(a: Any) -> Any:
    return solve(a, np.eye(len(a)))


def _pull_cholesky(_: Any, factor: Any, gradient: Any) -> list[Any]:
    middle = _lower(factor.T @ gradient, 0.5)
    return [_read_from_below(solve_lower(factor, solve_lower(factor, middle, True).T, True))]


def cholesky(a: Any) -> Any:
    factor, exists = (unrolled if unrolled.suits(a) else lapack).cholesky(
        a if unrolled.suits(a) else data(a)
    )
    require(exists, LinAlgError, "Matrix is not positive definite")
    if unrolled.suits(a):
        return factor
    return Factorisation("cholesky", lambda a: [_lower(lapack.cholesky(a)[0])], _pull_cholesky)(a)[
        0
    ]


log_abs_det = Factorisation(
    "slogdet",
    lambda a: [np.sum(np.log(abs(pivots(a)[0])))],
    lambda a, _, gradient: [gradient * inverse(a).T],
)
det = Factorisation(
    "det",
    lambda a: [np.prod((found := pivots(a))[0]) * found[1]],
    lambda a, value, gradient: [gradient * _adjugate(a, value).T],
)


def _small_adjugate(a: Any) -> Any:
    if len(a) == 3:
        return np.stack([np.cross(a[k - 2], a[k - 1]) for k in range(3)], axis=1)
    return np.trace(a) * np.eye(2) - a if len(a) == 2 else np.ones((1, 1))


def _adjugate(a: Any, determinant: Scalar) -> Any:
    if len(a) <= 3:
        return _small_adjugate(a)
    size = np.max(abs(data(a))) * np.max(abs(inverse(data(a))))
    return either(size < 1e7, lambda: determinant * inverse(a), lambda: _singular_adjugate(a))


def _singular_adjugate(a: Any) -> Any:
    """det·a⁻¹ would cancel. So the three weakest directions are split off, and need no division."""
    n, k = len(a), len(a) - 3
    u, s, v, _ = lapack.svd(np.where(np.isfinite(data(a)), data(a), 0.0), False)
    floor = np.maximum(EPSILON * s[0], 1e-100)
    b = u.T @ a @ v + np.diag(np.where((s < floor) & (np.arange(n) < k), 4 * floor, 0.0))
    strong = inverse(b[:k, :k])
    right, left = (
        v[:, k:] - v[:, :k] @ strong @ b[:k, k:],
        u[:, k:].T - b[k:, :k] @ strong @ u[:, :k].T,
    )
    weak = b[k:, k:] - b[k:, :k] @ strong @ b[:k, k:]
    parts = det(weak)[0] * (v[:, :k] @ strong @ u[:, :k].T) + right @ _small_adjugate(weak) @ left
    return np.sign(det(u @ v.T)[0]) * det(b[:k, :k])[0] * parts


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
        return _guarded(v, _is_single(w), _REPEATED.format("eigen").replace("n v", "nv"))

    def pull(_: Any, w: Any, v: Any, dw: Any, dv: Any) -> list[Any]:
        v = guard(w, v)
        da = _read_from_below(v @ (np.diag(_shared(dw, w)) + _over_gaps(v.T @ dv, w)) @ v.T)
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


def _guard_sides(u: Any, s: Any, v: Any) -> list[Any]:
    """Directions beyond the smaller side have the value 0. At 0, u·vᵀ can also change its sign."""
    lengths = len(u) + (len(u) == len(v)), len(v)
    singles = [
        _is_single(_padded(s, min(n, max(x.shape[1], len(s) + 1)))) for x, n in zip((u, v), lengths)
    ]
    more = [np.arange(x.shape[1]) < len(s) if len(x) > len(s) + 1 else True for x in (u, v)]
    return [
        _guarded(x, single[: x.shape[1]] & is_own, _REPEATED.format("singular"))
        for x, single, is_own in zip((u, v), singles, more)
    ]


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
    return _guarded(p, is_exact, message), np.sum(is_kept)
