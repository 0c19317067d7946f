"""How long pictures take, from the call to the SVG text."""

import numpy as np

import micrograd_bp as mg
from timing import duration, header, race, row


def loss(sizes, rows):
    model = mg.nn.MLP(sizes[0], sizes[1:], seed=0)
    X = np.random.default_rng(0).normal(size=(rows, sizes[0]))
    total = sum(mg.nn.squared_error(model(x), [1] * sizes[-1]) for x in X)
    total.backward()
    return total


header("Picture", "Nodes", "Time")
for name, root in {
    "One sample through 8-16-12-5, drawn whole": loss([8, 16, 12, 5], 1),
    "26 samples through 2-4-1, drawn whole": loss([2, 4, 1], 26),
    "1,400 samples through 2-16-16-1, summarised": loss([2, 16, 16, 1], 1400),
}.items():
    times = race({"ours": lambda root=root: mg.draw(root).svg}, rounds=3)
    row(name, f"{len(mg.topological_order(root)):,}", duration(times["ours"]))
