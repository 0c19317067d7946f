"""Linear systems and Cholesky's factor, of a single matrix. The gradient of `x` is `dx`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import data
from micrograd_bp.arrays.linalg import lapack, unrolled
from micrograd_bp.arrays.linalg.blocks import Factorisation
from micrograd_bp.engine.op import Scalar


def _lower(x: Any, diagonal: float = 1.0) -> Any:
    return np.tril(x if diagonal == 1 else x * np.where(np.eye(len(x)), diagonal, 1.0))


def read_from_below(symmetric_gradient: Any) -> Any:
    """An entry below the diagonal stands for its mirror image too."""
    return _lower(symmetric_gradient + symmetric_gradient.T, 0.5)


def pivots(a: Any) -> tuple[Any, Scalar]:
    """The diagonal of the upper factor of LU, and the sign of its swaps. They have no gradient."""
    if unrolled.suits(a):
        return unrolled.pivots(data(a))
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
    return [read_from_below(solve_lower(factor, solve_lower(factor, middle, True).T, True))]


_cholesky = Factorisation("cholesky", lambda a: [_lower(lapack.cholesky(a)[0])], _pull_cholesky)


def cholesky(a: Any) -> tuple[Any, Scalar]:
    """The factor, and whether it exists."""
    if unrolled.suits(a):
        return unrolled.cholesky(a)
    return _cholesky(a)[0], lapack.cholesky(data(a))[1]
