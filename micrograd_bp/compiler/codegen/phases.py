"""Loops without a state, and products: which of them go together, and how threads share them.

A phase is such work that needs no waiting within it, because its members are independent or hand
each other only the same rows. It is cut into parts, whose number does not depend on how many
threads turn up, so neither does the result. Many rows go through all members a block at a time.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from micrograd_bp.compiler.codegen.analysis import FEW_ROWS, Uses, time_of
from micrograd_bp.compiler.ir.checks import guards, may_interleave
from micrograd_bp.compiler.ir.fusion import is_parallel
from micrograd_bp.compiler.ir.program import extent_of
from micrograd_bp.compiler.ir.rewriter import stacked_by
from micrograd_bp.compiler.runtime import native
from micrograd_bp.compiler.runtime.support import MAX_PARTS

NANOSECONDS_A_THREAD = 500  # in a loop, where the other threads are waiting already
NANOSECONDS_TO_WAKE = 15_000


@dataclass
class Member:
    index: int
    maker: int  # of its results: itself, or the loop that is done as its tiles are stored
    split: str  # "rows", which are those of its count; or the "lines" or "columns" of its result
    count: int | None  # the instruction that gives it
    limit: int | None
    is_long_sum: bool = False  # a product that adds up many rows


@dataclass
class Phase:
    members: list[Member] = field(default_factory=list)
    is_chain: bool = False  # some member hands its rows to another

    @property
    def is_blocked(self) -> bool:
        limit = self.members[0].limit
        return (limit is None or limit > FEW_ROWS) and self.is_chain


def order(uses: Uses, columns_at_once: int) -> Iterator[int | Phase]:
    """The instructions of a program, with those that can be shared gathered into phases."""
    code, guard_of = uses.program.code, guards(uses.program)
    fused = {loop: product for product, loop in uses.epilogues.items()}
    late = [j for i in uses.finals for j in (i, *uses.results[i].values())]
    skipped = {*late, *uses.epilogues}
    for indices in ([i for i in uses.updates.order if i not in skipped], late):
        phase, waiting = Phase(), dict[int, None]()
        for i in indices:
            member = _member(uses, fused.get(i, i), columns_at_once)
            inside = {m.maker for m in phase.members}
            operands = [*code[i][1], *(code[fused[i]][1] if i in fused else ())]
            operands += uses.updates.waits.get(i, ())
            needed = [j for j in operands if j in waiting or j in inside]
            guard = guard_of.get(i, -1)
            is_held = guard in waiting or (
                guard in inside and not (member and may_interleave(code[guard], code[i]))
            )
            if member is None and (needed or is_held):
                waiting[i] = None
                continue
            if member is None:
                yield i
                continue
            if is_held or (phase.members and not _may_join(uses, phase, member, needed)):
                yield phase
                yield from waiting
                phase, waiting, needed = Phase(), {}, []
            phase.members.append(member)
            phase.is_chain |= bool(needed) or member.is_long_sum
        if phase.members:
            yield phase
            yield from waiting


def _member(uses: Uses, i: int, columns_at_once: int) -> Member | None:
    op, operands, detail = instruction = uses.program.code[i]
    maker = uses.epilogues.get(i, i)
    if is_parallel(instruction):
        return Member(i, maker, "rows", operands[0], detail[0].limit)
    if op != "product":
        return None
    limit = getattr(detail, detail.over or "rows") or None
    if detail.over and (limit is None or limit > FEW_ROWS):
        return Member(i, maker, "rows", operands[2], limit, is_long_sum=detail.over == "depth")
    # A matrix that outweighs the rows stays put, each part in its thread's cache.
    weights, rows = (
        (detail.rows, detail.depth) if detail.over == "depth" else (detail.depth, detail.rows)
    )
    vectors = -(-detail.columns // columns_at_once)
    if weights > 4 * rows and vectors % cores() == 0 and detail.right.across == 1 and cores() > 1:
        return Member(i, maker, "columns", None, limit)
    if detail.over == "rows":
        return Member(i, maker, "rows", operands[2], limit)
    return Member(i, maker, "lines", None, detail.rows)


def _may_join(uses: Uses, phase: Phase, member: Member, needed: Sequence[int]) -> bool:
    is_aligned = all(
        m.split == member.split == "rows" and m.count == member.count for m in phase.members
    )
    if not needed:
        is_bounded = all(m.limit for m in (member, *phase.members))
        return is_aligned or (is_bounded and not phase.is_chain and not member.is_long_sum)
    inside = {m.index for m in phase.members}
    return is_aligned and all(_hands_rows(uses, inside, j, member.index) for j in needed)


def row_extent(uses: Uses, array: int) -> tuple[int, int] | None:
    """The member that makes an array row by row, and the length of a row."""
    op, _, detail = uses.program.code[array]
    if op == "product":
        return (array, detail.out.down) if detail.over == "rows" else None
    maker = stacked_by(uses.program.code, array)
    return maker and (maker[0], maker[1] or 1)


def _hands_rows(uses: Uses, members: set[int], array: int, user: int) -> bool:
    maker, extent = row_extent(uses, array) or (None, 0)
    op, operands, detail = uses.program.code[user]
    if op == "loop":
        strides = [0, *(share or 1 for share in detail[0].shares)]
    else:
        is_deep, is_chosen = detail.over == "depth", len(operands) > 3
        left = 0 if is_chosen else detail.left.across if is_deep else detail.left.down
        strides = [left, detail.right.down * is_deep, 0, 1]
    strides += [0] * len(operands)
    return maker in members and all(s == extent for j, s in zip(operands, strides) if j == array)


def time_to_share(uses: Uses, member: Member) -> float:
    op, _, detail = uses.program.code[member.index]
    if op == "product" and min(detail.rows, detail.depth) == 1 and member.split != "rows":
        return 0.0  # it waits for memory, not for arithmetic
    return sum(time_of(uses.program.code[i]) for i in {member.index, member.maker})


def parts_for(uses: Uses, phase: Phase, repeats: float) -> int:
    """For a phase whose rows have a limit. Waiting grows with the threads, so each needs more."""
    time = sum(time_to_share(uses, member) for member in phase.members)
    least = NANOSECONDS_TO_WAKE / repeats + NANOSECONDS_A_THREAD + 0.3 * summed_entries(uses, phase)
    parts = max(1, min(cores(), round(math.sqrt(time / least))))
    if any(member.split == "columns" for member in phase.members):
        return next(n for n in range(parts, 0, -1) if cores() % n == 0)
    return min(parts, max(member.limit or 1 for member in phase.members))


def summed_entries(uses: Uses, phase: Phase) -> int:
    """Each part needs its own copy of these."""
    code, count = uses.program.code, 0
    for member in phase.members:
        op, _, detail = code[member.index]
        if op == "loop":
            steps, body = detail
            count += sum(extent_of(body.code[i]) for i in body.outputs[steps.stacks :])
        elif member.is_long_sum:
            count += detail.extent
    return count


def cores() -> int:
    return min(native.core_count(), MAX_PARTS)
