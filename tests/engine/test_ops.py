import math
import operator
import warnings

import mpmath as mp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import micrograd_bp as mg
from helpers import arity, reference
from micrograd_bp import Value
from micrograd_bp.engine import OPS, special

inf, nan = math.inf, math.nan
moderate = st.floats(0.01, 0.99) | st.floats(1.01, 20)
ELEMENTARY = [op for name, op in OPS.items() if name not in special.FIXED]


@pytest.mark.parametrize("op", ELEMENTARY, ids=lambda op: op.name)
@given(numbers=st.lists(moderate | moderate.map(operator.neg), min_size=5, max_size=5, unique=True))
def test_every_op_against_mpmath(op, numbers):
    numbers, exact = numbers[: arity(op)], reference(op)
    with mp.workdps(60):
        if op.name == "pow" or not isinstance(exact(*map(mp.mpf, numbers)), mp.mpf | int):
            numbers = [abs(x) for x in numbers]
        point = [mp.mpf(x) for x in numbers]
        assume(isinstance(exact(*point), mp.mpf | int))
        nearby = [exact(point[0] + h, *point[1:]) for h in (-1e-9, 1e-9)]
        assume(abs(nearby[0] - nearby[1]) < 0.005 * max(1, abs(nearby[0]) / 100))  # not at a jump
        leaves = [Value(x) for x in numbers]
        result = op(*leaves)
        result.backward()
        assert result.data == op(*numbers) == pytest.approx(float(exact(*point)), rel=1e-13)
        for i, leaf in enumerate(leaves):
            slope = mp.diff(exact, point, [int(i == j) for j in range(len(point))])
            assert leaf.grad == pytest.approx(float(slope), rel=1e-12, abs=1e-40)


TAILS = {
    "log_ndtr": [[-40.0], [-1e6], [30.0]],
    "ndtr": [[-37.0]],
    "ndtri": [[1e-30], [1 - 1e-4]],
    "erfcinv": [[1e-30]],
    "erfcx": [[9.9], [10.1], [1e7], [-20.0]],
    "betaln": [[1e12, 0.5], [3.0, 101.0], [1e-9, 1e-8]],
    "gammaln": [[1e-12], [1e12], [-7.0001]],
    "rgamma": [[0.0], [-3.0]],
    "gammaincc": [[2.5, 600.0]],
    "stdtr": [[3.0, -1e6]],
    "logit": [[1e-300]],
    "i0e": [[900.0]],
}


@pytest.mark.parametrize("name", special.FIXED)
def test_every_special_function_against_mpmath_to_second_order(name):
    op, exact, fixed = OPS[name], reference(OPS[name]), special.FIXED[name]
    points = [[*[2.5, 0.7][: arity(op) - 1], x] for x in (-2.3, 0.03, 0.8, 17.2)]
    points = [x for x in points if math.isfinite(special.ufunc(name)(*x))] + TAILS.get(name, [])
    assert len(points) > 1
    for point in points:
        known, free = point[:fixed], point[fixed:]
        ours = [
            transform(lambda xs, known=known: op(*known, *xs))(free)
            for transform in (lambda f: f, mg.grad, *[mg.hessian] * (point[-1] > 1e-100))
        ]
        for order, numbers in enumerate(ours):
            for index in np.ndindex(np.shape(numbers)):
                orders = [0] * fixed + [index.count(k) for k in range(len(free))]
                with mp.workdps(400 if 0 < point[-1] < 1e-20 else 25):
                    step = min(abs(x) or 1 for x in point) * mp.mpf(1e-12)
                    expected = mp.diff(exact, list(map(mp.mpf, point)), orders, h=step)
                assert np.asarray(numbers)[index] == pytest.approx(
                    float(mp.re(expected)),
                    rel=[1e-10, 1e-12, 1e-9][order],
                    abs=1e-20 * (not expected or name == "rgamma"),
                ), (point, index)


