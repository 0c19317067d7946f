import math
import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy.optimize import rosen_der, rosen_hess

import micrograd_bp as mg
from helpers import close, rosenbrock
from micrograd_bp import Value
from micrograd_bp.calculus.recording import Recording
from programs import random_function


@pytest.mark.parametrize("seed", range(60))
def test_three_orders_against_mpmath(seed):
    rng = np.random.default_rng(seed)
    x, f, exact = rng.normal(size=3), random_function(seed), random_function(seed, exact=True)
    for order in (1, 2, 3):
        f, index = mg.jacobian(f), tuple(rng.integers(3, size=order))
        with mp.workdps(40):
            expected = mp.diff(
                lambda *x: exact(x), list(x), np.bincount(index, minlength=3).tolist()
            )
        close(f(x)[index], float(expected), 1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_forward_and_reverse_modes_agree(seed):
    x = np.random.default_rng(seed).normal(size=3)
    call = Recording(random_function(seed, length=12, n_outputs=5), [x], {}, [0])
    forward = call.graph.push([{j: 1.0} for j in range(3)])
    reverse = [call.graph.pull([(k, 1.0)]) for k in range(5)]
    close(
        [[row.get(j, 0) for j in range(3)] for row in forward],
        np.nan_to_num(np.array(reverse, float)),
    )


def test_rosenbrock_against_scipy():
    x = np.random.default_rng(0).normal(size=12)
    close(mg.grad(rosenbrock)(x), rosen_der(x))
    close(mg.hessian(rosenbrock)(x), rosen_hess(x))


def test_a_tall_jacobian_reads_each_partial_once():
    calls = []
    counted = mg.primitive("counted", lambda x: x, lambda x: calls.append(x) or 1)
    times = np.arange(1000.0)
    assert mg.jacobian(lambda p: counted(p.sum()) * times)(np.ones(4)).tolist()[7] == [7] * 4
    assert len(calls) == 1


def test_argnums_shapes_and_keywords():
    def f(a, B, unused, *, power):
        return a**power * B.sum()

    value, (da, dB, zeros) = mg.value_and_grad(f, (0, 1, -1))(2, [[1, 2]], np.ones(3, int), power=3)
    assert (type(value), value, type(da), da) == (float, 24, float, 36)
    assert (type(dB), dB.dtype, dB.tolist(), zeros.tolist()) == (
        np.ndarray,
        float,
        [[8, 8]],
        [0] * 3,
    )
    assert mg.hessian(lambda x, y: x * x * y, (0, 1))(2, 3) == ((6, 4), (4, 0))
    assert mg.jacobian(lambda x: (x * x, {"a": 1.0}))(3) == (6, {"a": 0})


def test_an_inner_derivative_does_not_confuse_variables():
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(x))(1.0) == 1
    assert mg.grad(lambda x: mg.grad(lambda y: x * x * y)(5.0))(3.0) == 6


def test_a_derivative_inside_a_loss_reaches_the_weights():
    w = Value(3.0)
    slope = mg.grad(lambda x: w * x * x)(2.0)
    assert (slope.data, w.grad) == (12, 0)
    (slope**2).backward()
    assert w.grad == 2 * 12 * 4


def test_values_made_inside_the_call_give_floats():
    assert type(mg.grad(lambda x: Value(0.0) + x * Value(2.0))(1.0)) is float


def test_a_gradient_graph_keeps_the_recorded_numbers():
    w = Value(2.0)

    def f(x):
        y, w.data = w * x, 10
        return y

    assert mg.grad(f)(1.0).data == 2


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_untaken_branch_stays_out_of_every_order_and_mode():
    def f(x):
        return mg.where(x > 0, x**3, mg.sqrt(-x))

    assert mg.grad(mg.grad(f))(1.0) == 6
    assert mg.jacobian(lambda x: [f(x), f(x)])(1.0).tolist() == [3, 3]


def test_transforms_pickle():
    assert pickle.loads(pickle.dumps(mg.hessian(mg.sin)))(1.0) == -math.sin(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.grad(lambda x: x * 2)([1, 2]), r"shape \(2,\).*mg.jacobian"),
        (lambda: mg.grad(lambda x: None)(1), "result must hold real numbers.*NoneType"),
        (lambda: mg.grad(abs, 1)(1), "argnums=1 is out of range"),
        (lambda: mg.grad(abs, "x"), "argnums must be an integer"),
        (lambda: mg.grad(abs)("3"), "argument 0 must hold real numbers.*str"),
        (lambda: mg.grad(abs)(np.array([1j])), "complex"),
        (lambda: mg.grad(sum)([[1], [2, 3]]), "ragged"),
        (lambda: mg.grad(math.frexp)(1), "math.frexp has no derivative"),
        (lambda: mg.grad(3.0), "takes a function"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
