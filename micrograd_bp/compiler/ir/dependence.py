"""Which entries of one input can reach each entry of the output, whatever the other inputs are.

The program is run on what is known: a number is a float, or None if it could be any, or the set of
the entries that it depends on. Both sides of an unknown condition count.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from micrograd_bp.compiler.ir.interpreter import ARITHMETIC
from micrograd_bp.compiler.ir.program import CONDITIONS, Program, result_extents
from micrograd_bp.engine.op import quietly

Known: TypeAlias = float | frozenset[int] | None


def reached_by(program: Program) -> list[frozenset[int]]:
    """For the first input and the only output, which are arrays."""
    first, *others = (detail.extent for _, _, detail in program.code[: program.inputs])
    inputs: list[Any] = [_Array({k: frozenset([k]) for k in range(first)}, first)]
    with quietly():
        (found,) = _run(program, inputs + [_Array({}, n, None) if n else None for n in others])
    return [x if type(x) is frozenset else frozenset() for x in found.listed()]


class _Array:
    """Some entries, and what the rest are. A write hands the entries on to the new array, and
    leaves the old one a way to get them back; so it costs no more than it writes."""

    each: "_Array | None" = None  # what any step gave, in a stack of unknown length

    def __init__(self, entries: dict[int, Known], extent: int, rest: Known = -0.0) -> None:
        self._entries, self.extent, self.rest = entries, extent, rest
        self._heir: _Array | None = None  # then `_entries` are those that differ from its

    @property
    def entries(self) -> dict[int, Known]:
        chain = [self]
        while chain[-1]._heir:
            chain.append(chain[-1]._heir)
        for heir, array in zip(chain[::-1], chain[-2::-1]):
            heir._hand_to(array, array._entries)
        return self._entries

    def _hand_to(self, other: "_Array", changes: dict[int, Known]) -> None:
        entries = self._entries
        self._entries, self._heir = {k: entries.get(k, self.rest) for k in changes}, other
        entries.update(changes)
        other._entries, other._heir = entries, None

    def updated(self, changes: dict[int, Known]) -> "_Array":
        result = _Array(self.entries, self.extent, self.rest)
        self._hand_to(result, changes)
        return result

    def at(self, position: int) -> Known:
        return (self.entries if self._heir else self._entries).get(position, self.rest)

    def listed(self) -> list[Known]:
        return list(map(self.at, range(self.extent)))

    @cached_property
    def anywhere(self) -> Known:
        return _union([self.rest, *self.entries.values()])


class _Run(_Array):
    """A part of an array, which is copied only if all of it is needed."""

    def __init__(self, source: _Array, start: int, extent: int) -> None:
        self.source, self.start = source, start
        self.extent, self.rest, self._heir = extent, source.rest, None

    @cached_property
    def _entries(self) -> dict[int, Known]:  # type: ignore[override]
        return dict(enumerate(self.listed()))

    def at(self, position: int) -> Known:
        return self.source.at(self.start + position)


def _union(xs: Iterable[Known]) -> Known:
    sets = [x for x in xs if type(x) is frozenset]
    if len(sets) > 2:
        sets = list({id(x): x for x in sets}.values())
    return sets[0].union(*sets[1:]) if sets[1:] else sets[0] if sets else None


def _is_nothing(x: Known) -> bool:
    return x == 0.0 and math.copysign(1.0, x) < 0


def _total(terms: Sequence[Known]) -> Known:
    terms = [x for x in terms if not _is_nothing(x)] or [-0.0]
    known = [x for x in terms if isinstance(x, float)]
    return sum(known, -0.0) if len(known) == len(terms) else _union(terms)


def _is_same(a: Known, b: Known) -> bool:
    return a is b or (repr(a) == repr(b) if type(a) is float else a == b)


def _changes(a: _Array, b: _Array) -> dict[int, Known]:
    """The entries of a that differ from b's. If writes lead from one to the other, they say so."""
    _, found, array = b.entries, dict[int, Known](), a
    while array._heir:
        found, array = array._entries | found, array._heir
    if array is not b:
        found = {k: a.at(k) for k in [*a.entries, *b.entries]}
    return {k: x for k, x in found.items() if not _is_same(x, b.at(k))}


def _either(a: Any, b: Any) -> Any:
    if not isinstance(a, _Array):
        return a if _is_same(a, b) else _union([a, b])
    changes = {k: _union([x, b.at(k)]) for k, x in _changes(a, b).items()}
    if _is_same(a.rest, b.rest):
        return b.updated(changes)
    return _Array(b.entries | changes, a.extent, _union([a.rest, b.rest]))


def _differs(a: Any, b: Any) -> bool:
    if isinstance(a, _Array):
        return bool(_changes(a, b)) or not _is_same(a.rest, b.rest)
    return not _is_same(a, b)


def _arithmetic(op: str, xs: Sequence[Known]) -> Known:
    if op == "where":
        return xs[1 if xs[0] else 2] if type(xs[0]) is float else _either(xs[1], xs[2])
    if op == "mark" and type(xs[1]) is float and xs[1]:
        return -0.0
    if (op == "and" and 0.0 in xs) or (op == "or" and 1.0 in xs):
        return float(op == "or")
    kinds = set(map(type, xs))
    if frozenset not in kinds:
        return float(ARITHMETIC[op](*xs)) if kinds == {float} and op != "fma" else None
    if op in ("multiply", "fma") and 0.0 in xs[:2]:
        return _union(xs[2:])
    return None if op in CONDITIONS else _union(xs)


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


def _part(array: _Array, start: int | None, extent: int) -> Any:
    if start is None or extent < 0:
        return _Array({}, extent, array.anywhere) if extent else array.anywhere
    return _Run(array, start, extent) if extent else array.at(start)


