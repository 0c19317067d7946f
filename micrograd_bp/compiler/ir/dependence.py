"""Which entries of one input can reach each entry of the output, whatever the other inputs are.

The program is run on what is known. Both sides of an unknown condition count.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from micrograd_bp.compiler.ir.interpreter import ARITHMETIC
from micrograd_bp.compiler.ir.knowledge import (
    Array,
    Constants,
    Known,
    Part,
    differs,
    either,
    is_nothing,
    total,
    union,
)
from micrograd_bp.compiler.ir.program import CONDITIONS, Program, result_extents
from micrograd_bp.engine.op import quietly


def reached_by(program: Program) -> list[frozenset[int]]:
    """For the first input and the only output, which are arrays."""
    first, *others = (detail.extent for _, _, detail in program.code[: program.inputs])
    inputs: list[Any] = [Array({k: frozenset([k]) for k in range(first)}, first)]
    with quietly():
        (found,) = _run(program, inputs + [Array({}, n, None) if n else None for n in others])
    return [x if type(x) is frozenset else frozenset() for x in found.listed()]


def _arithmetic(op: str, xs: Sequence[Known]) -> Known:
    if op == "where":
        return xs[1 if xs[0] else 2] if type(xs[0]) is float else either(xs[1], xs[2])
    if op == "mark" and type(xs[1]) is float and xs[1]:
        return -0.0
    if (op == "and" and 0.0 in xs) or (op == "or" and 1.0 in xs):
        return float(op == "or")
    kinds = set(map(type, xs))
    if frozenset not in kinds:
        return float(ARITHMETIC[op](*xs)) if kinds == {float} and op != "fma" else None
    if op in ("multiply", "fma") and 0.0 in xs[:2]:
        return union(xs[2:])
    return None if op in CONDITIONS else union(xs)


def _run(program: Program, inputs: Sequence[Any]) -> list[Any]:
    values = list(inputs)
    for op, operands, detail in program.code[program.inputs :]:
        given = [values[i] for i in operands]
        values.append(_OTHERS[op](detail, *given) if op in _OTHERS else _arithmetic(op, given))
    return [values[i] for i in program.outputs]


def _start(window: Any, indices: Sequence[Known]) -> int | None:
    start: Any = window.offset
    for index, stride in zip(indices, window.strides):
        if type(index) is not float or not math.isfinite(index):
            return None
        start += stride * int(index)
    return start  # type: ignore[no-any-return]


def _part(array: Array, start: int | None, extent: int) -> Any:
    if start is None or extent < 0:
        return Array({}, extent, array.anywhere) if extent else array.anywhere
    return Part(array, start, extent) if extent else array.at(start)


def _written(array: Array, start: int | None, x: Any) -> Array:
    if start is None or getattr(x, "extent", 0) < 0:
        return Array({}, array.extent, union([array.anywhere, getattr(x, "anywhere", x)]))
    if not isinstance(x, Array):
        return array.updated({start: x})
    is_sparse = is_nothing(x.rest) and is_nothing(array.rest) and not array.entries
    pairs = x.entries.items() if is_sparse else enumerate(x.listed())
    return array.updated({start + k: y for k, y in pairs})


def _merged(extent: int, *arrays: Array) -> Array:
    base = max(arrays, key=lambda array: len(array.entries))
    terms: dict[int, list[Known]] = defaultdict(list)
    others = list(arrays)
    others.remove(base)
    for array in others:
        for k, x in array.entries.items():
            terms[k].append(x)
    rest = total([array.rest for array in others])
    if is_nothing(rest):
        return base.updated({k: total([base.at(k), *xs]) for k, xs in terms.items()})
    entries = {k: union([base.at(k), rest, *terms[k]]) for k in [*base.entries, *terms]}
    return Array(entries, extent, union([base.rest, rest]))


def _product(detail: Any, a: Array, b: Array) -> Array:
    rows, depth, columns, left, right, out, extent, _ = detail

    def lines(array: Array, count: int, down: int, across: int) -> list[dict[int, Known]]:
        """The entries that may not be zero."""
        whole = np.full(array.extent, array.rest, object)
        whole[list(array.entries)] = np.fromiter(array.entries.values(), object)
        each = (whole[i * down + across * np.arange(depth)] for i in range(count))
        return [{k: line[k] for k in np.flatnonzero(line != 0).tolist()} for line in each]

    entries, vertical = {}, lines(b, columns, right.across, right.down)
    for i, row in enumerate(lines(a, rows, left.down, left.across)):
        for j, column in enumerate(vertical):
            factors = (line[k] for k in row.keys() & column.keys() for line in (row, column))
            entries[i * out.down + j * out.across] = union(factors)
    return Array(entries, extent)


def _loop(detail: Any, count: Known, *operands: Any) -> list[Any]:
    steps, body = detail
    n, extents = steps.states, result_extents("loop", detail)
    state, arrays, captured = list(operands[:n]), operands[n:], operands[n + len(steps.shares) :]

    def step(i: int | None) -> list[Any]:
        starts = (None if i is None else i * (m or 1) for m in steps.shares)
        shares = [
            x.each if x.each and x.each.extent == m else _part(x, start, m)
            for x, start, m in zip(arrays, starts, steps.shares)
        ]
        return _run(body, [None if i is None else float(i), *state, *shares, *captured])

    rounds: list[list[Any]] = []
    if not steps.is_while and type(count) is float:
        order = slice(None, None, -1 if steps.is_reversed else 1)
        for i in range(int(count))[order]:
            rounds.append(step(i))
            state = rounds[-1][:n]
        return [*state, *_gathered(rounds[order], steps, extents)]
    ends, most = None, max((x.extent for x in operands if isinstance(x, Array)), default=0)
    while steps.is_while and state[0] != 0.0:  # step by step, while it is known to go on or writes
        if state[0] is None:
            ends = list(map(either, ends or state, state))
        rounds.append(step(len(rounds)))
        before, state = state, rounds[-1][:n]
        writes = any(isinstance(a, Array) and differs(a, b) for a, b in zip(before, state))
        if ends and (not writes or len(rounds) > most):
            break
    if steps.is_while and state[0] == 0.0 and not ends:
        return [*state, *_gathered(rounds, steps, extents)]
    is_moving = not steps.is_while or state[0] != 0.0
    while is_moving:  # until another step would add nothing
        rounds.append(step(None))
        before, state = state, list(map(either, state, rounds[-1]))
        is_moving = any(map(differs, before, state))
    some = [reduce(either, column) for column in list(zip(*rounds))[n:]]
    return [
        *map(either, ends or state, state),
        *map(_any_number_of, some, extents[n:], range(-steps.stacks, len(some))),
    ]


def _gathered(rounds: list[list[Any]], steps: Any, extents: list[int]) -> Iterator[Any]:
    """The stacks and the sums."""
    for k, extent in list(enumerate(extents))[steps.states :]:
        xs = [each[k] for each in rounds]
        if k >= steps.states + steps.stacks:
            yield _merged(extent, Array({}, extent), *xs) if extent else total(xs)
        else:
            xs = [y for x in xs for y in (x.listed() if isinstance(x, Array) else [x])]
            yield Array(dict(enumerate(xs)), extent)


def _any_number_of(x: Any, extent: int, position: int) -> Any:
    """A stack of such, if the position is negative, and otherwise a sum."""
    if position >= 0:
        return either(x, Array({}, extent, None) if extent else None)
    stack = Array({}, extent, union([getattr(x, "anywhere", x)]))
    stack.each = x if isinstance(x, Array) else None
    return stack


def _cond(bodies: Any, condition: Known, *captured: Any) -> list[Any]:
    sides = (bodies[0], captured[: bodies[0].inputs]), (bodies[1], captured[bodies[0].inputs :])
    if type(condition) is float:
        return _run(*sides[not condition])
    return list(map(either, *(_run(*side) for side in sides)))


_OTHERS: dict[str, Callable[..., Any]] = {
    "const": float,
    "table": Constants,
    "index": lambda check, x: x % check.length if type(x) is float else None,
    "require": lambda *_: None,
    "read": lambda window, array, *indices: _part(array, _start(window, indices), window.extent),
    "write": lambda window, array, x, *indices: _written(array, _start(window, indices), x),
    "place": lambda window, x, *indices: _written(
        Array({}, window.extent), _start(window, indices), x
    ),
    "pack": lambda packing, *xs: Array(
        dict(zip(packing.positions or range(len(xs)), xs)), packing.extent
    ),
    "merge": _merged,
    "product": _product,
    "lapack": lambda routine, *xs: Array({}, routine.extent, union(x.anywhere for x in xs)),
    "loop": _loop,
    "cond": _cond,
    "result": lambda result, results: results[result.position],
}
