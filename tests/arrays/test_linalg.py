"""Factorisations where they are hard: at structured and singular matrices, and in loops."""

import itertools
import math
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from numpy.linalg import LinAlgError
from scipy import linalg, stats

import micrograd_bp as mg
from helpers import close, marked_line

both = pytest.mark.parametrize("run", [lambda f: f, mg.jit], ids=["eager", "jit"])
sizes = pytest.mark.parametrize("n", [2, 5])
rng = np.random.default_rng(0)


def positive(n, *stack):
    a = np.random.default_rng(n).normal(size=(*stack, n, n))
    return a @ a.mT / n + np.eye(n)


@both
@sizes
def test_derivatives_at_the_identity(n, run):
    eye, e = np.eye(n), positive(n)
    for f, slope, curve in [
        (np.linalg.det, np.trace(e), np.trace(e) ** 2 - np.trace(e @ e)),
        (lambda a: np.trace(np.linalg.pinv(a)), -np.trace(e), 2 * np.trace(e @ e)),
        (lambda a: np.trace(linalg.expm(a)) / math.e, np.trace(e), np.trace(e @ e)),
        (lambda a: np.linalg.lstsq(a, eye[0])[0][0], -e[0, 0], 2 * (e @ e)[0, 0]),
    ]:
        close(np.vdot(run(mg.grad(f))(eye), e), slope, 1e-11)
        close(np.vdot(run(mg.hvp(f))(eye, e), e), curve, 1e-11)
    close(run(mg.grad(lambda a: np.log(np.linalg.eigvalsh(a)).sum()))(eye), eye)
    close(run(mg.grad(lambda a: np.linalg.norm(a, "nuc")))(eye), eye)
    close(run(mg.grad(lambda a: np.linalg.norm(a, 2)))(eye), eye / n)  # of least norm
    close(run(mg.grad(lambda a: np.linalg.norm(a, "nuc")))(np.ones((n, n))), 1 / n)


@both
def test_a_tiny_singular_value_is_no_kink_unless_it_is_rounding(run):
    least, nuclear = (run(mg.grad(lambda a, k=k: np.linalg.norm(a, k))) for k in (-2, "nuc"))
    close(least(np.diag([1, 1e-20])), np.diag([0, 1]))
    close(nuclear(np.diag([1, 1e-20])), np.eye(2))
    for a, b in np.random.default_rng(1).normal(size=(50, 2, 4, 2)):
        close(np.sum(nuclear(a @ b.T) ** 2), 2)  # the rank


@both
@pytest.mark.parametrize("n", [3, 5])
def test_the_determinant_of_singular_matrices_to_second_order(n, run):
    e, slope, curve = positive(n), run(mg.grad(np.linalg.det)), run(mg.hvp(np.linalg.det))
    for rank in range(n + 1):
        a = rng.integers(-3, 4, (n, rank)) @ rng.integers(-3, 4, (rank, n)) * 1.0
        with mp.workdps(50):
            exact = list(mp.diffs(lambda t, a=a: mp.det(mp.matrix(a) + t * mp.matrix(e)), 0, 2))
        close([np.vdot(slope(a), e), np.vdot(curve(a, e), e)], np.array(exact[1:], float), 1e-9)


@both
@sizes
def test_the_determinant_does_not_mind_units(n, run):
    units = np.outer(*[np.logspace(-10, 10, n)] * 2)
    expected = np.linalg.det(positive(n)) * np.linalg.inv(positive(n))
    close(run(mg.grad(np.linalg.det))(positive(n) * units) * units, expected, 1e-11)


