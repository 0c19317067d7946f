"""`fit` on data as people hold it."""

import collections
import copy
import dataclasses
import pickle
import sys
import types

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.model_selection import train_test_split

import micrograd_bp as mg
from helpers import XOR, close, flat_weights, random_problem
from micrograd_bp import nn, optim

both_engines = pytest.mark.parametrize("compile", [False, True])
WINE, DIABETES = load_wine(return_X_y=True), load_diabetes(return_X_y=True, scaled=False)


def accuracy(model, X, labels):
    return (model.predict(X).argmax(axis=1) == labels).mean()


def reloaded(model, tmp_path):
    nn.save(model, tmp_path / "net")
    return nn.load(tmp_path / "net")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("load", "sizes"), [(load_wine, [16, 3]), (load_digits, [32, 10])])
def test_real_data_with_no_options(load, sizes, seed):
    X, T = load(return_X_y=True)
    X, X_test, T, T_test = train_test_split(X, T, stratify=T, random_state=seed)
    model = nn.MLP(X.shape[1], sizes, seed=seed)
    mg.fit(model, X, T)
    assert accuracy(model, X_test, T_test) >= 0.93 and mg.compare(model, X[:40], T[:40])


@both_engines
@pytest.mark.parametrize("sizes", [[2], [3, 2]])
def test_raw_data_takes_adams_steps_on_standardised_data(sizes, compile):
    rng = np.random.default_rng(0)
    X, T = rng.normal(size=(20, 3)), rng.normal(size=(20, 2))
    X, T = (X - X.mean(axis=0)) / X.std(axis=0), T - T.mean(axis=0)
    T /= np.sqrt(T.var(axis=0).mean())
    raw = X * [1e6, 1e-5, 3] + [1e7, 0, -50], T * 400 + [1000, -3]
    ours, theirs = (nn.MLP(3, sizes, "tanh", "linear", seed=0) for _ in range(2))
    options = {"epochs": 4, "batch_size": 8, "seed": 0, "compile": compile}
    history = mg.fit(ours, *raw, validation=raw, **options)
    adam = optim.Adam(theirs.parameters(), 0.05, eps=0.002)
    expected = mg.fit(theirs, X, T, optimizer=adam, validation=(X, T), **options)
    close(ours.predict(raw[0]), theirs.predict(X) * 400 + [1000, -3], 1e-9)
    close(history.loss, np.multiply(expected.loss, 400**2), 1e-9)
    close(history.validation_loss, np.multiply(expected.validation_loss, 400**2), 1e-9)


def raw_loss(model, X, T):
    return 0.5 * np.mean((model.predict(X)[:, 0] - T) ** 2)


def test_only_weights_as_drawn_are_placed(tmp_path):
    X, T = DIABETES
    models = [nn.MLP(10, [4, 1], output="linear", seed=0) for _ in range(4)]
    models[0] = nn.MLP.from_weights(*models[0].to_weights(), output="linear")
    models[1] = reloaded(models[1], tmp_path)
    models[2].parameters()[3].data = 0.25
    mg.fit(models[3], X, T, tol=1500)
    for model in models:
        before = raw_loss(model, X, T)
        close(mg.fit(model, X, T, epochs=1).loss, [before], 1e-9)
    fresh = nn.MLP(10, [4, 1], output="linear", seed=0)
    weights = flat_weights(fresh).tolist()
    mg.fit(fresh, X, T, epochs=0)
    assert flat_weights(fresh).tolist() == weights
    assert mg.fit(copy.deepcopy(fresh), X, T, epochs=1).loss[0] < T.var()


@pytest.mark.parametrize("way", ["kept", "loaded", "given"])
def test_a_narrow_chunk_does_not_undo_the_training(way, tmp_path):
    X, T = WINE
    model = nn.MLP(13, [16, 3], seed=0)
    mg.fit(model, X, T, epochs=30)
    model = reloaded(model, tmp_path) if way == "loaded" else model
    model = nn.MLP.from_weights(*model.to_weights()) if way == "given" else model
    chunk = X[::12].copy()
    chunk[:, 12] = 750 + np.linspace(0, 0.01, len(chunk))
    mg.fit(model, chunk, T[::12], epochs=3)
    assert accuracy(model, X, T) > 0.9


