"""Sparse derivatives, against the dense ones, at other points than the one first compiled for."""

import numpy as np
import pytest
from scipy import sparse

import micrograd_bp as mg
from helpers import close, rosenbrock
from micrograd_bp.calculus import sparsity


def tridiagonal(x):
    padded = np.concatenate([[0], x, [0]])
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def by_a_loop(x):
    F, buffer = np.zeros(len(x)), np.zeros(2)
    for i in range(len(x)):
        buffer[0] = x[i - 1] if i > 0 else 0.0
        F[i] = x[i] * buffer[0]
    return F


def upwind(x):
    return [x[i] - x[i - 1] if x[i] > 0 else x[i + 1] * x[i] for i in range(1, len(x) - 1)]


def arrow(x):
    return np.append(x[1:] * x[0], np.sum(x**2))


def grid(x):
    u = x.reshape(-1, 4)
    return (np.eye(len(u), k=1) @ u + np.exp(u[:, ::-1])) @ np.diag([1.0, 2, 0, 3])


def newton(x):
    def root(c):
        y = 1.0
        while abs(y * y - c) > 1e-9:
            y = (y + c / y) / 2
        return y

    return np.array([root(1 + c * c) for c in x]) * (sparse.eye(len(x), k=2) @ x)


def until_large(x):
    r = np.zeros(len(x))
    for i in range(1, len(x)):
        if x[i] > 0:
            r[i] = x[i] * x[i - 1]
        else:
            r[i] = x[i] ** 2
        if x[i] > 2:
            break
    return r


def shrinking(x):
    while abs(x).max() > 0.3:
        x = 0.7 * np.sin(x)
    return np.sum(x**3)


def hierarchy(x):
    group = np.arange(3 * len(x)) * 7 % (len(x) - 1)
    return np.exp(x[-1]) * np.sum(np.cos(x[group])) + np.sum(np.maximum(x, 0) ** 3)


def chain(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += np.hypot(x[i + 1] - x[i], 1)
    return total


CASES = [
    (mg.jacobian, f) for f in (tridiagonal, by_a_loop, upwind, arrow, grid, newton, until_large)
]
CASES += [(mg.hessian, f) for f in (rosenbrock, hierarchy, chain, shrinking)]


@pytest.mark.parametrize("n", [12, 120])
@pytest.mark.parametrize(("transform", "f"), CASES)
def test_the_entries_are_the_dense_ones_and_few(transform, f, n):
    compiled = mg.jit(transform(f, sparse=True))
    for x in np.random.default_rng(n).normal(size=(2, n)):
        dense = transform(f)(x).reshape(-1, n)
        for found in (transform(f, sparse=True)(x), compiled(x)):
            assert type(found) is sparse.csr_array and found.nnz <= 3 * n
            close(found.toarray(), dense, 1e-10)
            found.data[:], found.indices[:] = 0, 0  # the next call must not mind


@pytest.mark.parametrize(("transform", "f"), [(mg.jacobian, arrow), (mg.hessian, hierarchy)])
def test_a_full_row_and_column_take_no_sweep_for_each(transform, f):
    program = mg.jit(transform(f, sparse=True)).stages(np.ones(2000)).optimised
    assert max(getattr(detail, "extent", 0) for _, _, detail in program.walk()) < 10 * 2000


def test_an_infinite_slope_stays_in_its_own_entry():
    x = np.arange(200.0)
    found = mg.jit(mg.jacobian(lambda x: np.sqrt(x[:-1]) + x[1:], sparse=True))(x)
    assert found[0, 0] == np.inf and np.isfinite(found.data[1:]).all()


@pytest.mark.parametrize("run", [lambda f: f, mg.jit])
def test_nests_give_a_block_for_each_part(run):
    def f(p, scale):
        return p["a"][::2] * scale, np.ones(2)

    (by_p, by_scale), constant = run(mg.jacobian(f, (0, 1), sparse=True))({"a": np.ones(4)}, 3.0)
    assert by_p["a"].toarray().tolist() == [[3, 0, 0, 0], [0, 0, 3, 0]]
    assert (by_scale.shape, constant[0]["a"].shape, constant[1].nnz) == ((2, 1), (2, 4), 0)


@pytest.mark.parametrize("run", [lambda f: f, mg.jit])
def test_inside_another_derivative_it_multiplies(run):
    def gauss_newton(x, is_sparse=True):
        J = mg.jacobian(tridiagonal, sparse=is_sparse)(x)
        return np.sum((J.T @ (J @ x)) ** 2) + (J.toarray() if is_sparse else J)[1, 1]

    x = np.linspace(0, 1, 110)
    close(run(mg.grad(gauss_newton))(x), mg.grad(gauss_newton)(x, False), 1e-10)


def test_an_index_from_an_argument_could_be_any(monkeypatch):
    f, x = mg.jacobian(lambda x, index: x[index] ** 2, sparse=True), np.arange(200.0)
    compiled = mg.jit(f)
    for index in (np.arange(150), np.arange(150)[::-1]):
        close(compiled(x, index).toarray(), f(x, index).toarray())
    monkeypatch.setattr(sparsity, "MAX_ENTRIES", 10_000)
    with pytest.raises(mg.TraceError, match=r"30,000 entries.*close over it"):
        mg.jit(f)(x, index)


def test_a_sparse_matrix_may_be_an_argument_or_change():
    matrix, x = sparse.random(150, 150, 0.02, "csr", random_state=0), np.linspace(0, 1, 150)
    given, closed = mg.jit(lambda a, x: a @ x), mg.jit(lambda x: matrix @ x)
    for _ in range(2):
        close([given(matrix, x), closed(x)], [matrix @ x] * 2)
        matrix.data *= 2
