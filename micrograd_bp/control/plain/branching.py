"""Conditions, and a branch on one that is traced."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import plain
from micrograd_bp.control.plain import errors
from micrograd_bp.control.plain.carrying import RESULT, Carried
from micrograd_bp.control.plain.forms import Number, Unsure, opened
from micrograd_bp.control.plain.lists import TracedList
from micrograd_bp.control.plain.watches import Changes, Watch, watched
from micrograd_bp.engine import ops
from micrograd_bp.engine.blocks import branches
from micrograd_bp.engine.blocks.block import Body, tracer
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line
from micrograd_bp.engine.spans import span_of
from micrograd_bp.engine.value import data_of

_CHEAP = frozenset(
    "input const read add subtract multiply divide negative abs where less less_equal equal "  # noqa: SIM905
    "not_equal and or".split()
)
_FEW = 16  # instructions; working out both sides then costs less than choosing one


def truth(x: Any) -> Scalar:
    """A bool, or a traced one."""
    if type(x) is TracedList:
        x = x.length
    elif isinstance(x, np.ndarray) and x.size == 1 and x.dtype == object:
        x = plain(x).item()
    number: Scalar = data_of(x)
    if not issubclass(type(number), Traced):
        return bool(number)
    return (number if number.is_condition else number != 0).retyped(False, is_condition=True)


def negated(x: Any) -> Scalar:
    holds = truth(x)
    return not holds if type(holds) is bool else (holds == 0).retyped(False, is_condition=True)


def choose(condition: Scalar, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    if type(condition) is bool:
        return (yes if condition else no)()
    return branch(condition, yes, no, {"one side": yes, "the other": no})


def both(x: Any, rest: Callable[[], Any]) -> Any:
    holds = truth(x)
    if type(holds) is bool:
        return rest() if holds else x
    return branch(holds, rest, lambda: _known(x, False), {"the rest": rest, "the first": x})


def either(x: Any, rest: Callable[[], Any]) -> Any:
    holds = truth(x)
    if type(holds) is bool:
        return x if holds else rest()
    return branch(holds, lambda: _known(x, True), rest, {"the rest": rest, "the first": x})


def _known(x: Any, holds: bool) -> Any:
    if not getattr(x, "is_condition", False):
        return x
    return np.bool_(holds) if x._is_numpy else holds


def selected(condition: Scalar, a: Any, b: Any) -> Any:
    """One of two things that have been worked out already."""
    if type(condition) is bool:
        return a if condition else b
    first, second = opened(a), opened(b)
    if type(first) is not Number or type(second) is not Number:
        return branch(condition, lambda: a, lambda: b, {"one": a, "the other": b})
    form = first.join(second)
    pair = form.pieces(a)[0], form.pieces(b)[0]
    return form.build(iter([_spanning(ops.where(condition, *pair), *pair)]))


def _spanning(result: Scalar, a: Scalar, b: Scalar) -> Scalar:
    if isinstance(result, Traced) and (first := span_of(a)) and (second := span_of(b)):
        result = result.retyped(False, is_whole=True)
        result.span = first.either(second)
    return result


def bound(x: Any) -> Any:
    """What a variable holds, which Python may find to be nothing."""
    if type(x) is not Unsure:
        return x
    error, what = (
        (TraceError, "is None") if x.nothing is None else (UnboundLocalError, "has no value")
    )
    message = f"a variable is read, but {what} on the way that this call took ({users_line()})"
    tracer().require(x.is_bound, error, message)
    return x.value


def branch(
    condition: Scalar,
    yes: Callable[[], Any],
    no: Callable[[], Any],
    roots: dict[str, object],
    dead: Collection[str] = (),
) -> Any:
    """The result of the side that is taken, whose changes stand. `roots` lead to all they reach."""
    ending = watched(roots, dead, lambda watch: _both_sides(watch, condition, (yes, no)))
    return ending()


def _both_sides(watch: Watch, condition: Scalar, sides: tuple[Any, Any]) -> Callable[[], Any]:
    """Returns what is left to do when the watch has ended."""
    carried, drafts, outcomes = Carried(watch), [], list[Changes]()
    for k, side in enumerate(sides):
        with tracer().draft() as draft:
            try:
                result = watch.run(side)
                outcomes.append(watch.changes() | {RESULT: result})
                failure = None
            except Exception as error:
                watch.require_no_refusal()
                errors.defer(error)
                failure = draft.body([])
        if failure:  # then the call goes on only by the other side, which needs no branch
            watch.restore()
            pair = failure, tracer().body(list, [])
            branches.either(condition, *(pair[::-1] if k else pair))
            return sides[1 - k]  # type: ignore[no-any-return]
        drafts.append(draft)
        watch.undo()
        try:
            watch.require_all_seen()
        except TraceError as error:
            refuse(f"this branch is on a traced number, but {str(error).rpartition(' (')[0]}")
    growth = carried.make_room(1)
    if len({tuple(carried.new_keys(changes)) for changes in outcomes}) > 1:
        refuse("the sides of this branch give a dict other keys, or in another order")
    for changes in outcomes:
        carried.add(changes, outcomes[0])
    carried.widen(outcomes[1])
    for draft, changes in zip(drafts, outcomes):
        with draft, _as_after(watch, changes):
            carried.widen(changes)
    bodies, pieces = [], []
    for draft, changes in zip(drafts, outcomes):
        with draft, _as_after(watch, changes):
            carried.relate(changes)
            pieces.append(carried.pieces(changes))
            bodies.append(draft.body(pieces[-1]))
    results = map(_spanning, _results(condition, *bodies), *pieces)
    built = carried.build(list(results))
    result = built.pop(RESULT)
    watch.put(built | watch.dead)

    def ending() -> Any:
        for each, count in growth:
            each.grow(count)
        return result

    return ending


@contextmanager
def _as_after(watch: Watch, changes: Changes) -> Iterator[None]:
    own = {slot: x for slot, x in changes.items() if slot != RESULT}
    watch.put(own)
    yield
    watch.put({slot: watch.start(slot) for slot in own})


def _results(condition: Scalar, yes: Body, no: Body) -> list[Scalar]:
    code = [each for body in (yes, no) for each in body.program.code]
    work = sum(op not in ("input", "const") for op, _, _ in code)
    is_cheap = all(
        op in _CHEAP and (op != "read" or len(operands) == 1) for op, operands, _ in code
    )
    if work > _FEW or not is_cheap or any(yes.extents):
        return branches.either(condition, yes, no)
    return [ops.where(condition, a, b) for a, b in zip(yes(*yes.captured), no(*no.captured))]
