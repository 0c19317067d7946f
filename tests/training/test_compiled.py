"""Compiled training against the eager engine."""

import copy
import math
import numbers
import operator
import os
import random
import signal
import threading
from contextlib import nullcontext

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import XOR, close, flat_weights, random_problem
from micrograd_bp import Value, nn, optim
from micrograd_bp.compiler.codegen import phases
from micrograd_bp.compiler.runtime import kernels, native

OPTIMIZERS = [
    lambda params: optim.SGD(params, 0.1),
    lambda params: optim.SGD(params, 0.05, momentum=0.8),
    lambda params: optim.Adam(params, 0.01),
]


@pytest.fixture
def agree(capsys):
    def check(model, X, T, make=OPTIMIZERS[1], chosen=slice(None), falls_back=False, **options):
        results = []
        for compile in (True, False):
            each = copy.deepcopy(model)
            optimizer = make(each.parameters()[chosen])
            history = mg.fit(
                each, X, T, optimizer=optimizer, seed=0, compile=compile, **{"epochs": 2} | options
            )
            results.append([flat_weights(each), history.loss, history.validation_loss])
        for compiled, eager in zip(*results):
            close(compiled, eager, 1e-10)
        assert not np.allclose(results[0][0], flat_weights(model))
        said = capsys.readouterr().err
        assert len(said.splitlines()) == falls_back
        if not falls_back:
            close(model.predict(X), model.predict(X, compile=False))
        return said

    return check


@pytest.mark.parametrize("seed", range(12))
def test_random_networks(seed, width, agree):
    rng = random.Random(seed * 10 + width)
    output, loss = [
        (None, "squared_error"),
        ("softmax", "squared_error"),
        ("softmax", "cross_entropy"),
        ("sigmoid", "binary_cross_entropy"),
    ][seed % 4]
    sizes = [rng.choice([1, 2, 3, 8, 9, 17, 35]) for _ in range(rng.randint(1, 3))]
    sizes.append(rng.choice([2, 3, 11] if output else [1, 4]))
    activation = rng.choice(["sigmoid", "tanh", "relu", mg.softplus])
    model, X, T = random_problem(seed, sizes, rows=13, activation=activation, output=output)
    for weight in model.parameters():
        weight.data /= 4
    options = {"batch_size": rng.choice([1, 4, 10, None]), "reduction": rng.choice(["mean", "sum"])}
    agree(model, X, T, OPTIMIZERS[seed % 3], loss=loss, validation=(X[:7], T[:7]), **options)


@pytest.mark.parametrize("batch_size", [50, 140, None])
@pytest.mark.parametrize("cores", [1, 3])
def test_large_batches_and_threads(batch_size, cores, agree, monkeypatch):
    monkeypatch.setattr(native, "core_count", lambda: cores)
    monkeypatch.setattr(phases, "NANOSECONDS_A_THREAD", 1)
    monkeypatch.setattr(phases, "NANOSECONDS_TO_WAKE", 1)
    monkeypatch.setattr(kernels.Crew, "threads", lambda crew, *_: nullcontext(crew.most))
    agree(*random_problem(0, [19, 5, 2], rows=301), batch_size=batch_size, epochs=1)


def test_threads_that_split_the_units_give_the_same_bits_as_one(agree, monkeypatch):
    monkeypatch.setattr(native, "core_count", lambda: 2)
    monkeypatch.setattr(phases, "NANOSECONDS_A_THREAD", 1)
    monkeypatch.setattr(phases, "NANOSECONDS_TO_WAKE", 1)
    runs = []
    for threads in (1, 2):
        monkeypatch.setattr(kernels.Crew, "threads", lambda *_, n=threads: nullcontext(n))
        model, X, T = random_problem(0, [50, 45, 13, 2], rows=205, activation="tanh")
        agree(model, X[:23], T[:23], batch_size=9, epochs=1)
        mg.fit(model, X, T, epochs=300, batch_size=9, seed=0)
        runs.append(flat_weights(model).tolist())
    assert runs[0] == runs[1]


