"""Three learners, each in a style of their own, who make a mistake on request."""

import math
from functools import partial

import numpy as np
import pytest

import micrograd_bp as mg

LR = 0.3


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def row_vectors(slip, weights, biases, X, T):
    outputs = [X]
    for W, b in zip(weights, biases):
        outputs.append(sigmoid(outputs[-1] @ W + b))
    error = outputs[-1] - T
    for n in reversed(range(len(weights))):
        wrong, o, below = slip(n), outputs[n + 1], outputs[n]
        s = sigmoid(o) if wrong == "derivative_of_output" else o
        delta = error if wrong == "missing_derivative" else error * s * (1 - s)
        counted = delta * {"sign": -1, "scale": 2}.get(wrong, 1)
        if wrong == "last_sample_only":
            counted, below = counted[-1:], below[-1:]
        gradient = counted.sum(0) if wrong == "missing_input_factor" else below.T @ counted
        new = weights[n] - LR * gradient
        error = delta @ (new if wrong == "updated_weights" else weights[n]).T
        weights[n] = new.T if wrong == "transposed" else new
        if wrong != "missing_bias":
            biases[n] -= LR * counted.sum(0)
    return weights, biases


def column_vectors(slip, weights, biases, X, T):
    Ws, bs = [W.T for W in weights], [b[:, None] for b in biases]
    dWs, dbs = [0 * W for W in Ws], [0 * b for b in bs]
    for x, t in zip(X, T):
        a, zs = [x[:, None]], []
        for W, b in zip(Ws, bs):
            zs.append(W @ a[-1] + b)
            a.append(sigmoid(zs[-1]))
        da = a[-1] - t[:, None]
        for n in range(len(Ws) - 1, -1, -1):
            z = a[n + 1] if slip(n) == "derivative_of_output" else zs[n]
            dz = da * (1 if slip(n) == "missing_derivative" else sigmoid(z) * sigmoid(-z))
            da = Ws[n].T @ dz
            dz = dz * {"sign": -1, "scale": 1 / len(X)}.get(slip(n), 1)
            keep = slip(n) != "last_sample_only"
            dWs[n] = keep * dWs[n] + (dz if slip(n) == "missing_input_factor" else dz @ a[n].T)
            dbs[n] = keep * dbs[n] + dz * (slip(n) != "missing_bias")
    return [dW if slip(n) == "transposed" else dW.T for n, dW in enumerate(dWs)], dbs


def plain_loops(slip, weights, biases, X, T):
    """One sample, the error-signal form, and lists."""
    weights, biases = [W.tolist() for W in weights], [b.tolist() for b in biases]
    o = [X[0].tolist()]
    for W, b in zip(weights, biases):
        nets = [b[q] + sum(W[p][q] * o[-1][p] for p in range(len(W))) for q in range(len(b))]
        o.append([1 / (1 + math.exp(-net)) for net in nets])
    blame = [d - y for d, y in zip(T[0], o[-1])]
    for n in range(len(weights))[::-1]:
        W = weights[n]
        delta = [e * y * (1 - y) for e, y in zip(blame, o[n + 1])]
        blame = [0.0] * len(W)
        for q, d in enumerate(delta):
            biases[n][q] += LR * d
            for p in range(len(W)):
                old = W[p][q]
                W[p][q] += LR * d * o[n][p]
                blame[p] += d * (W[p][q] if slip(n) == "updated_weights" else old)
    return weights, biases


OPTIONS = {row_vectors: {"lr": LR}, column_vectors: {}, plain_loops: {"lr": LR, "batch": 1}}
SCOPES = {"all": (0, 1, 2), "output": (2,), "hidden": (0, 1)}
MISTAKES = "sign scale missing_input_factor missing_derivative derivative_of_output missing_bias"
CASES = [(row_vectors, "updated_weights"), (plain_loops, "updated_weights")] + [
    (style, mistake)
    for style in (row_vectors, column_vectors)
    for mistake in [*MISTAKES.split(), "transposed", "last_sample_only"]
]


def check(style, mistake=None, layers=(0, 1, 2), **options):
    learner = partial(style, lambda n: mistake if n in layers else None)
    return mg.check_backprop(learner, **OPTIONS[style] | options)


@pytest.mark.parametrize("style", OPTIONS)
@pytest.mark.parametrize("sizes", [(3, 5, 4, 2), (1, 1), (2, 2, 2), (4, 1, 6, 2, 3, 1)])
def test_right_code_passes(style, sizes):
    report = check(style, sizes=sizes)
    assert report and (report.mistake, report.layer) == (None, None)


@pytest.mark.parametrize("layers", SCOPES.values(), ids=SCOPES)
@pytest.mark.parametrize(("style", "mistake"), CASES)
def test_each_mistake_is_named(style, mistake, layers):
    report = check(style, mistake, layers)
    assert not report
    assert (report.mistake, report.layer) == (mistake, max(layers) - (mistake == "updated_weights"))
    assert f"weights[{report.layer}]" in str(report) and "autograd" in str(report)


def test_a_scale_comes_with_its_factor():
    assert check(row_vectors, "scale").factor == pytest.approx(2)
    assert "mean" in str(check(column_vectors, "scale"))
    assert check(column_vectors, "scale", reduction="mean")


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy", "binary_cross_entropy"])
@pytest.mark.parametrize(
    "spoil", [lambda g: g.astype(np.float32), lambda g: g + 0.01, lambda g: g * np.nan]
)
def test_rounding_passes_and_nonsense_is_unknown(activation, loss, spoil):
    output = {"cross_entropy": "softmax", "binary_cross_entropy": "sigmoid"}.get(loss)

    def learner(*arrays):
        result = mg.delta_rule.backprop(*arrays, activation, output, loss)
        return [spoil(g) for g in result.weight_grads], result.bias_grads

    is_right = spoil(np.ones(1))[0] == 1
    report = mg.check_backprop(learner, activation=activation, loss=loss)
    assert report.mistake == (None if is_right else "unknown")


def test_a_crash_says_what_the_function_was_given():
    def two_layers_only(weights, biases, X, T):
        _hidden, _output = weights

    with pytest.raises(ValueError, match="sizes="):
        mg.check_backprop(two_layers_only)


@pytest.mark.parametrize(
    ("arrange", "advice"),
    [
        (lambda w, b: (b, w), "biases come first"),
        (lambda w, b: (w[::-1], b[::-1]), "reverse order"),
        (lambda w, b: (w, [each / 7 for each in b]), "Only the biases"),
    ],
)
def test_advice_on_how_the_result_is_arranged(arrange, advice):
    report = mg.check_backprop(lambda *given: arrange(*column_vectors(lambda n: None, *given)))
    assert not report and advice in str(report)