def test_constant_columns_and_no_biases():
    X, T = WINE
    jitter = 0.3 + np.arange(len(X)) % 2 * 5.6e-17
    single = np.float32(0.1) + np.arange(len(X), dtype=np.float32) % 2 * np.float32(7e-9)
    residue = (X[:, 0] + X[:, 1]) - X[:, 0] - X[:, 1]
    X = np.column_stack([X, jitter, 0 * jitter, 1e18 + jitter, single, residue])
    model = nn.MLP(18, [8, 3], seed=0)
    mg.fit(model, X, T, epochs=100)
    assert accuracy(model, X, T) > 0.98 and abs(model.to_weights()[0][0][13:]).max() < 1e-6
    model = nn.MLP.from_weights([np.zeros((2, 1))], output="linear")
    X = np.random.default_rng(0).normal([100, 5], [1, 2], (50, 2))
    mg.fit(model, X, X @ [0.02, -1], epochs=3000)
    close(model.to_weights()[0][0].ravel(), [0.02, -1], 1e-2)


@both_engines
def test_a_penalty_sees_the_raw_weights(compile):
    (X, T), model = WINE, nn.MLP(13, [4, 3], seed=0)

    def loss(outputs, targets):
        return nn.squared_error(outputs, targets) + 1e-5 * sum(w * w for w in model.parameters())

    mg.fit(model, X, T, loss, epochs=300)
    errors = 0.5 * ((model.predict(X) - np.eye(3)[T]) ** 2).sum(axis=1)
    expected = errors.mean() + 1e-5 * (flat_weights(model) ** 2).sum()
    assert accuracy(model, X, T) > 0.97
    close(mg.fit(model, X, T, loss, epochs=1, compile=compile).loss, [expected])


@pytest.mark.parametrize(
    ("model", "T", "loss"),
    [
        (nn.MLP(2, [3, 1]), [151, 75, 141, 206], "squared_error"),
        (nn.MLP(2, [3, 1]), [1, 2, 2, 1], "squared_error"),
        (nn.MLP(2, [3, 1]), [-1, 1, 1, -1], "binary_cross_entropy"),
        (nn.MLP(2, [3, 1], "tanh"), [0, 2, 2, 0], "squared_error"),
        (nn.MLP(2, [1], output="relu"), [0, -2, 2, 0], "squared_error"),
        (nn.MLP(2, [2], output="softmax"), XOR[0], "cross_entropy"),
        (nn.Neuron(2), [-1, 1, 1, -1], "squared_error"),
    ],
)
def test_unreachable_targets_are_refused(model, T, loss):
    before = flat_weights(model).tolist()
    for optimizer in (None, optim.SGD(model.parameters(), 0.1)):
        with pytest.raises(ValueError, match="output="):
            mg.fit(model, XOR[0], T, loss, optimizer)
    assert flat_weights(model).tolist() == before