class Skip(nn.Module):
    def __init__(self):
        self.inner, self.outer = nn.Layer(3, 3, "tanh", seed=0), nn.Layer(6, 2, seed=1)
        self.gain, self.unused = Value(0.5), Value(1.0)

    def forward(self, x):
        hidden = [self.gain * h + v for h, v in zip(self.inner(x), x)]
        return self.outer(hidden + x)


class Shared(Skip):
    def forward(self, x):
        hidden = self.inner(self.inner(x))
        tied = [mg.dot(hidden, [n.w[p] for n in self.inner.neurons], 0.1) for p in range(3)]
        return self.outer(tied + hidden)


class ByHand(nn.Module):
    def __init__(self):
        self.W = np.array([[Value(w) for w in row] for row in np.arange(6).reshape(2, 3) / 9])

    def __call__(self, x):
        return mg.sigmoid(self.W @ np.array(x))


class Slope(Skip):
    def forward(self, x):
        return [
            mg.grad(lambda u: self.inner([u, *x[1:]])[0])(x[0]),
            self.inner(x)[1].detach() * self.gain,
        ]


@pytest.mark.parametrize("kind", [Skip, Shared, ByHand, Slope])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_custom_modules(kind, batch_size, agree):
    agree(kind(), *random_problem(0, [3, 2], rows=9)[1:], OPTIMIZERS[2], batch_size=batch_size)


def test_frozen_weights_and_no_biases(agree):
    model, X, T = random_problem(0, [3, 4, 2])
    agree(model, X, T, chosen=slice(5, None, 2))
    agree(nn.MLP.from_weights(model.to_weights()[0]), X, T)


def test_a_penalty_on_the_weights(capsys):
    def penalised(compile):
        model, X, T = random_problem(0, [3, 9, 2], rows=7)
        weights = model.parameters()

        def loss(outputs, targets):
            return nn.squared_error(outputs, targets) + 0.01 * sum(w * w for w in weights)

        mg.fit(model, X, T, loss, epochs=3, batch_size=3, seed=0, compile=compile)
        return flat_weights(model)

    close(penalised(True), penalised(False))
    assert not capsys.readouterr().err


class Branching(Skip):
    def forward(self, x):
        return super().forward(x if x[0] > 0 else [-v for v in x])


class Dropout(Skip):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        return super().forward([v * (self.rng.random() < 2) for v in x])


class Remembering(Skip):
    def forward(self, x):
        outputs = super().forward([x[0] + getattr(self, "memory", 0), *x[1:]])
        self.memory = x[1]
        return outputs


class Clipped(optim.SGD):
    def step(self):
        for param in self.params:
            param.data -= 0.1 * np.sign(param.grad)


def test_what_cannot_be_traced_trains_eagerly_and_says_why(agree):
    _, X, T = random_problem(0, [3, 2])
    agree(Branching(), X, T)
    assert "random" in agree(Dropout(), X, T, falls_back=True)
    assert agree(Remembering(), X, T, falls_back=True)
    assert "own step" in agree(Skip(), X, T, lambda params: Clipped(params, 1), falls_back=True)


def test_state_carries_over_and_changes_take_effect():
    def story(engines):
        model, X, T = random_problem(0, [3, 4, 2], rows=6)
        optimizer, scale = optim.Adam(model.parameters(), 0.1), 1.0

        def loss(outputs, targets):
            return scale * nn.squared_error(outputs, targets)

        for stage, compile in enumerate(engines):
            mg.fit(model, X, T, loss, optimizer, 2, batch_size=4, seed=stage, compile=compile)
            optimizer.lr /= 2
            model.parameters()[0].data = stage
            scale, model.activation = 1 + stage // 2, ["tanh", "relu"][stage % 2]
        return [*flat_weights(model), *optimizer.state.ravel(), optimizer.steps]

    close(story([True, True, False, True, True]), story([False] * 5))


def test_a_second_call_does_not_compile(monkeypatch):
    model = nn.MLP(2, [5, 1], seed=0)
    optimizer = optim.SGD(model.parameters(), 1.0)
    mg.fit(model, *XOR, optimizer=optimizer)
    before = model.predict(XOR[0])
    monkeypatch.setattr(native, "machine_code", None)
    optimizer.lr = 0.3
    mg.fit(model, *XOR, optimizer=optimizer)
    assert model.predict(XOR[0][:1]) != before[0]


