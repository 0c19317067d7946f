"""Large arrays in a trace, against NumPy and the eager engine."""

import random

import numpy as np
import pandas as pd
import pytest

import micrograd_bp as mg
from helpers import as_it_is, close
from micrograd_bp.compiler.codegen import phases
from micrograd_bp.compiler.runtime import native

rng = np.random.default_rng(0)
X, Y, GROUP = rng.normal(size=(331, 13)), rng.normal(size=331), rng.integers(-13, 13, 331)


def in_place(w, X, y, group):
    u = y * w[0]
    view = u[10:300:2]
    u += 1
    u[5:-5] *= w[1]
    view[:] = view[::-1] ** 2
    u[u < 0] = w[2]
    u[3] = view[7]
    return np.sum(u * y) + view.sum()


FUNCTIONS = [
    lambda w, X, y, group: np.mean(np.log1p(np.exp(X @ w)) - y * (X @ w)),
    lambda w, X, y, group: np.sum((y - w[group]) ** 2) + (y * w[1])[group].std(),
    lambda w, X, y, group: np.sum(np.tanh((X * w).T @ X) ** 2) + np.sum((X * w) @ (X * w).T[:, :9]),
    lambda w, X, y, group: np.sum(np.sin(y * w[0]) @ X * w) + np.sum(X[group] * w, axis=0) @ w,
    lambda w, X, y, group: (X * w).max(axis=1).sum() + np.abs(X * w).min(axis=0).prod(),
    lambda w, X, y, group: np.sum(np.diff(np.cumsum(y * w[0]) ** 2, 2) ** 2) * 1e-6,
    lambda w, X, y, group: np.sum(np.exp(-np.sum((X[:40, None] * w - X[None, :30]) ** 2, -1) / 9)),
    lambda w, X, y, group: (X * w)[np.arange(len(X)), group].var() + mg.logsumexp(y * w[2]),
    lambda w, X, y, group: np.sum(np.where(X > 0, np.sqrt(X * w**2), 0)) + mg.softmax(y * w[0])[5],
    lambda w, X, y, group: np.sum(np.where(y > 0, np.log(X * y[:, None] * X) @ w, 0)),
    lambda w, X, y, group: np.sum(np.concatenate([y * w[0], w, np.roll(y, 3)])[::3] ** 3),
    lambda w, X, y, group: sum(v * v for v in (X @ w)[:20]) + np.kron(y * w[0], [1, 2])[17],
    lambda w, X, y, group: np.convolve(y, w, "same") @ np.pad(y[3:] * w[0], (1, 2), "edge"),
    lambda w, X, y, group: np.exp(-((y[:99, None] - w * X[0]) ** 2)).sum(),
    lambda w, X, y, group: (X * w).max() * np.min(y * w[3]) + pd.Series(y * w[0]).sum(),
    in_place,
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", FUNCTIONS)
def test_values_and_gradients(f, width, monkeypatch):
    if width == 4:  # and in three parts
        monkeypatch.setattr(phases, "cores", lambda: 3)
        monkeypatch.setattr(phases, "NANOSECONDS_TO_WAKE", 1)
        monkeypatch.setattr(phases, "NANOSECONDS_A_THREAD", 1)
    args, g = (np.linspace(-1, 1.1, 13), X, Y, GROUP), mg.value_and_grad(f, (0, 1, 2))
    value, gradients = mg.jit(g)(*args)
    close(value, f(*args), 1e-10)
    for ours, eager in zip(gradients, g(*args)[1]):
        close(ours, eager, 1e-9)


@pytest.mark.parametrize("transform", [mg.hessian, mg.jacobian])
def test_matrices_of_derivatives(transform):
    def f(w, X):
        residuals = np.tanh(X[:120] @ w) * w[0]
        return residuals @ residuals if transform is mg.hessian else residuals

    for w in (rng.normal(size=3), rng.normal(size=13)):
        args = w, X[:, : len(w)]
        close(mg.jit(transform(f))(*args), transform(f)(*args), 1e-10)


@pytest.mark.parametrize("rows", [1, 7, 48, 129, 300])
@pytest.mark.parametrize(("depth", "columns"), [(1, 101), (3, 35), (101, 1), (130, 9), (300, 2)])
def test_products_of_any_shape_and_layout(rows, depth, columns):
    A, B, C = (rng.normal(size=s) for s in ((rows, depth), (depth, columns), (rows, columns)))

    def f(A, At, B, Bt):
        return np.sum(C * (A @ B + At.T @ B + A @ Bt.T))

    value, gradients = mg.jit(mg.value_and_grad(f, (0, 1, 2, 3)))(A, A.T, B, B.T)
    close(value, 3 * np.sum(C * (A @ B)), 1e-9)
    for ours, expected in zip(gradients, (2 * C @ B.T, B @ C.T, 2 * A.T @ C, C.T @ A)):
        close(ours, expected, 1e-10)


@pytest.mark.parametrize("dtype", [int, np.int32, np.uint8, float, list, pd.Series])
def test_indices_as_users_hold_them(dtype):
    group = GROUP % 13
    given = dtype(group.tolist()) if dtype in (list, pd.Series) else group.astype(dtype)
    counts = mg.jit(mg.grad(lambda theta, group: theta[group].sum()))(np.zeros(13), given)
    assert counts.tolist() == np.bincount(group).tolist()


@pytest.mark.parametrize("bad", [13, -14, 2**62, 0.5, np.nan])
@pytest.mark.parametrize("rows", [3, 100_001])
def test_an_index_out_of_range(bad, rows):
    group = np.append(np.zeros(rows - 1, int), bad)
    for f in (lambda t, g: t[g].sum(), mg.grad(lambda t, g: t[g].sum()), lambda t, g: (t[g], 1)[1]):
        compiled = mg.jit(f)
        with pytest.raises(IndexError, match=r"out of bounds for axis 0 with size 13.*test_whole"):
            compiled(np.ones(13), group)
        fine = np.ones(13), np.zeros(rows, int)
        close(compiled(fine[0], fine[1].astype(group.dtype)), compiled(*fine))


def test_integers_that_floats_cannot_hold():
    with pytest.raises(TypeError, match="float64 cannot hold"):
        mg.jit(lambda t: t - t[0])(np.arange(200) + 2**60)


def test_tables_keep_their_labels():
    def f(k, table):
        return ((table.y - k * table["x"]) ** 2).mean(), k * table.x

    table = pd.DataFrame({"x": Y, "y": X[:, 0]}, index=np.arange(331) + 5)
    loss, column = mg.jit(f)(2.0, table)
    close(loss, f(2.0, table)[0])
    assert column.equals(2 * table.x)


def test_writing_to_an_argument_is_refused():
    def f(y):
        y[::2] *= 2
        return y

    with pytest.raises(mg.TraceError, match="changes argument 0"):
        mg.jit(f)(Y)


def test_a_trace_does_not_grow_with_the_data():
    def sizes(n):
        args = np.ones(13), np.ones((n, 13)), np.ones(n), np.zeros(n, int)
        return [len([*mg.jit(mg.grad(f)).stages(*args).trace.walk()]) for f in FUNCTIONS[:10]]

    assert sizes(1000) == sizes(300_000)


SIZES = [1, 2, 7, 16, 30, 101, 130, 300]


def random_link(rng, pool):
    """Another matrix, by a product, a view, rows or steps of a random size."""

    def fitted(rows, columns):
        M = rng.choice(pool)
        M = M.T if rng.random() < 0.5 else M
        if M.shape[0] >= rows and M.shape[1] >= columns:
            return M[-rows:, :columns]
        return M[np.arange(rows) % M.shape[0]][:, np.arange(columns) % M.shape[1]]

    M, n = pool[-1], rng.choice(SIZES)
    W, row, V = fitted(M.shape[1], n), fitted(1, M.shape[1]), fitted(n, M.shape[1])

    def layer(x):
        return np.maximum(x @ W / len(W), 0) @ V / n + x

    def rows(function):
        return np.stack(list(map(function, M))) if M.dtype == float else mg.vmap(function)(M)

    choices = [
        lambda: np.tanh(M @ W / len(W)),
        lambda: M.T @ np.sin(M)[:, :n] / len(M),
        lambda: np.where(M > 0.1, np.sqrt(M), row * M) - M.mean(0),
        lambda: np.concatenate([M[::-2], V, M.mean(1)[None, :1] * row]),
        lambda: rows(layer),
        lambda: rows(lambda x: mg.scan(lambda s, _: (layer(s) / 2, None), x, length=2)[0]),
        lambda: mg.scan(lambda s, x: (np.tanh(layer(s) + x), s), row[0], M)[1],
        lambda: mg.scan(lambda s, _: (s - 0.1 * layer(s), None), M, length=3)[0],
    ]
    return rng.choice(choices)()


def random_chain(seed):
    def f(*matrices):
        rng, pool = random.Random(seed), list(matrices)
        for _ in range(4):
            pool.append(random_link(rng, pool))
        return np.sum(np.sin(pool[-1])) + pool[-2].mean()

    return f


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(8))
def test_random_chains_against_differences(seed, monkeypatch):
    monkeypatch.setattr(native, "host_width", lambda: [8, 4, 8, 2][seed % 4])
    monkeypatch.setattr(phases, "cores", lambda: 1 + seed % 3)
    monkeypatch.setattr(phases, "NANOSECONDS_TO_WAKE", 1)
    f, rng = random_chain(seed), np.random.default_rng(seed)
    args = [rng.normal(size=(rng.choice(SIZES[4:]), rng.choice(SIZES[2:]))) for _ in range(3)]
    value, gradients = mg.jit(mg.value_and_grad(f, (0, 1, 2)))(*args)
    moves = [1e-8 * rng.normal(size=a.shape) for a in args]
    above, below = (f(*(a + sign * move for a, move in zip(args, moves))) for sign in (1, -1))
    close(value, f(*args), 1e-9)
    slope = sum(map(np.vdot, gradients, moves))
    close(slope * 1e8, (above - below) / 2e-8, 2e-3)


