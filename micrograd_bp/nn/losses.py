"""Losses of one sample. Each takes the model's outputs and their targets."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from micrograd_bp.engine import logsumexp, ops
from micrograd_bp.engine.functions import total
from micrograd_bp.engine.op import Op, Scalar, Traced
from micrograd_bp.engine.value import Value
from micrograd_bp.nn.module import as_list

Loss: TypeAlias = Callable[[Any, Any], Scalar]


def squared_error(outputs: Any, targets: Any) -> Scalar:
    """½ Σ (o − t)²"""
    return 0.5 * total(ops.fixed_power(o - t, 2.0) for o, t in _pairs(outputs, targets))


def cross_entropy(outputs: Any, targets: Any) -> Scalar:
    """−Σ t·log o, for the outputs of a softmax."""
    pairs = _pairs(outputs, targets)
    if any(_made_by(o, ops.sigmoid) for o, _ in pairs):
        raise ValueError(
            "cross_entropy would drive every sigmoid output to 1: "
            "use binary_cross_entropy, or output='softmax'"
        )
    return -total(_weighted_log(_probability(t, "target"), o) for o, t in pairs)


def binary_cross_entropy(outputs: Any, targets: Any) -> Scalar:
    """−Σ [t·log o + (1 − t)·log(1 − o)], for sigmoid outputs."""
    pairs = [(o, _probability(t, "target")) for o, t in _pairs(outputs, targets)]
    return -total(_weighted_log(t, o) + _weighted_log_of_rest(1.0 - t, o) for o, t in pairs)


LOSSES: dict[str, Loss] = {
    loss.__name__: loss for loss in (squared_error, cross_entropy, binary_cross_entropy)
}


def as_loss(loss: Loss | str) -> Loss:
    """The function, given itself or the name that `delta_rule` knows it by."""
    if callable(loss):
        return loss
    if loss not in LOSSES:
        raise ValueError(f"unknown loss {loss!r}: use {', '.join(LOSSES)} or a function")
    return LOSSES[loss]


def _pairs(outputs: Any, targets: Any) -> list[tuple[Scalar, Scalar]]:
    outputs, targets = as_list(outputs), as_list(targets)
    if len(outputs) != len(targets) or not outputs:
        raise ValueError(
            f"a loss needs a target for each output: got {len(outputs)} outputs and "
            f"{len(targets)} targets (write a class one-hot; fit also takes a vector of indices)"
        )
    return [(unaliased(output), target) for output, target in zip(outputs, targets)]


def unaliased(x: Scalar) -> Scalar:
    while _made_by(x, ops.alias):
        (x,) = x.operands
    return x


def _weighted_log(weight: Scalar, output: Scalar) -> Scalar:
    """weight·log(output), from the net input where possible: the output may round to 0."""
    if _made_by(output, ops.sigmoid):
        return -weight * ops.softplus(-output.operands[0])
    if _made_by(output, ops.softmax_share):
        z, denominator = output.operands
        return weight * (_replaced(z, 0.0, (weight == 0) & (z == -math.inf)) - denominator.log())
    output = _probability(output, "output")
    return weight * ops.log(_replaced(output, 1.0, (weight == 0) & (output == 0)))


def _weighted_log_of_rest(weight: Scalar, output: Scalar) -> Scalar:
    """weight·log(1 − output), likewise."""
    if _made_by(output, ops.sigmoid):
        return -weight * ops.softplus(output.operands[0])
    if _made_by(output, ops.softmax_share):
        z, denominator = output.operands
        others = [other for other in _exponents(denominator) if other is not z]
        return weight * (logsumexp(others) - denominator.log())
    return _weighted_log(weight, 1.0 - output)


def _exponents(denominator: Value) -> list[Value]:
    """Each z of exp(z₁) + exp(z₂) + …"""
    terms = []
    while denominator.op is ops.add:
        denominator, term = denominator.operands
        terms.append(term)
    return [term.operands[0] for term in (*terms, denominator)]


def _probability(p: Scalar, kind: str) -> Scalar:
    outside = (p < 0) | (p > 1)
    if not isinstance(outside, Traced) and outside:
        hint = ": give the model output='softmax' or 'sigmoid'" * (kind == "output")
        raise ValueError(f"a cross-entropy needs each {kind} in [0, 1], got {p:g}{hint}")
    return _replaced(p, math.nan, outside)  # compiled code cannot raise


def _replaced(x: Scalar, replacement: float, condition: Scalar) -> Scalar:
    """`where`, but with no node in the picture when there is nothing to replace."""
    is_possible = isinstance(condition, Traced) or condition
    return ops.where(condition, replacement, x) if is_possible else x


def _made_by(x: Scalar, op: Op) -> bool:
    return isinstance(x, Value) and x.op is op
