"""The passes, in order. None changes a number, but for the order in which a sum is added up."""

from micrograd_bp.compiler.ir.batching import Batcher
from micrograd_bp.compiler.ir.fusion import Fuser
from micrograd_bp.compiler.ir.program import REGIONS, Program
from micrograd_bp.compiler.ir.pruning import pruned
from micrograd_bp.compiler.ir.rolling import Roller

MAX_ROUNDS = 8


def simplified(program: Program) -> Program:
    """Pruning comes last: a pullback repeats a loop with its tape, and the two must stay equal."""
    for _ in range(MAX_ROUNDS):
        before, program = program, Fuser.apply(program)
        if not program.ops & REGIONS or _size(program) == _size(before):
            break
    return pruned(program)


def optimised(program: Program) -> Program:
    program = pruned(Roller.apply(simplified(program)))
    return pruned(Batcher.apply(program)) if "product" in program.ops else program


def _size(program: Program) -> tuple[int, int]:
    instructions = list(program.walk())
    return len(instructions), sum(len(operands) for _, operands, _ in instructions)