def test_a_few_rows_of_a_jacobian_by_a_very_large_array():
    x = np.arange(5000.0)
    rows = mg.jit(mg.jacobian(lambda x: [x[0] * x[1], x[-1] ** 2]))(x)
    assert rows.shape == (2, 5000) and rows[rows != 0].tolist() == [1, 9998]


@pytest.mark.parametrize("width", [3, 60, 300])
def test_a_row_at_a_traced_index_never_differs_from_numpys_view(width):
    def stale(a, rows):
        a = a * 1
        tail = a[rows[0]][1:]
        a[1:] += 1
        return tail.sum()

    def sound(a, rows):
        a = a * 1
        total, kept = a[rows[0]].sum(), a[rows[1]].copy()
        taken, known = np.take(a, rows[0] if width > 3 else 1, axis=0), np.take(a, 2, axis=0)
        a += 1
        taken *= 2
        return total + kept @ taken + known.sum() + a[rows[0], ..., 1:].sum()

    a, rows = np.arange(4.0 * width).reshape(4, width), np.array([1, 2] * 100)
    for f in (stale, as_it_is(stale)):
        if width > 3:
            close(mg.jit(f)(a, rows), stale(a, rows))
            continue
        with pytest.raises(TypeError, match="written to"):
            mg.jit(f)(a, rows)
    close(mg.jit(sound)(a, rows), sound(a, rows))
    with pytest.raises(IndexError, match="boolean index did not match"):
        mg.jit(lambda a, rows: a[rows[0], np.array([True, False])])(a, rows)


