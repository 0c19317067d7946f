"""The kink of a norm at 0, which squaring takes out again."""

from collections.abc import Sequence

from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Op, Scalar
from micrograd_bp.engine.value import CONSTANT, Value


def _root_slope(total: Scalar) -> tuple[Scalar]:
    return (ops.unless(total == 0.0, ops.divide(0.5, root(total + (total == 0.0)))),)


# Of a sum of squares. The tip of the cone has slope 0, where the root's own slope is infinite.
root: Op = Op("root", "sqrt", ops.sqrt, _root_slope)


def smooth_squares(order: Sequence[Value]) -> None:
    """Let `norm(x) ** 2` hang on what is under the root: by way of the tip it has no curvature."""
    norms = {node for node in order if node._rule in SQUARES}  # an older one is an input
    for node in order if norms else ():
        if node._rule is ops.fixed_power:
            base, exponent = node._operands
            if not (exponent._rule is CONSTANT and type(p := node._inputs[1]) is float and p == 2):
                continue
        elif node._rule is ops.multiply and node._operands[0] is node._operands[1]:
            base = node._operands[0]
        else:
            continue
        while base._rule is ops.alias:
            base = base._operands[0]
        if base in norms:
            node._rule, copies = SQUARES[base._rule]
            node._operands, node._inputs = base._operands * copies, base._inputs * copies


# For each op with such a kink, its square: another op, on so many copies of its operands
SQUARES = {root: (ops.identity, 1), ops.absolute: (ops.multiply, 2), ops.hypot: (ops.dot, 2)}
