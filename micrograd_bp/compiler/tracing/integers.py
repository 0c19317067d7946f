"""Arithmetic on traced integers, which are held as doubles and must stay where those are exact."""

from typing import Any

import numpy as np

from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import refuse, users_line
from micrograd_bp.engine.spans import EXACT, Span, span_of

OPERATORS = {"add": Span.plus, "subtract": Span.minus, "multiply": Span.times}


def is_integer(x: Scalar) -> bool:
    if isinstance(x, Traced):
        return x.is_whole or x.is_condition
    return isinstance(x, int | np.integer | np.bool_)


def keep_whole(result: Any, name: str, a: Scalar, b: Scalar) -> None:
    """For the result of one of the `OPERATORS` on integers."""
    first, second = span_of(a), span_of(b)
    result.is_whole = True
    result.span = span = first and second and OPERATORS[name](first, second)
    is_counting = name != "multiply" and any(x and x.size <= 1 for x in (first, second))
    if not (is_counting or (span and span.is_sure and span.size <= EXACT)):
        _require_exact(result)
    dtypes = [x.dtype for x in (first, second) if x and x.dtype]
    is_wide = any(
        getattr(x, "_is_numpy", 0) is True and not getattr(x.span, "dtype", 0) for x in (a, b)
    )
    if dtypes and not is_wide:
        _require_within(
            result, np.result_type(*dtypes, *(x for x in (a, b) if isinstance(x, np.integer)))
        )


def _require_within(x: Any, dtype: Any) -> None:
    """NumPy would wrap around, with a warning."""
    if dtype.kind != "f":
        low, high = (
            min(max(end, -EXACT), EXACT) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        message = f"an integer has left the range of {dtype}: take .astype(int) ({users_line()})"
        x.recorder.require((x >= low) & (x <= high), OverflowError, message)
        x.span = (x.span or Span(low, high))._replace(dtype=dtype)


def _require_exact(x: Any) -> None:
    if x.span and x.span.size > EXACT and x.recorder.can_unroll:
        refuse("an integer may pass 2**52, beyond which it would not be exact")
    message = f"an integer has passed 2**52, beyond which it is not exact ({users_line()})"
    x.recorder.require(abs(x) <= float(EXACT), OverflowError, message)


def divided(a: Scalar, b: Scalar) -> tuple[Any, Any]:
    """`divmod`. No quotient of such integers rounds across a whole number."""
    first, second = span_of(a), span_of(b)
    if any(x and x.terms == () and x.size > EXACT for x in (first, second)):
        refuse("an integer is beyond 2**52, so it would not stay exact")
    quotient = ops.floor(ops.divide(a, b))
    rest = ops.subtract(a, ops.multiply(quotient, b))
    quotient.span = first and Span(
        -first.size, first.size, is_sure=first.is_sure and bool(second and second.low > 0)
    )
    if second:
        rest.span = Span(min(0, second.low + 1), max(0, second.high - 1), is_sure=second.is_sure)
    return quotient, rest


def shifted(x: Any, bits: Any, is_up: bool) -> Scalar:
    if not (is_integer(x) and type(bits) is int and 0 <= bits <= 52):
        refuse("<< and >> take a traced integer, and a plain number of bits")
    return x * 2**bits if is_up else x // 2**bits


def raised(result: Any, base: Scalar, exponent: Scalar) -> None:
    """For a power of integers, which is one itself unless the exponent is negative."""
    first, second = span_of(base), span_of(exponent)
    if first and (second or first.size <= 1):
        size = max(first.size, 1) ** min(max(second.high, 0) if second else 0, 53)
        result.span = Span(-size, size)
    if not result.span or result.span.size > EXACT:
        _require_exact(result)
    result.is_whole = bool(second and second.low >= 0)


def rounded(x: Any, digits: int) -> Scalar:
    """As Python rounds a float: by its exact value, and not by that of x·10ⁿ."""
    if not 0 <= digits <= 11:
        refuse("round of a traced number takes from 0 to 11 digits")
    scale, split = 10.0**digits, x * (2.0**27 + 1)
    scaled, high = x * scale, split - (split - x)
    error, nearest = (high * scale - scaled) + (x - high) * scale, ops.rint(scaled)
    is_false_tie = (abs(scaled - nearest) == 0.5) & (error != 0.0) & (not x._is_numpy)
    if is_false_tie is not False and isinstance(is_false_tie, Traced):
        nearest = ops.where(is_false_tie, ops.floor(scaled) + (error > 0.0), nearest)
    return (nearest / scale).retyped(x._is_numpy)
