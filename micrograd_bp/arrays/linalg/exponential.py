"""The matrix exponential, by scaling and squaring, with the scale of Al-Mohy and Higham (2009).

SciPy has no entry to its own that compiled code could call. This is all products, so its
derivatives are those of its steps, and are right at repeated eigenvalues too.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import data, real
from micrograd_bp.arrays.whole.array import around
from micrograd_bp.arrays.whole.loops import flat
from micrograd_bp.arrays.whole.products import matmul
from micrograd_bp.engine import scope
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.op import Scalar, quietly

_PAIRS = 10  # of Taylor's terms. At a norm of 1, what the rest add to a derivative is below 1e-18


def expm(a: Any) -> Any:
    count, eye = _squarings(data(a)), np.eye(len(a), dtype=bool)
    square = _times(a := a * 0.5**count, a)

    def add_a_pair(k: Scalar, rest: Any) -> Any:
        """To the series without its first term."""
        odd = 2.0 * (_PAIRS - k) - 1.0
        return (a + (square + _times(square, rest)) * (1.0 / (odd + 1.0))) * (1.0 / odd)

    def squared(_: Scalar, state: Any) -> Any:
        """The last row is the diagonal less 1. Near 1, only that has a slow rate's digits."""
        x, less_one = state[:-1], state[-1]
        less_one = less_one * (2.0 + less_one) + np.sum(np.where(eye, 0.0, x * x.T), axis=1)
        x, is_near = _times(x, x), abs(less_one) < 0.5
        x = np.where(eye & is_near, 1.0 + less_one, x)
        return np.vstack([x, np.where(is_near, less_one, np.diagonal(x) - 1.0)])

    series = _repeated(add_a_pair, 0.0 * a, _PAIRS)
    return _repeated(squared, np.vstack([series + eye, np.diagonal(series)]), count)[:-1]


def _times(a: Any, b: Any) -> Any:
    return matmul(a, b) if scope.tracer() and len(a) > 2 else a @ b


def _squarings(a: Any) -> Scalar:
    with quietly():
        square = _times(unit := a / (size := np.max(abs(a))), unit)
        fourth = _times(square, square)
        norms = [np.max(np.sum(abs(x), axis=0)) + 1e-300 for x in (fourth, _times(fourth, square))]
        count = np.ceil(np.log2(size) + np.maximum(np.log2(norms[0]) / 4, np.log2(norms[1]) / 6))
        return real(np.where((count > 0) & (count < math.inf), count, 0.0))


def _repeated(function: Callable[[Scalar, Any], Any], x: Any, count: Scalar) -> Any:
    def step(k: Scalar, state: Sequence[Scalar], _: object) -> Outcome:
        return [flat(function(k, around(state[0], x.shape)))], (), ()

    if scope.tracer():
        return around(loop(step, count, [flat(x)])[0][0], x.shape)
    for k in range(int(count)):
        x = function(k, x)
    return x
