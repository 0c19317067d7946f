"""The table of operations: all the calculus that the library knows.

A record gives an op's result and one partial derivative per operand. The partials are
written with ops, so they run on floats, giving numbers, and on Values, giving a graph
that can be differentiated again. A partial of None marks an operand that was not taken.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from micrograd_bp.engine.op import Op, Scalar, Traced

OPS: dict[str, Op] = {}


def define(
    name: str,
    forward: Callable[..., float],
    partials: Callable[..., Sequence[Scalar]],
    symbol: str = "",
) -> Op:
    OPS[name] = Op(name, symbol or name, forward, partials, ieee=getattr(np, name, None))
    return OPS[name]


def unless(skipped: bool | Traced, slope: Scalar) -> Scalar:
    """None is not 0.0: a zero times an infinite slope further down would be NaN."""
    if isinstance(skipped, Traced):
        return skipped.unless(slope)
    return None if skipped else slope


def _sigmoid(x: float) -> float:
    small = math.exp(-abs(x))  # never overflows
    return (1.0 if x >= 0.0 else small) / (1.0 + small)


def _sigmoid_slope(x: Scalar) -> Scalar:
    return sigmoid(x) * sigmoid(-x)  # σ(1 − σ), but 1 − σ rounds to 0 from x = 37


def _quotient_slopes(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    reciprocal = divide(1.0, b)  # the op, not `/`, which raises on a float 0
    return reciprocal, -divide(a, b) * reciprocal


def _base_slope(op: Op, x: Scalar, p: Scalar) -> Scalar:
    return p * op(x - ((p == 0.0) & (x == 0.0)), p - 1.0)  # x⁰ is flat, at 0 too


def _exponent_slope(x: Scalar, p: Scalar) -> Scalar:
    return power(x, p) * log(x + ((x == 0.0) & (p >= 0.0)))  # 0ᵖ is flat


def _choice_slopes(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    share = 1.0 - 0.5 * (a == b)
    return unless(a < b, share), unless(b < a, share)


def _tie_slopes(best: Scalar, xs: Sequence[Scalar]) -> list[Scalar]:
    losers = [(x < best) | (x > best) for x in xs]
    share = 1.0 / sum(1.0 - has_lost for has_lost in losers)
    return [unless(has_lost, share) for has_lost in losers]


def _atan2_slopes(y: Scalar, x: Scalar) -> tuple[Scalar, Scalar]:
    radius = hypot(x, y)
    return divide(divide(x, radius), radius), divide(divide(-y, radius), radius)


def _hypot_slopes(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    radius = hypot(x, y)
    radius = radius + (radius == 0.0)  # the tip of the cone has slope 0, as abs has
    return x / radius, y / radius


def _rounding(name: str, to_integer: Callable[[float], int]) -> Op:
    return define(name, lambda x: math.copysign(to_integer(x), x), lambda x: (0.0,))


def _dot(*terms: float) -> float:
    n = len(terms) // 2
    total: float = sum(map(operator.mul, terms[:n], terms[n:]))
    return total + terms[-1] if len(terms) % 2 else total


def _dot_slopes(*terms: Scalar) -> tuple[Scalar, ...]:
    n = len(terms) // 2
    return terms[n : 2 * n] + terms[:n] + (1.0,) * (len(terms) % 2)


add = define("add", operator.add, lambda a, b: (1.0, 1.0), "+")
subtract = define("subtract", operator.sub, lambda a, b: (1.0, -1.0), "-")
multiply = define("multiply", operator.mul, lambda a, b: (b, a), "*")
divide = define("divide", operator.truediv, _quotient_slopes, "/")
negative = define("negative", operator.neg, lambda x: (-1.0,), "neg")
power: Op = define(
    "pow", math.pow, lambda x, p: (_base_slope(power, x, p), _exponent_slope(x, p)), "**"
)
# With a plain number for an exponent, x**2 must not take the log of a negative x.
fixed_power: Op = replace(power, partials=lambda x, p: (_base_slope(fixed_power, x, p), None))

sqrt: Op = define("sqrt", math.sqrt, lambda x: (divide(0.5, sqrt(x)),))
cbrt: Op = define("cbrt", math.cbrt, lambda x: (divide(1 / 3, cbrt(x) * cbrt(x)),))
hypot = define("hypot", math.hypot, _hypot_slopes)
exp: Op = define("exp", math.exp, lambda x: (exp(x),))
expm1 = define("expm1", math.expm1, lambda x: (exp(x),))
log = define("log", math.log, lambda x: (divide(1.0, x),))
log2 = define("log2", math.log2, lambda x: (divide(1 / math.log(2), x),))
log10 = define("log10", math.log10, lambda x: (divide(1 / math.log(10), x),))
log1p = define("log1p", math.log1p, lambda x: (divide(1.0, 1.0 + x),))
erf = define("erf", math.erf, lambda x: (2 / math.sqrt(math.pi) * exp(-x * x),))
erfc = define("erfc", math.erfc, lambda x: (-erf.partials(x)[0],))

sin = define("sin", math.sin, lambda x: (cos(x),))
cos: Op = define("cos", math.cos, lambda x: (-sin(x),))
tan: Op = define("tan", math.tan, lambda x: (1.0 + tan(x) * tan(x),))
asin = define("asin", math.asin, lambda x: (divide(1.0, sqrt((1.0 - x) * (1.0 + x))),))
acos = define("acos", math.acos, lambda x: (-asin.partials(x)[0],))
atan = define("atan", math.atan, lambda x: (1.0 / (1.0 + x * x),))
atan2 = define("atan2", math.atan2, _atan2_slopes)
sinh = define("sinh", math.sinh, lambda x: (cosh(x),))
cosh: Op = define("cosh", math.cosh, lambda x: (sinh(x),))
tanh = define("tanh", math.tanh, lambda x: (4.0 * _sigmoid_slope(2.0 * x),))
asinh = define("asinh", math.asinh, lambda x: (1.0 / hypot(x, 1.0),))
acosh = define("acosh", math.acosh, lambda x: (divide(1.0, sqrt(x - 1.0) * sqrt(x + 1.0)),))
atanh = define("atanh", math.atanh, lambda x: (divide(1.0, (1.0 - x) * (1.0 + x)),))

sigmoid = define("sigmoid", _sigmoid, lambda x: (_sigmoid_slope(x),))
softplus = define(
    "softplus", lambda x: max(x, 0.0) + math.log1p(math.exp(-abs(x))), lambda x: (sigmoid(x),)
)
# One output of a softmax, exp(z) / total. It is an op so that a loss can find z again.
softmax_share: Op = define(
    "softmax",
    lambda z, total: divide(exp(z), total),
    lambda z, total: (softmax_share(z, total), -divide(softmax_share(z, total), total)),
)
# The operands are xs, then ys, then a bias if their number is odd.
dot = define("dot", _dot, _dot_slopes)

# These are flat between their jumps, and count as flat there too.
floor, ceil = _rounding("floor", math.floor), _rounding("ceil", math.ceil)
trunc, rint = _rounding("trunc", math.trunc), _rounding("rint", round)
floor_divide = define("floor_divide", operator.floordiv, lambda a, b: (0.0, 0.0), "//")
remainder = define("remainder", operator.mod, lambda a, b: (1.0, -floor_divide(a, b)), "%")
fmod: Op = define("fmod", math.fmod, lambda a, b: (1.0, -rint(divide(a - fmod(a, b), b))))
copysign: Op = define("copysign", math.copysign, lambda a, b: (sign(a) * copysign(1.0, b), 0.0))

# At a kink the slope is the subgradient of least norm. A NaN operand gives a NaN result.
sign: Op = define("sign", lambda x: 1.0 if x > 0.0 else -1.0 if x < 0.0 else x, lambda x: (0.0,))
absolute = define("abs", abs, lambda x: (sign(x),))
relu = define("relu", lambda x: 0.0 if x <= 0.0 else x, lambda x: (unless(x <= 0.0, 1.0),))
maximum = define("maximum", lambda a, b: a if a >= b or a != a else b, _choice_slopes)
minimum = define(
    "minimum", lambda a, b: a if a <= b or a != a else b, lambda a, b: _choice_slopes(-a, -b)
)
greatest: Op = define(
    "max", lambda *xs: reduce(maximum.forward, xs), lambda *xs: _tie_slopes(greatest(*xs), xs)
)
least: Op = define(
    "min", lambda *xs: reduce(minimum.forward, xs), lambda *xs: _tie_slopes(least(*xs), xs)
)
where = define(
    "where",
    lambda condition, a, b: a if condition else b,
    lambda condition, a, b: (None, unless(condition == 0.0, 1.0), unless(condition != 0.0, 1.0)),
)
identity = define("identity", lambda x: x, lambda x: (1.0,), "=")
alias = replace(identity)  # a Value as it enters or leaves an array; losses look through it
