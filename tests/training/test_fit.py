import sys

import numpy as np
import pandas as pd
import pytest

import micrograd_bp as mg
from helpers import XOR, close, flat_weights, random_problem
from micrograd_bp import nn, optim

both_engines = pytest.mark.parametrize("compile", [False, True])
X = np.array([[0.5, 1], [2, -1], [0, 3], [1, 1]])
T = np.array([0, 2, 1, 2])


def trained(X, T, sizes=(3, 3), **options):
    model = nn.MLP(2, sizes, seed=0)
    mg.fit(model, X, T, **{"epochs": 3} | options)
    return flat_weights(model).tolist()


def test_defaults_learn_xor_for_98_seeds_of_100():
    learnt = 0
    for seed in range(100):
        model = nn.MLP(2, [4, 1], seed=seed)
        mg.fit(model, *XOR)
        learnt += abs(model.predict(XOR[0])[:, 0] - XOR[1]).max() < 0.2
    assert learnt >= 98


@both_engines
def test_history_is_the_mean_loss_of_a_sample(compile):
    model, X, T = random_problem(0, [2, 3, 2], rows=5)
    still = optim.SGD(model.parameters(), 0)
    losses = 0.5 * ((model.predict(X) - T) ** 2).sum(axis=1)
    history = mg.fit(
        model,
        X,
        T,
        optimizer=still,
        epochs=2,
        batch_size=2,
        reduction="sum",
        validation=(X[:2], T[:2]),
        compile=compile,
    )
    close(history.loss, [losses.mean()] * 2)
    close(history.validation_loss, [losses[:2].mean()] * 2)


@both_engines
def test_tol_stops_at_the_first_epoch_below_it(compile):
    model = nn.MLP(2, [3, 3], seed=0)
    options = {"batch_size": 3, "seed": 1, "compile": compile}
    history = mg.fit(model, X, T, tol=0.2, **options)
    assert history.loss[-1] < 0.2 <= min(history.loss[:-1])
    assert flat_weights(model).tolist() == trained(X, T, epochs=len(history.loss), **options)


def test_the_seed_decides_the_shuffle():
    runs = [trained(X, T, batch_size=1, seed=seed) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("inputs", "targets"),
    [
        (X.tolist(), T.tolist()),
        (tuple(map(tuple, X)), T.astype(float)),
        (X.astype(np.float32), np.eye(3, dtype=bool)[T]),
        (np.asfortranarray(X), np.asfortranarray(np.eye(3)[T])),
        (read_only(X), read_only(T)),
        (np.repeat(X, 2, axis=0)[::2], T.astype(np.uint8)),
        (X.astype(">f8"), pd.Categorical(T)),
        (pd.DataFrame(X, index=[9, 3, 3, "a"]), pd.Series(T, index=[9, 3, 3, "a"])),
        (pd.DataFrame(X).convert_dtypes(), pd.get_dummies(T)),
    ],
)
def test_data_as_users_hold_it(inputs, targets):
    assert trained(inputs, targets) == trained(X, np.eye(3)[T])


def test_a_vector_of_targets_is_a_column_for_one_output():
    assert trained(X, T / 2, [2, 1]) == trained(X, T[:, None] / 2, [2, 1])


def test_one_row():
    assert trained(X[0], [1, 0, 0]) == trained(X[:1], T[:1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.where(X == 3, np.nan, X)}, "X has NaN at row 2, column 1"),
        ({"X": np.ma.masked_equal(X, 3)}, "masked"),
        ({"X": [[1, 2], [3]]}, "ragged"),
        ({"X": X.astype(str)}, "real numbers.*str"),
        ({"X": X * 1j}, "real numbers.*complex"),
        ({"X": X[:0], "T": []}, "no rows"),
        ({"X": X.T}, "takes 2 inputs, but X has 4 columns"),
        ({"T": [0, 1, np.inf, 2]}, "T has inf at row 2"),
        ({"T": T + 1}, "class indices from 0 to 2.*row 1 is 3"),
        ({"T": T / 4}, "class indices"),
        ({"T": list("abca")}, "class names"),
        ({"T": T[:3]}, "4 rows of inputs, but T has 3"),
        ({"T": T[:, None]}, "3 outputs and 1 targets"),
        ({"T": np.eye(3)[T] * [1, 1, 2], "loss": nn.binary_cross_entropy}, r"target in \[0, 1\]"),
        ({"loss": nn.cross_entropy}, "binary_cross_entropy"),
        ({"validation": (X * np.nan, T)}, "validation X has NaN"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"epochs": 1.5}, "whole number"),
        ({"reduction": "max"}, "'mean' or 'sum'"),
        ({"optimizer": optim.Adam(nn.Neuron(1).parameters())}, "none of this model's"),
    ],
)
def test_bad_requests_change_no_weight(change, message):
    model = nn.MLP(2, [3, 3], seed=0)
    before = flat_weights(model).tolist()
    with pytest.raises((ValueError, TypeError), match=message):
        mg.fit(model, **{"X": X, "T": T, "batch_size": 1, "shuffle": False} | change)
    assert flat_weights(model).tolist() == before


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(capsys, monkeypatch):
    trained(X, T)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    trained(X, T)
    assert "100%" in capsys.readouterr().err