def test_the_code_does_not_grow_with_the_weights(monkeypatch):
    lengths, generate = [], kernels.generate
    monkeypatch.setattr(
        kernels, "generate", lambda p: lengths.append(len([*p.walk()])) or generate(p)
    )
    for n in (64, 256):
        mg.fit(nn.MLP(n, [64, 2], seed=0), np.ones((4, n)), [0, 1, 0, 1], epochs=1)
    assert lengths[1] == lengths[0]


def test_a_nan_that_is_not_taken_costs_no_eager_step(monkeypatch):
    model = Small(lambda m, x: mg.where(x[0] > 0, m.unit([mg.log(x[0])]), 0))
    monkeypatch.setattr("micrograd_bp.training.compiled.EagerTrainer", None)
    history = mg.fit(model, *random_problem(0, [2, 1], rows=40)[1:], epochs=20, batch_size=8)
    assert history.loss[-1] < history.loss[0]


class Recurrent(nn.Module):
    def __init__(self):
        self.cell, self.head = nn.Layer(5, 4, "tanh", seed=0), nn.Layer(4, 2, seed=1)

    def forward(self, x):
        def step(hidden, v):
            return mg.cond(v > -1, lambda: self.cell([*hidden, v]), lambda: hidden), None

        return self.head(mg.scan(step, [0.0] * 4, x)[0])


@pytest.mark.parametrize("batch_size", [1, 4, None])
def test_a_model_with_a_loop_and_a_branch(batch_size, agree):
    agree(Recurrent(), *random_problem(0, [6, 2], rows=131)[1:], batch_size=batch_size, epochs=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_names_the_epoch_and_keeps_the_last_finite_weights():
    results = []
    for compile in (True, False):
        model, X, T = random_problem(0, [2, 1], rows=5, output="linear")
        optimizer = optim.SGD(model.parameters(), 50)
        with pytest.raises(FloatingPointError, match=r"epoch \d+.*lower learning rate") as caught:
            mg.fit(model, X, T, optimizer=optimizer, batch_size=2, seed=0, compile=compile)
        results.append((str(caught.value), optimizer.steps, flat_weights(model)))
    assert results[0][:2] == results[1][:2] and np.isfinite(results[0][2]).all()
    close(results[0][2], results[1][2], 1e-9)


def test_outputs_that_are_not_probabilities_are_refused():
    model = nn.MLP.from_weights([[[2.0], [2.0]]], output="linear")
    with pytest.raises(ValueError, match=r"output in \[0, 1\]"):
        mg.fit(model, *XOR, nn.binary_cross_entropy)


@pytest.mark.parametrize("batch_size", [1, None])
def test_ctrl_c_leaves_a_whole_model(batch_size):
    model, X, T = random_problem(0, [30, 40, 2], rows=2000)
    twin = copy.deepcopy(model)
    optimizer = optim.SGD(model.parameters(), 0.01)
    options = {"batch_size": batch_size, "shuffle": False}
    mg.fit(model, X, T, optimizer=optimizer, epochs=1, **options)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        mg.fit(model, X, T, optimizer=optimizer, epochs=10**9, **options)
    epochs, rest = divmod(optimizer.steps, len(X) // (batch_size or len(X)))
    for rows, count in ((len(X), epochs), (rest, 1)):
        if rows:
            mg.fit(
                twin,
                X[:rows],
                T[:rows],
                optimizer=optim.SGD(twin.parameters(), 0.01),
                epochs=count,
                **options,
            )
    assert flat_weights(model).tolist() == flat_weights(twin).tolist()


def test_predict_on_any_number_of_rows(width):
    model, X, _ = random_problem(0, [3, 9, 2], rows=20_001)
    expected = mg.delta_rule.backprop(*model.to_weights(), X, np.zeros((len(X), 2))).outputs[-1]
    for rows in (0, 1, 61, len(X)):
        close(model.predict(X[:rows]), expected[:rows])
    X[20_000, 2] = np.inf
    with pytest.raises(ValueError, match="inf at row 20000, column 2"):
        model.predict(X)


class Small(nn.Module):
    """One linear unit, one sigmoid unit and a gain, put together by a function."""

    def __init__(self, function):
        self.linear, self.unit = nn.Neuron(2, "linear", 0), nn.Neuron(1, seed=1)
        self.gain, self.function, self.calls, self.memory = Value(2.0), function, 0, [0.0]

    def forward(self, x):
        return self.function(self, x)


def counting(model, x):
    model.calls += 1
    return model.linear(x) * (1 if model.calls % 7 else 0.1)


def remembering(model, x):
    output = model.linear([x[0], model.memory[0]])
    model.memory[0] = x[1]
    return output


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 4, "reduction": "sum"}])
@pytest.mark.parametrize("loss", [nn.squared_error, lambda o, t: o[0], mg.dot])
@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: m.linear(x) + x[0] * x[1],  # a product one column wide
        lambda m, x: m.gain * m.linear(x),  # a δ that is a weight
        lambda m, x: m.unit([m.gain.detach()]) * m.gain,  # an input that is a weight
        lambda m, x: mg.where(x[0] > 0, m.unit([mg.log(x[0])]), 0),  # a NaN that is not taken
    ],
)
def test_corners_of_the_matrix_products(function, loss, options, agree):
    agree(Small(function), *random_problem(0, [2, 1], rows=9)[1:], loss=loss, **options)


