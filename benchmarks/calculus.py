"""Eager `grad` beside HIPS autograd and eager PyTorch, and the cost of a tall Jacobian."""

from functools import partial

import autograd
import autograd.numpy
import numpy as np
import torch

import micrograd_bp as mg
from functions import lotka_volterra, rosenbrock, waves
from timing import duration, header, race, report, row


def by_torch(f, x):
    leaves = [torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in x]
    return torch.autograd.grad(f(torch, leaves), leaves)


header("Gradient of", "micrograd_bp", "Peers", "Ratio")
for name, f, n in [
    ("Rosenbrock, 100 variables", rosenbrock, 100),
    ("Lotka-Volterra, 100 RK4 steps", lotka_volterra, 6),
    ("`log` and `sin`, 20 variables", waves, 20),
]:
    x = np.random.default_rng(0).uniform(0.5, 1.5, n).tolist()
    sides = {
        "ours": partial(mg.grad(partial(f, mg)), x),
        "autograd": partial(autograd.grad(partial(f, autograd.numpy)), x),
        "PyTorch": partial(by_torch, f, x),
    }
    for side in sides.values():
        np.testing.assert_allclose(np.array(side(), float), sides["ours"](), rtol=1e-9)
    report(name, race(sides))

header("Jacobian by 4 parameters", "Time", "A row")
for rows in (1000, 10_000, 100_000):
    jacobian = mg.jacobian(lambda p, t: p[0] * np.exp(-p[1] * t) + p[2] * t + p[3])
    time = race({"ours": partial(jacobian, np.ones(4), np.linspace(0, 1, rows))}, rounds=3)["ours"]
    row(f"{rows:,} rows", duration(time), duration(time / rows))
