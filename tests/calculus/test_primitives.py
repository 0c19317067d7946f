import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import micrograd_bp as mg
from helpers import svg_texts

cube = mg.primitive("cube", lambda x: x**3, lambda x: 3 * x**2)


def test_a_primitive_works_in_the_sweep_higher_orders_arrays_and_pictures():
    x = mg.Value(2)
    y = cube(x)
    y.backward()
    assert (y.data, x.grad, mg.grad(mg.grad(cube))(2), cube([1, 2]).tolist()) == (8, 12, 12, [1, 8])
    assert "cube" in svg_texts(mg.draw(y).svg)


def test_a_primitive_is_ieee_outside_its_domain():
    root = mg.primitive("root", lambda x: x**0.5, lambda x: 0.5 / x**0.5)
    with pytest.warns(RuntimeWarning, match=r"root\(-1.0\)"):
        assert math.isnan(root(-1))
    assert mg.grad(root)(0) == math.inf


def test_misuse():
    with pytest.raises(TypeError, match="1 partial"):
        cube(mg.Value(1), 2)
    w = mg.Value(2)
    with pytest.raises(TypeError, match="close over"):
        mg.primitive("scaled", lambda x: w * x, lambda x: w)(mg.Value(1))


@pytest.mark.parametrize("x", [1e-9, 0.3, 7.0, 1e6])
def test_gradcheck_passes_right_rules_and_fails_wrong_ones_at_any_scale(x):
    for f in (mg.log, mg.sin, cube, mg.sigmoid, lambda x: 1 + x):
        assert mg.gradcheck(f, x)
    for f, wrong in [(np.log, lambda x: 1.001 / x), (np.sin, np.sin), (np.sin, lambda x: math.nan)]:
        with pytest.raises(AssertionError):
            mg.gradcheck(mg.primitive("wrong", f, wrong), x)


def test_gradcheck_names_the_input_and_both_values():
    times = mg.primitive("times", lambda a, b: a * b, lambda a, b: b, lambda a, b: b)
    with pytest.raises(AssertionError, match=r"argument 1\[0, 1\] = 5.0 is 5 by autograd, but 2"):
        mg.gradcheck(lambda a, B: times(a, B[0, 1]), 2.0, [[1, 5]])


def test_a_primitive_made_of_scipy_compiles():
    mills = mg.primitive(
        "mills",
        lambda x: math.exp(stats.norm.logpdf(x) - special.log_ndtr(x)),
        lambda x: -mills(x) * (x + mills(x)),
    )
    expected = mg.hessian(lambda x: stats.norm.pdf(x) / stats.norm.cdf(x))(0.3)
    assert mg.jit(mg.hessian(mills))(0.3) == pytest.approx(expected)
    assert mg.hessian(mills)(0.3) == pytest.approx(expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: optimize.brentq(lambda t: t**3 - x, 0, 9),
        lambda x: special.sici(x)[0],
        lambda x: integrate.quad(np.sinc, 0, x)[0],
    ],
)
def test_any_other_says_that_it_still_works_eagerly(function):
    foreign = mg.primitive("foreign", function, function)
    assert mg.grad(foreign)(0.3) == function(0.3)
    with pytest.raises(mg.TraceError, match=r"'foreign' cannot be compiled.*works eagerly.*line"):
        mg.jit(foreign)(0.3)
    with pytest.raises(TypeError, match="'foreign' cannot have a second derivative"):
        mg.hessian(foreign)(0.3)
