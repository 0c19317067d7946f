"""The distributions of `scipy.stats`: densities, and the tails that the special functions give."""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.arrays.any_array import real
from micrograd_bp.arrays.scientific.multivariate import dirichlet, multivariate_normal
from micrograd_bp.arrays.ufuncs import NUMBERS
from micrograd_bp.engine import Op
from micrograd_bp.engine.op import Scalar, Traced, quietly
from micrograd_bp.engine.ops import divide, exp, expm1, floor, log, log1p, maximum, minimum, where
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.special import (
    betaln,
    gammaln,
    log_beta_density,
    log_gamma_density,
    log_ndtr,
    log_t_density,
    ndtr,
    ndtri,
    xlog1py,
    xlogy,
)
from micrograd_bp.engine.value import data_of

_LOG_ROOT_TAU, _INF = math.log(math.tau) / 2, math.inf
_gammainc, _gammaincc, _betainc, _betaincc, _stdtr, _power = (
    NUMBERS[name] for name in ("gammainc", "gammaincc", "betainc", "betaincc", "stdtr", "power")
)
Formula = Callable[..., Scalar]  # of a standardised number within the support, and the shapes


def _are_positive(*shapes: Scalar) -> Scalar:
    return reduce(and_, [x > 0 for x in shapes], True)


class Family(NamedTuple):
    shapes: str
    log_density: Formula
    cdf: Formula
    sf: Formula
    logcdf: Formula | None = None  # where it reaches further than the log of the above
    logsf: Formula | None = None
    low: float = 0.0
    high: Formula = lambda *_: _INF
    is_valid: Formula = _are_positive
    at_zero: Formula | None = None  # of a discrete one: its pmf where that is 0, with its slope

    @property
    def is_discrete(self) -> bool:
        return self.at_zero is not None


def _normal(z: Scalar) -> Scalar:
    return -0.5 * z * z - _LOG_ROOT_TAU


def _log_choose(n: Scalar, k: Scalar) -> Scalar:
    return -log1p(n) - betaln(n - k + 1.0, k + 1.0)


def _times(log_factor: Scalar, x: Scalar) -> Scalar:
    return exp(minimum(log_factor, 700.0)) * x  # or 0 would turn into NaN


def _log_of_small(p: Scalar) -> Scalar:
    """Scaled, or 1 / p² would overflow in the second derivative."""
    scale = divide(1.0, maximum(data_of(p), 1e-290))
    return log(p * scale) - log(scale)


FAMILIES = {
    "norm": Family(
        "", _normal, ndtr, lambda z: ndtr(-z), log_ndtr, lambda z: log_ndtr(-z), low=-_INF
    ),
    "lognorm": Family(
        "s",
        lambda z, s: where(z == 0, -_INF, _normal((y := log(z + (z == 0))) / s) - y - log(s)),
        lambda z, s: ndtr(log(z) / s),
        lambda z, s: ndtr(-log(z) / s),
        lambda z, s: log_ndtr(log(z) / s),
        lambda z, s: log_ndtr(-log(z) / s),
    ),
    "expon": Family("", lambda z: -z, lambda z: -expm1(-z), lambda z: exp(-z), None, lambda z: -z),
    "gamma": Family(
        "a", log_gamma_density, lambda z, a: _gammainc(a, z), lambda z, a: _gammaincc(a, z)
    ),
    "beta": Family(
        "a b",
        log_beta_density,
        lambda z, a, b: _betainc(a, b, z),
        lambda z, a, b: _betaincc(a, b, z),
        high=lambda a, b: 1.0,
    ),
    "chi2": Family(
        "df",
        lambda z, df: log_gamma_density(z / 2, df / 2) - math.log(2),
        lambda z, df: _gammainc(df / 2, z / 2),
        lambda z, df: _gammaincc(df / 2, z / 2),
    ),
    "t": Family(
        "df", log_t_density, lambda z, df: _stdtr(df, z), lambda z, df: _stdtr(df, -z), low=-_INF
    ),
    "weibull_min": Family(
        "c",
        lambda z, c: log(c) + xlogy(c - 1.0, z) - _power(z, c),
        lambda z, c: -expm1(-_power(z, c)),
        lambda z, c: exp(-_power(z, c)),
        logsf=lambda z, c: -_power(z, c),
    ),
    "poisson": Family(
        "mu",
        lambda k, mu: xlogy(k, mu) - gammaln(k + 1.0) - mu,
        lambda k, mu: _gammaincc(k + 1.0, mu),
        lambda k, mu: _gammainc(k + 1.0, mu),
        is_valid=lambda mu: mu >= 0,
        at_zero=lambda k, mu: _times(-mu - gammaln(k + 1.0), _power(mu, k)),
    ),
    "binom": Family(
        "n p",
        lambda k, n, p: _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
        lambda k, n, p: _betaincc(k + 1.0, n - k, p),
        lambda k, n, p: _betainc(k + 1.0, n - k, p),
        high=lambda n, p: n,
        is_valid=lambda n, p: (n >= 0) & (n == floor(n)) & (p >= 0) & (p <= 1),
        at_zero=lambda k, n, p: _times(_log_choose(n, k), _power(p, k) * _power(1.0 - p, n - k)),
    ),
    "nbinom": Family(
        "n p",
        lambda k, n, p: n * log(p) + xlog1py(k, -p) - log(n + k) - betaln(n, k + 1.0),
        lambda k, n, p: _betainc(n, k + 1.0, p),
        lambda k, n, p: _betaincc(n, k + 1.0, p),
        is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        at_zero=lambda k, n, p: _times(
            _log_choose(n + k - 1.0, k) + n * log(p), _power(1.0 - p, k)
        ),
    ),
}
_TAILS = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-_INF, 0.0), "logsf": (0.0, -_INF)}


