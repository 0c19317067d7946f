"""The passes, in order. None changes a number, but for the order in which a sum is added up."""

from micrograd_bp.compiler.ir.batching import Batcher
from micrograd_bp.compiler.ir.fusion import Fuser, can_fuse
from micrograd_bp.compiler.ir.program import Program
from micrograd_bp.compiler.ir.pruning import pruned
from micrograd_bp.compiler.ir.rolling import Roller, can_roll
from micrograd_bp.compiler.ir.slimming import slimmed


def simplified(program: Program) -> Program:
    """Pruning comes last: a pullback repeats a loop with its tape, and the two must stay equal."""
    program = Fuser.apply(program)
    while can_fuse(program):
        program = Fuser.apply(program)
    return pruned(slimmed(program))


def optimised(program: Program) -> Program:
    program = simplified(program)
    if can_roll(program):
        program = pruned(Roller.apply(program))
    return pruned(Batcher.apply(program)) if "product" in program.ops else program