@both
@pytest.mark.parametrize("n", [3, 11])
def test_vectors_at_repeated_values_are_refused(n, run):
    def first_vector(a):
        return np.linalg.eigh(a)[1][:, 0] ** 3 @ np.arange(n)  # here

    def last_vector(a):
        return np.linalg.eigh(a)[1][:, -1] ** 2 @ np.arange(n)

    def left_vector(a):
        return np.linalg.svd(a)[0][0, 1]

    rank_one = np.outer(*[np.arange(1.0, n + 1)] * 2)
    for f in (mg.grad(first_vector), lambda a: mg.jvp(first_vector, [a], [a])):
        with pytest.raises(TypeError, match=f"repeated values.*{marked_line(first_vector)}"):
            run(f)(rank_one)
    with pytest.raises(TypeError, match="singular vectors have no derivative"):
        run(mg.grad(left_vector))(np.eye(n))
    with pytest.raises(TypeError, match="repeated values"):
        run(mg.hvp(lambda a: np.sum(np.linalg.eigvalsh(a) ** 2)))(0 * rank_one, rank_one)
    close(run(last_vector)(np.eye(n)), last_vector(np.eye(n)))  # only derivatives are refused
    e = 1e-5 * positive(n)
    slope = np.vdot(run(mg.grad(last_vector))(rank_one), e)
    assert 2 * slope == pytest.approx(last_vector(rank_one + e) - last_vector(rank_one - e))


@both
@sizes
@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda a: np.linalg.solve(a, a[0]), LinAlgError, "Singular matrix"),
        (lambda a: np.linalg.inv(np.stack([a + np.eye(len(a)), a])), LinAlgError, "Singular"),
        (lambda a: np.linalg.cholesky(-a), LinAlgError, "not positive definite"),
        (lambda a: linalg.solve_triangular(a - 1, a), LinAlgError, "singular"),
        (lambda a: linalg.cho_factor(a * np.inf)[0], ValueError, "infs or NaNs"),
        (lambda a: np.linalg.svd(a * np.nan)[1], LinAlgError, "did not converge"),
        (lambda a: stats.multivariate_normal(cov=-a).pdf(a), ValueError, "semidefinite"),
        (lambda a: stats.dirichlet.logpdf(a[0], a[0]), ValueError, "simplex"),
        (lambda a: np.linalg.inv(a[1:]), LinAlgError, "square"),
        (lambda a: stats.multivariate_normal.logpdf(a, cov=a), LinAlgError, "positive definite"),
    ],
)
def test_errors_are_the_libraries_own(f, error, message, n, run):
    for each in (f, run(mg.grad(lambda a: f(a).sum()))):
        with pytest.raises(error, match=message):
            each(np.ones((n, n)))


@both
@pytest.mark.parametrize("n", [2, 12])
def test_a_failed_factorisation_can_be_caught(n, run):
    def penalised(shift, a):
        try:
            factor = linalg.cho_factor(a + shift * np.eye(n))
        except LinAlgError:
            return shift**2
        return linalg.cho_solve(factor, a[0]).sum()

    def with_jitter(shift, a):
        tries = 1
        try:
            factor = np.linalg.cholesky(a + shift * np.eye(n))
            tries, total = 0, np.log(np.diag(factor)).sum()
        except (ValueError, np.linalg.LinAlgError):
            total = np.linalg.cholesky(a + abs(shift) * np.eye(n))[1, 1]
        return total + tries

    def checked(a):
        size = np.log(np.linalg.cholesky(a)[-1, -1])
        if not np.isfinite(size):
            raise ValueError("not reached")
        return size + a[0, int(abs(size) > 9)]

    def in_steps(shift, a):
        try:
            b = a + shift * np.eye(n)
            if shift < 5:
                b = b + np.linalg.inv(a)
            size: float = checked(b)
        except LinAlgError:
            size = shift
        except KeyError:
            size = 0.0
        return size

    a = positive(n)
    for f, shift in itertools.product((penalised, with_jitter, in_steps), (0.5, -9.0)):
        slope = (f(shift + 1e-6, a) - f(shift - 1e-6, a)) / 2e-6
        close(run(mg.value_and_grad(f))(shift, a), [f(shift, a), slope], 1e-7)


class Model:
    def fit(self, a):
        self.factor = np.linalg.cholesky(a)

    def draw(self, a):
        return np.linalg.cholesky(a) + self.rng.normal()

    def halve(self, a):
        size = np.linalg.cholesky(a)[0, 0]
        while not size < 1e-3:
            size /= 2


@pytest.mark.parametrize("method", [Model.fit, Model.draw, Model.halve])
def test_nothing_may_follow_from_a_failure_that_is_caught(method):
    def f(a):
        model = Model()
        model.rng = np.random.default_rng(0)
        try:
            method(model, a)
        except LinAlgError:
            return 0.0
        return model.rng.normal()

    with pytest.raises(mg.TraceError, match="around the factorisation itself"):
        mg.jit(f)(np.eye(2))


