"""Fit a differential equation to data: 100,000 starting points, then SciPy, then error bars.

The data is simulated from a damped oscillator, x'' = -k x - c x', so the truth is known.
"""

import numpy as np
from scipy.optimize import minimize

import micrograd_bp as mg

TRUTH, NOISE, DT = np.array([4.0, 0.3, 1.0]), 0.03, 0.1  # k, c and the first position


def positions(p):
    def slope(state):
        return np.stack([state[1], -p[0] * state[0] - p[1] * state[1]])

    state, path = np.stack([p[2], 0 * p[2]]), []
    for _ in range(80):  # the classical Runge-Kutta method
        a = slope(state)
        b = slope(state + DT / 2 * a)
        c = slope(state + DT / 2 * b)
        state = state + DT / 6 * (a + 2 * b + 2 * c + slope(state + DT * c))
        path.append(state[0])
    return np.stack(path)


rng = np.random.default_rng(0)
observed = positions(TRUTH) + rng.normal(0, NOISE, 80)


def surprise(p):
    """The negative log-likelihood, up to a constant."""
    return 0.5 * np.sum(((positions(p) - observed) / NOISE) ** 2)


starts = rng.uniform([0.1, 0, 0.1], [50, 2, 3], (100_000, 3))
best = starts[mg.vmap(surprise)(starts).argmin()]
estimate = minimize(mg.jit(mg.value_and_grad(surprise)), best, jac=True).x
errors = np.sqrt(np.diag(np.linalg.inv(mg.hessian(surprise)(estimate))))
for name, value, error, truth in zip(["k", "c", "x0"], estimate, errors, TRUTH):
    print(f"{name} = {value:.3f} +/- {error:.3f}  (truly {truth})")
