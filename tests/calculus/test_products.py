"""`has_aux`, `jvp`, `vjp` and `hvp`, against the dense derivatives."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import micrograd_bp as mg
from helpers import close, rosenbrock

both = pytest.mark.parametrize("run", [lambda f: f, mg.jit], ids=["eager", "jit"])
sizes = pytest.mark.parametrize("n", [3, 120])


def model(p, shift):
    return {"y": np.cumsum(np.sin(p["w"]) * p["b"]), "rest": (p["w"] @ p["w"] + shift, None)}


@both
@sizes
def test_jvp_and_vjp_are_products_with_the_jacobian(n, run):
    w, v = np.linspace(0, 1, n), np.cos(np.arange(n))
    p, dense = {"w": w, "b": 2.0}, np.tri(n) * 2 * np.cos(w)
    y, dy = run(lambda p, v: mg.jvp(model, (p, 1), ({"b": 3, "w": v}, 5.0)))(p, v)
    close(y["y"], model(p, 1)["y"])
    close(dy["y"], dense @ v + 1.5 * y["y"])
    assert dy["rest"] == (pytest.approx(2 * w @ v + 5), None)
    by_p, by_shift = run(lambda p, v: mg.vjp(model, p, 1)[1]({"y": v, "rest": (3, None)}))(p, v)
    close(by_p["w"], v @ dense + 6 * w)
    close([by_p["b"], by_shift], [v @ y["y"] / 2, 3])


@pytest.mark.parametrize("f", [np.cumprod, mg.jit(np.cumprod)])
@sizes
def test_products_can_be_differentiated_by_their_vectors(n, f):
    x = np.linspace(1, 1.1, n)
    dense, (_, pull) = mg.jacobian(np.cumprod)(x), mg.vjp(f, x)
    close(mg.grad(lambda v: pull(v)[0].sum())(x), dense.sum(axis=1), 1e-10)
    close(pull(x)[0], x @ dense)
    for run in (mg.grad, lambda f: mg.jit(mg.grad(f))):
        close(run(lambda v: mg.jvp(f, [x], [v])[1].sum())(x), dense.sum(axis=0), 1e-10)
        close(run(lambda v: mg.vjp(f, x)[1](v)[0].sum())(x), dense.sum(axis=1), 1e-10)


@sizes
def test_hvp_is_scipys_hessp(n):
    def scaled(x, scale, name):
        return scale * rosenbrock(x) if name == "rosenbrock" else 0.0

    x, v = np.linspace(0, 1, n), np.arange(n, dtype=np.int8)
    for f in (mg.hvp(scaled), mg.hvp(mg.jit(scaled, 2)), mg.jit(mg.hvp(scaled), 3)):
        close(f(x, v, 2, "rosenbrock"), 2 * optimize.rosen_hess_prod(x, 1.0 * v), 1e-10)


@both
@sizes
def test_aux_comes_back_as_plain_numbers(n, run):
    def loss(x):
        return x @ x, {"twice": 2 * x, "name": "mse", "count": n, "signs": x > 0.5, "top": x[-1]}

    x = np.linspace(0, 1, n)
    (value, aux), gradient = run(mg.value_and_grad(loss, has_aux=True))(x)
    assert value == pytest.approx(x @ x) and aux["twice"].dtype == float and aux["top"] == 1
    assert (aux["name"], aux["count"], aux["signs"].tolist()) == ("mse", n, (x > 0.5).tolist())
    close([aux["twice"], gradient, mg.grad(run(loss), has_aux=True)(x)[0]], [2 * x] * 3)
    outer = mg.grad(lambda x: mg.grad(loss, has_aux=True)(x)[1]["twice"].sum())
    close(run(outer)(x), 2)


def test_vectors_go_by_their_names():
    s, P, Q = pd.Series([1.0, 2], ["a", "b"]), namedtuple("P", "a b"), namedtuple("Q", "b a")
    with pytest.raises(TypeError, match="labels differ"):
        mg.jvp(lambda s: s["a"], [s], [s[::-1]])
    for tangent in (Q(b=0.0, a=1.0), P(1.0, 0.0)):
        assert mg.jvp(lambda p: 10 * p.a + p.b, [P(1.0, 1.0)], [tangent])[1] == 10


def test_a_pullback_compiles():
    _, pull = mg.vjp(lambda x: np.linalg.solve(np.diag(x), np.ones(2)), np.array([1.0, 2.0]))
    (rows,) = mg.vmap(pull)(np.eye(2))
    assert rows.dtype == float and rows.tolist() == [[-1, 0], [0, -0.25]]
    assert mg.jit(lambda c: mg.vjp(lambda x: (x, x * x), 3.0)[1](c))((1.0, 1.0)) == (7,)


def test_a_result_with_one_element_counts_as_a_number():
    value, gradient = mg.value_and_grad(lambda x: x.T @ x)(np.ones((2, 1)))
    assert value == 2 and gradient.tolist() == [[2], [2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.grad(np.sin, has_aux=True)(1.0), "must return a pair"),
        (lambda: mg.jvp(np.sin, np.ones(2), np.ones(2)), "a tuple of arguments"),
        (lambda: mg.jvp(np.sin, (1.0,), ()), r"1 argument\(s\), but 0"),
        (lambda: mg.jvp(np.sin, ([1, 2],), ([1],)), r"shape \(2,\), got \(1,\)"),
        (lambda: mg.vjp(np.sin, [1, 2])[1](1.0), r"shape \(2,\), got \(\)"),
        (lambda: mg.hvp(np.sum)([1, 2]), "x and a vector"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