@pytest.mark.parametrize("sizes", [[2, 1, 1], [1, 1, 1, 1], [3, 1, 2]])
def test_layers_of_one_unit(sizes, width, agree):
    agree(*random_problem(0, sizes, rows=9), batch_size=4)


def test_state_in_a_module_is_neither_baked_in_nor_spoilt(agree):
    _, X, T = random_problem(0, [2, 1], rows=9)
    agree(Small(remembering), X, T, falls_back=True)
    assert "changes `model.calls`" in agree(Small(counting), X, T, falls_back=True)


@pytest.mark.parametrize(
    ("direction", "falls_back"),
    [
        (lambda self, g: np.sign(g), False),
        (lambda self, g: np.where(~(g > 0.1), np.clip(g, -0.1, 1), mg.tanh(g)), False),
        (lambda self, g: operator.imul(g.copy(), np.ones_like(g)) + g, False),
        (lambda self, g: g / np.size(g), True),
        (lambda self, g: g * np.arange(len(self.params)), True),
        (lambda self, g: g / np.linalg.norm(g), True),
        (lambda self, g: g / (1 + self.steps), True),
        (lambda self, g: setattr(self, "v", 0.5 * getattr(self, "v", 0) + g) or self.v, True),
    ],
)
def test_rules_of_the_users_own(direction, falls_back, agree):
    class Rule(optim.Optimizer):
        def update(self, weight, gradient, state, lr, step):
            return [weight - lr * direction(self, gradient)]

    agree(*random_problem(0, [2, 3, 2]), lambda params: Rule(params, 0.1), falls_back=falls_back)


def test_validation_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match=r"1 and 1 columns.*2 and 1"):
        mg.fit(Small(lambda m, x: m.gain * sum(x)), *XOR, validation=([[1]], [1]))


class Annealed(optim.SGD):
    lr = property(lambda self: 0.5 / (1 + self.steps), lambda self, lr: None)


