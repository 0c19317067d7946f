"""exp, log, sin and their kin without branches, so that they run on all lanes at once.

Each reduces its argument to a small range and sums a series there. A function may also return
a condition; lanes where that holds are left to the C library.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from micrograd_bp.compiler.ir.passes import simplified
from micrograd_bp.compiler.ir.program import Program
from micrograd_bp.compiler.tracing.symbols import Recorder, Symbol, emit, fma
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.ops import where

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")
_ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, which lands in the lowest bits
_FRACTION_BITS = math.ldexp(2**52 - 1, -1074)


def _pieces(constant: Fraction, count: int) -> list[float]:
    """Doubles that add up to the constant; all but the last times a small integer is exact."""
    if count == 1:
        return [float(constant)]
    fraction, exponent = math.frexp(constant)
    head = math.ldexp(round(fraction * 2**32), exponent - 32)
    return [head, *_pieces(constant - Fraction(head), count - 1)]


def _polynomial(x: Symbol, coefficients: Sequence[Scalar]) -> Scalar:
    """Estrin's scheme, whose chain of dependent steps is short."""
    while len(coefficients) > 1:
        pairs = [fma(high, x, low) for low, high in zip(coefficients[::2], coefficients[1::2])]
        coefficients, x = [*pairs, *coefficients[2 * len(pairs) :]], x * x
    return coefficients[0]


def _reduce(x: Symbol, period: Fraction, pieces: int) -> tuple[Symbol, Symbol]:
    """x as k·period + r."""
    k = fma(x, float(1 / period), _ROUNDER) - _ROUNDER
    for piece in _pieces(period, pieces):
        x = fma(k, -piece, x)
    return k, x


def _two_to(k: Symbol) -> Symbol:
    return emit("shift_up", k + (_ROUNDER + 1023))


def _expm1_near_zero(r: Symbol) -> Scalar:
    """For |r| < 0.35. Chebyshev's economisation saves two terms of the Taylor series."""
    tail = np.polynomial.Polynomial([1 / math.factorial(n) for n in range(2, 16)])
    series = tail.convert(domain=[-0.35, 0.35], kind=np.polynomial.Chebyshev)
    dropped = (series - series.cutdeg(9)).convert(kind=np.polynomial.Polynomial)
    return fma(r * r, _polynomial(r, (tail - dropped).coef[:10].tolist()), r)


def _exp(x: Symbol) -> Scalar:
    x = where(x < -746.0, -746.0, x)
    k, r = _reduce(where(x > 710.0, 710.0, x), _LN2, 2)
    return emit("scale", 1.0 + _expm1_near_zero(r), k)


def _scale(x: Symbol, k: Symbol) -> Scalar:
    half = fma(k, 0.5, _ROUNDER) - _ROUNDER  # two factors, since 2ᵏ itself may not be a double
    return x * _two_to(half) * _two_to(k - half)


def _tanh(x: Symbol) -> Scalar:
    k, r = _reduce(-2.0 * abs(x), _LN2, 2)
    expm1 = fma(_two_to(k), _expm1_near_zero(r), _two_to(k) - 1.0)
    return emit("copysign", where(abs(x) > 20.0, 1.0, expm1 / (expm1 + 2.0)), x)


def _log(x: Symbol, correction: Scalar = 0.0) -> tuple[Scalar, Scalar]:
    mantissa = emit("bit_or", emit("bit_and", x, _FRACTION_BITS), 1.0)
    is_high = mantissa > math.sqrt(2)
    k = emit("bit_or", emit("shift_down", x), 2.0**52) - (2.0**52 + 1023) + is_high
    f = where(is_high, 0.5 * mantissa, mantissa) - 1.0
    s = f / (2.0 + f)  # log(1 + f) = 2·atanh(s), and 2s = f − s·f
    tail = s * s * _polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    high, low = _pieces(_LN2, 2)
    is_normal = (x >= 2.0**-1022) & (x < math.inf)
    return fma(k, high, f + fma(s, tail - f, fma(k, low, correction))), is_normal == 0.0


def _log1p(x: Symbol) -> tuple[Scalar, Scalar]:
    rounded = 1.0 + x
    result, out_of_range = _log(rounded, (x - (rounded - 1.0)) / rounded)
    return emit("copysign", result, x), out_of_range


def _sine(x: Symbol, quarter_turns: float) -> tuple[Scalar, Scalar]:
    k, r = _reduce(x, _HALF_PI, 4)
    taylor = [(-1) ** (n // 2) / math.factorial(n) for n in range(18)]
    sine = fma(r * (r * r), _polynomial(r * r, taylor[3::2]), r)
    cosine = fma(r * r, _polynomial(r * r, taylor[2::2]), 1.0)
    quadrant = k + (_ROUNDER + quarter_turns)
    is_odd, is_negative = (emit("shift_up", emit("bit_and", quadrant, 5e-324 * b)) for b in (1, 2))
    result = where(is_odd, cosine, where(x == 0.0, x, sine))
    return where(is_negative, -result, result), abs(x) > 1e6


def _erf(x: Symbol) -> Scalar:
    taylor = [
        2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(18)
    ]
    near = x * fma(x * x, _polynomial(x * x, taylor[1:]), taylor[0])

    # Beyond 1, erfc(x)·exp(x²) is smooth in t = (11x − 26)/(5x + 10), which maps [1, 6] to ±1.
    t = np.cos(np.pi * (np.arange(200) + 0.5) / 200)
    scaled_erfc = [math.erfc(a) * math.exp(a * a) for a in (26 + 10 * t) / (11 - 5 * t)]
    fitted = np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebfit(t, scaled_erfc, 15))
    size = abs(x)
    scaled = _polynomial(fma(size, 11.0, -26.0) / fma(size, 5.0, 10.0), fitted.tolist())
    far = where(size > 6.0, 1.0, fma(-_exp(-(x * x)), scaled, 1.0))
    return where(size < 1.0, near, emit("copysign", far, x))


FUNCTIONS: dict[str, Callable[[Symbol], Scalar]] = {
    "exp": _exp,
    "tanh": _tanh,
    "log": _log,
    "log1p": _log1p,
    "sin": lambda x: _sine(x, 0.0),
    "cos": lambda x: _sine(x, 1.0),
    "erf": _erf,
}


@cache
def program(name: str) -> Program:
    recorder = Recorder()
    function: Callable[..., Scalar] = _scale if name == "scale" else FUNCTIONS[name]
    result = function(*(recorder.symbol(NUMBER) for _ in range(1 + (name == "scale"))))
    outputs = list(map(recorder.number, result if isinstance(result, tuple) else [result]))
    return simplified(recorder.program(recorder.close(), outputs)[0])
