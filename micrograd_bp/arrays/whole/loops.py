"""A function of numbers, applied over arrays: one loop for each axis, which the compiler fuses."""

import math
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.arrays.conversion import holds_operands, plain
from micrograd_bp.arrays.value_array import is_traced_mask
from micrograd_bp.arrays.whole.array import Storage, TracedArray, around, lifted
from micrograd_bp.engine import kinks
from micrograd_bp.engine.blocks.block import NUMBER, extent_of
from micrograd_bp.engine.blocks.linear import Place, Read, element, merge, pack
from micrograd_bp.engine.blocks.loops import loop
from micrograd_bp.engine.op import Operand, Scalar, Traced, as_number
from micrograd_bp.engine.value import data_of


class _Cursor(NamedTuple):
    node: Scalar  # an array, or by now a number
    offset: int
    steps: tuple[int, ...]  # along the axes that are left


def tabulate(
    function: Callable[..., Scalar],
    operands: Sequence[Any],
    shape: tuple[int, ...],
    summed: Container[int] = (),
) -> Scalar:
    """The flat results over the shape that the operands broadcast to, added up along some axes."""

    def level(axis: int, cursors: list[_Cursor]) -> Scalar:
        if axis == len(shape):
            return function(*(element(x, at) if extent_of(x) else x for x, at, _ in cursors))
        count, rest = shape[axis], shape[axis + 1 :]
        if count == 1:
            return level(axis + 1, [x._replace(steps=x.steps[1:]) for x in cursors])
        reach = [span(rest, x.steps[1:]) for x in cursors]
        shared = {
            k: (run(x.node, x.offset + low, count * (extent or 1)), extent)
            for k, (x, (low, extent)) in enumerate(zip(cursors, reach))
            if x.steps[0] == (extent or 1)
        }

        def step(i: Scalar, _: object, shares: Sequence[Scalar]) -> Any:
            own, inner = dict(zip(shared, shares)), []
            for k, ((node, offset, steps), (low, extent)) in enumerate(zip(cursors, reach)):
                if steps[0]:
                    node = own[k] if k in own else Read(offset + low, steps[:1], extent)(node, i)[0]
                inner.append(_Cursor(node, -low if steps[0] else offset, steps[1:]))
            result = [level(axis + 1, inner)]
            return ((), (), result) if axis in summed else ((), result, ())

        _, stacks, sums = loop(step, count, xs=list(shared.values()))
        return (stacks or sums)[0]

    return level(0, [_cursor(x, shape) for x in operands])


def _cursor(x: Any, shape: tuple[int, ...]) -> _Cursor:
    if type(x) is not TracedArray and (isinstance(x, Operand) or np.size(x) == 1):
        x = x if isinstance(x, Operand) else plain(x).ravel()[0]
        if isinstance(x, Traced):
            x = x.retyped(False)
        elif not isinstance(x, Operand):
            x = as_number(x)
        return _Cursor(x, 0, (0,) * len(shape))
    x = lifted(x)
    steps = tuple(step * (n > 1) for step, n in zip(x.steps, x.shape))
    return _Cursor(x.storage.whole(), x.offset, (0,) * (len(shape) - x.ndim) + steps)


def span(shape: Sequence[int], steps: Sequence[int]) -> tuple[int, int]:
    """Where a view begins, counted from its first element, and its extent."""
    moves = [(n - 1) * step for n, step in zip(shape, steps)]
    length = sum(map(abs, moves))
    return sum(min(move, 0) for move in moves), length + 1 if length else NUMBER


def run(node: Scalar, start: int, length: int) -> Scalar:
    return node if length == extent_of(node) else Read(start, (), length)(node)[0]


def flat(x: Any) -> Scalar:
    """The node of an array's elements in order."""
    x = lifted(x)
    if x.is_dense:
        return run(x.storage.whole(), x.offset, x.size)
    return as_array(tabulate(lambda number: number, [x], x.shape))


def as_array(node: Scalar) -> Scalar:
    return node if extent_of(node) else pack([node])


def joined(nodes: Sequence[Scalar]) -> Scalar:
    starts = np.cumsum([0, *map(extent_of, nodes)]).tolist()
    return merge([Place(start, (), starts[-1])(x)[0] for start, x in zip(starts, nodes)])


def elementwise(
    function: Callable[..., Scalar], operands: Sequence[Any], gives_booleans: bool = False
) -> Any:
    shape = np.broadcast_shapes(*map(shape_of, operands))
    if not math.prod(shape):
        return np.empty(shape, bool if gives_booleans else float)
    result = around(node := tabulate(function, operands, shape), shape, gives_booleans)
    if function in kinks.SQUARES and type(result) is TracedArray:
        op, copies = kinks.SQUARES[function]
        now = [copied(lifted(x)) if shape_of(x) else x for x in operands]
        result.storage.squares = node, lambda: tabulate(op, now * copies, shape)
    return result


def squared_norms(x: Any) -> Any:
    """As `engine.kinks` does for numbers. None for any other array."""
    if type(x) is not TracedArray or x.storage.squares[0] is not x.storage.node:
        return None
    squares = Storage(x.storage.squares[1](), False)
    view = TracedArray(squares, x.shape, x.steps, x.offset, x.shifts)
    return None if x.storage.written() else copied(view)


def shape_of(x: Any) -> tuple[int, ...]:
    return x.shape if type(x) is TracedArray else plain(x).shape


def is_boolean(x: Any) -> bool:
    return is_traced_mask(x) or (type(x) is not TracedArray and plain(x).dtype == bool)


def copied(x: TracedArray) -> TracedArray:
    return TracedArray(x.storage.alike(flat(x)), x.shape)


def is_of_integers(x: Any) -> bool:
    return isinstance(x, TracedArray | Traced) and x.is_whole


def as_whole(x: Any) -> Any:
    """A number or an array that holds integers, as one that stands for NumPy's integers."""
    if is_of_integers(x):
        return x
    if not isinstance(x, Operand | TracedArray) and not holds_operands(plain(x)):
        return plain(x).astype(int)[()]
    if not shape_of(x):
        return data_of(x).retyped(True, is_whole=True)
    return TracedArray(Storage(data_of(flat(x)), False, True), x.shape)
