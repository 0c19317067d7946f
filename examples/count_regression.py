"""Negative binomial regression: the estimates by Newton's method, and their standard errors."""

import numpy as np
from scipy import optimize, stats

import micrograd_bp as mg

# Made-up counts, whose variance is mean + mean² / size
NAMES, TRUTH = ["intercept", "dose", "age", "log size"], np.array([1.0, 0.5, -0.3, 0.7])
rng = np.random.default_rng(0)
X = np.column_stack([np.ones(5000), rng.normal(size=(5000, 2))])
counts = rng.poisson(np.exp(X @ TRUTH[:-1]) * rng.gamma(np.exp(0.7), np.exp(-0.7), len(X)))


def negative_log_likelihood(p, X, counts):
    mean, size = np.exp(X @ p[:-1]), np.exp(p[-1])
    return -stats.nbinom.logpmf(counts, size, size / (size + mean)).sum()


information = mg.jit(mg.hessian(negative_log_likelihood))
estimate = optimize.minimize(
    mg.jit(mg.value_and_grad(negative_log_likelihood)),
    np.zeros(4),
    args=(X, counts),
    jac=True,
    hess=information,
    method="trust-exact",
).x
errors = np.sqrt(np.diag(np.linalg.inv(information(estimate, X, counts))))
for name, value, error, truth in zip(NAMES, estimate, errors, TRUTH):
    print(f"{name:>10} {value:6.3f} ± {error:.3f}   (truly {truth})")
