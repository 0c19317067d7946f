"""Finding work for the vector lanes: the steps of a loop, or else like instructions.

Two instructions have the same shape if they have the same op, and operands of the same shapes.
The activations of a layer do, and so do the residuals of a curve fit. Instructions of one shape
cannot depend on each other, so they are rolled back into a loop, with a lane for each.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from micrograd_bp.compiler.ir.checks import needs_steps_in_order, waits_for_checks
from micrograd_bp.compiler.ir.fusion import is_parallel
from micrograd_bp.compiler.ir.program import STRUCTURAL, Instruction, Program, Table, may_fail
from micrograd_bp.compiler.ir.rewriter import PARALLEL, Made, Moved, Rewriter, Share
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import Packing, Window
from micrograd_bp.engine.blocks.loops import Steps
from micrograd_bp.engine.blocks.product import Contraction

MIN_LANES = 8  # for a loop to pay. Next to a product the numbers are in memory anyway, and 2 do
WIDE = 32  # steps; an inner loop of so many has the better claim to the lanes
SMALL_PRODUCT, MANY_ROWS = 64, 256  # multiplications; for many rows, a tile would be mostly empty
PIECE = 250  # groups in one loop, which keeps LLVM's time linear
Group = Sequence[int]


class Roller(Rewriter):
    in_lanes = False

    def copy_loop(self, steps: Steps, body: Program, operands: Sequence[int]) -> Sequence[int]:
        if not self.in_lanes and (whole := _flattened(steps, body)):
            count = self.add("multiply", (operands[0], self.constant(whole.length)))
            return self.copy_loop(
                whole.steps, whole.body, [count, *(operands[k] for k in whole.inputs)]
            )
        has_lanes = not self.in_lanes and not steps.states and _suits_lanes(steps, body)
        outer, self.in_lanes = self.in_lanes, self.in_lanes or has_lanes
        results = super().copy_loop(steps._replace(has_lanes=has_lanes), body, operands)
        self.in_lanes = outer
        return results

    def copy_all(self, program: Program, moved: Moved) -> None:
        least = 2 if "product" in program.ops else MIN_LANES * (1 + (len(self.regions) > 1))
        if self.in_lanes or len(program.code) < least:
            return super().copy_all(program, moved)
        segments = _segments(program.code, _like(program, least))
        escaping = set(program.outputs)
        for lanes, groups in segments:
            inside = {i for group in groups for i in group}
            used = {j for i in inside for j in program.code[i][1]}
            escaping |= used if lanes == 1 else used - inside
        for lanes, groups in segments:
            if lanes > 1:
                self.roll(program.code, groups, escaping, moved)
                continue
            for (i,) in groups:
                moved[i] = self.copy(program.code[i], moved)

    def roll(
        self, code: Sequence[Instruction], groups: list[Group], escaping: set[int], moved: Any
    ) -> None:
        kept = [group for group in groups if not escaping.isdisjoint(group)]
        lanes, made = len(groups[0]), dict[tuple[int, ...], int]()

        def step(i: int, _: Sequence[int], share: Share) -> Made:
            for group in groups:
                columns = list(zip(*(code[j][1] for j in group)))
                for column in columns:
                    if column not in made:
                        made[column] = self.lane_of([moved[j] for j in column], i, share)
                made[tuple(group)] = self.add(code[group[0]][0], tuple(made[c] for c in columns))
            return (), [made[tuple(group)] for group in kept], ()

        steps = PARALLEL._replace(limit=lanes, has_lanes=True)
        for group, stack in zip(kept, self.loop(steps, self.constant(lanes), (), step)[1]):
            moved.update({i: self.read(stack, k) for k, i in enumerate(group) if i in escaping})

    def lane_of(self, numbers: list[int], i: int, share: Share) -> int:
        """numbers[i], in the cheapest way that their places allow."""
        if len(set(numbers)) == 1:
            return numbers[0]
        array, positions = self.elements(numbers) or (0, [0, 1])
        gaps = {b - a for a, b in zip(positions, positions[1:])}
        if gaps == {1}:
            return share(self.pack(numbers), NUMBER)
        if len(gaps) == 1:
            return self.add("read", (array, i), Window(positions[0], tuple(gaps), NUMBER))
        position = share(self.add("table", (), Table.of(positions, is_integer=True)), NUMBER)
        return self.add("read", (array, position), Window(0, (1,), NUMBER))

    def _product(self, detail: Contraction, a: int, b: int, *more: int) -> int | None:
        if not self.in_lanes or not _is_small(detail):
            return super()._product(detail, a, b, *more)
        _, depth, columns, left, right, out, extent, _ = detail

        def term(j: int, total: int, k: int) -> int:
            factors = self.read(a, k * left.across), self.read(b, k * right.down + j * right.across)
            return self.add("fma", (*factors, total))

        zero = self.constant(0.0)
        sums = [reduce(lambda t, k: term(j, t, k), range(depth), zero) for j in range(columns)]
        positions = None if extent == columns else tuple(j * out.across for j in range(columns))
        return self.add("pack", tuple(sums), Packing(extent, positions))


class _Flat(NamedTuple):
    length: int
    steps: Steps
    body: Program
    inputs: Sequence[int]


def _flattened(steps: Steps, body: Program) -> _Flat | None:
    """If each step does nothing but go over its rows, one loop over all the numbers will do."""
    n = body.inputs
    work = [each for each in body.code[body.inputs :] if each[0] not in ("const", "result")]
    if steps.states or not steps.limit or len(work) != 1 or not is_parallel(work[0]):
        return None
    _, (_, *inputs), (inner, own) = work[0]
    shared, length = inputs[: len(inner.shares)], inner.limit or 0
    results = [("result", k) for k in range(len(own.outputs))]
    is_flat = (
        [(body.code[i][0], getattr(body.code[i][2], "position", None)) for i in body.outputs]
        == results
        and inner.stacks == steps.stacks
        and all(0 < k <= len(steps.shares) and steps.shares[k - 1] == length for k in shared)
        and all(len(steps.shares) < k < n for k in inputs[len(shared) :])
        and not any(0 in operands for _, operands, _ in own.code)  # its counter would differ
        and 0 not in own.outputs
    )
    return (
        _Flat(length, inner._replace(limit=steps.limit * length), own, inputs) if is_flat else None
    )


def can_roll(program: Program) -> bool:
    has_regions = not program.ops.isdisjoint(["loop", "cond", "product"])
    return has_regions or any(len(group) > 1 for group in _like(program, MIN_LANES))


def _is_small(product: Contraction) -> bool:
    is_plain = product.rows == 1 and not (product.left.skips or product.right.skips)
    return is_plain and product.depth * product.columns <= SMALL_PRODUCT


def _suits_lanes(steps: Steps, body: Program) -> bool:
    count = steps.limit or MANY_ROWS
    for instruction in body.walk():
        op, _, detail = instruction
        if op == "lapack":
            return False
        if op == "product" and not (count >= MANY_ROWS and _is_small(detail)):
            return False
        if is_parallel(instruction) and (detail[0].limit or 0) >= min(WIDE, 2 * count):
            return False
    return count > 1 and not needs_steps_in_order(body)


def _like(program: Program, least: int) -> list[Group]:
    """The instructions by shape, each group after those that it reads."""
    code = program.code
    numbers: dict[Any, int] = {}
    shapes: list[int] = []
    turn = 0
    members: dict[int, list[int]] = defaultdict(list)
    for i, (op, operands, _) in enumerate(code):
        own = operands[0] if op == "read" else None
        if waits_for_checks(code[i]):  # so that these groups come in the program's order
            turn += op != "index" and may_fail(code[i])
            own = turn
        shapes.append(numbers.setdefault((op, own, *[shapes[j] for j in operands]), len(numbers)))
        members[shapes[i]].append(i)
    rank = list(range(len(code)))  # within the group; sorting by it makes operands consecutive
    groups: list[Group] = []
    for group in members.values():
        op = code[group[0]][0]
        if op == "read":
            for i in group:
                rank[i] = code[i][2].offset
        elif op == "const":
            for i in group:
                rank[i] = 0
        elif op not in STRUCTURAL and len(group) > 1:
            group.sort(key=lambda i: [rank[j] for j in code[i][1]])
            for position, i in enumerate(group):
                rank[i] = position
        if len(group) >= least and op not in STRUCTURAL:
            groups.append(group)
        elif op != "input":
            groups += [(i,) for i in group]
    return groups


def _segments(code: Sequence[Instruction], groups: list[Group]) -> list[tuple[int, list[Group]]]:
    """Loops, and runs of single instructions. Each group joins the earliest that can hold it."""
    segments: dict[tuple[int, int], list[Group]] = defaultdict(list)
    stages, widths = [0] * len(code), [1] * len(code)
    group_of: dict[int, Group] = {}
    checked = 0  # the stage of the latest check
    for group in groups:
        lanes, stage = len(group), checked if waits_for_checks(code[group[0]]) else 0
        for k, j in enumerate(code[group[0]][1]):
            if lanes == 1:
                stage = max(stage, stages[j] + (widths[j] > 1))
            elif (column := [code[i][1][k] for i in group]) == group_of.get(j):
                stage = max(stage, stages[j])  # within one loop, a lane can read only its own
            else:
                stage = max(stage, *(stages[i] + (widths[i] > 1) for i in column))
        segments[stage, lanes].append(group)
        checked = stage if may_fail(code[group[0]]) else checked
        for i in group:
            stages[i], widths[i] = stage, lanes
        if lanes > 1:
            group_of[group[0]] = group
    cut = []
    for (_, lanes), whole in sorted(segments.items()):
        if lanes == 1:  # the order of the program keeps few numbers alive at once
            cut.append((1, sorted(whole, key=min)))
        else:
            cut += [(lanes, whole[start : start + PIECE]) for start in range(0, len(whole), PIECE)]
    return cut
