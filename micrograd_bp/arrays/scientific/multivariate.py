"""The distributions of `scipy.stats` whose points are vectors. Each gives its log density."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from micrograd_bp.arrays.any_array import data, has_ours, real
from micrograd_bp.arrays.linalg import systems
from micrograd_bp.engine.conditions import require
from micrograd_bp.engine.special import from_scipy, gammaln, xlogy

_NEGLIGIBLE = 2.22e-10  # of the largest variance, as SciPy has it
_SINGULAR = "a multivariate normal of Values cannot be singular"


def multivariate_normal(
    mean: Any = None, cov: Any = 1, allow_singular: bool = False, seed: Any = None
) -> Callable[[Any], Any]:
    size = None if mean is None else np.size(mean := real(mean))
    if np.ndim(mean) > 1:
        raise ValueError(f"the mean must be a vector, got shape {np.shape(mean)}")
    n, whiten, log_det = (_factorised if has_ours(cov) else _by_scipy)(size, cov, allow_singular)

    def log_density(x: Any) -> Any:
        gaps = np.reshape(x, (-1, 1)) if n == 1 and np.ndim(x) < 2 else np.atleast_2d(x)
        gaps = gaps - (np.zeros(n) if mean is None else mean)
        squares = np.sum(whiten(np.reshape(gaps, (-1, n))) ** 2, axis=1).reshape(gaps.shape[:-1])
        return -0.5 * (squares + (log_det + n * math.log(math.tau)))

    return log_density


def _by_scipy(size: int | None, cov: Any, allow_singular: bool) -> tuple[int, Any, Any]:
    if not isinstance(cov, from_scipy("stats", "Covariance")):
        mean = None if size is None else np.zeros(size)
        cov = from_scipy("stats", "multivariate_normal")(mean, cov, allow_singular).cov_object
    require(cov.rank == cov.shape[-1], TypeError, _SINGULAR)
    whitening = cov.whiten(np.eye(cov.shape[-1]))
    return len(whitening), lambda rows: rows @ whitening, cov.log_pdet


def _factorised(size: int | None, cov: Any, allow_singular: bool) -> tuple[int, Any, Any]:
    cov = real(cov)
    n = size or (np.shape(cov) or (1,))[0]
    cov = cov * np.eye(n) if np.ndim(cov) < 2 else cov
    if cov.shape != (n, n):
        raise ValueError(f"a mean of {n} numbers does not fit a cov of shape {cov.shape}")
    least = _NEGLIGIBLE * np.max(abs(np.diagonal(data(cov))))
    is_positive = systems.cholesky(data(cov) + (least + 1e-300) * np.eye(n))[1]
    require(is_positive, ValueError, "cov must be symmetric positive semidefinite")
    if allow_singular:  # SciPy would then leave out the negligible directions
        is_regular = systems.cholesky(data(cov) - n * least * np.eye(n))[1]
        require(is_regular, TypeError, _SINGULAR)
    factor, exists = systems.cholesky(cov)
    root = np.diagonal(factor)
    is_regular = exists & ~(np.min(data(root)) ** 2 <= least)
    require(is_regular, LinAlgError, "cov must be symmetric positive definite")
    return n, lambda rows: systems.solve_lower(factor, rows.T).T, 2.0 * np.sum(np.log(root))


def dirichlet(alpha: Any, seed: Any = None) -> Callable[[Any], Any]:
    if np.ndim(alpha := real(alpha)) != 1:
        raise ValueError(f"alpha must be a vector, got shape {np.shape(alpha)}")
    require(np.all(alpha > 0), ValueError, "all of alpha must be greater than 0")

    def log_density(x: Any) -> Any:
        """The components of x are its first axis, and the last may be left out."""
        if np.ndim(x) not in (1, 2) or len(alpha) - len(x) not in (0, 1):
            raise ValueError(f"points of shape {np.shape(x)} do not fit {len(alpha)} components")
        if len(x) < len(alpha):
            x = np.concatenate([x, 1.0 - np.sum(x, axis=0, keepdims=True)])
        is_inside = (x.T > 0) | ((x.T == 0) & (alpha >= 1))
        is_simplex = np.all(is_inside) & np.all(abs(np.sum(data(x), axis=0) - 1.0) <= 1e-9)
        require(is_simplex, ValueError, "each point must lie on the simplex")
        return np.sum(xlogy(alpha - 1.0, x.T), -1) + gammaln(np.sum(alpha)) - np.sum(gammaln(alpha))

    return log_density
