"""Compiled code against the eager engine."""

import itertools
import math

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import arity, close, rosenbrock
from micrograd_bp.compiler.codegen import vector_math
from micrograd_bp.engine import OPS, special
from programs import random_function

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.0,
    3.0,
    800.0,
    -1e300,
    5e-324,
    math.inf,
    -math.inf,
    math.nan,
]


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-322)


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_every_op_and_its_gradient_at_special_values(op):
    numbers = SPECIAL if arity(op) <= 3 else [0.0, -2.0, math.inf]
    if op.name in special.FIXED:
        numbers = [0.0, 0.5, -2.0, 3.0, math.inf, math.nan]
    X = np.array(list(itertools.product(numbers, repeat=arity(op))))
    f = mg.value_and_grad(lambda x: op(*x))
    values, gradients = zip(*map(f, X))
    for ours in (mg.vmap(f)(X), zip(*map(mg.jit(f), X))):
        for actual, expected in zip(ours, (values, gradients)):
            same(actual, expected)


@pytest.mark.parametrize("p", [-3, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 7])
def test_fixed_powers(p):
    f = mg.value_and_grad(lambda x: x**p)
    same(np.transpose(mg.vmap(f)(SPECIAL)), [f(x) for x in SPECIAL])


@pytest.mark.parametrize("name", vector_math.FUNCTIONS)
def test_vector_functions_stay_within_four_ulp(name, width):
    rng = np.random.default_rng(0)
    any_double = rng.integers(2**64, size=20_000, dtype=np.uint64).view(float)
    ranges = [rng.uniform(-limit, limit, 10_000) for limit in (1e-3, 1.5, 7, 760, 2e6)]
    near_zeros = np.arange(-300, 300) ** 2 * (math.pi / 2)
    x = np.concatenate(
        [any_double, *ranges, 1 + ranges[0], near_zeros, SPECIAL, ranges[1] * 1e-310]
    )
    actual, expected = mg.vmap(OPS[name])(x), OPS[name](x)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    assert (abs(actual - expected) / np.spacing(abs(expected)))[finite].max() <= 4
    assert (np.signbit(actual) == np.signbit(expected))[finite].all()


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed, width):
    """Untamed, so that infinities, NaNs and untaken branches abound."""
    f = mg.jacobian(random_function(seed, length=10, n_outputs=1 + seed % 2 * 3, tame=seed < 4))
    X = np.random.default_rng(seed).normal(size=(11, 3)).round(seed % 3)
    expected = [f(x) for x in X]
    close(mg.vmap(f)(X), expected, 1e-10)
    close(list(map(mg.jit(f), X)), expected, 1e-10)
    close(mg.jit(lambda X: [f(x) for x in X])(X), expected, 1e-10)  # rolled into loops


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("order", list(itertools.product(["jit", "vmap", "grad"], repeat=3)))
def test_every_nesting(order, is_warm):
    def summed(f):
        return mg.grad(lambda x: np.sum(f(x) ** 2))

    real = {"jit": mg.jit, "vmap": mg.vmap, "grad": summed}
    eager = {
        "jit": lambda f: f,
        "vmap": lambda f: lambda X: np.stack([f(x) for x in X]),
        "grad": summed,
    }
    ours = theirs = random_function(len("".join(order)), length=5)
    for count, name in enumerate(order, 1):
        ours, theirs = real[name](ours), eager[name](theirs)
        X = np.random.default_rng(0).normal(size=(2,) * order[:count].count("vmap") + (3,))
        if is_warm or count == len(order):
            close(ours(X), theirs(X), 1e-10)


def test_any_number_of_rows(width):
    f = mg.vmap(lambda a, x, B: (a * mg.exp(x), B * x, 7), in_axes=(None, 0, 2))
    for rows in [*range(18), 100_003]:
        x, B = np.linspace(0, 1, rows), np.arange(6.0 * rows).reshape(2, 3, rows)
        first, second, third = f(2, x, B)
        close(first, 2 * np.exp(x))
        close(second, np.moveaxis(B * x, 2, 0))
        assert third.tolist() == [7] * rows


@pytest.mark.parametrize("n", [2, 9, 17, 300])
def test_wide_functions(n, width):
    rng = np.random.default_rng(n)
    x, order, A = rng.normal(size=n), rng.permutation(n), rng.normal(size=(11, n))

    def f(x):
        return rosenbrock(x) + np.sin(x[order] * x[0]) @ x + np.tanh(A @ x).sum()

    close(mg.jit(mg.grad(f))(x), mg.grad(f)(x), 1e-10)
    close(mg.vmap(mg.grad(f))(x[None])[0], mg.grad(f)(x), 1e-10)


def test_untaken_branches_and_mere_zeros():
    for f, x, expected in [
        (lambda x: mg.where(x >= 0, x**3, mg.sqrt(-x)), 1.0, [3, 6]),
        (lambda x: mg.relu(mg.sqrt(x)) + mg.maximum(mg.log(x), 1), 0.0, [0, 0]),
        (lambda x: 0 * mg.sqrt(x), 0.0, [math.nan, math.nan]),
    ]:
        same([mg.jit(g)(x) for g in (mg.grad(f), mg.grad(mg.grad(f)))], expected)


def test_the_users_products_round_separately():
    x = np.random.default_rng(0).normal(size=1000)
    assert not mg.vmap(lambda x, y: mg.sqrt(x * x - y * y))(x, x).any()
