"""The ops that are neither one machine instruction nor a function of the C library."""

from functools import reduce
from typing import Any

from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Scalar


def _sigmoid(x: Scalar) -> Scalar:
    small = ops.exp(-abs(x))  # shared with σ(−x), as is the division
    large = 1.0 / (1.0 + small)
    return ops.where(x >= 0.0, large, small * large)


def _relu(x: Scalar) -> Scalar:
    return ops.where(x <= 0.0, 0.0, x)


EXPANSIONS: dict[str, Any] = {
    "sigmoid": _sigmoid,
    "softplus": lambda x: _relu(x) + ops.log1p(ops.exp(-abs(x))),
    "softmax": ops.softmax_share.forward,
    "sign": lambda x: ops.where(x > 0.0, 1.0, ops.where(x < 0.0, -1.0, x)),
    "relu": _relu,
    "maximum": lambda a, b: ops.where((a >= b) | (a != a), a, b),
    "minimum": lambda a, b: ops.where((a <= b) | (a != a), a, b),
    "max": lambda *xs: reduce(ops.maximum, xs),
    "min": lambda *xs: reduce(ops.minimum, xs),
}
