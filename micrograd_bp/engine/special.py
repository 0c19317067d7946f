"""The special functions: more records of the op table, which SciPy evaluates.

Each partial is written so that it keeps its digits in the tails. Where one has two forms, the one
that is not taken gets a harmless number.
"""

import importlib
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Op, Scalar
from micrograd_bp.engine.ops import divide, exp, where

# By the name of SciPy's ufunc: how many of the first operands have no known derivative
FIXED: dict[str, int] = {}
_ROOT_PI, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


@cache
def from_scipy(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"scipy.{module}"), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "special functions, factorisations and sparse derivatives need SciPy: pip install scipy"
        ) from error


def ufunc(name: str) -> Any:
    return from_scipy("special._ufuncs", name)


def _define(name: str, partials: Callable[..., Sequence[Scalar]], fixed: int = 0) -> Op:
    FIXED[name] = fixed
    return ops.define(name, lambda *xs: float(ufunc(name)(*xs)), partials)


def _psi_gap(a: Scalar, b: Scalar) -> Scalar:
    """ψ(a) − ψ(a + b). For a large a that cancels, so it is taken term by term of ψ's series."""
    is_large = (a > 100.0) & (b > 0.0)
    x, y = where(is_large, a, 1.0), where(is_large, b, 1.0)
    p, q = 1.0 / x, 1.0 / (x + y)
    p2, q2 = p * p, q * q
    terms = 0.5 + (p + q) * (1 / 12 - (p2 + q2) / 120 + (p2 * p2 + p2 * q2 + q2 * q2) / 252)
    return where(is_large, -ops.log1p(y * p) - y * p * q * terms, psi(a) - psi(a + b))


def _rgamma_slope(x: Scalar) -> Scalar:
    """By reflection on the left, where 1/Γ has its zeros and ψ its poles."""
    is_left = x < 0.5
    y, angle = where(is_left, 1.0 - x, x), math.pi * ops.fmod(x, 2.0)
    left = gamma(where(is_left, y, 1.0)) * (ops.cos(angle) - ops.sin(angle) * psi(y) / math.pi)
    return where(is_left, left, -rgamma(y) * psi(y))


def _erfcx_slope(x: Scalar) -> Scalar:
    """2x·erfcx(x) − 2/√π cancels on the right; Laplace's continued fraction gives what is left."""
    far, rest = where(x > 10.0, x, 10.0), 0.0
    for n in range(10, 0, -1):
        rest = 0.5 * n / (far + rest)
    return 2.0 * where(x > 10.0, -rest * erfcx(x), x * erfcx(x) - 1 / _ROOT_PI)


def _normal_density(x: Scalar) -> Scalar:
    x = where(abs(x) > 40.0, 40.0, x)  # it is 0 by then, and so is its slope at infinity
    return exp(-0.5 * x * x) / _ROOT_TAU


def _log_ndtr_slope(x: Scalar) -> Scalar:
    """Density over probability. On the left both underflow, but their ratio is erfcx's."""
    size = where(x < 0.0, -x, ops.minimum(x, 40.0))
    mills, density = 0.5 * _ROOT_TAU * erfcx(math.sqrt(0.5) * size), _normal_density(x)
    return divide(where(x < 0.0, 1.0, density), where(x < 0.0, mills, 1.0 - density * mills))


