"""Dropping what no output needs, down to single states and stacks of a loop."""

from collections.abc import Sequence
from typing import Any

from micrograd_bp.compiler.ir.program import REGIONS, Instruction, Program, may_fail


def pruned(program: Program) -> Program:
    if not program.ops & REGIONS:
        return program
    return _Needs(program, range(len(program.outputs))).program(range(program.inputs))


class _Needs:
    """The instructions that some of a program's outputs need."""

    def __init__(self, program: Program, wanted: Sequence[int]) -> None:
        self.source, self.outputs = program, [program.outputs[k] for k in wanted]
        self.needed = set(self.outputs)
        self.results: dict[int, set[int]] = {}  # of each region, by position
        self.regions: dict[int, tuple[Instruction, list[int]]] = {}  # with the results kept
        for i in reversed(range(program.inputs, len(program.code))):
            op, operands, detail = instruction = program.code[i]
            if i not in self.needed and not may_fail(instruction):
                continue
            if op in REGIONS:
                prune = _loop if op == "loop" else _cond
                self.regions[i] = prune(operands, detail, self.results.get(i, set()))
                operands = self.regions[i][0][1]
            elif op == "result":
                self.results.setdefault(operands[0], set()).add(detail.position)
            self.needed.update([i, *operands])

    def inputs(self) -> list[int]:
        return [i for i in range(self.source.inputs) if i in self.needed]

    def program(self, inputs: Sequence[int]) -> Program:
        rest = sorted(i for i in self.needed if i >= self.source.inputs)
        moved, code = {old: new for new, old in enumerate([*inputs, *rest])}, []
        for i in moved:
            op, operands, detail = self.regions[i][0] if i in self.regions else self.source.code[i]
            if op == "result":
                detail = detail._replace(
                    position=self.regions[operands[0]][1].index(detail.position)
                )
            code.append((op, tuple([moved[j] for j in operands]), detail))
        return Program(len(inputs), tuple(code), tuple(moved[i] for i in self.outputs))


def _loop(operands: Sequence[int], detail: Any, wanted: set[int]) -> tuple[Instruction, list[int]]:
    steps, body = detail
    n, kept = steps.states, wanted | ({0} if steps.is_while else set())
    while True:  # a state is needed if a needed thing reads it
        needs = _Needs(body, sorted(kept))
        read = {i - 1 for i in needs.inputs() if 1 <= i <= n}
        if read <= kept:
            break
        kept |= read
    inputs = sorted({0, *needs.inputs(), *(1 + k for k in kept if k < n)})
    steps = steps._replace(
        states=sum(k < n for k in kept),
        shares=tuple(extent for i, extent in enumerate(steps.shares, 1 + n) if i in inputs),
        stacks=sum(n <= k < n + steps.stacks for k in kept),
    )
    loop = "loop", tuple(operands[i] for i in inputs), (steps, needs.program(inputs))
    return loop, sorted(kept)


def _cond(operands: Sequence[int], bodies: Any, wanted: set[int]) -> tuple[Instruction, list[int]]:
    kept, programs = [operands[0]], []
    for body, start in zip(bodies, (1, 1 + bodies[0].inputs)):
        needs = _Needs(body, sorted(wanted))
        kept += [operands[start + i] for i in needs.inputs()]
        programs.append(needs.program(needs.inputs()))
    return ("cond", tuple(kept), tuple(programs)), sorted(wanted)