class Stepped(optim.SGD):
    def update(self, weight, gradient, state, lr, step):
        return super().update(weight, gradient, state, lr / (1 + self.steps // 2000), step)


class Counting:
    calls = 0

    def __call__(self, outputs, targets):
        self.calls += 1
        return nn.squared_error(outputs, targets) * (1 + self.calls % 5)


@pytest.mark.parametrize(
    ("kind", "make_loss", "cause"),
    [
        (optim.SGD, lambda o: lambda *pair: nn.squared_error(*pair) / (1 + o.steps), "`steps`"),
        (optim.SGD, lambda _: Counting(), "changes `loss.calls`"),
        (optim.SGD, lambda _: lambda o, t: {1: 10.0}.get(t[0], 1.0) * o[0], "set or a dict"),
        (optim.SGD, lambda _: lambda o, t: o[0] * t[0].is_integer(), "is_integer"),
        (optim.SGD, lambda _: lambda o, t: o[0] * (np.random.default_rng().random() < 2), "random"),
        (Annealed, lambda _: nn.squared_error, "`steps`"),
        (Stepped, lambda _: nn.squared_error, "`steps`"),
    ],
)
def test_what_changes_during_training_is_not_frozen(kind, make_loss, cause, capsys):
    results = []
    for compile in (True, False):
        model = nn.MLP(2, [2, 1], seed=0)
        optimizer = kind(model.parameters(), 0.5)
        mg.fit(model, *XOR, make_loss(optimizer), optimizer, epochs=3, compile=compile)
        results.append(flat_weights(model).tolist())
    said = capsys.readouterr().err
    assert results[0] == results[1] and cause in said and "test_compiled.py, line" in said


def test_a_fault_of_ours_is_no_reason_to_fall_back(monkeypatch):
    monkeypatch.setattr(native, "machine_code", lambda *_: {}["fault"])
    model = nn.MLP(2, [37, 1])
    before = flat_weights(model).tolist()
    for call in (lambda: mg.fit(model, *XOR), lambda: model.predict(XOR[0])):
        with pytest.raises(KeyError):
            call()
    assert flat_weights(model).tolist() == before


@pytest.mark.parametrize("kind", [float, numbers.Real])
def test_inputs_and_targets_are_floats_to_a_type_test(kind, agree):
    def loss(outputs, targets):
        return nn.squared_error(outputs, targets) * (1 + isinstance(targets[0], kind))

    agree(*random_problem(0, [2, 3, 2]), loss=loss)


class Reader(nn.Module):
    """Rows are tokens, padded with −1."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.table = [[nn.parameter(x) for x in row] for row in rng.normal(size=(5, 3))]
        self.gains = [nn.parameter(x) for x in rng.normal(size=5)]
        self.cell = nn.Layer(6, 3, activation=lambda z: z if z > 0 else math.exp(z) - 1, seed=0)

    def forward(self, tokens):
        state, total = [0.0] * 3, np.zeros(2)
        for token in tokens:
            if token < 0:
                break
            state = self.cell(self.table[int(token)] + state)
            total[int(token) % 2] += math.tanh(state[0] * self.gains[int(token)])
        return max(total[0], total[1] - 0.1)


@pytest.mark.parametrize("steps", [4, 120])
def test_a_model_and_a_loss_in_plain_python(steps, agree):
    def huber(outputs, targets):
        gap = abs(outputs[0] - targets[0])
        return 0.5 * gap**2 if gap < 1 else gap - 0.5

    rng = np.random.default_rng(0)
    X = np.where(
        np.arange(steps) < rng.integers(1, 9, (6, 1)), rng.integers(5, size=(6, steps)), -1
    )
    agree(Reader(), X, rng.normal(size=6), loss=huber, batch_size=2)


class Rows(nn.Module):
    def __init__(self, units, style):
        numbers = np.random.default_rng(0).normal(size=(units, 9)) / 3
        self.rows, self.style = [list(map(nn.parameter, row)) for row in numbers], style

    def forward(self, x):
        total = mg.dot(self.rows[0], [2 * each for each in x]) if self.style == "tied" else 0
        for j in range(len(self.rows)):
            net = mg.dot(self.rows[j], x)
            total += 0.1 * (net if net > 0 else math.exp(net) - 1)
        return total


def test_a_row_that_is_in_two_matrices(agree):
    _, X, T = random_problem(0, [9, 1], rows=32)
    agree(Rows(20, "tied"), X, T, batch_size=16)


def test_rows_by_index_stay_one_product_though_branches_come_between(agree):
    _, X, T = random_problem(0, [9, 1], rows=4)
    agree(model := Rows(120, "plain"), X, T)
    assert str(mg.jit(model, detach=True).stages(X[0]).trace).count("product") == 1
