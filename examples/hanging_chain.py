"""The shape of a hanging chain, by SciPy's trust-constr with exact, sparse derivatives."""

import numpy as np
from scipy import optimize

import micrograd_bp as mg

LINKS, LENGTH = 200, 3.0  # between hooks at (−1, 0) and (1, 0)


def joints(free):
    x, y = free.reshape(2, -1)
    return np.concatenate([[-1], x, [1]]), np.concatenate([[0], y, [0]])


def energy(free):
    x, y = joints(free)
    return np.sum(np.hypot(np.diff(x), np.diff(y)) * (y[1:] + y[:-1]) / 2)


def stretch(free):
    x, y = joints(free)
    return np.hypot(np.diff(x), np.diff(y)) - LENGTH / LINKS


rigid = optimize.NonlinearConstraint(
    mg.jit(stretch),
    0,
    0,
    jac=mg.jit(mg.jacobian(stretch, sparse=True)),
    hess=mg.jit(mg.hessian(lambda free, forces: forces @ stretch(free), sparse=True)),
)
angles = np.linspace(0, np.pi, LINKS + 1)[1:-1]
found = optimize.minimize(
    mg.jit(mg.value_and_grad(energy)),
    np.concatenate([-np.cos(angles), -np.sin(angles)]),
    jac=True,
    hessp=mg.jit(mg.hvp(energy)),
    constraints=rigid,
    method="trust-constr",
)

x, y = joints(found.x)
a = optimize.brentq(lambda a: 2 * a * np.sinh(1 / a) - LENGTH, 0.1, 10)
worst = abs(y - a * (np.cosh(x / a) - np.cosh(1 / a))).max()
print(f"{found.nit} steps; it sags by {-y.min():.4f}, and is within {worst:.0e} of the catenary")
