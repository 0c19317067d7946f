"""Questions that pictures, explanations and derivatives ask of a sorted graph."""

from collections import defaultdict
from collections.abc import Sequence

from micrograd_bp.engine.blocks.block import Block
from micrograd_bp.engine.value import CONSTANT, Value


def recorded(order: Sequence[Value]) -> dict[Value, list[float]]:
    """The number that each node's users saw; several for a leaf changed between its uses."""
    seen: dict[Value, dict[str, float]] = defaultdict(dict)
    for node in order:
        for operand, number in zip(node._operands, node._inputs):
            seen[operand][repr(number)] = number
    return {node: list(seen[node].values()) or [node.data] for node in order}


def from_outside(roots: Sequence[Value], order: Sequence[Value], since: int) -> list[Value]:
    """The Values born before `since` that these nodes use or are. Constants do not count."""
    older = [x for node in order for x in node._operands if x._born < since]
    older += [root for root in roots if root._born < since]
    return [x for x in older if x._rule is not CONSTANT]


def require_no_blocks(order: Sequence[Value]) -> None:
    """For whatever goes through the chain rule one number at a time."""
    for name in (node._rule.name for node in order if isinstance(node._rule, Block)):
        raise ValueError(
            f"{name} is one node with many results, which cannot be followed step by step: "
            "write it in plain arithmetic, and do not compile it"
        )


def downstream(start: Value, order: Sequence[Value]) -> set[Value]:
    """`start` and every node that depends on it."""
    if not isinstance(start, Value) or start not in set(order):
        raise ValueError(f"wrt must be a Value in this graph, got {start!r}")
    reached = {start}
    for node in order:
        if not reached.isdisjoint(node._operands):
            reached.add(node)
    return reached
