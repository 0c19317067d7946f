"""`numpy.linalg` and `scipy.linalg`, with their own parameters, shapes and errors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.any_array import data, has_ours, real, stacked
from micrograd_bp.arrays.linalg import exponential, rules
from micrograd_bp.arrays.whole.loops import as_whole
from micrograd_bp.engine.conditions import require
from micrograd_bp.engine.op import Traced
from micrograd_bp.engine.refusals import refuse

_ONE = np.ones((1, 1))
_Slogdet, _Eigh, _Svd = (type(f(_ONE)) for f in (np.linalg.slogdet, np.linalg.eigh, np.linalg.svd))


def _matrices(a: Any, is_square: bool = True) -> Any:
    shape = np.shape(a := real(a))
    if len(shape) < 2:
        raise LinAlgError(
            f"{len(shape)}-dimensional array given. Array must be at least two-dimensional"
        )
    if is_square and shape[-1] != shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    if not all(shape[-2:]):
        refuse("a matrix of Values with no rows or columns cannot be factorised")
    return a


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    return stacked(lambda *xs: [function(*xs)], 2, *arrays)[0]


def _solving(solver: Callable[..., Any], a: Any, b: Any) -> Any:
    a, b = _matrices(a), real(b)
    columns = b[:, None] if np.ndim(b) == 1 else b
    if np.shape(columns)[-2:-1] != a.shape[-1:]:
        raise ValueError(f"cannot solve a system of shape {a.shape} for one of {np.shape(b)}")
    x = _each(solver, a, columns) if columns.shape[-1] else columns
    return x[..., 0] if b.ndim == 1 else x


def _solve(a: Any, b: Any) -> Any:
    require(np.all(rules.pivots(a)[0] != 0), LinAlgError, "Singular matrix")
    return rules.solve(a, b)


def solve(a: Any, b: Any) -> Any:
    return _solving(_solve, a, b)


def inv(a: Any) -> Any:
    return solve(a := _matrices(a), np.eye(a.shape[-1]))


def det(a: Any) -> Any:
    return _each(lambda a: rules.det(a)[0], _matrices(a))


def slogdet(a: Any) -> Any:
    def both(a: Any) -> list[Any]:
        diagonal, sign = rules.pivots(a)
        return [sign * np.prod(np.sign(diagonal)) + 0.0, *rules.log_abs_det(a)]

    return _Slogdet(*stacked(both, 2, _matrices(a)))


def cholesky(a: Any, upper: bool = False) -> Any:
    return _each(lambda a: rules.cholesky(a.T).T if upper else rules.cholesky(a), _matrices(a))


def eigh(a: Any, UPLO: Any = "L") -> Any:
    np.linalg.eigvalsh(_ONE, UPLO)  # for NumPy's error
    return _Eigh(*stacked(partial(rules.eigh, triangle=UPLO.upper()), 2, _matrices(a)))


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    one = partial(rules.svd, is_full=bool(full_matrices and compute_uv))
    a = _matrices(a, is_square=False)
    return _Svd(*stacked(one, 2, a)) if compute_uv else _each(lambda a: one(a)[1], a)


def pinv(a: Any, rcond: float | None = None, rtol: float | None = 1e-15) -> Any:
    a, cutoff = _matrices(a, is_square=False), rtol if rcond is None else rcond
    cutoff = max(a.shape[-2:]) * rules.EPSILON if cutoff is None else cutoff
    return _each(lambda a: rules.pinv(a, cutoff)[0], a)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    a, b = _matrices(a, is_square=False), real(b)
    if a.ndim > 2 or np.ndim(b) not in (1, 2) or len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    (m, n), cutoff = a.shape, max(a.shape) * rules.EPSILON if rcond is None else rcond
    inverse, rank = rules.pinv(a, rules.EPSILON / 2 if cutoff < 0 else cutoff)
    x, has_residuals = inverse @ b, m > n and rank == n
    if isinstance(has_residuals, Traced):
        message = "at a deficient rank, np.linalg.lstsq's results change shape: use pinv(a) @ b"
        require(has_residuals, TypeError, message)
    elif not has_residuals:
        return x, np.empty(0), as_whole(rank), svd(a, compute_uv=False)
    residuals = np.sum(np.reshape(b - a @ x, (m, -1)) ** 2, axis=0)
    return x, residuals, as_whole(rank), svd(a, compute_uv=False)


NUMPY: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (solve, inv, det, slogdet, cholesky, eigh, svd, pinv, lstsq)},
    "eigvalsh": lambda a, UPLO="L": eigh(a, UPLO)[0],
    "svdvals": lambda x: svd(x, compute_uv=False),
}


def _checked(check_finite: bool, *arrays: Any) -> list[Any]:
    """SciPy's own first step. Its results are column-major."""
    layouts.doubt()
    for x in (found := list(map(real, arrays))) if check_finite else ():
        require(np.all(np.isfinite(data(x))), ValueError, "array must not contain infs or NaNs")
    return found if check_finite else list(map(real, arrays))


def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    def one(a: Any, b: Any) -> Any:
        a = np.where(np.eye(len(a), dtype=bool), 1.0, a) if unit_diagonal else a
        require(np.all(np.diagonal(data(a)) != 0), LinAlgError, "singular matrix")
        return rules.solve_lower(a if lower else a.T, b, (trans in (0, "N")) != bool(lower))

    return _solving(one, *_checked(check_finite, a, b))


def _cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return cholesky(np.atleast_2d(*_checked(check_finite, a)), not lower)


def _cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    """SciPy leaves the other triangle as it was."""
    factor = _cholesky(a, lower, check_finite=check_finite)
    i, j = np.ogrid[: factor.shape[-1], : factor.shape[-1]]
    return np.where(i >= j if lower else i <= j, factor, real(a)), lower


def _cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    def one(c: Any, b: Any) -> Any:
        c = np.where(lower, c, c.T) if has_ours(lower) else c if lower else c.T
        return rules.solve_lower(c, rules.solve_lower(c, b), True)

    c, lower = c_and_lower
    return _solving(one, *_checked(check_finite, c, b))


def _solve_as_scipy(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None
) -> Any:
    a, b = _checked(check_finite, a, b)
    if assume_a in ("pos", "positive definite"):
        return _cho_solve((cholesky(a, not lower), lower), b, check_finite=False)
    if assume_a in ("sym", "symmetric"):
        is_read = np.tri(a.shape[-1], dtype=bool)
        return solve(np.where(is_read if lower else is_read.T, a, np.swapaxes(a, -1, -2)), b)
    if assume_a not in (None, "gen", "general"):
        refuse("scipy.linalg.solve on Values takes assume_a of 'gen', 'sym' or 'pos' only")
    return solve(a, b)


SCIPY: dict[str, Callable[..., Any]] = {
    "solve_triangular": _solve_triangular,
    "cho_factor": _cho_factor,
    "cho_solve": _cho_solve,
    "cholesky": _cholesky,
    "solve": _solve_as_scipy,
    "inv": lambda a, *, check_finite=True: inv(*_checked(check_finite, a)),
    "det": lambda a, *, check_finite=True: det(*_checked(check_finite, a)),
    "expm": lambda A: _each(exponential.expm, _matrices(np.atleast_2d(*_checked(False, A)))),
}
