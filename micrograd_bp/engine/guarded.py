"""Gradients along a branch that may or may not be taken, for when that is not yet known.

Eagerly, an operand that was not taken gets no contribution at all. In a trace the condition is
a symbol, so the contribution carries it along, and ends up in a `where`.
"""

from dataclasses import dataclass

from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Scalar


@dataclass(frozen=True, slots=True, eq=False)
class Guarded:
    """`amount`, or nothing if `skipped`. The sweep multiplies and adds these like numbers."""

    skipped: Scalar
    amount: Scalar

    def __mul__(self, other: Scalar) -> "Guarded":
        if isinstance(other, Guarded):
            return Guarded(self.skipped | other.skipped, self.amount * other.amount)
        return Guarded(self.skipped, self.amount * other)

    def __add__(self, other: Scalar) -> Scalar:
        if not isinstance(other, Guarded):
            return settled(self) + other
        if self.skipped is other.skipped:
            return Guarded(self.skipped, self.amount + other.amount)
        return Guarded(self.skipped & other.skipped, settled(self) + settled(other))

    __rmul__, __radd__ = __mul__, __add__


def settled(gradient: Scalar) -> Scalar:
    if isinstance(gradient, Guarded):
        return ops.where(gradient.skipped, 0.0, gradient.amount)
    return gradient