def test_columns_go_by_name(tmp_path):
    X, labels = load_wine(return_X_y=True, as_frame=True)
    T, model = pd.get_dummies(labels, prefix="类"), nn.MLP(13, [4, 3], seed=0)
    X_other, T_other = X[X.columns[::-1]].assign(note="text"), T[T.columns[::-1]]
    history = mg.fit(model, X, T, epochs=5, validation=(X_other, T_other))
    expected = model.predict(X.to_numpy())
    close(history.validation_loss[-1], 0.5 * ((expected - T.to_numpy()) ** 2).sum(axis=1).mean())
    for each in (model, reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        close(each.predict(X_other), expected)
        row = X.iloc[0][::-1]
        close([each.predict(row)[0], [o.data for o in each(row)]], expected[[0, 0]])
        close(mg.vmap(each, detach=True)(X[X.columns[::-1]]), expected)
        with pytest.raises(ValueError, match="lacks the model's column 'ash'"):
            each.predict(X.rename(columns={"ash": "dust"}))
        close(mg.fit(each, X_other, T_other, epochs=1).loss, history.validation_loss[-1:])


def test_rows_in_different_orders_are_refused():
    X, T, model = pd.DataFrame(XOR[0]), pd.Series(XOR[1]), nn.MLP(2, [2, 1])
    for call in (mg.fit, mg.compare, lambda m, *data: mg.fit(m, X, T, validation=data)):
        with pytest.raises(ValueError, match="different orders"):
            call(model, X, T[::-1])
    assert mg.fit(model, X.set_index(X.index + 7), T, epochs=1).loss


@dataclasses.dataclass(slots=True)
class Box:
    w: mg.Value


class Line(nn.Module):
    def __init__(self, holder, read):
        self.holder, self.read, self.b = holder, read, nn.parameter(0.0)

    def forward(self, x):
        return self.read(self, x) * x[0] + self.b


@both_engines
def test_parameters_are_trained_wherever_they_are_kept_or_refused(compile):
    shared = type("Shared", (Line,), {"w": nn.parameter(1.0)})
    for model in (
        Line(Box(nn.parameter(1.0)), lambda m, x: m.holder.w),
        Line(types.SimpleNamespace(w=nn.parameter(1.0)), lambda m, x: m.holder.w),
        shared(None, lambda m, x: m.w),
        Line({}, lambda m, x: m.holder.setdefault("w", mg.Value(1.0))),
    ):
        mg.fit(model, [[0], [1]], [0, 3], epochs=200, compile=compile)
        close(model.read(model, None).data, 3, 1e-2)
    stray = nn.parameter(1.0)
    for model, message in [
        (Line(nn.parameter(1.0) * 0.01, lambda m, x: m.holder), "`model.holder` was computed"),
        (Line(None, lambda m, x: stray), "parameter `stray`"),
        (Line(None, lambda m, x, layer=nn.Layer(1, 1): layer([1])), "parameter `.*neurons"),  # noqa: B008
        (
            Line(collections.defaultdict(lambda: nn.parameter(0)), lambda m, x: m.holder[x[0]]),
            "holder",
        ),
        (nn.MLP(1, [2, 1], lambda v: stray * v, "linear"), "parameter `stray`"),
    ]:
        with pytest.raises(TypeError, match=message):
            mg.fit(model, [[0], [1]], [0, 3], compile=compile)
        assert model.parameters()[-1].data == 0


@both_engines
def test_a_loss_that_blows_up_has_diverged(compile):
    model, X, T = random_problem(0, [2, 1], rows=5, output="linear")
    with pytest.raises(FloatingPointError, match=r"diverged in epoch \d+: the loss went") as caught:
        mg.fit(model, X, T, optimizer=optim.SGD(model.parameters(), 5), epochs=30, compile=compile)
    assert len(caught.value.history.loss) == 30 and caught.value.history.loss[-1] > 1e20
    assert mg.fit(model, X, T, optimizer=optim.SGD(model.parameters(), 1e-3), epochs=2).loss


def test_what_holds_the_model_is_no_part_of_it():
    class Stack(nn.Module, list):
        pass

    model = Stack([nn.Neuron(2)])
    model.experiment = types.SimpleNamespace(student=model, teacher=nn.Neuron(2))
    model._columns = model._memory = "the user's own"
    assert model.parameters() == model[0].parameters()


@pytest.mark.parametrize("way", ["kept", "loaded", "given"])
@pytest.mark.parametrize("factor", [1e-5, 1e3])
def test_a_second_fit_goes_on_without_a_jolt(way, factor, tmp_path):
    X, T, model = DIABETES[0], DIABETES[1] * factor, nn.MLP(10, [32, 1], "relu", seed=0)
    last = mg.fit(model, X, T).loss[-1]
    assert mg.compare(model, X[:40], T[:40])
    model = reloaded(model, tmp_path) if way == "loaded" else model
    model = nn.MLP.from_weights(*model.to_weights(), "relu") if way == "given" else model
    losses = mg.fit(model, X, T, epochs=200).loss
    assert max(losses[:5]) < 1.5 * last and max(losses) < 5 * last < T.var() / 2


def test_one_epoch_at_a_time_learns_too():
    model = nn.MLP(13, [8, 3], seed=0)
    for neuron in model.layers[1].neurons:
        neuron.b = None
    for _ in range(40):
        mg.fit(model, *WINE, epochs=1)
    assert accuracy(model, *WINE) > 0.97


def test_a_penalty_takes_the_same_steps_on_both_engines():
    results = []
    for compile in (True, False):
        model = nn.MLP(13, [3, 3], seed=0)

        def loss(outputs, targets, model=model):
            bias, params = model.layers[0].neurons[0].b, model.parameters()
            penalty = mg.dot(params, params) + bias.data * bias + bias.tanh() + model(WINE[0][0])[0]
            return nn.squared_error(outputs, targets) + 1e-3 * penalty

        history = mg.fit(model, WINE[0][::9], WINE[1][::9], loss, epochs=5, compile=compile)
        results.append([*flat_weights(model), *history.loss])
    close(*results, 1e-9)


@both_engines
def test_the_model_takes_raw_numbers_at_every_moment(compile):
    """So neither Ctrl-C nor another thread can find it otherwise."""
    (X, T), model, seen = WINE, nn.MLP(13, [3, 3], seed=0), []
    mg.fit(model, X, T, epochs=100)
    bias = model.layers[0].neurons[0].b
    sys.setprofile(lambda *_: seen.append(bias._number))
    try:
        mg.fit(model, X[::60], T[::60], epochs=1, compile=compile)
    finally:
        sys.setprofile(None)
    assert np.ptp(seen) < 0.2 * abs(seen[0])


def test_one_row_at_a_time_learns_too():
    rng, model = np.random.default_rng(0), nn.MLP(2, [1], output="linear", seed=0)
    for x in rng.normal(size=(400, 2)):
        mg.fit(model, [x], [x @ [2, -1]], epochs=1)
    close(model.to_weights()[0][0].ravel(), [2, -1], 0.1)
