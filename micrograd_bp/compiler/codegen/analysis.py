"""What the code generator must know of a program before it writes: time, uses and variation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from micrograd_bp.compiler.codegen.instructions import QUICK
from micrograd_bp.compiler.codegen.updates import Updates
from micrograd_bp.compiler.ir.checks import guards
from micrograd_bp.compiler.ir.fusion import is_parallel
from micrograd_bp.compiler.ir.program import REGIONS, STRUCTURAL, Instruction, Program, extent_of
from micrograd_bp.compiler.ir.rewriter import stacked_by
from micrograd_bp.engine import special
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.loops import Steps

USUAL_COUNT = 30  # of a loop that has no limit
FEW_ROWS = 128  # up to here, a sum over rows is better split by its entries than by its terms
_VECTOR = 8
_times: WeakKeyDictionary[Program, float] = WeakKeyDictionary()


def nanoseconds(program: Program) -> float:
    """A rough time for one run."""
    if program not in _times:
        _times[program] = sum(map(time_of, program.code)) + 0.3 * len(program.outputs)
    return _times[program]


def time_of(instruction: Instruction, count: int | None = None) -> float:
    """`count` takes the place of that of a loop's steps, or of what a product is over."""
    op, operands, detail = instruction
    if op == "loop":
        steps, body = detail
        each = (nanoseconds(body) + 0.3 * len(steps.shares)) / (_VECTOR if steps.has_lanes else 1)
        return each * (count or steps.limit or USUAL_COUNT)
    if op == "cond":
        return max(map(nanoseconds, detail))
    if op == "product":
        if detail.over:
            detail = detail._replace(
                **{detail.over: count or getattr(detail, detail.over) or USUAL_COUNT}
            )
        short, middle, long = sorted([detail.rows, detail.depth, detail.columns])
        return (0.14 * short + 0.3) * middle * -(-long // _VECTOR)  # type: ignore[no-any-return]
    if op == "lapack":
        return 200 + 0.05 * float(detail.slots[0].size) ** 0.5 * int(detail.extent)  # type: ignore[no-any-return]
    if op in special.FIXED:
        return 200.0
    if op in ("read", "write", "place", "index"):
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
            flags.append(_varying_results(detail[0], detail[1], given))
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


def _varying_results(steps: Steps, body: Program, operands: Sequence[bool]) -> list[bool]:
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

    def __init__(self, program: Program, states: int = 0, owned: Iterable[int] = ()) -> None:
        self.program, code = program, program.code
        self.updates = updates = Updates.of(program, frozenset(owned))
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
            if i in updates.in_place:
                self.roots[i] = self.roots[updates.bases[i]]
        for k, i in enumerate(program.outputs):
            self.users[i].append(len(code) + k)
        # An elementwise loop over a product is done as its tiles are stored.
        movable = () if updates.bases else range(len(code))
        self.epilogues = {i: self.users[i][0] for i in movable if self._has_epilogue(i)}
        # Loops that only give the next state come last, so that they can overwrite this one.
        unawaited = self.results.keys() - guards(program).values() if movable else ()
        self.finals = [i for i in self.results if i in unawaited and self._is_final(i, states)]
        self.in_place = {k for k in range(states) if self._is_in_place(k)}

    def _has_epilogue(self, i: int) -> bool:
        code, product = self.program.code, self.program.code[i][2]
        if code[i][0] != "product" or len(users := self.users[i]) != 1 or users[0] >= len(code):
            return False
        if not is_parallel(code[users[0]]) or product.over == "rows":
            return False
        _, operands, (steps, body) = code[users[0]]
        out, right = product.out, product.right
        return bool(
            0 < product.depth <= FEW_ROWS  # a longer sum is stored a block at a time
            and out.across == 1 in (right.across, right.down)  # the lanes lie along the result
            and (product.columns > 1 or out.down == 1)
            and product.rows * out.down == product.extent == steps.limit
            and i in operands[1 : 1 + len(steps.shares)]
            and not any(code[j][0] == "product" for j in operands if j < i)
            and steps.has_lanes
            and steps.stacks == len(body.outputs)
            and not (any(map(extent_of, body.code)) or body.ops & REGIONS)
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
            if user >= len(code) or code[user][0] not in ("loop", "merge", "place"):
                return True
            if code[user][0] != "loop":
                if self.is_decoded(user):
                    return True
                continue
            _, operands, (steps, body) = code[user]
            shares = list(zip(operands[1 + steps.states :], steps.shares))
            if "is_nothing" in body.ops or operands.count(i) > shares.count((i, NUMBER)):
                return True
        return False
