import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import micrograd_bp as mg
from helpers import close, flat_weights, random_problem
from micrograd_bp import Value, nn
from micrograd_bp.nn.memory import scales_of, target_names

VERSION_1 = Path(__file__).with_name("version1.safetensors")


def test_a_version_1_file_opens_whole():
    model = nn.load(VERSION_1)
    weights, biases = model.to_weights()
    assert (model.activation, model.output) == ("tanh", "softmax")
    assert weights[0].tolist() == [[0.15, 0.25, -1], [0.2, 0.3, 2]]
    assert weights[1].tolist() == [[0.4, 0.5], [0.45, 0.55], [1, -1]]
    assert [b.tolist() for b in biases] == [[0.35, 0.35, 0], [0.6, -0.6]]


def test_a_version_2_file_opens_whole():
    model = nn.load(VERSION_1.with_name("version2.safetensors"))
    assert model.to_weights()[0][0].tolist() == [[2], [-1]]
    assert model.predict(pd.DataFrame({"宽": [1], "length": [10]})).tolist() == [[19.5]]
    assert scales_of(model) == ([300, 0.5], 40) and target_names(model) == ("mass",)


@pytest.mark.parametrize("has_biases", [True, False])
def test_a_round_trip_is_exact(has_biases, tmp_path):
    model, X, _ = random_problem(0, [3, 4, 1, 2], activation="relu")
    model = model if has_biases else nn.MLP.from_weights(model.to_weights()[0])
    model.layers[1].activation = "tanh"
    nn.save(model, path := tmp_path / "我的 模型.safetensors")
    assert flat_weights(nn.load(str(path))).tolist() == flat_weights(model).tolist()
    assert nn.load(path).predict(X).tolist() == model.predict(X).tolist()
    assert list(tmp_path.iterdir()) == [path]


def test_pytorch_gives_the_same_outputs(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    layers = torch.nn.Linear(2, 3), torch.nn.Tanh(), torch.nn.Linear(3, 2), torch.nn.Softmax(1)
    theirs, X = torch.nn.Sequential(*layers).double(), np.random.default_rng(0).normal(size=(5, 2))
    ours = random_problem(0, [2, 3, 2], activation="tanh", output="softmax")[0]
    nn.save(ours, tmp_path / "net")
    theirs.load_state_dict(load_file(tmp_path / "net"))
    close(theirs(torch.from_numpy(X)).detach(), ours.predict(X))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda model: setattr(model, "activation", mg.sin),
        lambda model: setattr(model, "gain", Value(1)),
        lambda model: setattr(model, "__class__", type("Mine", (nn.MLP,), {})),
        lambda model: setattr(model.layers[0].neurons[0], "b", None),
        lambda model: setattr(model.layers[0].neurons[0], "activation", "relu"),
        lambda model: setattr(model.layers[0].neurons[0], "w", model.layers[0].neurons[1].w),
        lambda model: setattr(model.parameters()[0], "data", np.nan),
    ],
)
def test_what_cannot_be_restored_is_refused(spoil, tmp_path):
    spoil(model := nn.MLP(2, [2, 1]))
    with pytest.raises((TypeError, ValueError)):
        nn.save(model, tmp_path / "net")
    assert not list(tmp_path.iterdir())


def rewritten(**changes):
    with safetensors.safe_open(VERSION_1, "numpy") as file:
        metadata = file.metadata()
    return safetensors.numpy.save(safetensors.numpy.load_file(VERSION_1), metadata | changes)


def architecture(**changes):
    return json.dumps({"inputs": 2, "sizes": [3, 2], "activations": ["tanh"] * 2} | changes)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "truncated"),
        (VERSION_1.read_bytes()[:-1], "truncated"),
        (b"PK\x03\x04" * 20, "not a safetensors file"),
        (safetensors.numpy.save({"w": np.ones(1)}), "nn.save did not write it"),
        (rewritten(version="3"), "a newer micrograd_bp"),
        (rewritten(version="2", columns='[["a"], null]', scales="null"), "column names"),
        (rewritten(version="2", columns="[null, null]", scales="[[1, NaN], 1]"), "scales"),
        (rewritten(architecture="[" * 10_000), "damaged"),
        (rewritten(architecture=architecture(sizes=[10**12, 2])), "do not match"),
        (rewritten(architecture=architecture(activations=["gelu", "tanh"])), "gelu"),
    ],
    ids=range(10),
)
def test_bad_files(data, message, tmp_path):
    (tmp_path / "net").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        nn.load(tmp_path / "net")


def test_a_save_killed_midway_leaves_the_old_file(tmp_path):
    path = tmp_path / "net"
    path.write_bytes(VERSION_1.read_bytes())
    script = """
import resource, signal, sys
from micrograd_bp import nn
model = nn.MLP(100, [100])
import safetensors.numpy
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system kills us after 10,000 bytes
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
nn.save(model, sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, path], cwd=tmp_path).returncode < 0
    assert path.read_bytes() == VERSION_1.read_bytes()
    assert 10_000 in [file.stat().st_size for file in tmp_path.iterdir()]
