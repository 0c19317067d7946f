"""What the code generator must know of a program before it writes: time, uses and variation."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from micrograd_bp.compiler.codegen.instructions import QUICK
from micrograd_bp.compiler.ir.fusion import is_parallel
from micrograd_bp.compiler.ir.program import STRUCTURAL, Instruction, Program, extent_of
from micrograd_bp.compiler.ir.rewriter import stacked_by
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.loops import Steps

USUAL_COUNT = 30  # of a loop that has no limit
_VECTOR = 8


def nanoseconds(program: Program) -> float:
    """A rough time for one run."""
    if "nanoseconds" not in vars(program):
        vars(program)["nanoseconds"] = sum(map(time_of, program.code)) + 0.3 * len(program.outputs)
    return vars(program)["nanoseconds"]  # type: ignore[no-any-return]


def time_of(instruction: Instruction, count: int | None = None) -> float:
    """`count` takes the place of that of a loop's steps, or of what a product is over."""
    op, operands, detail = instruction
    if op == "loop":
        steps, body = detail
        each = (nanoseconds(body) + 0.3 * len(steps.shares)) / (_VECTOR if steps.has_lanes else 1)
        return each * (count or steps.limit or USUAL_COUNT)  # type: ignore[no-any-return]
    if op == "cond":
        return max(map(nanoseconds, detail))
    if op == "product":
        if detail.over:
            detail = detail._replace(
                **{detail.over: count or getattr(detail, detail.over) or USUAL_COUNT}
            )
        short, middle, long = sorted([detail.rows, detail.depth, detail.columns])
        return (0.14 * short + 0.3) * middle * -(-long // _VECTOR)  # type: ignore[no-any-return]
    if op in ("read", "place", "index"):
        return 2.0 * (len(operands) > 1 or op == "index")
    if op in STRUCTURAL:
        return 0.3 * len(operands)
    return 0.8 if op in ("divide", "sqrt") else 0.15 if op in QUICK else 4.0


def varying(program: Program, inputs: Sequence[bool]) -> list[Any]:
    """Whether each value differs among the lanes; for a region, each of its results."""
    flags: list[Any] = list(inputs)
    for op, operands, detail in program.code[program.inputs :]:
        given = [flags[i] for i in operands]
        if op == "loop":
            flags.append(varying_results(*detail, given))
        elif op == "cond":
            sides = zip(detail, (given[1 : 1 + detail[0].inputs], given[1 + detail[0].inputs :]))
            pairs = zip(*(_outputs(body, own) for body, own in sides))
            flags.append([given[0] or any(pair) for pair in pairs])
        else:
            flags.append(given[0][detail.position] if op == "result" else any(given))
    return flags


def _outputs(program: Program, inputs: Sequence[bool]) -> list[bool]:
    flags = varying(program, inputs)
    return [flags[i] for i in program.outputs]


def varying_results(steps: Steps, body: Program, operands: Sequence[bool]) -> list[bool]:
    n, state = steps.states, list(operands[1 : 1 + steps.states])
    while True:
        if operands[0] or (steps.is_while and state[0]):  # the lanes end at different steps
            return [True] * len(body.outputs)
        outputs = _outputs(body, [False, *state, *operands[1 + n :]])
        before, state = state, [a or b for a, b in zip(state, outputs)]
        if state == before:
            return state + outputs[n:]


class Uses:
    """Who reads each value of a program. The first `states` outputs take the inputs' places."""

    def __init__(self, program: Program, states: int = 0) -> None:
        self.program, code = program, program.code
        self.users: dict[int, list[int]] = defaultdict(list)  # an output's user is past the end
        self.results: dict[int, dict[int, int]] = defaultdict(dict)  # of a region, by position
        self.roots = list(range(len(code)))  # the instruction whose memory it refers to
        for i, (op, operands, detail) in enumerate(code):
            for j in operands:
                self.users[j].append(i)
            if op == "result":
                self.results[operands[0]][detail.position] = i
            if op == "result" or (op == "read" and (detail.extent or len(operands) == 1)):
                self.roots[i] = self.roots[operands[0]]
        for k, i in enumerate(program.outputs):
            self.users[i].append(len(code) + k)
        # An elementwise loop over a product is done as its tiles are stored.
        self.epilogues = {i: j for i in range(len(code)) if (j := self._epilogue(i)) is not None}
        # Loops that only give the next state come last, so that they can overwrite this one.
        self.finals = [i for i in self.results if self._is_final(i, states)]
        self.in_place = {k for k in range(states) if self._is_in_place(k)}

    def _epilogue(self, i: int) -> int | None:
        code = self.program.code
        if code[i][0] != "product" or len(self.users[i]) != 1 or self.users[i][0] >= len(code):
            return None
        product, (user,) = code[i][2], self.users[i]
        if not is_parallel(code[user]) or product.over == "rows" or not 0 < product.depth <= 128:
            return None
        _, operands, (steps, body) = code[user]
        is_first = not any(code[j][0] == "product" for j in operands if j < i)
        is_dense = product.out.across == 1 and product.rows * product.out.down == product.extent
        is_elementwise = (
            steps.has_lanes
            and not any(map(extent_of, body.code))
            and not body.ops & {"loop", "cond"}
        )
        is_shared = i in operands[1 : 1 + len(steps.shares)] and steps.limit == product.extent
        is_padded = product.out.down > product.columns  # there it would do nothing
        fits = is_dense and is_shared and steps.stacks == len(body.outputs)
        return (
            user
            if is_first
            and is_elementwise
            and fits
            and (is_padded or product.out.down == product.columns)
            else None
        )

    def _is_final(self, i: int, states: int) -> bool:
        end = len(self.program.code)
        users = (user for result in self.results[i].values() for user in self.users[result])
        return is_parallel(self.program.code[i]) and all(end <= u < end + states for u in users)

    def _is_in_place(self, k: int) -> bool:
        code, state = self.program.code, 1 + k
        loop, extent = stacked_by(code, self.program.outputs[k]) or (None, None)
        if loop not in self.finals or extent != NUMBER:
            return False
        late = {*self.finals, *(i for i, j in self.epilogues.items() if j in self.finals)}
        for value in (i for i, root in enumerate(self.roots) if root == state):
            for user in self.users[value]:
                if user == loop and value == state:
                    _, operands, (steps, _) = code[loop]
                    positions = [p for p, j in enumerate(operands[1:]) if j == state]
                    if any(p >= len(steps.shares) or steps.shares[p] for p in positions):
                        return False
                elif user in late or user >= len(code):
                    return False
        return True

    def is_decoded(self, i: int) -> bool:
        """Whether anything may ask which entries of this array are nothing."""
        code = self.program.code
        for user in self.users[i]:
            op, operands, detail = code[user] if user < len(code) else ("output", (), None)
            if op == "loop":
                shared = [
                    j
                    for j, extent in zip(operands[1 + detail[0].states :], detail[0].shares)
                    if not extent
                ]
                if "is_nothing" in detail[1].ops or operands.count(i) > shared.count(i):
                    return True
            elif op not in ("merge", "place") or self.is_decoded(user):
                return True
        return False