def methods(name: str) -> list[str]:
    if name not in FAMILIES:
        return ["logpdf", "pdf"]
    densities = ["logpmf", "pmf"] if FAMILIES[name].is_discrete else ["logpdf", "pdf"]
    return [*densities, *_TAILS, *["ppf"] * (name == "norm")]


def _choose(condition: Scalar, yes: Callable[[], Scalar], no: Callable[[], Scalar]) -> Scalar:
    """In a trace the side that is not taken may give NaN, but no gradient goes through it."""
    if isinstance(condition, Traced):
        return where(condition, yes(), no())
    return yes() if condition else no()


def _tail(family: Family, method: str, z: Scalar, *shapes: Scalar) -> Scalar:
    def inside() -> Scalar:
        if formula := getattr(family, method):
            return formula(z, *shapes)
        own, other = (family.sf, family.cdf) if method == "logsf" else (family.cdf, family.sf)
        p = own(z, *shapes)
        return _choose(
            data_of(p) < 0.5, lambda: _log_of_small(p), lambda: log1p(-other(z, *shapes))
        )

    at, (below, above) = data_of(z), _TAILS[method]
    is_below = at < family.low if family.is_discrete else at <= family.low
    is_beyond = is_below | (at >= family.high(*map(data_of, shapes)))
    return _choose(is_beyond, lambda: where(is_below, below, above), inside)


def _at(
    family: Family, method: str, x: Scalar, loc: Scalar, scale: Scalar, *shapes: Scalar
) -> Scalar:
    def if_valid() -> Scalar:
        if method == "ppf":
            return loc + scale * ndtri(x)
        at = data_of(z := divide(x - loc, scale))
        z = floor(at) if family.is_discrete else z
        if method in _TAILS:
            return _tail(family, method, z, *shapes)
        is_outside = (
            (at < family.low) | (at > family.high(*map(data_of, shapes))) | (abs(at) == _INF)
        )
        is_outside |= family.is_discrete and at > z
        result = _choose(
            is_outside, lambda: -_INF, lambda: family.log_density(z, *shapes) - log(scale)
        )
        if method.startswith("log"):
            return result
        is_edge = (data_of(result) == -_INF) & ((is_outside == 0) & family.is_discrete)
        edge = partial(family.at_zero or float, z, *shapes)
        return _choose(is_edge, edge, lambda: where(data_of(result) == -_INF, 0.0, exp(result)))

    is_valid = family.is_valid(*map(data_of, shapes)) & (data_of(scale) > 0) & (x == x)
    return _choose(is_valid, if_valid, lambda: math.nan)


def univariate(name: str, method: str, *args: Any, **options: Any) -> Any:
    family = FAMILIES[name]
    first = "q" if method == "ppf" else "k" if family.is_discrete else "x"
    names = [first, *family.shapes.split(), "loc", *["scale"] * (not family.is_discrete)]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args)) | options
    if args[len(names) :] or options.keys() - names[len(args) :] or set(names) - given.keys():
        raise TypeError(f"{name}.{method} takes {', '.join(names)}")
    operands = [real(given[key]) for key in (first, "loc", "scale", *family.shapes.split())]
    with quietly():
        return real(Op.over_arrays(partial(_at, family, method), *operands))


MULTIVARIATE: dict[str, Callable[..., Any]] = {
    "multivariate_normal": multivariate_normal,
    "dirichlet": dirichlet,
}


class Frozen:
    """A distribution with its parameters, which it takes as SciPy's does."""

    def __init__(self, name: str, /, *args: Any, **kwds: Any) -> None:
        self.name, self.args, self.kwds = name, args, kwds
        self.log_density = name in MULTIVARIATE and MULTIVARIATE[name](*args, **kwds)

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or "name" not in vars(self):
            raise AttributeError(method)
        if method not in methods(self.name):
            refuse(f"{self.name}.{method} is not known to be right on Values")
        return partial(self._evaluate, method)

    def _evaluate(self, method: str, *args: Any, **options: Any) -> Any:
        (x,) = *args, *options.values()
        if not self.log_density:
            return univariate(self.name, method, x, *self.args, **self.kwds)
        result = real(np.squeeze(self.log_density(real(x))))
        return result if method == "logpdf" else np.exp(result)


def unfrozen(name: str, method: str, /, *args: Any, **options: Any) -> Any:
    if name not in MULTIVARIATE:
        return univariate(name, method, *args, **options)
    x, *rest = args or [options.pop("x")]
    return getattr(Frozen(name, *rest, **options), method)(x)
