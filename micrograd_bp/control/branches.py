"""`cond`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from micrograd_bp.arrays import pieces
from micrograd_bp.arrays.nests import Nest
from micrograd_bp.control.states import State, copied, truth, widest
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.blocks.branches import branch
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.op import Scalar, Traced

_UNLIKE = "both sides of a cond must give the same form, but {} is {} if true and {} if false"


def cond(
    condition: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` if the condition holds, and otherwise `if_false(*operands)`.

    The other one does not run, in compiled code either, so it may leave an op's domain or have
    a traced index out of range. The result is a copy.
    """
    if not (callable(if_true) and callable(if_false)):
        raise TypeError("cond takes a function for each side; to choose between numbers, use where")
    is_true = truth(condition, "the condition of cond")
    if not isinstance(is_true, Traced):
        return copied(callee(if_true if is_true else if_false)(*operands))
    nests: list[Nest] = []

    def side(taken: bool) -> list[Scalar]:
        function = if_true if taken else if_false
        roots = {"the branch": function, "operands": operands}
        result = tracer().unchanging(partial(callee(function), *operands), roots)
        state = State(copied(result, *nests), "the result of cond")
        nests.append(widest(nests[0], state.nest, "the result", _UNLIKE) if nests else state.nest)
        return state.operands(state.nest)

    results = branch(is_true, side)
    return pieces.rebuilt(nests[-1], results)
