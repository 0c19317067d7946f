"""The matrix exponential, by scaling and squaring, with the scale of Al-Mohy and Higham (2009).

SciPy has no entry to its own that compiled code could call. This is all products, so its
derivatives are those of its steps, and are right at repeated eigenvalues too.
"""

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
_MOST_SQUARINGS = 171  # for more, the sixth power would overflow


def expm(a: Any) -> Any:
    times, identity = matmul if scope.tracer() and len(a) > 2 else np.matmul, np.eye(len(a))
    with quietly():
        fourth = times(data(square := times(a, a)), data(square))
        sizes = [np.max(np.sum(abs(x), axis=0)) for x in (fourth, times(fourth, data(square)))]
        count = np.ceil(np.maximum(np.log2(sizes[0]) / 4, np.log2(sizes[1]) / 6))
        count = real(np.where(count > 0, np.minimum(count, _MOST_SQUARINGS), 0.0))
    a, square = a * 0.5**count, square * 0.25**count

    def add_a_pair(k: Scalar, rest: Any) -> Any:
        odd = 2.0 * (_PAIRS - k) - 1.0
        return identity + (a + times(square, rest) * (1.0 / (odd + 1.0))) * (1.0 / odd)

    series = _repeated(add_a_pair, identity + 0.0 * a, _PAIRS, _PAIRS)
    return _repeated(lambda _, x: times(x, x), series, count, _MOST_SQUARINGS)


def _repeated(function: Callable[[Scalar, Any], Any], x: Any, count: Scalar, limit: int) -> Any:
    def step(k: Scalar, state: Sequence[Scalar], _: object) -> Outcome:
        return [flat(function(k, around(state[0], x.shape)))], (), ()

    if scope.tracer():
        return around(loop(step, count, [flat(x)], limit=limit)[0][0], x.shape)
    for k in range(int(count)):
        x = function(k, x)
    return x
