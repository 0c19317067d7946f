from dataclasses import replace

import pytest

import micrograd_bp as mg
from helpers import random_problem
from micrograd_bp import delta_rule, nn
from micrograd_bp.engine import ops


def test_agreement_changes_nothing():
    model, X, T = random_problem(0, [3, 4, 2])
    model.parameters()[0].grad = 7
    before = [(w.data, w.grad) for w in model.parameters()]
    report = mg.compare(model, X, T)
    assert report and report.ok and report.max_error < 1e-14
    assert str(report).count("ok") == 6
    assert [(w.data, w.grad) for w in model.parameters()] == before


def test_saturated_units_still_agree():
    model, X, T = random_problem(0, [3, 4, 2])
    assert mg.compare(model, X * 30, T)
    assert mg.compare(model, X * 1000, T, nn.binary_cross_entropy)


def test_a_wrong_derivative_in_the_engine_is_caught(monkeypatch):
    wrong = replace(ops.tanh, partials=lambda x: (1 - ops.tanh(x),))
    monkeypatch.setitem(nn.network.ACTIVATIONS, "tanh", wrong)
    report = mg.compare(*random_problem(0, [3, 4, 2], activation="tanh", output="sigmoid"))
    assert not report and report.max_error > 1e-3
    assert "in layer 1" in str(report).splitlines()[-1]


def test_a_slightly_wrong_derivative_in_the_delta_rule_is_caught(monkeypatch):
    wrong = delta_rule.sigmoid, lambda net, o: o * (1 - o) * 1.000001
    monkeypatch.setitem(delta_rule.ACTIVATIONS, "sigmoid", wrong)
    assert not mg.compare(*random_problem(0, [3, 4, 2]))


def test_a_subclass_with_its_own_forward_is_refused():
    class Doubled(nn.MLP):
        def forward(self, x):
            return 2 * super().forward(x)

    with pytest.raises(TypeError, match="Doubled has its own forward"):
        mg.compare(Doubled(1, [1]), [[1]], [1])