def _written(array: _Array, start: int | None, x: Any) -> _Array:
    if start is None or getattr(x, "extent", 0) < 0:
        return _Array({}, array.extent, _union([array.anywhere, getattr(x, "anywhere", x)]))
    if not isinstance(x, _Array):
        return array.updated({start: x})
    is_sparse = _is_nothing(x.rest) and _is_nothing(array.rest) and not array.entries
    pairs = x.entries.items() if is_sparse else enumerate(x.listed())
    return array.updated({start + k: y for k, y in pairs})


def _merged(extent: int, *arrays: _Array) -> _Array:
    base = max(arrays, key=lambda array: len(array.entries))
    terms: dict[int, list[Known]] = defaultdict(list)
    others = list(arrays)
    others.remove(base)
    for array in others:
        for k, x in array.entries.items():
            terms[k].append(x)
    rest = _total([array.rest for array in others])
    if _is_nothing(rest):
        return base.updated({k: _total([base.at(k), *xs]) for k, xs in terms.items()})
    entries = {k: _union([base.at(k), rest, *terms[k]]) for k in [*base.entries, *terms]}
    return _Array(entries, extent, _union([base.rest, rest]))


def _product(detail: Any, a: _Array, b: _Array) -> _Array:
    rows, depth, columns, left, right, out, extent, _ = detail

    def lines(array: _Array, count: int, down: int, across: int) -> list[dict[int, Known]]:
        """The entries that may not be zero."""
        whole = np.full(array.extent, array.rest, object)
        whole[list(array.entries)] = np.fromiter(array.entries.values(), object)
        each = (whole[i * down + across * np.arange(depth)] for i in range(count))
        return [{k: line[k] for k in np.flatnonzero(line != 0).tolist()} for line in each]

    entries, vertical = {}, lines(b, columns, right.across, right.down)
    for i, row in enumerate(lines(a, rows, left.down, left.across)):
        for j, column in enumerate(vertical):
            factors = (line[k] for k in row.keys() & column.keys() for line in (row, column))
            entries[i * out.down + j * out.across] = _union(factors)
    return _Array(entries, extent)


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
    ends, most = None, max((x.extent for x in operands if isinstance(x, _Array)), default=0)
    while steps.is_while and state[0] != 0.0:  # step by step, while it is known to go on or writes
        if state[0] is None:
            ends = list(map(_either, ends or state, state))
        rounds.append(step(len(rounds)))
        before, state = state, rounds[-1][:n]
        writes = any(isinstance(a, _Array) and _differs(a, b) for a, b in zip(before, state))
        if ends and (not writes or len(rounds) > most):
            break
    if steps.is_while and state[0] == 0.0 and not ends:
        return [*state, *_gathered(rounds, steps, extents)]
    is_moving = not steps.is_while or state[0] != 0.0
    while is_moving:  # until another step would add nothing
        rounds.append(step(None))
        before, state = state, list(map(_either, state, rounds[-1]))
        is_moving = any(map(_differs, before, state))
    some = [reduce(_either, column) for column in list(zip(*rounds))[n:]]
    return [
        *map(_either, ends or state, state),
        *map(_any_number_of, some, extents[n:], range(-steps.stacks, len(some))),
    ]


def _gathered(rounds: list[list[Any]], steps: Any, extents: list[int]) -> Iterator[Any]:
    """The stacks and the sums."""
    for k, extent in list(enumerate(extents))[steps.states :]:
        xs = [each[k] for each in rounds]
        if k >= steps.states + steps.stacks:
            yield _merged(extent, _Array({}, extent), *xs) if extent else _total(xs)
        else:
            xs = [y for x in xs for y in (x.listed() if isinstance(x, _Array) else [x])]
            yield _Array(dict(enumerate(xs)), extent)


def _any_number_of(x: Any, extent: int, position: int) -> Any:
    """A stack of such, if the position is negative, and otherwise a sum."""
    if position >= 0:
        return _either(x, _Array({}, extent, None) if extent else None)
    stack = _Array({}, extent, _union([getattr(x, "anywhere", x)]))
    stack.each = x if isinstance(x, _Array) else None
    return stack


def _cond(bodies: Any, condition: Known, *captured: Any) -> list[Any]:
    sides = (bodies[0], captured[: bodies[0].inputs]), (bodies[1], captured[bodies[0].inputs :])
    if type(condition) is float:
        return _run(*sides[not condition])
    return list(map(_either, *(_run(*side) for side in sides)))


def _table(table: Any) -> _Array:
    spots = np.flatnonzero(table.numbers.view(np.int64))
    return _Array(
        dict(zip(spots.tolist(), (table.numbers[spots] * 1.0).tolist())), table.extent, 0.0
    )


_OTHERS: dict[str, Callable[..., Any]] = {
    "const": float,
    "table": _table,
    "index": lambda check, x: x % check.length if type(x) is float else None,
    "require": lambda *_: None,
    "read": lambda window, array, *indices: _part(array, _start(window, indices), window.extent),
    "write": lambda window, array, x, *indices: _written(array, _start(window, indices), x),
    "place": lambda window, x, *indices: _written(
        _Array({}, window.extent), _start(window, indices), x
    ),
    "pack": lambda packing, *xs: _Array(
        dict(zip(packing.positions or range(len(xs)), xs)), packing.extent
    ),
    "merge": _merged,
    "product": _product,
    "lapack": lambda routine, *xs: _Array({}, routine.extent, _union(x.anywhere for x in xs)),
    "loop": _loop,
    "cond": _cond,
    "result": lambda result, results: results[result.position],
}
