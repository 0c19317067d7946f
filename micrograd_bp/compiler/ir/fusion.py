"""Joining loops over the same rows, so that what one hands to the next is never stored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from micrograd_bp.compiler.ir.checks import guards, may_interleave
from micrograd_bp.compiler.ir.program import Instruction, Program, bodies_of, may_fail
from micrograd_bp.compiler.ir.rewriter import Made, Moved, Rewriter, Share, stacked_by


class Fuser(Rewriter):
    """One level of nesting at a time: the joined bodies' own loops wait for the next run."""

    def inline(self, program: Program, inputs: Sequence[int]) -> list[int]:
        return super().inline(_substituted(program) if "same" in program.ops else program, inputs)

    def copy_all(self, program: Program, moved: Moved) -> None:
        if "loop" not in program.ops:
            return super().copy_all(program, moved)
        for group in _groups(program):
            if len(group) == 1:
                moved[group[0]] = self.copy(program.code[group[0]], moved)
            else:
                self.fuse(program.code, group, moved)

    def fuse(self, code: Sequence[Instruction], group: list[int], moved: Any) -> None:
        outputs: dict[int, list[int]] = {}

        def step(i: int, state: Sequence[int], share: Share) -> Made:
            def part(array: int, extent: int) -> int:
                op, sources, result = code[array]
                if op == "result" and sources[0] in outputs:
                    return outputs[sources[0]][int(result.position)]
                return share(moved[array], extent)

            stacks, sums = [], []
            for member in group:
                operands, (steps, body) = code[member][1][1:], code[member][2]
                shares = list(map(part, operands, steps.shares))
                captured = [moved[x] for x in operands[len(shares) :]]
                outputs[member] = self.inline(body, [i, *shares, *captured])
                stacks += outputs[member][: steps.stacks]
                sums += outputs[member][steps.stacks :]
            return (), stacks, sums

        _, (count, *_), (steps, _) = code[group[0]]
        _, stacks, sums = map(iter, self.loop(steps, moved[count], (), step))
        for member in group:
            n = code[member][2][0].stacks
            moved[member] = [next(stacks if k < n else sums) for k in range(len(outputs[member]))]


def can_fuse(program: Program) -> bool:
    if "loop" not in program.ops:
        return False
    bodies = (body for instruction in program.code for body in bodies_of(instruction))
    return any(len(group) > 1 for group in _groups(program)) or any(map(can_fuse, bodies))


def is_parallel(instruction: Instruction) -> bool:
    return instruction[0] == "loop" and not instruction[2][0].states


def _groups(program: Program) -> list[list[int]]:
    """The instructions in an order that allows it, with the loops to be joined side by side.

    Whatever needs all of a loop's steps comes a stage later. Loops of one stage and count are
    joined if one feeds the other, or if they read the same array.
    """
    code, stages = program.code, [0] * len(program.code)
    leaders = list(range(len(code)))
    readers: dict[Any, int] = {}

    def leader(i: int) -> int:
        while leaders[i] != i:
            leaders[i] = i = leaders[leaders[i]]
        return i

    guard_of = guards(program)
    for i, (op, operands, detail) in enumerate(code):
        if (guard := guard_of.get(i)) is not None:
            is_beside = is_parallel(code[i]) and may_interleave(code[guard], code[i])
            stages[i] = stages[guard] + (is_parallel(code[guard]) and not is_beside)
        if not is_parallel(code[i]):
            is_after = op == "result" and is_parallel(code[operands[0]])
            stages[i] = max([stages[j] for j in (i, *operands)]) + is_after
            continue
        arrays = operands[1 : 1 + len(detail[0].shares)]
        feeders = [_feeder(code, i, *share) for share in zip(arrays, detail[0].shares)]
        stages[i] = max(stages[j] for j in (i, operands[0], *feeders, *operands[1 + len(arrays) :]))
        feeders = [j for j in feeders if j not in arrays]
        keys = [(stages[i], operands[0], array) for array in arrays or [-1]]
        for other in (*feeders, *(readers.setdefault(key, i) for key in keys)):
            if stages[other] == stages[i]:
                leaders[leader(other)] = leader(i)
    groups = defaultdict(list)
    for i in range(program.inputs, len(code)):
        groups[stages[i], is_parallel(code[i]), leader(i)].append(i)
    return [groups[key] for key in sorted(groups)]


def _feeder(code: Sequence[Instruction], loop: int, array: int, extent: int) -> int:
    """The loop that could hand over each share as it is made, or else the array itself."""
    source, made = stacked_by(code, array) or (array, None)
    is_in_step = is_parallel(code[source]) and code[source][1][0] == code[loop][1][0]
    return source if is_in_step and made == extent else array


def _substituted(program: Program) -> Program:
    """With each `same` carried out. A substitute may stand after the first use of its original."""
    code, substitutes, retired = program.code, dict[tuple[int, int], int](), set[int]()
    for i, (op, operands, positions) in enumerate(code):
        if op == "same":
            retired |= {i, operands[0]}
            substitutes = {
                (operands[0], k): x for k, x in zip(positions, operands[1:])
            } | substitutes

    def actual(i: int) -> int:
        while (
            code[i][0] == "result" and (key := (code[i][1][0], code[i][2].position)) in substitutes
        ):
            i = substitutes[key]
        return i

    moved: dict[int, int] = {}
    ordered: list[Instruction] = []
    failing = {hub: x for (hub, _), x in substitutes.items() if may_fail(code[hub])}
    for root in (i for i in range(len(code)) if i not in retired or i in failing):
        is_wanted = code[root][0] != "result" or root in program.outputs
        waiting = [failing.get(root, root)] if is_wanted else []  # checks keep their turn
        while waiting:
            op, operands, detail = code[i := actual(waiting[-1])]
            if missing := [j for j in map(actual, operands) if j not in moved]:
                waiting += missing
            elif actual(waiting.pop()) not in moved:
                moved[i] = len(ordered)
                ordered.append((op, tuple(moved[actual(j)] for j in operands), detail))
    return Program(program.inputs, tuple(ordered), tuple(moved[actual(i)] for i in program.outputs))
