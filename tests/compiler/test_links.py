"""Compiled results keep their gradient by the Values outside."""

import copy
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import micrograd_bp as mg
from helpers import close, random_problem, svg_texts
from micrograd_bp import Value, nn
from programs import random_function


def test_backward_reaches_an_outside_value():
    w, b = Value(2.0, "w"), Value(0.0)
    loss = (mg.jit(lambda x: w * x)(3.0) + b - 1) ** 2
    loss.backward()
    assert (w.grad, b.grad) == (30, 10)
    assert "w" in svg_texts(mg.draw(loss).svg)


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_a_mapped_model_and_a_penalty(output):
    model, X, T = random_problem(0, [3, 4, 2], rows=11, output=output)
    loss, results = nn.cross_entropy if output == "softmax" else nn.squared_error, []
    for outputs in (mg.vmap(model)(X), [model(x) for x in X]):
        model.zero_grad()
        total = sum(map(loss, outputs, T)) + 0.1 * sum(w * w for w in model.parameters())
        total.backward()
        results.append([total.data, *(w.grad for w in model.parameters())])
    close(*results)


@pytest.mark.parametrize("seed", range(10))
def test_random_programs_to_second_order(seed):
    inner, x = random_function(seed), np.random.default_rng(seed).normal(size=2)

    def outer(transform):
        return mg.hessian(lambda w: transform(mg.grad(lambda x: inner([*x, w])))(x).sum() ** 2)

    close(outer(mg.jit)(0.7), outer(lambda f: f)(0.7), 1e-10)


def test_the_gradient_belongs_to_the_numbers_of_the_call():
    w, k, x = Value(2.0), [5.0], np.array([3.0])
    f = mg.jit(lambda x: k[0] * w * w * x[0] + w.data * w.detach())
    results = f(x), mg.vmap(f)(x[None])[0]
    w.data = k[0] = x[0] = 100
    sum(results).backward()
    assert w.grad == 2 * 60


def test_only_a_result_with_a_gradient_is_made_of_values():
    w = Value(2.0)
    assert type(mg.jit(lambda x: w.data * x)(3.0)) is float
    y, n, mask = mg.jit(lambda x: (w * x, 3, x > 1))(np.arange(3.0))
    assert (type(y[0]), n, mask.tolist()) == (Value, 3, [False, False, True])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_result_can_be_copied(clone):
    w = Value(2.0)
    y, twin = clone((mg.jit(lambda x: w * x)(3.0), w))
    y.backward()
    assert (twin.grad, w.grad) == (3, 0)


def test_detach_gives_plain_numbers_and_the_outermost_decides():
    w = Value(2.0)

    def f(x):
        return (x - w) ** 2

    detached = mg.jit(f, detach=True)
    with pytest.raises(TypeError, match="detach=True"):
        float(mg.jit(f)(1.0))
    w.data = 3
    close(minimize_scalar(detached).x, 3, 1e-6)
    assert mg.vmap(mg.jit(f), detach=True)([1.0]).dtype == float
    assert type(mg.grad(detached)(1.0)) is float and mg.grad(detached)(1.0) == -4
    for attached in (mg.jit(detached)(1.0), mg.vmap(detached)([1.0])[0]):
        assert type(attached) is Value
    assert type(mg.jit(lambda _: detached(1.0))(Value(0.0))) is Value
    x = Value(1.0)
    detached(x).backward()
    assert (x.grad, w.grad) == (-4, 0)
