"""Loops whose state only gathers. Their steps can run side by side, and need no tape."""

from collections.abc import Sequence
from typing import Any

from micrograd_bp.engine import Value
from micrograd_bp.engine.blocks.block import Body, extent_of
from micrograd_bp.engine.blocks.linear import Write
from micrograd_bp.engine.blocks.loops import Outcome, Scalars, loop
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import constant, data_of

_APART, _ADDED_TO, _MIXED = range(3)  # how a number depends on a state


def filled_in_turn(counter: Scalar, start: Scalar, end: Scalar) -> tuple[int, Scalar] | None:
    """If an array has got just this step's part: where the parts begin, and this one."""
    hub = end._operands[0] if isinstance(end, Value) and end._operands else None
    if hub is None or type(hub._rule) is not Write or len(hub._operands) != 3:
        return None
    (base, part, index), window = hub._operands, hub._rule.detail
    is_own = data_of(base) is data_of(start) and data_of(index).index == counter.index
    return (window.offset, part) if is_own and window.strides == (extent_of(part) or 1,) else None


def side_by_side(
    body: Body, count: int, first: Scalars, offsets: dict[int, int]
) -> list[Scalar] | None:
    """The last state. After its state, the body gives the part of each array in `offsets`."""
    program, n = body.program, len(first)
    for k, x in enumerate(first):
        given = [_ADDED_TO if i == 1 + k else _APART for i in range(program.inputs)]
        if k in offsets:
            users = [i for i, (_, operands, _) in enumerate(program.code) if 1 + k in operands]
            is_gathering = users == [program.outputs[k]] and 1 + k not in program.outputs
            is_gathering &= program.outputs.count(users[0]) == 1
            is_gathering &= all(users[0] not in operands for _, operands, _ in program.code)
        else:
            wanted = [_ADDED_TO if i == k else _APART for i in range(len(program.outputs))]
            is_gathering = not extent_of(x) and _dependence(program, given) == wanted
        if not is_gathering:
            return None
    summed = [k for k in range(n) if k not in offsets]

    def step(i: Scalar, *_: object) -> Outcome:
        zeros = [constant(-0.0) if isinstance(x, Value) else -0.0 for x in first]
        state = [x if k in offsets else zeros[k] for k, x in enumerate(first)]
        outputs = body(i, *state, *body.captured)
        return (), outputs[n:], [outputs[k] for k in summed]

    _, stacks, sums = loop(step, count)
    last = {k: first[k] + total for k, total in zip(summed, sums)}
    for (k, offset), stack in zip(offsets.items(), stacks):
        is_all = extent_of(stack) == extent_of(first[k])
        last[k] = stack if is_all else Write(offset, (), extent_of(first[k]))(first[k], stack)[0]
    return [last[k] for k in range(n)]


def _dependence(program: Any, inputs: Sequence[int]) -> list[int]:
    found: list[Any] = list(inputs)
    for op, operands, detail in program.code[program.inputs :]:
        given = [found[i] for i in operands]
        if op == "result":
            found.append(given[0] and given[0][detail.position])
        elif not any(given):
            found.append(_APART)
        elif op in ("index", "require", "same") or (op in ("cond", "loop") and given[0]):
            return [_MIXED] * len(program.outputs)
        elif op == "cond":
            middle = 1 + detail[0].inputs
            sides = map(_dependence, detail, (given[1:middle], given[middle:]))
            found.append([a if a == b else _MIXED for a, b in zip(*sides)])
        elif op == "loop":
            found.append(_through_loop(detail[0], detail[1], given))
        else:
            is_sum = (op, *given) in _SUMS
            found.append(_ADDED_TO if is_sum else _MIXED)
        if type(found[-1]) is list and set(found[-1]) == {_MIXED}:
            return [_MIXED] * len(program.outputs)
    return [found[i] for i in program.outputs]


_SUMS = {
    ("add", _ADDED_TO, _APART),
    ("add", _APART, _ADDED_TO),
    ("subtract", _ADDED_TO, _APART),
    ("where", _APART, _ADDED_TO, _ADDED_TO),
}


def _through_loop(steps: Any, body: Any, given: list[int]) -> list[int]:
    n, outputs = steps.states, _dependence(body, given)
    if outputs[:n] != given[1 : 1 + n] or (steps.is_while and given[1]):
        return [_MIXED] * len(outputs)
    return outputs[:n] + [_MIXED if x else _APART for x in outputs[n:]]
