"""Compiled results keep their gradient by the Values outside."""

import copy
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import micrograd_bp as mg
from helpers import close, random_problem, svg_texts
from micrograd_bp import Value, nn
from nested_programs import SIZE, random_program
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


def test_a_compiled_function_is_one_node_that_can_be_drawn():
    x = np.array([Value(0.5, "a"), Value(2.0, "b")])
    loss = mg.jit(lambda x: mg.scan(lambda s, _: (s * x[0], None), x[1], length=3)[0])(x)
    loss.backward()
    assert len(mg.topological_order(loss)) == 3 and [v.grad for v in x] == [1.5, 0.125]
    assert "1.5" in str(mg.explain(loss, wrt=x[0])) and mg.replay(loss)
    total = mg.vmap(mg.sin)(x).sum()
    total.backward()
    assert "many results" in svg_texts(mg.draw(total).svg)
    for follow in (mg.replay, lambda y: mg.explain(y, wrt=x[0])):
        with pytest.raises(ValueError, match=r"vmap\(sin\) is one node with many results"):
            follow(total)


@pytest.mark.parametrize("seed", range(4))
def test_compiled_loops_among_values_to_second_order(seed):
    f, rng = random_program(seed, depth=1), np.random.default_rng(seed)
    x, data, indices = rng.normal(size=3), rng.normal(size=SIZE), rng.integers(SIZE, size=SIZE)

    def rows(x):
        return mg.vmap(f, (0, None, None))(np.stack([x, 2 * x]), data, indices)

    def eager(x):
        return np.stack([f(x, data, indices), f(2 * x, data, indices)])

    for transform in (mg.jacobian, mg.hessian, lambda g: mg.jacobian(lambda u: g(x * u))):
        at = 0.9 if transform not in (mg.jacobian, mg.hessian) else x
        close(transform(rows)(at), transform(eager)(at), 1e-9)


def test_the_derivative_of_a_compiled_function_is_compiled(monkeypatch):
    slope = mg.grad(mg.jit(lambda x: np.sum(x**3)))
    close(slope(np.arange(1e5)), 3 * np.arange(1e5) ** 2)
    monkeypatch.setattr(Value, "__init__", None)
    close(slope(np.ones(100_000)), 3)


def test_weights_are_read_in_place_and_stay_values():
    model, X, _ = random_problem(0, [3, 4, 2])
    first, twin = model.layers[0].neurons[0].w[0], copy.deepcopy(model)
    penalty = mg.jit(lambda k: k * sum(w * w for w in model.parameters()[::-1]), detach=True)
    outputs = mg.vmap(model, detach=True)
    for number in (0.5, -2.0, 3.0):
        first.data = twin.layers[0].neurons[0].w[0].data = number
        close(penalty(1.0), sum(w.data**2 for w in twin.parameters()))
        close([model.predict(X), outputs(X)], [twin.predict(X, compile=False)] * 2)
    again = pickle.loads(pickle.dumps(first))
    again.data = 7
    assert (type(again), first.data, repr(first)[:5]) == (Value, 3, "Value")


def test_a_weight_has_one_gradient_however_it_is_used():
    layer, x = nn.Layer(3, 3, "tanh", seed=0), np.array([0.5, -1.0, 2.0])

    def loss(x):
        hidden = layer(layer(x))
        tied = [mg.dot(hidden, [n.w[p] for n in layer.neurons]) for p in range(3)]
        return mg.dot(tied, x) + layer.neurons[1].w[2] ** 2

    results = []
    for f in (mg.jit(loss), loss):
        layer.zero_grad()
        f(x).backward()
        results.append([w.grad for w in layer.parameters()])
    close(*results)
