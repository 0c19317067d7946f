"""Points where a formula that is right elsewhere would give NaN or a wrong number."""

import mpmath as mp
import numpy as np
import pytest
from scipy import linalg, sparse, special, stats

import micrograd_bp as mg
from helpers import close

both = pytest.mark.parametrize("run", [lambda f: f, mg.jit], ids=["eager", "jit"])
inf, SINGULAR = np.inf, np.arange(1.0, 10).reshape(3, 3)
BY_CHOLESKY = stats.Covariance.from_cholesky(np.array([[1.4, 1], [0.7, 1.2]]))


def left_to_right(t):
    a, moves = np.array([0, -inf]) + t, np.array([[0, -inf], [-1, -0.5]])
    for _ in range(2):
        a = special.logsumexp(a[:, None] + moves, axis=0) + t
    return special.logsumexp(a)


def frozen_then_changed(s):
    cov = np.eye(2) * s
    frozen = stats.multivariate_normal([0, 0], cov, seed=1)
    cov *= 2
    return frozen.logpdf([1, 1])


def in_place(s):
    y = s * np.ones((2, 3))
    y @= SINGULAR
    return y.sum()


@both
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "x"),
    [
        (left_to_right, 1.0),
        (frozen_then_changed, 1.0),
        (in_place, 1.0),
        (lambda m: stats.multivariate_normal.logpdf([m, 1], cov=BY_CHOLESKY), 1.0),
        (lambda a: np.log(stats.gamma.pdf([0, 1], a, scale=a) + 0.5).sum(), 2.0),
        (lambda m: stats.poisson(m).pmf(k=[0, 1, 2]).sum(), 0.0),
        (lambda p: stats.binom.pmf([0, 1, 5], 3, p) @ [1, 2, 3], 0.0),
        (lambda q: stats.nbinom.pmf([0, 1], 2.5, 1 - q) @ [1, 2], 0.0),
        (lambda s: np.linalg.lstsq(SINGULAR, [s, 0, 0], rcond=0)[0][0], 1.0),
        (lambda s: np.linalg.matrix_power(s * np.stack([SINGULAR] * 2), 3).sum(), 0.1),
        (lambda s: np.linalg.det(s * np.diag([1e200, 1e200, 1e-200, 1e-200, 1])), 1.0),
        (lambda x: np.interp(x, [-inf, 0, 1], [0, 1, 2]), -1.0),
        (lambda x: np.take_along_axis(x * SINGULAR, np.argsort(x * SINGULAR), -1)[0, 0], -1.0),
        (lambda x: (sparse.csr_array(SINGULAR > 0) @ (x * SINGULAR[0] > 0)).sum() * x, 1.0),
        (lambda x: (sparse.dok_array(SINGULAR) @ (x * SINGULAR[0])).sum(), 1.0),
        (stats.norm.logpdf, 1.0),
        (lambda x: np.vectorize(lambda x, n: x * [2, 3][n % 2])(x, np.arange(150)).sum(), 1.0),
    ],
)
def test_the_value_and_the_slope_from_the_right(f, x, run):
    value, slope = run(mg.value_and_grad(f))(x)
    close(value, f(x), 1e-11)
    close(slope, (4 * f(x + 1e-6) - 3 * f(x) - f(x + 2e-6)) / 2e-6, 1e-5)


@both
@pytest.mark.parametrize(
    ("f", "exact", "x"),
    [
        (lambda x: stats.gamma.logsf(x, 2), lambda x: mp.log(1 + x) - x, 400.0),
        (lambda x: stats.norm.logsf(x), lambda x: mp.log(mp.ncdf(-x)), 300.0),
        (special.i1e, lambda x: mp.besseli(1, x) * mp.exp(-x), 1e9),
        (lambda x: special.kve(2.5, x), lambda x: mp.besselk(2.5, x) * mp.exp(x), 126.0),
    ],
)
def test_second_derivatives_far_out(f, exact, x, run):
    with mp.workdps(60):
        assert run(mg.hessian(f))(x) == pytest.approx(float(mp.diff(exact, x, 2)), rel=1e-6, abs=0)


@both
@pytest.mark.parametrize("n", [2, 120])
def test_the_square_of_a_norm_has_its_curvature_at_zero(n, run):
    def ridge(w):
        size = np.linalg.norm(w)
        return size * size + np.linalg.norm(w) ** 2 + np.square(np.hypot(*w[:2])) + abs(w[0]) ** 2

    close(run(mg.hvp(ridge))(np.zeros(n), np.ones(n)), [8, 6, *[4] * (n - 2)])

    def by_rows(W):
        return np.sum(np.linalg.norm(W, axis=1)[::-1] ** 2) + np.sum(np.square(abs(W)))

    close(run(mg.hvp(by_rows))(np.zeros((n, 2)), np.ones((n, 2))), 4)


@both
def test_a_norm_from_outside_is_an_input_like_any_other(run):
    size = abs(mg.Value(-3.0))
    slope = run(mg.grad(lambda w: w * size**2))
    for size.data in (3.0, 5.0):
        (result := slope(1.0)).backward()
        assert (result.data, size.grad) == (size.data**2, 2 * size.data)


@pytest.mark.parametrize("n", [3, 120])
def test_positions_come_back_as_integers(n):
    x = np.cos(np.arange(n))
    order = mg.jit(np.argsort)(x)
    assert order.dtype == int and (order == np.argsort(x)).all()
    with pytest.raises(TypeError, match="float64 cannot hold"):
        mg.jit(lambda x: np.array([2**60 + 1]))(x)
    assert mg.vmap(np.argsort)(np.stack([x, -x])).tolist() == np.argsort([x, -x]).tolist()


@both
def test_scipys_functions_can_be_transformed_themselves(run):
    x = np.array([0.1, 0.5])
    close(run(mg.grad(special.logsumexp))(x), special.softmax(x))
    close(run(mg.grad(linalg.det))(np.diag(x)), np.diag(x[::-1]))


@both
@pytest.mark.parametrize("n", [3, 100])
def test_a_sort_has_its_true_curvature_or_none(n, run):
    def squares(x):
        return np.sum(np.sort(x) ** 2)

    x, hessian = np.arange(n, 0.0, -1), run(mg.hessian(squares))
    close(hessian(x), 2 * np.eye(n))
    close(run(mg.hessian(lambda x: squares(np.maximum(x, 2.5))))(x), np.diag(2.0 * (x > 2.5)))
    x[0] = x[-1]
    close(run(mg.grad(squares))(x), 2 * x)
    for second in hessian, run(mg.grad(lambda x: mg.grad(squares)(x)[0])):
        with pytest.raises(TypeError, match="no second derivative at equal numbers"):
            second(x)
