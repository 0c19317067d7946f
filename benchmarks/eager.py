"""The eager engine beside micrograd: build a graph and run backward."""

import tracemalloc
from functools import partial

import micrograd.engine
import micrograd.nn
import numpy as np

import micrograd_bp as mg
from timing import header, race, report, row

rng = np.random.default_rng(0)
X, T = rng.normal(size=(100, 2)).tolist(), rng.normal(size=100).tolist()
ours = mg.nn.MLP(2, [16, 16, 1], "relu", seed=0)
theirs = micrograd.nn.MLP(2, [16, 16, 1])
for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
    b.data = a.data


def expression(Value):
    """The one in micrograd's README."""
    a, b = Value(-4.0), Value(2.0)
    c = a + b
    d = a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + (b + a).relu()
    d += 3 * d + (b - a).relu()
    f = (c - d) ** 2
    g = f / 2.0
    g += 10.0 / f
    g.backward()
    return a.grad, b.grad


def by_operators(model, x):
    for layer in model.layers:
        x = [sum((w * v for w, v in zip(neuron.w, x)), neuron.b) for neuron in layer.neurons]
        x = x if layer is model.layers[-1] else [v.relu() for v in x]
    return x[0]


def loss(model, forward):
    Value = type(model.parameters()[0])
    model.zero_grad()
    total = sum((forward(model, [Value(v) for v in x]) - t) ** 2 for x, t in zip(X, T))
    total.backward()
    return total


def gradients(model, forward):
    loss(model, forward)
    return [weight.grad for weight in model.parameters()]


def bytes_a_node(model):
    tracemalloc.start()
    root = loss(model, by_operators)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    nodes, stack = set(), [root]
    while stack:
        if (node := stack.pop()) not in nodes:
            nodes.add(node)
            stack.extend(node._prev)
    return size / len(nodes)


header("Workload", "micrograd_bp", "Peer", "Ratio", "Ratio of one call")
workloads = {
    "The expression in micrograd's README": (
        partial(expression, mg.Value),
        partial(expression, micrograd.engine.Value),
    )
}
for name, forward in (("`+` and `*`", by_operators), ("`nn.MLP`", lambda model, x: model(x))):
    sides = [partial(gradients, model, forward) for model in (ours, theirs)]
    workloads[f"2-16-16-1 ReLU, 100 rows, by {name}"] = sides
for name, (our_side, their_side) in workloads.items():
    np.testing.assert_allclose(our_side(), their_side(), rtol=1e-10, atol=1e-10)
    sides = {"ours": our_side, "micrograd": their_side}
    # micrograd's graphs are cycles, and a later step pays for freeing them: time a loop.
    in_a_loop = race(sides, rounds=5, seconds=0.5, least=5)
    alone = race(sides, seconds=0) if "ReLU" in name else None  # the other is too brief
    report(name, in_a_loop, f"{alone['micrograd'] / alone['ours']:.1f}×" if alone else "")
small, large = bytes_a_node(ours), bytes_a_node(theirs)
row(
    "Bytes a node, after backward",
    f"{small:.0f}",
    f"micrograd {large:.0f}",
    f"{large / small:.1f}×",
    "",
)
