"""LAPACK's steps spelt out, for traces of matrices so small that a call would be most of the cost.

They are plain arithmetic, so they need no rule, and a loop of them can have the vector lanes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from micrograd_bp.engine import scope
from micrograd_bp.engine.op import Scalar

SMALL = 4  # rows


def suits(a: Any) -> bool:
    return len(a) <= SMALL and scope.tracer() is not None


def _less(row: Any, factor: Scalar, above: Any) -> Any:
    return row - factor * above


def eliminated(a: Any, b: Any, update: Callable[..., Any] = _less) -> tuple[Any, list[Any], Scalar]:
    """By Gauss, with partial pivoting: the upper factor, b's rows, and the sign of the swaps."""
    rows, others = list(a), list(b)
    sign: Scalar = 1.0
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            is_larger = abs(rows[i][k]) > abs(rows[k][k])
            sign = np.where(is_larger, -sign, sign)
            for x in (rows, others):
                x[k], x[i] = np.where(is_larger, x[i], x[k]), np.where(is_larger, x[k], x[i])
        for i in range(k + 1, len(a)):
            factor = rows[i][k] / np.where(rows[k][k] == 0, 1.0, rows[k][k])
            rows[i], others[i] = (
                _less(rows[i], factor, rows[k]),
                update(others[i], factor, others[k]),
            )
    return np.stack(rows), others, sign


def pivots(a: Any) -> tuple[Any, Scalar]:
    """LAPACK rounds in another order, so one that is nothing but rounding counts as 0."""
    upper, sizes, sign = eliminated(a, abs(a), lambda row, factor, above: row + abs(factor) * above)
    noise = np.diagonal(np.stack(sizes)) * (2.0**-50 * (len(a) > 2))
    return np.where(abs(np.diagonal(upper)) < noise, 0.0, np.diagonal(upper)), sign


def solve_lower(a: Any, b: Any, is_transposed: bool) -> Any:
    order, found = range(len(a))[:: -1 if is_transposed else 1], dict[int, Any]()
    for i in order:
        rest = b[i]
        for j, x in found.items():
            rest = rest - (a[j, i] if is_transposed else a[i, j]) * x
        found[i] = rest / a[i, i]
    return np.stack([found[i] for i in range(len(a))])


def cholesky(a: Any) -> tuple[Any, Scalar]:
    """The factor, and whether it exists."""
    rows, exists = [[0.0] * len(a) for _ in a], np.True_
    for i, row in enumerate(rows):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest = rest - row[k] * rows[j][k]
            row[j] = rest / rows[j][j] if j < i else np.sqrt(rest)
        exists = exists & ~(rest <= 0)
    return np.stack(list(map(np.stack, rows))), exists
