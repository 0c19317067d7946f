"""The topological sort and the backward sweep: backpropagation itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from micrograd_bp.engine.op import Scalar

if TYPE_CHECKING:
    from micrograd_bp.engine.value import Value


def sort_results(roots: Sequence[Value], since: int = 0) -> list[Value]:
    """The computed nodes behind the roots, each after its operands.

    Leaves are left out, as they pass nothing on; so are nodes born before `since`.
    The search keeps its own stack, because Python's would overflow on a long chain.
    """
    order: list[Value] = []
    seen: set[Value] = set()
    path: list[Value] = []
    unvisited = [iter(roots)]
    while unvisited:
        for node in unvisited[-1]:
            if node._operands and node not in seen and node._born >= since:
                seen.add(node)
                path.append(node)
                unvisited.append(iter(node._operands))
                break
        else:
            unvisited.pop()
            if path:
                order.append(path.pop())
    return order


def topological_order(*roots: Value) -> list[Value]:
    """Every node behind the roots, leaves included: operands before their users."""
    nodes = [node for result in sort_results(roots) for node in (*result._operands, result)]
    return list(dict.fromkeys([*nodes, *roots]))


def sweep(
    order: Sequence[Value],
    gradients: dict[Value, Scalar],
    partials_of: Callable[[Value], Sequence[Scalar]] | None = None,
) -> dict[Value, Scalar]:
    """Apply the chain rule from the last node to the first, and return `gradients`.

    It starts as {output: 1.0} and gains an entry for each node that the output took.
    Thanks to the order, a node has heard from all its users before its own turn comes.
    `partials_of` takes the partials on something other than the recorded numbers: on Values,
    the sweep builds a graph.
    """
    for node in reversed(order):
        gradient = gradients.get(node)
        if gradient is None:
            continue
        partials = iter(partials_of(node) if partials_of else node._rule.partials(*node._inputs))
        for operand in node._operands:
            partial = next(partials)  # zip would cost a tenth of the whole sweep
            if partial is not None and (share := gradient * partial) is not None:
                so_far = gradients.get(operand)
                gradients[operand] = share if so_far is None else so_far + share
    return gradients


def gradients_of(output: Value) -> dict[Value, Scalar]:
    """∂output/∂node for every node that the output took. No `.grad` changes."""
    return sweep(sort_results([output]), {output: 1.0})