@pytest.mark.parametrize("transform", [mg.grad, mg.jit])
@pytest.mark.parametrize("width", [3, 60])
@pytest.mark.parametrize(
    "flatten",
    [
        lambda a, order: a.ravel(order),
        lambda a, order: a.flatten(order),
        lambda a, order: a.reshape(-1, order=order),
        lambda a, order: np.ravel(a, order),
        lambda a, order: np.reshape(a, -1, order=order),
    ],
)
def test_an_order_that_follows_memory_is_refused(flatten, width, transform):
    def weighted(order):
        return lambda a: flatten(a.T * 2, order) @ np.arange(a.size)

    a = np.arange(2.0 * width).reshape(2, width)
    with pytest.raises(TypeError, match="write 'C' or 'F'"):
        transform(weighted("A"))(a)
    expected = 2 * np.arange(a.size).reshape(a.shape) if transform is mg.grad else weighted("F")(a)
    close(transform(weighted("F"))(a), expected)


LAID_OUT = [
    lambda x: x * 2,
    lambda x: x.T * 2,
    lambda x: (x * 2).T,
    lambda x: np.where(x.T > 0.1, x.T, 0.0),
    lambda x: x[:, [0, 2]],
    lambda x: np.zeros_like(x.T),
    lambda x: np.concatenate([x.T, x.T]),
    lambda x: np.copy(x.T),
    lambda x: np.array(x.T),
    lambda x: np.broadcast_to(x[0], x.shape).astype(float),
    lambda x: np.linspace(x[0], x[1], 4, axis=1),
    lambda x: np.linalg.pinv(x.T.copy() + np.eye(3, len(x))),
    lambda x: np.cumsum(x, axis=0),
]


@pytest.mark.parametrize("transform", [lambda f: lambda x: mg.value_and_grad(f)(x)[0], mg.jit])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [2, 60])
@pytest.mark.parametrize("make", LAID_OUT)
def test_a_write_through_ravel_is_as_in_numpy_or_refused(make, rows, order, transform):
    def into_the_ravel(x):
        a = make(x)
        a.ravel()[1] = 7 * x[0, 1]
        return (a * a).sum()

    def into_the_matrix(x):
        a = make(x)
        numbers = np.reshape(a, -1)
        a[0, 1] = 7 * x[0, 1]
        del a
        return numbers @ numbers

    def alone(x):
        numbers = (make(x) + 1).ravel()
        numbers[1] = 7 * x[0, 1]
        return numbers @ numbers

    x = np.array(np.arange(3.0 * rows).reshape(rows, 3) / 10, order=order)
    close(transform(alone)(x), alone(x))
    for f in (into_the_ravel, into_the_matrix):
        try:
            close(transform(f)(x), f(x))
        except TypeError as error:
            assert ".flatten()" in str(error) and (make, order) != (LAID_OUT[0], "C")


def test_several_polynomials_at_each_point():
    x, c = np.linspace(0, 1, 100), np.arange(300.0).reshape(3, 100)
    close(mg.jit(lambda x: np.polynomial.polynomial.polyval(x, c))(x), c.T @ [x**0, x, x**2], 1e-10)
