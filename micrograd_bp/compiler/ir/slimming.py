"""A loop that writes into an array keeps the numbers that were read, not the array of each step.

The loop that goes back is cut in two. The half that reads the array needs only what the first
loop knew, so it moves there, and its results are stacked instead.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from micrograd_bp.compiler.ir.program import REGIONS, Instruction, Program, extent_of
from micrograd_bp.compiler.ir.rewriter import PARALLEL, Made, Moved, Rewriter, Share


def slimmed(program: Program) -> Program:
    """From the outside in, a level at a time."""
    while "write" in program.ops and _has_cuts(program):
        program = _Slimmer.apply(program)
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


def _cuts(program: Program, source: int) -> dict[int, _Halves]:
    """Of the loops that go over this one's tapes, where that saves memory."""
    code, after, found = program.code, {source}, {}
    if code[source][0] != "loop" or "write" not in code[source][2][1].ops:
        return {}
    own = code[source][2][0]
    for i in range(source + 1, len(code)):
        op, operands, detail = code[i]
        if after.isdisjoint(operands):
            continue
        after.add(i)
        if op != "loop" or detail[0].is_while:
            continue
        steps, body = detail
        shares = dict(enumerate(steps.shares, 1 + steps.states))
        tapes = {k for k in shares if _is_tape(code, operands[k], source)}
        stacks = {k for k in shares if _stack_at(code, operands[k], source) is not None}
        known = [k for k, j in enumerate(operands) if k > steps.states and j not in after]
        count = code[operands[0]]
        is_alike = count[1] == (source,) if own.is_while else operands[0] == code[source][1][0]
        if tapes and is_alike:
            sizes = [shares[k] for k in tapes]
            try:
                halves = _cut(body, sorted({0, *known, *stacks}), tapes, min(sizes))
            except _Stuck:
                continue
            if sum(m or 1 for m in halves.handed) < sum(sizes):
                found[i] = halves
    return found


def _stack_at(code: Sequence[Instruction], i: int, loop: int) -> int | None:
    steps = code[loop][2][0]
    is_own = code[i][:2] == ("result", (loop,))
    is_stack = is_own and 0 <= code[i][2].position - steps.states < steps.stacks
    return int(code[i][2].position) if is_stack else None


def _has_cuts(program: Program) -> bool:
    inner = (body for op, _, detail in program.code if op in REGIONS for body in detail)
    return any(_cuts(program, i) for i in range(len(program.code))) or any(
        isinstance(body, Program) and "write" in body.ops and _has_cuts(body) for body in inner
    )


class _Slimmer(Rewriter):
    is_moving = False  # a moved half repeats its loop's own work, which must stay equal to it

    def copy_all(self, program: Program, moved: Any) -> None:
        if self.is_moving or "write" not in program.ops:
            return super().copy_all(program, moved)
        code, waiting = program.code, dict[int, tuple[_Halves, Sequence[int]]]()
        for i in range(program.inputs, len(code)):
            if i in moved:
                continue
            if i in waiting:
                halves, stacks = waiting[i]
                given = {k: moved[j] for k, j in enumerate(code[i][1]) if k not in halves.large}
                moved[i] = _late_loop(self, code[i][2][0], halves, given, stacks)
            elif cuts := {j: each for j, each in _cuts(program, i).items() if j not in waiting}:
                waiting |= self.extended(code, i, cuts, moved)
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

    def bring(self, code: Sequence[Instruction], wanted: list[int], moved: Moved) -> None:
        """Copy these ahead of their turn."""
        missing = set()
        for i in wanted:
            if i not in moved and i not in missing:
                missing.add(i)
                wanted += code[i][1]
        for i in sorted(missing):
            moved[i] = self.copy(code[i], moved)
