"""Functions of many numbers: `dot`, `logsumexp` and `softmax`."""

import math
import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np

from micrograd_bp.engine import ops, scope
from micrograd_bp.engine.op import Scalar, Whole, as_number
from micrograd_bp.engine.value import Value, constant, data_of, record


def dot(xs: Iterable[Scalar], ys: Iterable[Scalar], bias: Scalar = None) -> Scalar:
    """Σ x·y, plus `bias` if there is one, as a single node."""
    if (
        type(xs) is not list
        and isinstance(xs, Whole)
        and isinstance(ys, np.ndarray)
        and xs.shape[:1] == xs.shape == ys.shape
    ):
        return xs @ ys if bias is None else xs @ ys + bias
    xs, ys = tuple(xs), tuple(ys)
    if len(xs) != len(ys):
        raise ValueError(f"dot needs equal lengths, got {len(xs)} and {len(ys)}")
    if not xs:
        return 0.0 if bias is None else bias
    tracer = scope.tracers and scope.tracer()
    if tracer and (row_of_a_matrix := tracer.dot(xs, ys, bias)) is not None:
        return row_of_a_matrix
    operands = xs + ys if bias is None else (*xs, *ys, bias)
    try:
        inputs = tuple([operand._number for operand in operands])
    except AttributeError:  # plain numbers among them
        return ops.dot(*map(_scalar, operands))
    return record(ops.dot, operands, inputs)


def total(terms: Iterable[Scalar]) -> Scalar:
    """`sum`, without the node for its starting 0."""
    return reduce(operator.add, terms)


def logsumexp(xs: Iterable[Scalar]) -> Scalar:
    """log Σ exp(x), without overflow."""
    shifted, peak = _below_peak(xs)
    return ops.log(_sum_of_exps(shifted)) + peak


def softmax(xs: Iterable[Scalar]) -> Scalar:
    """exp(x) / Σ exp(x) for each x, without overflow: a list, or an array for an array."""
    shifted, _ = _below_peak(xs)
    denominator = _sum_of_exps(shifted)
    if isinstance(xs, np.ndarray):
        return ops.softmax_share(shifted, denominator)
    return [ops.softmax_share(z, denominator) for z in shifted]


def _sum_of_exps(xs: Scalar) -> Scalar:
    return np.sum(ops.exp(xs)) if isinstance(xs, Whole) else total(map(ops.exp, xs))


def _below_peak(xs: Scalar) -> tuple[Scalar, Scalar]:
    """Shift so that the largest is 0. The shift cancels, so it needs no gradient."""
    if isinstance(xs, Whole) and len(xs.shape) == 1:
        peak = data_of(xs.max())
        peak = ops.where(abs(peak) < math.inf, peak, 0.0)
        return xs - peak, peak
    xs = [_scalar(x) for x in xs]
    if not xs:
        raise ValueError("softmax and logsumexp need at least one number")
    if any(isinstance(x, Value) for x in xs):  # then the losses will look for every term
        xs = [x if isinstance(x, Value) else constant(x) for x in xs]
    peak = reduce(ops.maximum, map(data_of, xs))
    peak = ops.where(abs(peak) < math.inf, peak, 0.0)
    return [x - peak for x in xs], peak


def _scalar(x: object) -> Scalar:
    return x if isinstance(x, Value) else as_number(x)
