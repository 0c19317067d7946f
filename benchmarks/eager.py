"""The eager engine beside micrograd and a slim engine: build a graph and run backward."""

import copy
import tracemalloc
from functools import partial

import micrograd.engine
import micrograd.nn
import numpy as np

import micrograd_bp as mg
import slim
from timing import header, race, report, row

rng = np.random.default_rng(0)
X, T = rng.normal(size=(100, 2)).tolist(), rng.normal(size=100).tolist()
ours = mg.nn.MLP(2, [16, 16, 1], "relu", seed=0)
theirs = micrograd.nn.MLP(2, [16, 16, 1])
for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
    b.data = a.data
slimmed = copy.deepcopy(theirs)
for neuron in (neuron for layer in slimmed.layers for neuron in layer.neurons):
    neuron.w, neuron.b = [slim.Value(w.data) for w in neuron.w], slim.Value(neuron.b.data)
MODELS = {"ours": ours, "micrograd": theirs, "slim engine": slimmed}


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


header(
    "Workload", "micrograd_bp", "Peers", "Ratio", "To micrograd", "One call: to slim, to micrograd"
)
workloads = {
    "The expression in micrograd's README": {
        name: partial(expression, type(model.parameters()[0])) for name, model in MODELS.items()
    }
}
for title, forward in (("`+` and `*`", by_operators), ("`nn.MLP`", lambda model, x: model(x))):
    workloads[f"2-16-16-1 ReLU, 100 rows, by {title}"] = {
        name: partial(gradients, model, forward) for name, model in MODELS.items()
    }
for title, sides in workloads.items():
    for side in sides.values():
        np.testing.assert_allclose(side(), sides["ours"](), rtol=1e-10, atol=1e-10)
    # The peers leave cyclic garbage, and a later step pays for freeing it: time a loop.
    times = race(sides, rounds=5, seconds=0.5, least=5)
    alone = race(sides, seconds=0) if "ReLU" in title else {}  # the other is too brief
    ratios = [
        f"{alone[name] / alone['ours']:.1f}×" for name in ("slim engine", "micrograd") if alone
    ]
    report(title, times, f"{times['micrograd'] / times['ours']:.1f}×", ", ".join(ratios))
small, large, slimmest = map(bytes_a_node, MODELS.values())
peers = f"slim engine {slimmest:.0f}, micrograd {large:.0f}"
ratios = (f"{size / small:.1f}×" for size in (slimmest, large))
row("Bytes a node, after backward", f"{small:.0f}", peers, *ratios, "")
