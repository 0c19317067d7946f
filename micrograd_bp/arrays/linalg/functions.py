"""`numpy.linalg`, with its own parameters, shapes and errors."""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from micrograd_bp.arrays.any_array import real, stacked
from micrograd_bp.arrays.linalg import determinants, spectra, systems
from micrograd_bp.arrays.whole.loops import as_whole, is_boolean, is_of_integers
from micrograd_bp.engine.conditions import require
from micrograd_bp.engine.op import Traced
from micrograd_bp.engine.refusals import refuse


@cache
def _result_type(numpys: Callable[..., Any]) -> Any:
    """NumPy's named tuples are not public."""
    return type(numpys(np.ones((1, 1))))


def matrices(a: Any, is_square: bool = True) -> Any:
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


def for_each(function: Callable[..., Any], *arrays: Any) -> Any:
    return stacked(lambda *xs: [function(*xs)], 2, *arrays)[0]


def solving(solver: Callable[..., Any], a: Any, b: Any) -> Any:
    a, b = matrices(a), real(b)
    columns = b[:, None] if np.ndim(b) == 1 else b
    if np.shape(columns)[-2:-1] != a.shape[-1:]:
        raise ValueError(f"cannot solve a system of shape {a.shape} for one of {np.shape(b)}")
    x = for_each(solver, a, columns) if columns.shape[-1] else columns
    return x[..., 0] if b.ndim == 1 else x


def _solve(a: Any, b: Any) -> Any:
    require(np.all(systems.pivots(a)[0] != 0), LinAlgError, "Singular matrix")
    return systems.solve(a, b)


def solve(a: Any, b: Any) -> Any:
    return solving(_solve, a, b)


def inv(a: Any) -> Any:
    return solve(a := matrices(a), np.eye(a.shape[-1]))


def det(a: Any) -> Any:
    return for_each(lambda a: determinants.det(a)[0], matrices(a))


def slogdet(a: Any) -> Any:
    def both(a: Any) -> list[Any]:
        diagonal, sign = systems.pivots(a)
        return [sign * np.prod(np.sign(diagonal)) + 0.0, *determinants.log_abs_det(a)]

    return _result_type(np.linalg.slogdet)(*stacked(both, 2, matrices(a)))


def cholesky(a: Any, upper: bool = False) -> Any:
    def one(a: Any) -> Any:
        factor, exists = systems.cholesky(a.T if upper else a)
        require(exists, LinAlgError, "Matrix is not positive definite")
        return factor.T if upper else factor

    return for_each(one, matrices(a))


def eigh(a: Any, UPLO: Any = "L") -> Any:
    np.linalg.eigvalsh([[1.0]], UPLO)  # for NumPy's error
    one = partial(spectra.eigh, triangle=UPLO.upper())
    return _result_type(np.linalg.eigh)(*stacked(one, 2, matrices(a)))


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    one = partial(spectra.svd, is_full=bool(full_matrices and compute_uv))
    a = matrices(a, is_square=False)
    if not compute_uv:
        return for_each(lambda a: one(a)[1], a)
    return _result_type(np.linalg.svd)(*stacked(one, 2, a))


def pinv(a: Any, rcond: float | None = None, rtol: float | None = 1e-15) -> Any:
    a, cutoff = matrices(a, is_square=False), rtol if rcond is None else rcond
    cutoff = max(a.shape[-2:]) * spectra.EPSILON if cutoff is None else cutoff
    if np.ndim(cutoff):
        refuse("np.linalg.pinv of Values takes one cutoff for all the matrices")
    return for_each(lambda a: spectra.pinv(a, cutoff)[0], a)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    a, b = matrices(a, is_square=False), real(b)
    if a.ndim > 2 or np.ndim(b) not in (1, 2) or len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    (m, n), cutoff = a.shape, max(a.shape) * spectra.EPSILON if rcond is None else rcond
    inverse, rank = spectra.pinv(a, cutoff if 0 < cutoff < 1 else spectra.EPSILON / 2)
    x, has_residuals = inverse @ b, m > n and rank == n
    if isinstance(has_residuals, Traced):
        message = "at a deficient rank, np.linalg.lstsq's results change shape: use pinv(a) @ b"
        require(has_residuals, TypeError, message)
    elif not has_residuals:
        return x, np.empty(0), as_whole(rank), svd(a, compute_uv=False)
    residuals = np.sum(np.reshape(b - a @ x, (m, -1)) ** 2, axis=0)
    return x, residuals, as_whole(rank), svd(a, compute_uv=False)


def matrix_power(a: Any, n: int) -> Any:
    checked = inv(a) if operator.index(n) < 0 else matrices(a)
    a = a if n > 0 and (is_boolean(a) or is_of_integers(a)) else checked
    if abs(n) < 2:
        return a if n else np.broadcast_to(np.eye(a.shape[-1]), a.shape).copy()
    half = matrix_power(a, abs(n) // 2)
    return half @ half @ a if n % 2 else half @ half


NUMPY: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (solve, inv, det, slogdet, cholesky, eigh, svd, pinv, lstsq)},
    "matrix_power": matrix_power,
    "eigvalsh": lambda a, UPLO="L": eigh(a, UPLO)[0],
    "svdvals": lambda x: svd(x, compute_uv=False),
}
