"""`scan` and `while_loop`, and the loop of `vmap` inside a trace."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.arrays import pieces
from micrograd_bp.arrays.nests import Branch, Flat, Labels, Leaf, Nest, Static, leaves, take
from micrograd_bp.arrays.value_array import ValueArray
from micrograd_bp.arrays.whole.loops import flat
from micrograd_bp.control.states import State, in_order, truth, widest
from micrograd_bp.engine import scope
from micrograd_bp.engine.blocks.block import NUMBER, tracer
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.op import Scalar

_CHANGED = "the state of a loop must keep its form, but {} changes from {} to {}"
_UNLIKE = "each step of a scan must give the same form, but {} changes from {} to {}"


class _Widened(Exception):
    """A step has turned an int into a float, say, so it must be traced again for that."""


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    xs: Any = None,
    length: int | None = None,
) -> tuple[Any, Any]:
    """`state, y = step(state, x)` for each x along the first axis of `xs`, or `length` times.

    Returns the last state, and the ys stacked. Each of these may be a nest, and y may be None.
    """
    given = Flat(() if xs is None else xs, "xs", keeps_integers=bool) if xs is not None else None
    arrays, row = (given.arrays, _row(given.nest)) if given else ([], Static(None))
    counts = {len(array) for array in arrays} | (
        {operator.index(length)} if length is not None else set()
    )
    if len(counts) != 1 or min(counts) < 0:
        raise ValueError(f"scan needs one length, from xs or from length=; got {sorted(counts)}")
    (count,) = counts

    def advance(state: Any, x: Any) -> tuple[Any, Flat | None]:
        result = step(state, x)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("the step of a scan must return (state, y); y may be None")
        has_y = result[1] is not None
        return result[0], Flat(result[1], "y", (type(None), str), is_result=True) if has_y else None

    if scope.tracer() and count:
        return _traced(advance, state, row, arrays, count, {"the step": step})
    nest, state, ys = State(state, "state").nest, _copied(state), list[Any]()
    for t in range(count):
        rows = iter(arrays)
        state, y = advance(state, row.fill(lambda leaf: _at(leaf, next(rows), t)))  # noqa: B023
        widest(nest, State(in_order(state, nest), "state").nest, "state", _CHANGED)
        ys.append(y and (y.nest, iter(y.numbers())))
    if not ys or all(y is None for y in ys):
        return state, None
    form = Static(None) if ys[0] is None else ys[0][0]
    for y in ys:
        form = widest(form, Static(None) if y is None else y[0], "y", _UNLIKE)  # type: ignore[assignment]
    return state, form.fill(
        lambda leaf: _stacked(leaf, count).build(
            [x for _, numbers in ys for x in take(numbers, leaf)]
        )
    )


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """`state = body(state)` for as long as `condition(state)` holds. Returns the last state."""

    def goes_on(state: Any) -> Scalar:
        return truth(condition(state), "the condition of while_loop")

    if scope.tracer():
        roots = {"the condition": condition, "the body": body}
        return _traced(
            lambda state, _: (body(state), None), state, Static(None), [], None, roots, goes_on
        )[0]
    nest, state = State(state, "state").nest, _copied(state)
    while goes_on(state):
        state = body(state)
        widest(nest, State(in_order(state, nest), "state").nest, "state", _CHANGED)
    return state


def over_rows(
    function: Callable[[Any], Flat],
    row: Nest,
    arrays: Sequence[Any],
    count: int,
    roots: dict[str, Any],
) -> Any:
    return _traced(lambda state, x: (state, function(x)), (), row, arrays, count, roots)[1]


def _traced(
    advance: Callable[[Any, Any], tuple[Any, Flat | None]],
    state: Any,
    row: Nest,
    arrays: Sequence[Any],
    count: int | None,
    roots: dict[str, Any],
    goes_on: Callable[[Any], Scalar] | None = None,
) -> tuple[Any, Any]:
    start = State(state, "state")
    nest, form, flags = start.nest, list[Nest](), [goes_on(state)] if goes_on else []
    xs = [
        (flat(a), leaf.size if leaf.shape else NUMBER)
        for a, leaf in zip(arrays, leaves(row))
        if leaf.size
    ]

    def step(_: Scalar, inputs: Sequence[Scalar], shares: Sequence[Scalar]) -> Outcome:
        def work() -> Any:
            given = iter(shares)
            x = row.fill(lambda leaf: pieces.built(leaf, [next(given)] if leaf.size else []))
            following, y = advance(pieces.rebuilt(nest, inputs[len(flags) :]), x)
            following = State(in_order(following, nest), "state")
            wider = widest(nest, following.nest, "state", _CHANGED)
            if wider != nest:
                raise _Widened(wider)
            operands = following.operands(nest)
            test = [goes_on(pieces.rebuilt(nest, map(_again, operands)))] if goes_on else []
            return [*test, *operands], y

        following, y = tracer().unchanging(work, roots)
        form[:] = [y.nest if y else Static(None)]
        return following, pieces.wholes(y) if y else (), ()

    while True:
        try:
            last, stacks, _ = loop(
                step, count or 0.0, [*flags, *start.operands(nest)], xs, is_while=bool(flags)
            )
            break
        except _Widened as widened:
            (nest,) = widened.args
    stacked = iter(stacks)
    ys = form[0].fill(
        lambda leaf: pieces.built(_stacked(leaf, count or 0), [next(stacked)] if leaf.size else [])
    )
    return pieces.rebuilt(nest, last[len(flags) :]), ys


def _again(x: Scalar) -> Scalar:
    """A node of its own, for `pieces.built` to mark."""
    return +x if hasattr(x, "operands") else x


def _row(nest: Nest) -> Nest:
    if isinstance(nest, Branch):
        return nest._replace(parts=tuple(map(_row, nest.parts)))
    if not isinstance(nest, Leaf):
        return nest
    if not nest.shape:
        raise ValueError(
            "each part of a scan's xs needs a first axis to go along, but one is a number"
        )
    axes = nest.labels.axes[1:] if nest.labels else []
    return Leaf(nest.shape[1:], nest.kind, Labels(axes) if axes else None)


def _at(leaf: Leaf, array: Any, t: int) -> Any:
    if array.dtype.kind == "i":
        return array[t].copy()
    numbers = np.asarray(array)[t : t + 1].ravel().tolist()
    return leaf.build(numbers, ValueArray.element)


def _stacked(leaf: Leaf, count: int) -> Leaf:
    return Leaf((count, *leaf.shape), np.bool_ if leaf.is_boolean else np.float64)


def _copied(x: Any) -> Any:
    """A step may change its state in place, but not the caller's. Values stay themselves."""
    memo = {id(number): number for number in State(x, "state").numbers()}
    return copy.deepcopy(x, memo)
