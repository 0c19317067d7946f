"""Gradients along a branch that may or may not be taken, for when that is not yet known.

Eagerly, an operand that was not taken gets no contribution at all. In a trace the condition is
a symbol, so the contribution carries it along, and ends up in a `where`.

In an array, or from one step of a loop to the next, a gradient must be a plain number. There
"nothing" is marked as −0.0, and a true zero is +0.0. Sums keep that apart by themselves.
"""

import math
from dataclasses import dataclass

from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Op, Scalar, Traced
from micrograd_bp.engine.value import data_of


@dataclass(frozen=True, slots=True, eq=False)
class Guarded:
    """`amount`, or nothing if `skipped`. The sweep multiplies and adds these like numbers."""

    skipped: Scalar
    amount: Scalar

    def __mul__(self, other: Scalar) -> Scalar:
        if isinstance(other, Op):  # one result of a block
            return NotImplemented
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


mark = Op(
    "mark",
    "mark",
    lambda x, skipped: -0.0 if skipped else x + 0.0,
    lambda x, skipped: (ops.where.partials(skipped, 0.0, x)[2], None),
)
_unmark = Op("unmark", "unmark", lambda x: x, lambda x: (1.0,))
is_nothing = Op("is_nothing", "", lambda x: float(x == 0.0 > math.copysign(1.0, x)), tuple)
MARKS = {op.name: op for op in (mark, _unmark, is_nothing)}


def marked(gradient: Scalar) -> Scalar:
    if isinstance(gradient, Guarded):
        return mark(gradient.amount, gradient.skipped)
    return -0.0 if gradient is None else mark(gradient, 0.0)


def unmarked(x: Scalar, may_be_nothing: bool) -> Scalar:
    skipped = may_be_nothing and is_nothing(data_of(x))
    if isinstance(skipped, Traced):
        return Guarded(skipped.retyped(False, is_condition=True), _unmark(x))
    return None if skipped else _unmark(x)
