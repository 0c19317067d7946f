"""Nested arguments and results."""

import collections
import dataclasses
import enum
import functools
import types

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

import micrograd_bp as mg
from helpers import close

Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Positive:
    a: float
    b: np.ndarray

    def __post_init__(self):
        assert self.a > 0

    @functools.cached_property
    def square(self):
        return self.a**2


LAYOUTS = [  # how to put a number and an array together, and how to take them out
    (lambda a, b: {"a": a, "b": b}, lambda p: (p["a"], p["b"])),
    (lambda a, b: collections.OrderedDict(b=b, a=a), lambda p: (p["a"], p["b"])),
    (lambda a, b: collections.defaultdict(float, a=a, b=b), lambda p: (p["a"], p["b"])),
    (lambda a, b: [a, b], tuple),
    (lambda a, b: (a, b), tuple),
    (Pair, lambda p: (p.a, p.b)),
    (Positive, lambda p: (p.a, p.b)),
    (lambda a, b: types.SimpleNamespace(a=a, b=b), lambda p: (p.a, p.b)),
    (lambda a, b: [(b, None), {"a": a, "how": "text"}], lambda p: (p[1]["a"], p[0][0])),
]


@pytest.mark.parametrize(("pack", "unpack"), LAYOUTS)
def test_a_gradient_has_its_arguments_structure(pack, unpack):
    def f(p):
        a, b = unpack(p)
        return -a * np.sum(b * b)

    b = np.array([1.0, 2.0])
    p = pack(3.0, b)
    for derivative in (mg.grad(f), mg.jit(mg.grad(f)), mg.grad(mg.jit(f))):
        gradient = derivative(p)
        assert type(gradient) is type(p) and type(unpack(gradient)[0]) is float
        close(np.hstack(unpack(gradient)), [-5, -6, -12])
    close(unpack(unpack(mg.hessian(f)(p))[0])[1], [-2, -4])
    rows = mg.vmap(mg.grad(f))(pack(np.array([3.0]), b[None]))
    close(np.column_stack(unpack(rows)), [[-5, -6, -12]])
    assert mg.gradcheck(f, p)


def test_layers_as_a_list_of_pairs():
    def loss(layers, x):
        for W, b in layers:
            x = np.tanh(x @ W + b)
        return x.sum()

    model = mg.nn.MLP(2, [3, 1], "tanh", seed=0)
    model([0.5, -1]).backward()
    gradient = mg.jit(mg.grad(loss))(list(zip(*model.to_weights())), np.array([0.5, -1]))
    for ours, theirs in zip(gradient, zip(*model.arrange(lambda w: w.grad)), strict=True):
        assert type(ours) is tuple
        close(ours[0], theirs[0])
        close(ours[1], theirs[1])


def test_plain_lists_are_arrays_and_tuples_in_results_keep_their_integers():
    assert mg.jit(lambda x: x * 2)(((1, 2), [3, 4])).tolist() == [[2, 4], [6, 8]]
    assert mg.grad(lambda p: p["x"] @ p["x"])({"x": [1, 2]})["x"].tolist() == [2, 4]
    assert repr(mg.jit(lambda x: (x, 3, {"n": 4, "s": "a"}))(1)) == "(1.0, 3, {'n': 4, 's': 'a'})"


def test_a_dataclass_is_its_fields():
    p = Positive(3.0, np.ones(1))
    assert p.square == 9 and mg.grad(lambda p: p.square)(p).a == 6
    object.__setattr__(p, "derived", 1.0)
    with pytest.raises(TypeError, match=r"argument 0\.derived is not a field"):
        mg.grad(lambda p: p.derived)(p)


def test_errors_name_the_part():
    with pytest.raises(TypeError, match=r"argument 0\['a'\]\[1\] must hold real numbers"):
        mg.grad(len)({"a": [np.ones(1), 1j]})
    wrong = mg.primitive("wrong", lambda x: x, lambda x: 2)
    with pytest.raises(AssertionError, match=r"argument 0\['W'\]\[1\] = 5"):
        mg.gradcheck(lambda p: wrong(p["W"][1]), {"W": [4, 5]})


def test_what_would_become_something_else_is_kept_or_refused():
    kinds = enum.IntEnum("kinds", "A B")
    assert mg.jit(lambda x, k: x * (2 if k is kinds.A else 3))(1.0, kinds.A) == 2
    assert mg.grad(lambda p: p.a**2)(Bunch(a=3.0)).a == 6
    scaled = type("Scaled", (dict,), {"scale": 1})(a=2.0)
    scaled.scale = 10
    for argument, message in [
        (scaled, "attributes besides its items"),
        (np.array([2**60, 2**60 + 1]), "float64 cannot hold"),
        (2**60 + 1, "float64 cannot hold"),
        (pd.DataFrame({"a": [1.0], "m": [True]}), "boolean columns"),
    ]:
        with pytest.raises(TypeError, match=message):
            mg.jit(lambda p: 1.0)(argument)
