"""For functions that are written once, on arrays of floats, of Values and of traced numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import holds_operands, plain, require_ordinary
from micrograd_bp.arrays.labelled import Labelled, unlabelled
from micrograd_bp.arrays.value_array import ValueArray, as_array, each
from micrograd_bp.arrays.whole.array import TracedArray, around, is_large
from micrograd_bp.arrays.whole.loops import flat, tabulate
from micrograd_bp.engine import Value, scope
from micrograd_bp.engine.blocks.branches import branch
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.conditions import Guard
from micrograd_bp.engine.op import Listed, Op, Operand, Scalar, Traced
from micrograd_bp.engine.value import data_of

_FEW = 4  # matrices of a stack, to be unrolled


def has_ours(x: Any) -> bool:
    if type(x) is list or type(x) is tuple:
        return not set(map(type, x)) <= {float, int} and any(map(has_ours, x))
    if type(x) is np.ndarray:
        return holds_operands(x)
    return isinstance(x, Operand | Listed | ValueArray | TracedArray | Labelled)


def real(x: Any) -> Any:
    """What NumPy would make of it: float64, with no labels. Without axes it is a number."""
    if isinstance(x, Operand) and x.rank > Value.rank:  # it knows what it may be used for
        return x
    x = x.unlisted() if isinstance(x, Listed) else unlabelled(x)
    if type(x) in (list, tuple) and has_ours(x) and not all(map(np.isscalar, x)):
        return np.stack(list(map(real, x)))
    if type(x) is not TracedArray:
        require_ordinary(x)
        x = x if isinstance(x, Operand) else as_array(x)
        return x if np.ndim(x) else ValueArray.element(plain(x).item())
    if x.is_boolean or x.is_whole:
        return around(tabulate(lambda number: number + 0.0, [x], x.shape), x.shape)
    return x


def has_values(x: Any) -> bool:
    if type(x) is TracedArray:
        return isinstance(x.storage.whole(), Value)
    return any(isinstance(y, Value) for y in plain(x).flat) if has_ours(x) else False


def data(x: Any) -> Any:
    """The same numbers, with no gradient."""
    if type(x) is TracedArray:
        node = data_of(x.storage.whole())
        return TracedArray(x.storage.alike(node), x.shape, x.steps, x.offset, x.shifts)
    return real(each(data_of, x)) if has_ours(x) else x


def guarded(x: Any, holds: Any, guard: Guard) -> Any:
    if not has_values(x) or (type(holds) in (np.ndarray, np.bool_) and holds.all()):
        return x
    return Op.over_arrays(guard, x, holds)


def either(condition: Scalar, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """One of two arrays of the same shape. Only that one is computed."""
    if not isinstance(condition, Traced):
        return yes() if condition else no()
    shapes = []

    def side(is_taken: bool) -> list[Scalar]:
        shapes.append((result := yes() if is_taken else no()).shape)
        return [flat(result)]

    return around(branch(condition, side)[0], shapes[0])


def stacked(function: Callable[..., Sequence[Any]], ndim: int, *arrays: Any) -> list[Any]:
    """A function of arrays with `ndim` axes, for each along the axes before them."""
    cores = [x.shape[x.ndim - ndim :] for x in arrays]
    outer = np.broadcast_shapes(*(x.shape[: x.ndim - ndim] for x in arrays))
    if not outer:
        return list(function(*arrays))
    count, shapes = math.prod(outer), list[tuple[int, ...]]()
    if not count:
        models = function(
            *(np.eye(*core)[: core[0]] if ndim > 1 else np.ones(core) for core in cores)
        )
        return [np.empty(outer + np.shape(x)) for x in models]
    arrays = tuple(np.broadcast_to(x, outer + core) for x, core in zip(arrays, cores))
    if not scope.tracer() or (count <= _FEW and not is_large(count * math.prod(cores[0]))):
        each_one = [function(*(x[index] for x in arrays)) for index in np.ndindex(outer)]
        return [np.stack(xs).reshape(outer + np.shape(xs[0])) for xs in zip(*each_one)]

    def step(_: Scalar, __: object, shares: Sequence[Scalar]) -> Outcome:
        results = function(*map(around, shares, cores))
        shapes[:] = map(np.shape, results)
        return (), [flat(x) if np.ndim(x) else x for x in results], ()

    _, stacks, _ = loop(step, count, xs=[(flat(x), math.prod(n)) for x, n in zip(arrays, cores)])
    return [around(x, outer + shape) for x, shape in zip(stacks, shapes)]
