"""The nine claims of docs/derivation.md, each against autograd, and two published steps."""

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import PUBLISHED, close, random_problem
from micrograd_bp import Value, delta_rule, nn, optim
from micrograd_bp.checking.comparison import autograd_backprop

seeds = pytest.mark.parametrize("seed", range(3))


def agreed(model, X, T, loss=nn.squared_error, **options):
    """Hold all of the delta rule against autograd, and return it for further checks."""
    options = {"activation": model.activation, "output": model.output} | options
    result = delta_rule.backprop(*model.to_weights(), X, T, loss=loss.__name__, **options)
    by_hand = result.deltas, result.weight_grads, result.bias_grads
    for ours, theirs in zip(by_hand, autograd_backprop(model, X, T, loss), strict=True):
        for a, b in zip(ours, theirs, strict=True):
            close(a, b)
    close(result.error, sum(loss(model(x), t).data for x, t in zip(X, T)))
    return result


@seeds
def test_sigmoid_slope(seed):
    z = Value(np.random.default_rng(seed).normal() * 3)
    o = z.sigmoid()
    o.backward()
    close(z.grad, o.data * (1 - o.data))


@seeds
def test_error_slope(seed):
    model, X, T = random_problem(seed, [3, 4])
    outputs = model(X[0])
    nn.squared_error(outputs, T[0]).backward()
    close([o.grad for o in outputs], [o.data for o in outputs] - T[0])


@seeds
def test_one_neuron(seed):
    model, X, T = random_problem(seed, [4, 1], rows=1)
    o = model(X[0]).data
    close(agreed(model, X, T).weight_grads[0][:, 0], (o - T[0]) * o * (1 - o) * X[0])


@seeds
def test_one_layer(seed):
    model, X, T = random_problem(seed, [4, 3], rows=1)
    result = agreed(model, X, T)
    close(result.weight_grads[0], np.outer(X[0], result.deltas[0][0]))


@seeds
@pytest.mark.parametrize("activation", [*delta_rule.ACTIVATIONS, mg.sin])
def test_hidden_layer(seed, activation):
    model, X, T = random_problem(seed, [3, 5, 2], rows=4, activation=activation)
    f = (np.sin, np.cos) if activation is mg.sin else activation
    gradient = agreed(model, X, T, activation=f, output=None)
    error = delta_rule.backprop(*model.to_weights(), X, T, f, sign="error")
    close(error.deltas[0], -gradient.deltas[0])
    close(error.weight_grads[0], gradient.weight_grads[0])


@seeds
def test_any_depth(seed):
    assert len(agreed(*random_problem(seed, [3, 5, 1, 4, 3, 2])).deltas) == 5


@seeds
@pytest.mark.parametrize("batch", [1, 2, 5])
def test_training(seed, batch):
    model, X, T = random_problem(seed, [3, 4, 2], rows=5)
    weights, biases = model.to_weights()
    optimizer = optim.SGD(model.parameters(), 0.5)
    mg.fit(
        model, X, T, optimizer=optimizer, epochs=3, batch_size=batch, reduction="sum", shuffle=False
    )
    for start in [*range(0, 5, batch)] * 3:
        rows = slice(start, start + batch)
        weights, biases = delta_rule.step(weights, biases, X[rows], T[rows], 0.5)
    for ours, theirs in zip(weights + biases, [a for part in model.to_weights() for a in part]):
        close(ours, theirs)


@seeds
def test_softmax_with_squared_error(seed):
    model, X, T = random_problem(seed, [3, 4, 3], output="softmax")
    o = model.predict(X)
    close(agreed(model, X, T).deltas[-1], o * (o - T - (o * (o - T)).sum(axis=1, keepdims=True)))


@seeds
@pytest.mark.parametrize(
    ("output", "loss"), [("sigmoid", nn.binary_cross_entropy), ("softmax", nn.cross_entropy)]
)
def test_cross_entropies(seed, output, loss):
    model, X, T = random_problem(seed, [3, 4, 3], output=output)
    close(agreed(model, X, T, loss).deltas[-1], model.predict(X) - T)


@pytest.mark.parametrize("loss", [nn.binary_cross_entropy, nn.cross_entropy])
def test_softmax_with_targets_of_any_sum(loss):
    model, X, T = random_problem(0, [3, 4, 3], output="softmax")
    assert agreed(model, X, T / 2, loss).error > 0


@pytest.mark.parametrize("name", ["mazur", "han_kamber"])
def test_published_steps(name):
    case = PUBLISHED[name]
    given = case["weights"], case["biases"], case["x"], case["target"]
    result = delta_rule.backprop(*given, sign=case["sign"])
    new_weights, new_biases = delta_rule.step(*given, case["learning_rate"])
    ours = {
        "net": result.nets,
        "out": result.outputs,
        "loss": [result.error],
        "delta": result.deltas,
        "grad_weights": result.weight_grads,
        "new_weights": new_weights,
        "new_biases": new_biases,
    }
    for key, layers in case["published"].items():
        for printed, computed in zip([layers] if key == "loss" else layers, ours[key], strict=True):
            printed = np.array(printed, float).ravel()
            assert (
                abs(printed - np.ravel(computed))[~np.isnan(printed)] <= case["tolerance"]
            ).all()
    agreed(nn.MLP.from_weights(*given[:2]), *np.atleast_2d(*given[2:]))


def test_mazurs_error_after_the_step():
    """He prints 0.291027924, which takes hidden deltas from weights already updated."""
    case = PUBLISHED["mazur"]
    sample = case["biases"], case["x"], case["target"]
    weights, _ = delta_rule.step(case["weights"], *sample, 0.5)
    close(delta_rule.backprop(weights, *sample).error, 0.2910277737, 1e-10)


def test_shapes_are_never_broadcast():
    model, X, T = random_problem(0, [2, 1])
    column = delta_rule.backprop(*model.to_weights(), X, T)
    assert delta_rule.backprop(*model.to_weights(), X, T[:, 0]).error == column.error
    with pytest.raises(ValueError, match=r"T must have shape \(3, 1\)"):
        delta_rule.backprop(*model.to_weights(), X, T.T)
