"""The order that checks keep, so that the error raised is the one Python would come to first."""

from micrograd_bp.compiler.ir.program import (
    CHECKS,
    REGIONS,
    Instruction,
    Program,
    bodies_of,
    may_fail,
)


def waits_for_checks(instruction: Instruction) -> bool:
    """A loop does too: without the check before it, it may have no end."""
    return instruction[0] in CHECKS or instruction[0] in REGIONS


def guards(program: Program) -> dict[int, int]:
    """For each instruction that waits for checks, the latest before it that may fail."""
    found: dict[int, int] = {}
    latest = None
    for i, instruction in enumerate(program.code if program.ops & CHECKS else ()):
        if waits_for_checks(instruction):
            if latest is not None:
                found[i] = latest
            latest = i if may_fail(instruction) else latest
    return found


def may_interleave(first: Instruction, second: Instruction) -> bool:
    """The steps of two loops. A pullback only repeats the checks of its loop."""
    return not may_fail(second) or _errors(first) <= _errors(second)


def may_overtake(first: Instruction, second: Instruction) -> bool:
    """Whether the second is sure to end, and can fail only as the first does."""
    is_endless = any(op == "loop" and detail[0].is_while for op, _, detail in _whole(second))
    return not is_endless and _errors(second) in (set(), _errors(first))


def needs_steps_in_order(body: Program) -> bool:
    """Whether a later step could fail in another way than the user's own `raise`."""
    errors = {detail.error for op, _, detail in body.walk() if op in CHECKS}
    return len(errors) > 1 and not all(isinstance(error, type) for error in errors)


def _errors(instruction: Instruction) -> set[object]:
    return {detail.error for op, _, detail in _whole(instruction) if op in CHECKS}


def _whole(instruction: Instruction) -> list[Instruction]:
    return [instruction, *(each for body in bodies_of(instruction) for each in body.walk())]