def _times_log(name: str, log: Op, offset: float) -> Op:
    """x·log(offset + y), which is 0 wherever x is. Made of ops, it runs on all vector lanes."""

    def forward(x: Scalar, y: Scalar) -> Scalar:
        return x * log(where((x == 0.0) & (y == y), 1.0 - offset, y))

    def partials(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
        is_zero = y == -offset
        by_x = where(is_zero, -math.inf, log(y + is_zero))
        return by_x, divide(x, offset + y + (is_zero & (x == 0.0)))

    return ops.define(name, forward, partials)


def log_gamma_density(x: Scalar, a: Scalar) -> Scalar:
    return xlogy(a - 1.0, x) - x - gammaln(a)


def log_beta_density(x: Scalar, a: Scalar, b: Scalar) -> Scalar:
    return xlogy(a - 1.0, x) + xlog1py(b - 1.0, -x) - betaln(a, b)


def log_t_density(x: Scalar, df: Scalar) -> Scalar:
    df = ops.minimum(df, 1e30)  # for infinity
    return -betaln(0.5 * df, 0.5) - 0.5 * (ops.log(df) + (df + 1.0) * ops.log1p(divide(x * x, df)))


def _scaled_slope(slope: Scalar, value: Scalar, v: Scalar, x: Scalar, sign: float) -> Scalar:
    """Of I or K times exp(sign·|x|), from its own. Far out that cancels; the series does not."""
    is_far = abs(x) > 100.0 + 4.0 * v * v
    size = where(is_far, abs(x), 100.0)
    term, total, weighted = 1.0, 1.0, 0.5
    for k in range(1, 11):
        term = term * (sign / (8 * k)) * (4.0 * v * v - (2 * k - 1) ** 2) / size
        total, weighted = total + term, weighted + (k + 0.5) * term
    far = -value * divide(weighted, total) / size * ops.sign(x)
    return where(is_far, far, slope + sign * ops.sign(x) * value)


def _bessel(name: str, below: float, above: float, is_scaled: bool = False) -> Op:
    """The slope is the mean of the neighbouring orders, with these signs."""

    def partials(v: Scalar, x: Scalar) -> tuple[float, Scalar]:
        slope = 0.5 * (below * op(v - 1.0, x) + above * op(v + 1.0, x))
        return 0.0, _scaled_slope(slope, op(v, x), v, x, -above) if is_scaled else slope

    op = _define(name, partials, fixed=1)
    return op


xlogy, xlog1py = _times_log("xlogy", ops.log, 0.0), _times_log("xlog1py", ops.log1p, 1.0)
logit = _define("logit", lambda p: (divide(1.0, p * (1.0 - p)),))

gammaln = _define("gammaln", lambda x: (psi(x),))
gamma: Op = _define("gamma", lambda x: (gamma(x) * psi(x),))
rgamma: Op = _define("rgamma", lambda x: (_rgamma_slope(x),))
gammasgn = _define("gammasgn", lambda x: (0.0,))
psi: Op = _define("psi", lambda x: (zeta(2.0, x),))
zeta: Op = _define("_zeta", lambda s, x: (0.0, -s * zeta(s + 1.0, x)), fixed=1)
betaln = _define("betaln", lambda a, b: (_psi_gap(a, b), _psi_gap(b, a)))
beta: Op = _define("beta", lambda a, b: [beta(a, b) * slope for slope in betaln.partials(a, b)])

erfcx: Op = _define("erfcx", lambda x: (_erfcx_slope(x),))
erfinv: Op = _define("erfinv", lambda y: (0.5 * _ROOT_PI * exp(erfinv(y) ** 2),))
erfcinv: Op = _define("erfcinv", lambda y: (-0.5 * _ROOT_PI * exp(erfcinv(y) ** 2),))
ndtr: Op = _define("ndtr", lambda x: (_normal_density(x),))
log_ndtr = _define("log_ndtr", lambda x: (_log_ndtr_slope(x),))
ndtri: Op = _define("ndtri", lambda p: (_ROOT_TAU * exp(0.5 * ndtri(p) ** 2),))

gammainc = _define("gammainc", lambda a, x: (0.0, exp(log_gamma_density(x, a))), fixed=1)
gammaincc = _define("gammaincc", lambda a, x: (0.0, -exp(log_gamma_density(x, a))), fixed=1)
betainc = _define("betainc", lambda a, b, x: (0.0, 0.0, exp(log_beta_density(x, a, b))), fixed=2)
betaincc = _define("betaincc", lambda a, b, x: (0.0, 0.0, -exp(log_beta_density(x, a, b))), fixed=2)
stdtr = _define("stdtr", lambda df, x: (0.0, exp(log_t_density(x, df))), fixed=1)

jv, yv = _bessel("jv", 1.0, -1.0), _bessel("yv", 1.0, -1.0)
iv, ive = _bessel("iv", 1.0, 1.0), _bessel("ive", 1.0, 1.0, True)
kv, kve = _bessel("kv", -1.0, -1.0), _bessel("kve", -1.0, -1.0, True)
j1 = _define("j1", lambda x: jv.partials(1.0, x)[1:])
y1 = _define("y1", lambda x: yv.partials(1.0, x)[1:])
i1 = _define("i1", lambda x: iv.partials(1.0, x)[1:])
k1 = _define("k1", lambda x: kv.partials(1.0, x)[1:])
i1e = _define("i1e", lambda x: ive.partials(1.0, x)[1:])
k1e = _define("k1e", lambda x: kve.partials(1.0, x)[1:])
j0, y0 = _define("j0", lambda x: (-j1(x),)), _define("y0", lambda x: (-y1(x),))
i0, k0 = _define("i0", lambda x: (i1(x),)), _define("k0", lambda x: (-k1(x),))
i0e: Op = _define("i0e", lambda x: (_scaled_slope(i1e(x), i0e(x), 0.0, x, -1.0),))
k0e: Op = _define("k0e", lambda x: (_scaled_slope(-k1e(x), k0e(x), 0.0, x, 1.0),))
