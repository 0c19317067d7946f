import numpy as np
import pytest
import scipy
import scipy.special

import micrograd_bp as mg
from helpers import as_it_is, close

A = np.arange(6.0).reshape(2, 3) - 2.5
X = np.array([0.3, 0.8, 0.55])
UNARY = "exp expm1 exp2 log log2 log10 log1p sqrt cbrt square reciprocal sin cos tan"
UNARY += " arcsin arccos arctan sinh cosh tanh arcsinh arctanh abs sign negative deg2rad"
BINARY = "add subtract multiply divide power maximum minimum arctan2 hypot logaddexp"


def accumulate(x):
    y = np.zeros_like(x)
    y += x * x
    y[0] = x[1]
    return y


def masked(x):
    return x[x > 0.5].sum()


NUMPY_CODE = [
    *(getattr(np, name) for name in UNARY.split()),
    *(lambda x, f=f: f(x, 0.5) + f(X[::-1] + 1, x[0]) for f in map(vars(np).get, BINARY.split())),
    np.sum,
    np.mean,
    np.prod,
    np.var,
    np.std,
    np.max,
    np.cumsum,
    np.diff,
    np.sort,
    np.linalg.norm,
    np.trapezoid,
    scipy.special.erf,
    scipy.special.expit,
    accumulate,
    lambda x: A @ x + x @ A.T + x @ x + np.dot(A, x) + A.dot(x) + x.dot(x),
    lambda x: (A * x) @ np.outer(x, x),
    lambda x: np.exp(x * A).mean(axis=0) - (x * A).max() + (x * A).min(axis=1, keepdims=True),
    lambda x: x[0] * A + A / x[1] - 2 ** x[2] + A**2 * x[::-1],
    lambda x: np.where((x > 0.5) & ~(x > 0.7), x * x, -x) + (x < 0.5) * x,
    lambda x: np.clip(x[0], 0, 5) + np.clip(x[1], 0, x[2]) + np.sum(x[0]),
    lambda x: np.where(x[0] > 0, x[1], x[2]),
    lambda x: np.clip(x, 0.4, 0.7),
    masked,
    lambda x: np.maximum(np.concatenate([x, [1.0]]), 0.5) + np.sin(np.stack([x[0], x[1]])).sum(),
    lambda x: np.arctan(np.array([x[0], x[1] * x[2]])),
    lambda x: np.polyval(x, A) + np.einsum("ij,j->i", A, x).sum(),
    lambda x: mg.sigmoid(A * x) + mg.maximum(list(x), 0.5) + mg.softmax(x) * mg.logsumexp(x),
]


@pytest.mark.parametrize("f", NUMPY_CODE)
def test_numpy_code_runs_as_written(f):
    weights = np.arange(1, np.size(f(X)) + 1).reshape(np.shape(f(X)))
    value, _ = mg.value_and_grad(lambda x: np.sum(f(x) * weights))(X)
    close(value, np.sum(f(X) * weights))
    assert mg.gradcheck(f, X)


@pytest.mark.parametrize("f", [f for f in NUMPY_CODE if f not in (np.sort, masked)])
def test_numpy_code_compiles(f):
    close(mg.jit(mg.jacobian(f))(X), mg.jacobian(f)(X))


def add_in_place(x):
    total = np.zeros(3)
    total += x


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (np.spacing, "np.spacing has no derivative"),
        (lambda x: x.astype(np.float32), "cannot become float32"),
        (as_it_is(lambda x: np.asarray(x, dtype=float)), "cut it off"),
        (as_it_is(add_in_place), "a = a \\+ b"),
        (lambda x: A.T @ x, r"shapes \(3, 2\) and \(3,\)"),
        (lambda x: np.linalg.qr(np.diag(x)), "np.linalg.qr is not known to be right"),
        (lambda x: np.linalg.eig(np.diag(x)), "np.linalg.eig needs complex numbers.*use eigh"),
        (np.fft.rfft, "np.fft.rfft needs complex numbers"),
        (lambda x: np.exp(1j * x).real, "Values are real"),
        (lambda x: abs(x[0] + 1j), "Values are real"),
        (lambda x: abs(complex(x[0], x[1])), "Values are real"),
        (lambda x: scipy.fft.fft(x), "Values are real"),
        (lambda x: scipy.linalg.sqrtm(np.diag(x)), "scipy.linalg.sqrtm is not known to be right"),
        (lambda x: scipy.linalg.eig(np.diag(x)), "Values are real"),
        (lambda x: scipy.stats.gumbel_r.logpdf(x), "scipy.stats.gumbel_r.logpdf is not known"),
        (lambda x: scipy.stats.norm(x).rvs(), "norm.rvs is not known"),
        (lambda x: scipy.special.sici(x), "scipy.special.sici has no derivative"),
        (lambda x: scipy.special.gammainc(x, 1), "by its last argument only"),
        (lambda x: scipy.linalg.solve(np.eye(3), x, transposed=True), "solve.*'transposed'"),
        (lambda x: scipy.sparse.csr_matrix(np.eye(3)) * x, "an array of Values with @"),
        (lambda x: np.vectorize(lambda x, n: n if x < 9 else x)(x, [1, 2, 3]), "otypes"),
        (np.vectorize(lambda x: 0 if x < 9 else x), r"otypes=\[float\]"),
    ],
)
def test_what_cannot_work_says_so(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.jacobian(f)(X)