@both
@sizes
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_is_masked_out_adds_no_nan(n, run):
    def total(scale, rows):
        return np.nansum(stats.multivariate_normal.logpdf(rows, cov=scale * positive(n)))

    def unless_bad(scale, a):
        return scale + np.where(np.isnan(a[0, 0]), 0.0, np.linalg.slogdet(scale * a)[1])

    rows = rng.normal(size=(4, n))
    holed = np.vstack([rows, np.full(n, np.nan)])
    close(run(mg.grad(total))(2.0, holed), mg.grad(total)(2.0, rows))
    assert run(mg.grad(unless_bad))(2.0, np.full((n, n), np.nan)) == 1


@pytest.mark.parametrize("n", [3, 6])
def test_stacks_rows_and_loops_agree(n):
    def one(a, b):
        factor = np.linalg.cholesky(a)
        return b @ np.linalg.solve(factor, b) + np.linalg.eigvalsh(a)[0] + np.linalg.det(a)

    def stack(a, b):
        x = np.linalg.solve(np.linalg.cholesky(a), b[..., None])[..., 0]
        return np.sum(b * x) + np.sum(np.linalg.eigvalsh(a)[:, 0] + np.linalg.det(a))

    def loop(a, b):
        total = 0.0
        for k in range(len(a)):
            total += one(a[k], b[k])
        return total

    a, b = positive(n, 70), rng.integers(5, size=(70, n))
    expected = mg.grad(stack)(a, b)
    for f in (mg.vmap(mg.grad(one)), mg.jit(mg.grad(stack)), mg.jit(mg.grad(loop))):
        close(f(a, b), expected, 1e-10)


@both
@pytest.mark.parametrize(
    "a",
    [
        [[1, 1e8], [0, -1]],
        [[-1e16, 1e16], [0, -1]],
        [[-1e60, 0], [0, -50]],
        [[-1e3, 0, 0], [1e3, -0.1, 0.05], [0, 0.1, -0.05]],
        [[0, 30, 0], [-30, 0, 0], [0, 0, 0]],
        [[0, 0], [0, 0]],
    ],
)
def test_expm_is_scipys(a, run):
    a = np.array(a, float)
    ours = run(lambda a: mg.jvp(lambda a: linalg.expm(a), [a], [np.ones(a.shape)]))(a)
    with mp.workdps(100):
        both = mp.expm(mp.matrix(np.block([[a, np.ones(a.shape)], [0 * a, a]])))
    exact = np.split(np.array(both.tolist(), float)[: len(a)], 2, axis=1)
    for found, expected in zip(ours, exact):
        assert abs(found - expected).max() <= 1e-12 * abs(expected).max()


def test_bare_values_and_lists_of_them():
    x = mg.Value(3.0)
    np.linalg.slogdet(np.stack([np.stack([x, 1]), np.stack([1, x])]))[1].backward()
    assert x.grad == pytest.approx(6 / 8)
    for run in (mg.grad, lambda f: mg.jit(mg.grad(f))):
        assert run(lambda x: np.linalg.solve([[x, 0], [1, 2]], [x, x])[1])(3.0) == 0.5


def test_without_scipy_the_rest_works_and_these_say_what_to_install():
    script = """if True:
        import sys
        sys.modules["scipy"] = None
        import numpy as np, micrograd_bp as mg
        f = mg.grad(lambda x: np.median(x) + x @ x + mg.erf(0 * x[0]) + np.linalg.norm(x))
        print(f([0, 3, 4.0]), mg.jit(f)([0, 3, 4.0]))
        mg.grad(np.linalg.det)(np.eye(2))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count("[0.  7.6 8.8]") == 2 and "pip install scipy" in done.stderr


def test_compiled_code_finds_what_is_exactly_singular():
    sign = mg.jit(lambda a: np.linalg.slogdet(a)[0])
    for n in (3, 4):
        sides = rng.integers(-9, 10, (300, n, n - 1)), rng.integers(-3, 4, (300, n - 1, n))
        assert np.mean([sign(a) == 0 for a in np.matmul(*sides)]) > 0.97  # NumPy finds about half
