"""`scan` and `while_loop`, and the loop of `vmap` inside a trace."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.arrays import pieces
from micrograd_bp.arrays.nests import Branch, Flat, Labels, Leaf, Nest, Static, leaves, take
from micrograd_bp.arrays.value_array import ValueArray
from micrograd_bp.arrays.whole.loops import flat
from micrograd_bp.control.states import State, copied, truth, widest
from micrograd_bp.engine import Value, scope
from micrograd_bp.engine.blocks.block import NUMBER, tracer
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.op import Scalar

_CHANGED = "the state of a loop must keep its form, but {} changes from {} to {}"
_UNLIKE = "each step of a scan must give the same form, but {} changes from {} to {}"
_NUMBERS = frozenset([float, int, bool, np.float64, Value])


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
    given = None if xs is None else Flat(xs, "xs", keeps_integers=bool)
    arrays, row = (given.arrays, _row(given.nest)) if given else ([], Static(None))
    counts = {*map(len, arrays), *([] if length is None else [operator.index(length)])}
    if len(counts) != 1 or min(counts) < 0:
        raise ValueError(
            f"scan needs one length of 0 or more, from xs or length=; got {sorted(counts)}"
        )
    (count,), run = counts, callee(step)

    def advance(state: Any, x: Any) -> tuple[Any, Flat]:
        result = run(state, x)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("the step of a scan must return (state, y); y may be None")
        return result[0], State(result[1], "y", is_result=True)

    if scope.tracer() and count:
        return _traced(advance, state, row, arrays, count, {"the step": step})
    nest, state = State(state, "state").nest, copied(state)
    form: Nest = Static(None)
    ys = []
    for t in range(count):
        rows = iter(arrays)
        state, y = advance(state, row.fill(lambda leaf: _at(leaf, next(rows), t)))  # noqa: B023
        state, form = _following(state, nest), widest(form, y.nest, "y", _UNLIKE) if t else y.nest
        ys.append(iter(y.numbers()))

    def stacked(leaf: Leaf) -> Any:
        numbers, layout = [x for y in ys for x in take(y, leaf)], _stacked(leaf, count)
        is_whole = numbers and all(isinstance(x, int | np.integer) for x in numbers)
        return np.reshape(numbers, layout.shape) if is_whole else layout.build(numbers)

    return state, form.fill(stacked)


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """`state = body(state)` for as long as `condition(state)` holds. Returns the last state."""

    def goes_on(state: Any) -> Scalar:
        given = state if _is_plain(state, nest) else copied(state)
        return truth(ask(given), "the condition of while_loop")

    def advance(state: Any, _: object) -> tuple[Any, Flat]:
        return run(state), State(None, "y")

    nest, ask, run = State(state, "state").nest, callee(condition), callee(body)
    if scope.tracer():
        roots = {"the condition": condition, "the body": body}
        return _traced(advance, state, Static(None), [], None, roots, goes_on)[0]
    state = copied(state)
    while goes_on(state):
        state = _following(run(state), nest)
    return state


def _following(state: Any, nest: Nest) -> Any:
    if _is_plain(state, nest):
        return state
    state = copied(state, nest)
    widest(nest, State(state, "state").nest, "state", _CHANGED)
    return state


def _is_plain(x: Any, nest: Nest) -> bool:
    """Numbers in tuples, as they should be: the usual state, which needs no copy."""
    if type(nest) is Leaf:
        return type(x) in _NUMBERS and not nest.shape
    is_like = (
        type(x) is tuple
        and type(nest) is Branch
        and nest.kind is tuple
        and len(x) == len(nest.parts)
    )
    return is_like and all(map(_is_plain, x, nest.parts))  # type: ignore[union-attr]


def over_rows(
    function: Callable[[Any], Flat],
    row: Nest,
    arrays: Sequence[Any],
    count: int,
    roots: dict[str, Any],
) -> Any:
    return _traced(lambda state, x: (state, function(x)), (), row, arrays, count, roots)[1]


def _traced(
    advance: Callable[[Any, Any], tuple[Any, Flat]],
    state: Any,
    row: Nest,
    arrays: Sequence[Any],
    count: int | None,
    roots: dict[str, Any],
    goes_on: Callable[[Any], Scalar] | None = None,
) -> tuple[Any, Any]:
    start, form = State(state, "state"), list[Nest]()
    nest = start.nest
    flags = [tracer().unchanging(lambda: goes_on(state), roots)] if goes_on else []
    shared = [(array, leaf) for array, leaf in zip(arrays, leaves(row)) if leaf.size]
    xs = [(flat(array), leaf.size if leaf.shape else NUMBER) for array, leaf in shared]

    def work(inputs: Sequence[Scalar], shares: Sequence[Scalar]) -> Outcome:
        x = _from_wholes(row, shares, lambda leaf: leaf)
        following, y = advance(pieces.rebuilt(nest, inputs[len(flags) :]), x)
        found = State(following := copied(following, nest), "state")
        if (wider := widest(nest, found.nest, "state", _CHANGED)) != nest:
            raise _Widened(wider)
        form[:] = [y.nest]
        tests = [goes_on(following)] if goes_on else []
        return [*tests, *found.operands(nest)], pieces.wholes(y), ()

    def step(_: Scalar, inputs: Sequence[Scalar], shares: Sequence[Scalar]) -> Outcome:
        return tracer().unchanging(lambda: work(inputs, shares), roots)

    while True:
        try:
            first = [*flags, *start.operands(nest)]
            last, stacks, _ = loop(step, count or 0.0, first, xs, is_while=bool(flags))
            break
        except _Widened as widened:
            (nest,) = widened.args
    ys = _from_wholes(form[0], stacks, lambda leaf: _stacked(leaf, count or 0))
    return pieces.rebuilt(nest, last[len(flags) :]), ys


def _from_wholes(nest: Nest, nodes: Sequence[Scalar], layout: Callable[[Leaf], Leaf]) -> Any:
    given = iter(nodes)
    return nest.fill(lambda leaf: pieces.built(layout(leaf), [next(given)] if leaf.size else []))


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
