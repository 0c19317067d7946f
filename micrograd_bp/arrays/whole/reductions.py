"""Sums, extremes and running totals of large traced arrays."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.whole.array import TracedArray, around, lifted
from micrograd_bp.arrays.whole.loops import (
    elementwise,
    flat,
    run,
    tabulate,
)
from micrograd_bp.engine import Op, Value, ops
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.loops import loop
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import data_of

_LINE = 64


def reduced(name: str, x: Any, axis: Any = None, keepdims: bool = False, where: Any = True) -> Any:
    """By the ufunc of that name."""
    x, is_extreme = lifted(x), name in ("maximum", "minimum")
    gives_booleans = name.startswith("logical") or (is_extreme and x.is_boolean)
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape))
    if where is not True:
        if is_extreme:
            return NotImplemented
        x = lifted(np.where(where, x, getattr(np, name).identity * 1.0))
    node = BY_UFUNC[name](x, axes, shape)
    return around(
        node, shape if keepdims else tuple(np.delete(shape, axes).tolist()), gives_booleans
    )


def _sum(x: TracedArray, axes: Sequence[int], _: object) -> Scalar:
    return tabulate(lambda number: number, [x], x.shape, axes)


def _count(test: Callable[..., Any], is_any: bool) -> Callable[..., Scalar]:
    def reduction(x: TracedArray, axes: Sequence[int], shape: tuple[int, ...]) -> Scalar:
        counts = around(tabulate(lambda number: test(number, 0.0), [x], x.shape, axes), shape)
        return flat(counts != 0 if is_any else counts == 0)

    return reduction


def _scan(op: Callable[..., Scalar], start: float, x: Any, axes: Sequence[int]) -> Any:
    """Each line along the axes, folded from its start: the last numbers, and all of them."""
    lines = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
    length = math.prod(x.shape[a] for a in axes)

    def line(i: Scalar, _: object, shares: Sequence[Scalar]) -> Any:
        def step(i: Scalar, state: Sequence[Scalar], numbers: Sequence[Scalar]) -> Any:
            return (following := [op(*state, *numbers)]), following, ()

        last, every, _ = loop(step, length, [Value(start)], [(shares[0], NUMBER)])
        return (), [*last, *every], ()

    return loop(line, x.size // length, xs=[(flat(lines), length)])[1]


def _extreme(op: Callable[..., Scalar], start: float) -> Callable[..., Scalar]:
    """The gradient is shared among all that tie, as for a small array."""

    def reduction(x: TracedArray, axes: Sequence[int], shape: tuple[int, ...]) -> Scalar:
        is_long = len(axes) == x.ndim and x.size > 4 * _LINE
        peaks, _ = _scan(op, start, *(_columnwise(op, x), [0]) if is_long else (x, axes))
        best = TracedArray.of(data_of(peaks), shape)

        def is_tie(number: Scalar, peak: Scalar) -> Scalar:
            return ((number < peak) | (number > peak)) == 0.0

        def gap(number: Scalar, peak: Scalar) -> Scalar:
            return ops.where(is_tie(number, peak), variation(number), 0.0)

        parts = [around(tabulate(f, [x, best], x.shape, axes), shape) for f in (gap, is_tie)]
        return flat(
            elementwise(lambda peak, gaps, ties: peak - (0.0 - gaps) / ties, [best, *parts])
        )

    return reduction


def _columnwise(op: Callable[..., Scalar], x: TracedArray) -> TracedArray:
    """The extremes of the columns, were it cut into lines, can be found side by side."""

    def step(_: Scalar, state: Sequence[Scalar], shares: Sequence[Scalar]) -> Any:
        return [tabulate(op, [TracedArray.of(x) for x in (*state, *shares)], (_LINE,))], (), ()

    node = data_of(flat(x))
    (last,), _, _ = loop(step, x.size // _LINE, [run(node, x.size - _LINE, _LINE)], [(node, _LINE)])
    return TracedArray.of(last)


def _zero(_: Scalar) -> float:
    return 0.0


def _one(_: Scalar) -> tuple[float]:
    return (1.0,)


# Zero, with the gradient of its operand: x − x.data would be NaN at an infinity.
variation = Op("variation", "0", _zero, _one)
BY_UFUNC: dict[str, Callable[..., Scalar]] = {
    "add": _sum,
    "multiply": lambda x, axes, _: _scan(operator.mul, 1.0, x, axes)[0],
    "maximum": _extreme(ops.maximum, -math.inf),
    "minimum": _extreme(ops.minimum, math.inf),
    "logical_or": _count(operator.ne, is_any=True),
    "logical_and": _count(operator.eq, is_any=False),
}


def running(op: Callable[..., Scalar], start: float, a: Any, axis: int | None = None) -> Any:
    x = lifted(np.ravel(a) if axis is None else a)
    axis = np.lib.array_utils.normalize_axis_index(axis or 0, x.ndim)
    shape = (*x.shape[:axis], *x.shape[axis + 1 :], x.shape[axis])
    result = np.moveaxis(around(_scan(op, start, x, [axis])[1], shape), -1, axis)
    layouts.note([result])
    return result
