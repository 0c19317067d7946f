"""`x[mask]` with a traced mask, against NumPy and the eager engine."""

import numpy as np
import pytest
from scipy import stats

import micrograd_bp as mg
from helpers import close


def piecewise(x, X):
    y, is_up = np.zeros(len(x)), x > 0
    y[is_up] = np.sqrt(x[is_up]) * np.arange(len(x))[is_up]
    y[~is_up] -= np.log(-x[x <= 0]) / x[0]
    return y @ y


def reductions(x, X):
    roots = x[x > 0] ** 0.5
    return roots.mean() * len(roots) + np.std(roots, ddof=1) + roots.max() + roots @ roots


def rows(x, X):
    kept = X[X[:, 0] < x[0]]
    fitted = stats.norm.logpdf(kept @ x[:3], kept[:, 1], 2.0)
    return np.sum(np.where(fitted < -2, fitted, 0)) + kept.sum(axis=0) @ x[:3] / kept.shape[0]


def matrix(x, X):
    Y = X * x[:, None]
    Y[Y > 1] = np.log(Y[Y > 1])
    Y[x < 0] = x[:3]
    Y[x > 1, 2] *= 2
    return np.sum(Y**2) + Y[x > 0].min(axis=1).sum() + x[(X[:, 0] > 0).astype(int)[x > 0]].sum()


def a_copy(x, X):
    y, mask = x * 2, x > 0
    before = y[mask]
    y[:], mask[:] = 0, False
    return before.sum()


@pytest.mark.parametrize("n", [7, 130])
@pytest.mark.parametrize("f", [piecewise, reductions, rows, matrix, a_copy])
def test_it_is_numpys(f, n):
    compiled, rng = mg.jit(mg.value_and_grad(f)), np.random.default_rng(3)
    for _ in range(2):
        x, X = np.append([1.5, 0.5], rng.normal(size=n - 2)), rng.normal(size=(n, 3))
        value, gradient = compiled(x, X)
        close(value, f(x, X), 1e-11)
        close(gradient, mg.grad(f)(x, X), 1e-11)


def in_place(x):
    part = other = x[x > 0]
    part += 1
    return other.sum()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[x > 0],
        lambda x: x[x > 0][0],
        lambda x: sum(x[x > 0]),
        lambda x: np.cumsum(x[x > 0]).sum(),
        lambda x: (x[x > 0] * x).sum(),
        lambda x: (x[x > 0] * x[x < 0]).sum(),
        lambda x: (x[x > 0][:, None] * x[x > 0]).sum(),
        in_place,
    ],
)
def test_the_rest_is_refused(f):
    with pytest.raises(TypeError, match=r"no known length|different masks"):
        mg.jit(f)(np.array([1.0, -2.0]))
