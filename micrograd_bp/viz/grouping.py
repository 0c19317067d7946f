"""Ways to collapse a graph. Each maps nodes to a group: a title, a node, or None to hide."""

from collections.abc import Callable, Hashable

from micrograd_bp.engine import Value, ops
from micrograd_bp.engine.value import CONSTANT, PARAMETER
from micrograd_bp.viz.scene import Graph

SHOWN_SAMPLES = 4
_ACTIVATIONS = {ops.sigmoid, ops.tanh, ops.relu, ops.softplus, ops.softmax_share}
_LINEAR = {ops.add, ops.subtract, ops.negative}


def _is_net(node: Value) -> bool:
    return node._rule is ops.dot and node._operands[0]._rule is PARAMETER


def by_neuron(graph: Graph) -> dict[Value, Hashable]:
    """A net input and its activation share a box, and the weights are left out."""
    groups: dict[Value, Hashable] = {root: root for root in graph.roots}
    for node in graph.nodes:
        if _is_net(node):
            groups.update((w, None) for w in node._operands if w._rule is PARAMETER)
        elif node._rule in _ACTIVATIONS and _is_net(node._operands[0]):
            groups[node] = node._operands[0]
    return groups


def by_layer(graph: Graph) -> dict[Value, Hashable]:
    """Count the activations behind each node, which also suits networks made of + and *."""
    layer: dict[Value, int] = {}
    ends_layer: set[Value] = set()
    for node in graph.nodes:
        is_activation = node._rule in _ACTIVATIONS
        layer[node] = 1
        for operand in node._operands:
            # A net input that no activation follows is a linear unit's output.
            ends = operand in ends_layer and not (is_activation and _is_net(operand))
            layer[node] = max(layer[node], layer[operand] + ends)
        if is_activation or _is_net(node):
            ends_layer.add(node)
    deepest = max((layer[node] for node in ends_layer), default=0)
    groups: dict[Value, Hashable] = {}
    for node in graph.nodes:
        title = f"layer {layer[node]}" if layer[node] <= deepest else "results"
        for operand in node._operands:
            if not operand._operands and operand not in groups:
                groups[operand] = f"weights of {title}" if operand._rule is PARAMETER else "inputs"
        if node._operands:
            groups[node] = title
    return groups | ({graph.roots[0]: graph.roots[0]} if len(graph.roots) == 1 else {})


def by_sample(graph: Graph) -> dict[Value, Hashable]:
    """Below the final sum, a sample is a set of nodes joined by more than parameters."""
    final_sum = set(graph.roots)
    for node in reversed(graph.nodes):
        if node in final_sum:
            final_sum.update(operand for operand in node._operands if _only_adds(operand))
    leader: dict[Value, Value] = {}

    def find(node: Value) -> Value:
        while leader[node] is not node:
            leader[node] = node = leader[leader[node]]
        return node

    groups: dict[Value, Hashable] = {}
    for node in graph.nodes:
        joined = [find(operand) for operand in node._operands if operand in leader]
        if node in final_sum:
            groups[node] = node if node is graph.roots[0] else "sum"
        elif joined or not (node._operands or node._rule in (PARAMETER, CONSTANT)):
            leader[node] = joined[0] if joined else node
            leader.update(dict.fromkeys(joined, leader[node]))
        else:
            groups[node] = "from parameters alone" if node._operands else "parameters"
    numbers = {sample: i for i, sample in enumerate(dict.fromkeys(map(find, leader)), 1)}
    for node in leader:
        number, rest = numbers[find(node)], len(numbers) - SHOWN_SAMPLES
        is_shown = number <= SHOWN_SAMPLES or rest == 1
        groups[node] = f"sample {number}" if is_shown else f"{rest:,} more samples"
    return groups


def _only_adds(node: Value) -> bool:
    is_scaling = node._rule in (ops.multiply, ops.divide) and any(
        operand._rule is CONSTANT for operand in node._operands
    )
    return is_scaling or node._rule in _LINEAR


GROUPINGS: dict[str, Callable[[Graph], dict[Value, Hashable]]] = {
    "neuron": by_neuron,
    "layer": by_layer,
    "sample": by_sample,
}
