"""Determinants. Their derivative is the adjugate, which a singular matrix has too."""

from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import data, either
from micrograd_bp.arrays.linalg import lapack
from micrograd_bp.arrays.linalg.blocks import Factorisation
from micrograd_bp.arrays.linalg.spectra import EPSILON
from micrograd_bp.arrays.linalg.systems import inverse, pivots
from micrograd_bp.engine.op import Scalar

log_abs_det = Factorisation(
    "slogdet",
    lambda a: [np.sum(np.log(abs(pivots(a)[0])))],
    lambda a, _, gradient: [gradient * inverse(a).T],
)
det = Factorisation("det", lambda a: [_det(*pivots(a))], lambda a, _, g: [g * _adjugate(a).T])


def _det(diagonal: Any, sign: Scalar) -> Scalar:
    if len(diagonal) <= 3:
        return sign * np.prod(diagonal) + 0.0
    return sign * np.prod(np.sign(diagonal)) * np.exp(np.sum(np.log(abs(diagonal)))) + 0.0


def _adjugate(a: Any) -> Any:
    if len(a) == 3:
        return np.stack([np.cross(a[k - 2], a[k - 1]) for k in range(3)], axis=1)
    if len(a) < 3:
        return a[::-1, ::-1].T * np.array([[1, -1], [-1, 1]]) if len(a) == 2 else np.ones((1, 1))
    rows = _exponents(data(a), 1)  # so that units alone do not make it look singular
    columns = _exponents(data(a) / 2.0**rows, 0)
    b = a / 2.0**rows / 2.0**columns
    is_regular = np.max(abs(inverse(data(b)))) < 1e7
    found = either(is_regular, lambda: det(b)[0] * inverse(b), lambda: _singular_adjugate(b))
    return found * 2.0 ** (np.sum(rows) + np.sum(columns) - rows.T - columns.T)


def _exponents(a: Any, axis: int) -> Any:
    largest = np.max(abs(a), axis, keepdims=True)
    return np.floor(np.log2(np.where(largest == 0, 1.0, largest)))


def _singular_adjugate(a: Any) -> Any:
    """det·a⁻¹ would cancel. So the three weakest directions are split off, and need no division."""
    n, k = len(a), len(a) - 3
    u, s, v, _ = lapack.svd(np.where(np.isfinite(data(a)), data(a), 0.0), False)
    floor = np.maximum(EPSILON * s[0], 1e-30)
    b = u.T @ a @ v + np.diag(np.where((s < floor) & (np.arange(n) < k), 4 * floor, 0.0))
    strong = inverse(b[:k, :k])
    right = v[:, k:] - v[:, :k] @ strong @ b[:k, k:]
    left = u[:, k:].T - b[k:, :k] @ strong @ u[:, :k].T
    weak = b[k:, k:] - b[k:, :k] @ strong @ b[:k, k:]
    parts = det(weak)[0] * (v[:, :k] @ strong @ u[:, :k].T) + right @ _adjugate(weak) @ left
    return np.sign(det(u @ v.T)[0]) * det(b[:k, :k])[0] * parts
