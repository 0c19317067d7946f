"""What is baked in and what is not, bad calls, and life among threads and processes."""

import gc
import inspect
import math
import multiprocessing
import pickle
import random
import threading
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import as_it_is, close, rosenbrock
from micrograd_bp import Value
from micrograd_bp.compiler.runtime import native
from micrograd_bp.compiler.tracing import symbols


def test_closed_over_values_are_read_at_each_call():
    w = Value(2.0)
    doubled = w * 2

    def f(x):
        return x * (w * w) + w.data + mg.where(w > 2, doubled, 0)

    compiled, rows, slope = mg.jit(f), mg.vmap(f), mg.jit(mg.grad(f))
    assert (compiled(1), rows([1])[0], slope(1)) == (6, 6, 4)
    w.data, doubled.data = 3, 100
    assert (compiled(1), rows([1])[0], slope(1), w.grad) == (112, 112, 9, 0)


def test_given_values_it_keeps_their_gradients():
    x = Value(3.0)
    (mg.jit(lambda v: (v * v).sum())([x, 1]) + mg.vmap(lambda v: 2 * v)([x, x]).sum()).backward()
    assert x.grad == 10


def test_an_enclosing_grad_sees_through_a_closure():
    assert (
        mg.grad(lambda x: mg.jit(lambda y: x * y)(2.0) + mg.vmap(lambda y: x * y)([3.0])[0])(1) == 5
    )


def test_backward_and_primitives_compile():
    cube = mg.primitive("sin", lambda x: x**3, lambda x: 3 * np.square(x))

    def f(x):
        cube(x).relu().backward()
        return x.grad

    assert mg.vmap(f)([2, -2]).tolist() == [12, 0]


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, x):
        return x * (self.rng.random() < 2)  # the same trace every time


weight, generator, counter = Value(1.0), random.Random(0), iter(range(10**6))
REFUSED = [
    lambda x: x if x > 0 else -x,
    lambda x: x if x.data > 0 else -x,
    lambda x: x if weight.data > 0 else -x,
    lambda x: x if weight else -x,
    lambda x: max(x, 0),
    lambda x: math.exp(x.data),
    lambda x: sum(range(x)),
    lambda x: x * (random.random() < 2),
    lambda x: x * (np.random.rand() < 2),
    lambda x: x * (generator.random() < 2),
    lambda x: x + np.random.default_rng().normal(),
    lambda x: x + next(counter),
    Noisy(),
    mg.grad(Noisy().__call__),
]


@pytest.mark.parametrize("f", REFUSED)
def test_what_can_change_is_refused_with_a_remedy(f):
    with pytest.raises(mg.TraceError, match=r"mg\.scan.*mg\.while_loop|as an argument"):
        mg.jit(as_it_is(f) if hasattr(f, "__code__") else f)(1.0)
    assert type((weight * weight).data) is float


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x * weight).backward(),
        lambda x: x * weight.grad,
        lambda x: setattr(weight, "data", x),
    ],
)
def test_outside_values_cannot_be_changed(f):
    with pytest.raises(mg.TraceError, match="from outside"):
        mg.jit(f)(1.0)
    assert (weight.data, weight.grad) == (1, 0)


def test_other_threads_see_plain_numbers_during_a_trace():
    def f(x):
        with ThreadPoolExecutor() as pool:
            return x * float(pool.submit(lambda: (weight * 3).data).result())

    assert mg.jit(f)(2.0) == 6


def test_arrays_as_users_hold_them_and_fresh_results():
    f, x = mg.jit(lambda x: x * x), np.arange(6.0).reshape(2, 3)
    forms = [x.tolist(), x.astype(int), x.astype(np.float32), np.asfortranarray(x), x.astype(">f8")]
    forms += [np.repeat(x, 2, axis=1)[:, ::2]]
    results = [g(form) for form in forms for g in (f, mg.vmap(f))]
    f(x)[:] = -1
    assert all(result.tolist() == (x * x).tolist() for result in results)
    assert (f(3), f(np.float32(3)), f([3]).tolist(), f([]).tolist()) == (9, 9, [9], [])


