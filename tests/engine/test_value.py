import copy
import math
import pickle

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import PUBLISHED
from micrograd_bp import Value


def micrograd_readme(a, b):
    c = 4 * (a + b) + 3 - a
    d = 4 * (3 * (a * b + b**3) + (a + b).relu()) + (b - a).relu()
    f = (c - d) ** 2
    return f / 2 + 10 / f


FORMULAS = {
    "cs231n_sigmoid": lambda w0, x0, w1, x1, w2: 1 / (1 + mg.exp(-(w0 * x0 + w1 * x1 + w2))),
    "cs231n_max": lambda x, y, z, w: 2 * (x * y + mg.maximum(z, w)),
    "micrograd_readme": micrograd_readme,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_published_expressions(name):
    case = PUBLISHED[name]
    leaves = {key: Value(number) for key, number in case["at"].items()}
    result = FORMULAS[name](**leaves)
    result.backward()
    printed, tolerance = case["published"], case["tolerance"]
    assert result.data == pytest.approx(printed["value"], abs=tolerance)
    assert {k: v.grad for k, v in leaves.items()} == pytest.approx(printed["grad"], abs=tolerance)


def test_a_shared_node_waits_for_all_its_users():
    a = Value(1)
    b = 2 * a
    c = 3 * b + 4 * b
    c.backward()
    assert a.grad == 14
    position = {node: i for i, node in enumerate(mg.topological_order(c))}
    assert len(position) == 8
    assert all(position[o] < position[node] for node in position for o in node.operands)


def test_a_sum_of_a_million():
    leaves = [Value(1.0) for _ in range(10**6)]
    total = sum(leaves)
    total.backward()
    assert total.data == 10**6
    assert all(leaf.grad == 1 for leaf in leaves)


def test_a_chain_a_million_deep():
    x = y = Value(1.0)
    for _ in range(10**6 + 1):
        y = -y
    y.backward()
    del y
    assert x.grad == -1


def test_leaves_accumulate_and_results_restart():
    x = Value(3)
    square = x * x
    y = square * x
    assert x.grad == y.grad == 0.0
    y.backward()
    y.backward()
    assert (x.grad, square.grad, y.grad) == (54, 3, 1)
    x.grad = 0
    y.backward()
    assert x.grad == 27


def test_a_gradient_belongs_to_the_recorded_numbers():
    w, x = Value(2), Value(3)
    y = w * x + mg.dot([w], [x])
    w.data = 10
    y.backward()
    assert x.grad == 4


def test_numpy_scalars_become_python_floats():
    v = Value(np.float32(1))
    results = [np.float64(2) * v, np.int64(2) * v, v * np.float32(2), v + True]
    v.data = np.float32(2)
    assert all(type(r) is Value and type(r.data) is float and r.data == 2 for r in [*results, v])


@pytest.mark.parametrize("bad", ["3", None, [1, 2], 1j, Value(1)])
def test_what_is_not_a_real_number_is_named(bad):
    with pytest.raises(TypeError, match=type(bad).__name__):
        Value(bad)


def test_nothing_detaches_silently():
    v = Value(2.0, label="w")
    for convert in (float, math.exp):
        with pytest.raises(TypeError, match=r"mg\.exp.*\.data"):
            convert(v)
    assert f"{v:.3f} {v}" == "2.000 Value(label='w', data=2.0, grad=0.0)"
    (v.detach() * v).backward()
    assert v.grad == 2


def test_comparisons_read_data_and_hashing_is_by_identity():
    a, b = Value(1), Value(1)
    assert a == b == 1 and a != 2 and 0 < a <= b and a != "1" and a and not Value(0)
    assert len({a, b}) == 2


def test_structure_is_read_only_and_has_micrograds_names():
    a = Value(1)
    y = a + a
    assert (y._op, a._op, y._prev, y.op.name, a.op) == ("+", "", (a, a), "add", None)
    for name in ("op", "operands", "_op", "_prev"):
        with pytest.raises(AttributeError):
            setattr(y, name, None)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("direction", [1, -1])
def test_deep_graphs_are_copied_with_their_sharing(clone, direction):
    chain = [Value(1.0, "x")]
    for _ in range(10_000):
        chain.append(chain[-1] ** 1 + chain[0])
    copied = clone(chain[::direction])[::direction]
    copied[-1].backward()
    assert (copied[0].grad, copied[0].label, chain[0].grad) == (10_001, "x", 0)
    assert copied[5].operands[0].operands[0] is copied[4]


def test_a_pickler_that_stays_alive_does_not_confuse_the_next(tmp_path):
    y = Value(1.0)
    for _ in range(5000):
        y = -y
    with (tmp_path / "graph").open("wb") as file:
        pickler = pickle.Pickler(file)
        pickler.dump(y)
        assert pickle.loads(pickle.dumps(y + 1)).data == 2
