"""Factorisations and SciPy: held to the libraries, to differences twice, and to compiled code."""

import linecache
import math
import operator

import numpy as np
import pytest
from scipy import linalg, sparse, special, stats

import micrograd_bp as mg
from micrograd_bp.arrays.linalg import unrolled
from micrograd_bp.arrays.scientific import distributions
from micrograd_bp.arrays.whole import array
from micrograd_bp.compiler.compiled import Arguments
from micrograd_bp.compiler.ir.interpreter import interpret
from numpy_calls import SCIENTIFIC

POINT = np.array([0.3, 0.8, 0.55, 0.21, 0.93, 0.47, 0.66, 0.12, 0.71])
DIRECTION, WEIGHTS = np.cos(np.arange(9)), np.sin(np.arange(1, 200))
SOURCE = """
def call(z):
    M, c = z.reshape(3, 3), np.array([0.5, 0.2, 0.9])
    x, y, s, T, A, S = M[0], M[1], M[0, 0], M[:, :2], M + np.eye(3), M @ M.T + np.eye(3)
    return {}
"""


def leaky(x, slope):
    return x if x > 0 else slope * x


NAMES = {"np": np, "math": math, "linalg": linalg, "special": special, "stats": stats}
NAMES |= {"sparse": sparse, "SPARSE": sparse.csr_array([[0, 2, 1], [0, 0, 0]]), "leaky": leaky}
NAMES |= {"FROZEN": stats.multivariate_normal([1, 0, 1], np.eye(3) + 0.2), "__name__": __name__}


def numbers_in(result):
    if isinstance(result, tuple):
        return [x for part in result for x in numbers_in(part)]
    return list(result.ravel()) if isinstance(result, np.ndarray) else [result]


def as_function(call):
    """With its source where the rewrite finds it, as a notebook's cell has."""
    text, filename, names = SOURCE.format(call), f"cell {call}", dict(NAMES)
    linecache.cache[filename] = len(text), None, text.splitlines(True), filename
    exec(compile(text, filename, "exec"), names)
    function = names["call"]

    def weighted(z):
        numbers = numbers_in(function(z))
        return sum(map(operator.mul, [mg.where(abs(x) < math.inf, x, 0) for x in numbers], WEIGHTS))

    return weighted


def interpreted(f, *args):
    arguments = Arguments(args, {}, [])
    return interpret(mg.jit(f).trace(arguments, arguments.nests, False)[0].body.program, args)


@pytest.mark.parametrize("call", SCIENTIFIC, ids=lambda call: call[:60])
def test_values_and_two_derivatives(call, monkeypatch):
    f = as_function(call)

    def everything(z):
        slope, curve = mg.jvp(f, [z], [DIRECTION])[1], mg.hvp(f)(z, DIRECTION)
        return *mg.value_and_grad(f)(z), slope, curve

    def difference(g, step):
        return (g(POINT + 1e-6 * step) - g(POINT - 1e-6 * step)) / 2e-6

    value, gradient, slope, curve = eager = everything(POINT)
    assert value == pytest.approx(f(POINT), rel=1e-11, abs=1e-13)
    assert gradient == pytest.approx([difference(f, e) for e in np.eye(9)], rel=1e-6, abs=1e-7)
    assert slope == pytest.approx(gradient @ DIRECTION, rel=1e-10, abs=1e-13)
    assert curve == pytest.approx(difference(mg.grad(f), DIRECTION), rel=1e-6, abs=1e-7)
    backwards_twice = mg.grad(lambda z: mg.grad(f)(z) @ DIRECTION)
    assert backwards_twice(POINT) == pytest.approx(curve, rel=1e-9, abs=1e-11)
    expected = pytest.approx(np.hstack(eager), rel=1e-9, abs=1e-11)
    assert np.hstack(interpreted(everything, POINT)) == expected
    monkeypatch.setattr(array, "LARGE", 3)
    monkeypatch.setattr(unrolled, "SMALL", 0)
    assert np.hstack(mg.jit(everything)(POINT)) == expected


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", distributions.FAMILIES)
def test_distributions_at_the_edges_of_their_supports_and_parameters(name):
    theirs, count = getattr(stats, name), len(distributions.FAMILIES[name].shapes.split())
    at = np.array([-np.inf, -1, 0, 1e-9, 0.5, 1, 2, 4, 5, 30, np.nan])[:, None]
    shapes = [np.array([-1, 0, 1, 4, 4, 4, 0.5]), np.array([0.5, 0.5, 1, 0, 1, 0.3, 2])][:count]

    def f(at, *shapes):
        return tuple(getattr(theirs, each)(at, *shapes) for each in distributions.methods(name))

    expected = np.array(f(at, *shapes))
    expected[:, :, np.isnan(expected[0, 4])] = expected[:, -1] = np.nan  # SciPy's tails may not ask
    for found in (mg.vjp(f, at, *shapes)[0], mg.jit(f)(at, *shapes)):
        for method, ours, reference in zip(distributions.methods(name), found, expected):
            np.testing.assert_allclose(ours, reference, rtol=1e-11, atol=1e-15, err_msg=method)
