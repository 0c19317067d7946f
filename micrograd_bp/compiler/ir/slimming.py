"""A loop that writes into an array keeps the numbers that were read, not the array of each step.

The loop that goes back is cut in two. The half that reads the array needs only what the first
loop knew, so it moves there, and its results are stacked instead.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from micrograd_bp.compiler.ir.program import REGIONS, Instruction, Program, bodies_of, extent_of
from micrograd_bp.compiler.ir.rewriter import PARALLEL, Made, Rewriter, Share


def slimmed(program: Program) -> Program:
    """From the outside in, a level at a time."""
    while _has(_cuts, program):
        program = _Slimmer.apply(program)
        while _has(_pairs, program):
            program = _Joiner.apply(program)
    return program


class _Stuck(Exception):
    """The later half needs a large array itself."""


class _Halves(NamedTuple):
    """Of a body. The early one takes the known inputs. The late one takes all but the large ones,
    and then what the early one hands over."""

    early: Program
    late: Program
    known: list[int]
    large: set[int]

    @property
    def handed(self) -> list[int]:
        return [extent_of(self.early.code[i]) for i in self.early.outputs]


def _cut(program: Program, known: list[int], large: set[int], least: int) -> _Halves:
    """Arrays of `least` entries that come from a large one are large too."""
    early, late, code, heavy = Rewriter(), Rewriter(), program.code, set(large)
    first: Any = {i: early.input(*code[i][2]) for i in known}
    second: Any = {i: late.input(*code[i][2]) for i in range(program.inputs) if i not in large}
    handed: list[int] = []

    def hand(x: int) -> int:
        if early.extent(x) < 0:
            raise _Stuck
        handed.append(x)
        return late.input(early.extent(x), home=late.regions[0])

    def later(i: int) -> Any:
        if i in heavy:
            raise _Stuck
        if i not in second:
            second[i] = hand(first[i])
        return second[i]

    def halves_of(body: Program, operands: Sequence[int], unknown: range = range(0)) -> _Halves:
        inner = [k for k, j in enumerate(operands) if j in first and k not in unknown]
        own = {k for k, j in enumerate(operands) if j in heavy}
        if own.difference(inner):
            raise _Stuck
        return _cut(body, inner, own, least)

    def loop(operands: Sequence[int], steps: Any, body: Program) -> Sequence[int]:
        if steps.is_while or operands[0] not in first:
            raise _Stuck
        halves = halves_of(body, operands, range(1, 1 + steps.states))
        shares = tuple(m for k, m in enumerate(steps.shares, 1 + steps.states) if k in halves.known)
        ahead = PARALLEL._replace(shares=shares, stacks=len(halves.handed), limit=steps.limit)
        stacks = early.copy_loop(ahead, halves.early, [first[operands[k]] for k in halves.known])
        given = {k: later(j) for k, j in enumerate(operands) if k not in halves.large}
        return _late_loop(late, steps, halves, given, list(map(hand, stacks)))

    def cond(operands: Sequence[int], yes: Program, no: Program) -> Sequence[int]:
        if operands[0] not in first:
            raise _Stuck
        given = operands[1 : 1 + yes.inputs], operands[1 + yes.inputs :]
        both = list(map(halves_of, (yes, no), given))

        def ahead(k: int) -> list[int]:
            own = early.inline(both[k].early, [first[given[k][n]] for n in both[k].known])
            zero = early.constant(0)
            blanks = [early.pack([zero] * m) if m else zero for m in both[1 - k].handed]
            return blanks + own if k else own + blanks

        found = list(map(hand, early.cond(first[operands[0]], ahead)))
        middle = len(both[0].handed)
        inputs = [[later(j) for j in each if j not in heavy] for each in given]
        inputs = [inputs[0] + found[:middle], inputs[1] + found[middle:]]
        return late.cond(later(operands[0]), lambda k: late.inline(both[k].late, inputs[k]))

    for i in range(program.inputs, len(code)):
        op, operands, detail = instruction = code[i]
        if all(j in first for j in operands):
            first[i] = early.copy(instruction, first)
        if heavy.isdisjoint(operands):
            second[i] = late.copy(instruction, {j: later(j) for j in operands})
        elif i in first:
            heavy |= {i} if op in REGIONS or not 0 <= extent_of(instruction) < least else set()
        elif op in REGIONS:
            second[i] = (loop if op == "loop" else cond)(operands, *detail)
        else:
            raise _Stuck
    outputs = list(map(later, program.outputs))
    halves = early.program(early.close(), handed)[0], late.program(late.close(), outputs)[0]
    return _Halves(*halves, known, large)


def _late_loop(
    builder: Rewriter, steps: Any, halves: _Halves, given: dict[int, int], stacks: Sequence[int]
) -> list[int]:
    """`given` are the operands that it still has, by position."""
    n, extents = steps.states, dict(enumerate(steps.shares, 1 + steps.states))

    def step(i: int, state: Sequence[int], share: Share) -> Made:
        rest = [share(x, extents[k]) if k in extents else x for k, x in given.items() if k > n]
        outputs = builder.inline(
            halves.late, [i, *state, *rest, *map(share, stacks, halves.handed)]
        )
        return outputs[:n], outputs[n : n + steps.stacks], outputs[n + steps.stacks :]

    made = builder.loop(steps, given[0], [given[1 + k] for k in range(n)], step)
    return [x for part in made for x in part]


def _is_tape(code: Sequence[Instruction], i: int, loop: int) -> bool:
    """Whether it is the stack of a state that the loop updates in place."""
    steps, body = code[loop][2]
    if code[i][:2] != ("result", (loop,)) or code[i][2].position < steps.states:
        return False
    state = body.outputs[code[i][2].position] - 1
    if not 0 <= state < steps.states or code[i][2].position >= steps.states + steps.stacks:
        return False
    op, operands, _ = last = body.code[body.outputs[state]]
    if op == "result":
        hub, _, detail = body.code[operands[0]]
        return bool(extent_of(last) and (hub == "cond" or last[2].position < detail[0].states))
    return op in ("write", "merge")


def _cuts(program: Program) -> dict[int, dict[int, _Halves]]:
    """For each loop that writes, those that go over its tapes, where a cut saves memory."""
    code, found = program.code, dict[int, dict[int, _Halves]]()
    bits: dict[int, int] = {}  # one for each loop that writes
    behind = [0] * len(code)  # those that each value depends on
    for i, (op, operands, detail) in enumerate(code):
        behind[i] = reduce(or_, [behind[j] for j in operands], 0)
        if op != "loop":
            continue
        makers = (code[j][1][0] for j in operands[1:] if code[j][0] == "result")
        for source in filter(bits.__contains__, dict.fromkeys(makers)):
            earlier = [k for k, j in enumerate(operands) if not behind[j] & bits[source]]
            if halves := _cut_loop(code, i, source, earlier):
                found.setdefault(source, {})[i] = halves
                break
        if "write" in detail[1].ops:
            bits[i] = 1 << len(bits)
            behind[i] |= bits[i]
    return found


def _cut_loop(
    code: Sequence[Instruction], i: int, source: int, earlier: list[int]
) -> _Halves | None:
    """`earlier` are the positions of its operands that do not depend on the source."""
    (_, operands, (steps, body)), (_, (count, *_), (own, _)) = code[i], code[source]
    shares = dict(enumerate(steps.shares, 1 + steps.states))
    tapes = {k for k in shares if _is_tape(code, operands[k], source)}
    is_alike = code[operands[0]][1] == (source,) if own.is_while else operands[0] == count
    if steps.is_while or not (tapes and is_alike):
        return None
    known = {0, *(k for k in shares if _stack_at(code, operands[k], source) is not None)}
    known |= {k for k in earlier if k > steps.states}
    try:
        halves = _cut(body, sorted(known), tapes, min(shares[k] for k in tapes))
    except _Stuck:
        return None
    return halves if sum(m or 1 for m in halves.handed) < sum(shares[k] for k in tapes) else None


def _stack_at(code: Sequence[Instruction], i: int, loop: int) -> int | None:
    steps = code[loop][2][0]
    is_own = code[i][:2] == ("result", (loop,))
    is_stack = is_own and 0 <= code[i][2].position - steps.states < steps.stacks
    return int(code[i][2].position) if is_stack else None


def _has(find: Callable[[Program], object], program: Program) -> bool:
    inner = (body for instruction in program.code for body in bodies_of(instruction))
    return "write" in program.ops and (bool(find(program)) or any(_has(find, x) for x in inner))


class _Slimmer(Rewriter):
    is_moving = False  # a moved half repeats its loop's own work, which must stay equal to it

    def copy_all(self, program: Program, moved: Any) -> None:
        if self.is_moving or "write" not in program.ops:
            return super().copy_all(program, moved)
        code, waiting = program.code, dict[int, tuple[_Halves, Sequence[int]]]()
        cuts = _cuts(program)
        for i in range(program.inputs, len(code)):
            if i in moved:
                continue
            if i in waiting:
                halves, stacks = waiting[i]
                given = {k: moved[j] for k, j in enumerate(code[i][1]) if k not in halves.large}
                moved[i] = _late_loop(self, code[i][2][0], halves, given, stacks)
            elif i in cuts:
                waiting |= self.extended(code, i, cuts[i], moved)
            else:
                moved[i] = self.copy(code[i], moved)

    def extended(
        self, code: Sequence[Instruction], source: int, cuts: dict[int, _Halves], moved: Any
    ) -> dict[int, tuple[_Halves, Sequence[int]]]:
        """Copy a loop with the early halves in it. Each comes back with its stacks."""
        _, operands, (steps, body) = code[source]
        n, first_sum = steps.states, steps.states + steps.stacks
        wanted = [code[j][1][k] for j, halves in cuts.items() for k in halves.known[1:]]
        self.bring(code, [j for j in wanted if _stack_at(code, j, source) is None], moved)

        def step(i: int, state: Sequence[int], share: Share) -> Made:
            def inputs(loop: int, positions: Sequence[int]) -> list[int]:
                _, given, (own, _) = code[loop]
                extents, found = dict(enumerate(own.shares, 1 + own.states)), []
                for k in positions:
                    if (at := _stack_at(code, given[k], source)) is not None:
                        found.append(outputs[at])
                    else:
                        x = moved[given[k]]
                        found.append(share(x, extents[k]) if k in extents else x)
                return found

            outputs = self.inline(body, [i, *state, *inputs(source, range(1 + n, len(operands)))])
            stacks = outputs[n:first_sum]
            for j, halves in cuts.items():
                stacks += self.inline(halves.early, [i, *inputs(j, halves.known[1:])])
            return outputs[:n], stacks, outputs[first_sum:]

        self.is_moving = True
        start = [moved[j] for j in operands[1 : 1 + n]]
        last, stacks, sums = self.loop(steps, moved[operands[0]], start, step)
        self.is_moving, more = False, iter(stacks[steps.stacks :])
        moved[source] = [*last, *stacks[: steps.stacks], *sums]
        return {j: (halves, [next(more) for _ in halves.handed]) for j, halves in cuts.items()}


def _pairs(program: Program) -> dict[int, int]:
    """Branches that write into the same array on the same condition, and do not need each other."""
    code, firsts, pairs = program.code, dict[tuple[int, int], int](), dict[int, int]()
    for i, (op, operands, bodies) in enumerate(code):
        if op != "cond" or not any("write" in body.ops for body in bodies):
            continue
        arrays = [j for j in operands if extent_of(code[j])]
        for first in {firsts.setdefault((operands[0], j), i) for j in arrays} - {i}:
            after = {first}
            after.update(j for j in range(first, i + 1) if not after.isdisjoint(code[j][1]))
            if i not in after and {first, i}.isdisjoint([*pairs, *pairs.values()]):
                pairs[first] = i
    return pairs


class _Joiner(Rewriter):
    """A moved half of a branch repeats its writes. In one branch with them, they are done once."""

    def copy_all(self, program: Program, moved: Any) -> None:
        code, pairs = program.code, _pairs(program)
        for i in range(program.inputs, len(code)):
            if i in pairs and moved.keys().isdisjoint([i, pairs[i]]):
                self.bring(code, list(code[pairs[i]][1]), moved)
                moved[i], moved[pairs[i]] = self.together([code[i], code[pairs[i]]], moved)
            elif i not in moved:
                moved[i] = self.copy(code[i], moved)

    def together(self, both: list[Instruction], moved: Any) -> tuple[Sequence[int], Sequence[int]]:
        def side(k: int) -> list[int]:
            outputs = []
            for _, (_, *given), bodies in both:
                inputs = given[bodies[0].inputs :] if k else given[: bodies[0].inputs]
                outputs += self.inline(bodies[k], [moved[j] for j in inputs])
            return outputs

        results, count = self.cond(moved[both[0][1][0]], side), len(both[0][2][0].outputs)
        return results[:count], results[count:]
