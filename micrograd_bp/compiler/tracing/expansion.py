"""The ops that are neither one machine instruction nor a function of the C library."""

from functools import reduce
from typing import Any

from micrograd_bp.engine import ops, special
from micrograd_bp.engine.op import Scalar


def _sigmoid(x: Scalar) -> Scalar:
    small = ops.exp(-abs(x))  # shared with σ(−x), as is the division
    large = 1.0 / (1.0 + small)
    return ops.where(x >= 0.0, large, small * large)


def _relu(x: Scalar) -> Scalar:
    return ops.where(x <= 0.0, 0.0, x)


def _divided(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Python's `divmod`, from C's remainder, which has the sign of a."""
    rest = ops.fmod(a, b)
    is_opposite = (rest != 0.0) & ((rest < 0.0) != (b < 0.0))
    quotient = ops.where(
        b == 0.0, ops.divide(a, b), ops.rint(ops.divide(a - rest, b)) - is_opposite
    )
    return quotient, ops.copysign(ops.where(is_opposite, rest + b, rest), b)


EXPANSIONS: dict[str, Any] = {
    "sigmoid": _sigmoid,
    "softplus": lambda x: _relu(x) + ops.log1p(ops.exp(-abs(x))),
    "softmax": ops.softmax_share.forward,
    "xlogy": special.xlogy.forward,
    "xlog1py": special.xlog1py.forward,
    "sign": lambda x: ops.where(x > 0.0, 1.0, ops.where(x < 0.0, -1.0, x)),
    "relu": _relu,
    "remainder": lambda a, b: _divided(a, b)[1],
    "floor_divide": lambda a, b: _divided(a, b)[0],
    "maximum": lambda a, b: ops.where((a >= b) | (a != a), a, b),
    "minimum": lambda a, b: ops.where((a <= b) | (a != a), a, b),
    "max": lambda *xs: reduce(ops.maximum, xs),
    "min": lambda *xs: reduce(ops.minimum, xs),
}
