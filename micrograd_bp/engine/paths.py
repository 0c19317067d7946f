"""Questions that pictures and explanations ask of a sorted graph."""

from collections import defaultdict
from collections.abc import Sequence

from micrograd_bp.engine.value import Value


def recorded(order: Sequence[Value]) -> dict[Value, list[float]]:
    """The number that each node's users saw; several for a leaf changed between its uses."""
    seen: dict[Value, dict[str, float]] = defaultdict(dict)
    for node in order:
        for operand, number in zip(node._operands, node._inputs):
            seen[operand][repr(number)] = number
    return {node: list(seen[node].values()) or [node.data] for node in order}


def downstream(start: Value, order: Sequence[Value]) -> set[Value]:
    """`start` and every node that depends on it."""
    if not isinstance(start, Value) or start not in set(order):
        raise ValueError(f"wrt must be a Value in this graph, got {start!r}")
    reached = {start}
    for node in order:
        if not reached.isdisjoint(node._operands):
            reached.add(node)
    return reached
