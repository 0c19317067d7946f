"""What an op is, and what happens when one is called on numbers, Values or arrays."""

import math
import numbers
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from types import FrameType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A float, a Value or a traced number: formulas are written once and run on all three.
Scalar: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float64]
_REAL = (int, float, np.bool_, numbers.Real, Decimal)
_is_quiet = ContextVar("is_quiet", default=False)


class Operand:
    """Something that takes over an op applied to it. Of several, the highest rank does."""

    __slots__ = ()
    rank = 0

    @staticmethod
    def apply(op: "Op", operands: Sequence[Scalar]) -> Scalar:
        raise NotImplementedError


class Traced(Operand):
    """A number that will be known only when compiled code runs."""

    __slots__ = ()
    rank = 1

    def unless(self, slope: Scalar) -> Scalar:
        """A partial that counts only where this condition turns out false."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Op:
    """One record of the table. Call it on numbers, Values, or arrays of either."""

    name: str
    symbol: str
    forward: Callable[..., float]
    partials: Callable[..., Sequence[Scalar]]
    ieee: Callable[..., float] | None = None  # stands in for `forward` where Python raises

    def __call__(self, *operands: Scalar) -> Scalar:
        for operand in operands:
            if type(operand) is not float:
                break
        else:
            return self.evaluate(operands)
        leader = None
        for operand in operands:
            if isinstance(operand, Operand):
                if leader is None or operand.rank > leader.rank:
                    leader = operand
            elif hasattr(operand, "__len__") and not isinstance(operand, str | bytes):
                from micrograd_bp.engine.arrays import elementwise  # it builds on Value

                return elementwise(self, *operands)
        if leader is None:
            return self.evaluate([as_number(operand) for operand in operands])
        return leader.apply(self, operands)

    def evaluate(self, inputs: Sequence[float]) -> float:
        """The result for plain floats: inf or nan, with a warning, outside the domain."""
        try:
            result = self.forward(*inputs)
            if result - result == 0.0:
                return result
        except (ArithmeticError, ValueError):
            if self.ieee is None:
                raise
            with np.errstate(all="ignore"):
                result = float(self.ieee(*inputs))
        is_news = math.isnan(result) and not any(map(math.isnan, inputs))
        if (is_news or all(map(math.isfinite, inputs))) and not _is_quiet.get():
            shown = ", ".join(map(repr, inputs[:6])) + ", ..." * (len(inputs) > 6)
            _warn_caller(f"{self.name}({shown}) gives {result}")
        return result

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def as_number(number: object) -> Scalar:
    """A Python float, from any real number. Traced numbers pass."""
    if isinstance(number, _REAL):
        return float(number)
    if isinstance(number, np.ndarray) and number.ndim == 0:
        return as_number(number.item())
    if isinstance(number, Traced):
        return number
    raise TypeError(f"expected a real number, got {type(number).__name__}: {number!r:.60}")


@contextmanager
def quietly() -> Iterator[None]:
    """For going over numbers again: whatever was outside a domain has warned already."""
    token = _is_quiet.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _is_quiet.reset(token)


def _warn_caller(message: str) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("micrograd_bp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