EDGES = [  # function, operands, value, gradients
    (lambda v: 3 - v, [2], 1, [-1]),
    (lambda v: 3 / v, [2], 1.5, [-0.75]),
    (lambda v: 3**v, [2], 9, [9 * math.log(3)]),
    (lambda v: v**2, [0], 0, [0]),
    (lambda v: v**1, [0], 0, [1]),
    (lambda v: v**0, [0], 1, [0]),
    (lambda v: v**2, [-3], 9, [-6]),
    (operator.pow, [0, 2], 0, [0, 0]),
    (mg.sigmoid, [1000], 1, [0]),
    (mg.sigmoid, [-1000], 0, [0]),
    (mg.sigmoid, [37.42994775023705], 1, [5.551115123125775e-17]),
    (mg.tanh, [1000], 1, [0]),
    (mg.softplus, [1000], 1000, [1]),
    (mg.relu, [0], 0, [0]),
    (abs, [0], 0, [0]),
    (np.hypot, [0, 0], 0, [0, 0]),
    (mg.maximum, [2, 2], 2, [0.5, 0.5]),
    (mg.minimum, [2, 2], 2, [0.5, 0.5]),
    (lambda a, b: mg.logsumexp([a, b]), [1000, 1000], 1000 + math.log(2), [0.5, 0.5]),
    (lambda a, b: mg.softmax([a, b])[0], [1e17, 1e17], 0.5, [0.25, -0.25]),
    (lambda a, b: mg.logsumexp([a, b]), [1, -inf], 1, [1, 0]),
]
WARNED_EDGES = [
    (lambda v: v**0.5, [0], 0, [inf]),
    (operator.pow, [-2, -3], -0.125, [-0.1875, nan]),
    (lambda v: v ** (1 / 3), [-8], nan, [nan]),
    (mg.log, [-1], nan, [-1]),
    (lambda v: 1 / v, [0], inf, [-inf]),
    (mg.exp, [1000], inf, [inf]),
    (lambda v: v * 1e300, [1e300], inf, [1e300]),
    (lambda x: mg.where(x >= 0, x, mg.sqrt(-x)), [1], 1, [1]),
    (lambda x: mg.maximum(mg.log(x), 5.0), [0], 5, [0]),
    (lambda x: mg.sqrt(x) ** 2, [0], 0, [nan]),
]


def check_edge(function, operands, value, gradients):
    leaves = [Value(x) for x in operands]
    result = function(*leaves)
    result.backward()
    actual = [result.data, *(leaf.grad for leaf in leaves)]
    np.testing.assert_allclose(actual, [value, *gradients], rtol=1e-15)


@pytest.mark.parametrize("case", EDGES)
def test_edges_are_right_and_quiet(case):
    with warnings.catch_warnings(action="error"):
        check_edge(*case)


@pytest.mark.parametrize("case", WARNED_EDGES)
def test_outside_a_domain_is_ieee_with_a_warning(case):
    with pytest.warns(RuntimeWarning):
        check_edge(*case)


def test_the_warning_names_the_op_its_operands_and_the_users_line():
    with pytest.warns(RuntimeWarning, match=r"log\(-1.0\) gives nan") as caught:
        Value(-1).log()
    assert caught[0].filename == __file__


def test_relu_at_zero_has_not_taken_its_operand():
    x = Value(0.0)
    x.sqrt().relu().backward()
    assert x.grad == 0


def test_division_is_not_multiplication_by_an_inverse():
    assert (Value(49) / 49).data == 1


def test_dot_is_one_node():
    xs = [Value(i) for i in range(5000)]
    result = mg.dot(xs, range(5000))
    result.backward()
    assert [node for node in mg.topological_order(result) if node.op] == [result]
    assert [x.grad for x in xs] == list(range(5000))
    with pytest.raises(ValueError, match="2 and 1"):
        mg.dot([1, 2], [3])