def test_static_and_keyword_arguments_and_nested_results():
    Pair = namedtuple("Pair", "a b")

    def f(x, n, scale=1.0, how="sum"):
        return Pair(getattr(np, how)([x] * n) * scale, {"n": n})

    compiled = mg.jit(f, static_argnums=1)
    assert compiled(2, 3) == Pair(6, {"n": 3}) and compiled(2, 4, scale=2).a == 16
    assert compiled(2, 4, scale=3, how="prod").a == 48
    assert mg.vmap(compiled)([1, 2], 2, scale=5).a.tolist() == [10, 20]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.jit(abs)("3"), "real numbers.*static_argnums"),
        (lambda: mg.jit(abs)([[1], [1, 2]]), "ragged"),
        (lambda: mg.jit(sum, static_argnums=0)([1]), "hashable"),
        (lambda: mg.vmap(abs)(1.0), "no axis 0"),
        (lambda: mg.vmap(min)([1], [1, 2]), "one length"),
        (lambda: mg.vmap(abs, in_axes=(0, 0))([1]), "2 entries for 1"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_an_endless_trace_is_refused(monkeypatch):
    monkeypatch.setattr(symbols, "MAX_INSTRUCTIONS", 1000)

    def endless(x):
        while True:
            x = x + 1

    with pytest.raises(mg.TraceError, match="limit of 1,000"):
        mg.jit(as_it_is(endless))(0.0)


@pytest.mark.parametrize("in_haste", [False, True])
def test_a_deep_graph_in_a_thread_with_a_small_stack(in_haste, monkeypatch):
    def chain(x):
        for _ in range(5000):
            x = x * 1.0001 + 1
        return x

    monkeypatch.setattr(native, "HASTE_FROM", 0 if in_haste else math.inf)
    before = threading.stack_size(512 * 1024)
    with ThreadPoolExecutor() as pool:
        slope = pool.submit(mg.jit(mg.grad(chain)), 1.0)
    threading.stack_size(before)
    close(slope.result(), 1.0001**5000)


def test_many_threads_share_one_function():
    f = mg.jit(mg.grad(rosenbrock))
    inputs = [np.random.default_rng(i).normal(size=20 + i % 3) for i in range(300)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(f, inputs))
    for x, result in zip(inputs, results):
        close(result, mg.grad(rosenbrock)(x))


@mg.jit
@mg.grad
def decorated(x):
    return x**3


def test_transforms_pickle_called_or_not():
    for f in (decorated, mg.vmap(decorated), mg.jit(mg.vmap(mg.grad(rosenbrock)))):
        x = 2.0 if f is decorated else [2.0] if f.function is decorated.function else [[1.0, 2.0]]
        before, result = pickle.dumps(f), f(x)
        close([pickle.loads(each)(x) for each in (before, pickle.dumps(f))], [result] * 2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:os.fork")
def test_processes_after_compiling(method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"no {method} here")
    f, X = mg.vmap(mg.grad(mg.sin)), np.linspace(0, 1, 200_000)
    expected = f(X)
    with multiprocessing.get_context(method).Pool(1) as pool:
        close(pool.apply_async(f, [X]).get(60), expected)


def test_unreachable_code_is_freed(monkeypatch):
    engines, machine_code = [], native.machine_code

    def watched(*args):
        engine, addresses = machine_code(*args)
        engines.append(weakref.ref(engine))
        return engine, addresses

    monkeypatch.setattr(native, "machine_code", watched)
    f = mg.jit(lambda x: abs(x) + 0.125)
    assert (f(-1.0), f(-2.0), len(engines)) == (1.125, 2.125, 1)
    del f
    gc.collect()
    assert engines[0]() is None


def test_scipy_can_read_the_signature():
    assert list(inspect.signature(mg.jit(lambda t, a, b: a * t + b)).parameters) == ["t", "a", "b"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_static_zeros_keep_their_sign():
    f = mg.jit(lambda x, zero: 1 / (x * zero), static_argnums=1)
    assert (f(1, 0.0), f(1, -0.0)) == (math.inf, -math.inf)
