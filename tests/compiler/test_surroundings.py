"""A compiled function computes what its body would compute now, or is refused."""

import cProfile
import dataclasses
import datetime
import functools
import gc
import itertools
import logging
import os
import random
import secrets
import sys
import threading
import time
import uuid
import warnings
import weakref
from collections import Counter

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
import tqdm

import micrograd_bp as mg
from helpers import close, marked_line
from micrograd_bp import nn
from micrograd_bp.compiler.runtime import native


@dataclasses.dataclass
class Settings:
    k: float = 2.0


class Slotted:
    __slots__ = ("k",)


class Plain:
    k = 2.0

    def times(self, x):
        return self.k * x

    @property
    def twice(self):
        return 2 * self.k


def script(setup, expression):
    """The globals of a small script, with `f` defined."""
    names = globals() | {"__name__": "script", "Value": mg.Value}
    exec("import array, collections, operator, types, sklearn.preprocessing", names)
    exec(f"{setup}\nf = lambda x: {expression}", names)
    return names


CHANGES = [
    ("k = 2", "k * x", "k = 3"),
    ("k = 0.0", "np.arctan2(k * x, -1)", "k = -0.0"),
    ("k = np.ones(5000)", "k[1234] * x", "k[1234] = 3"),
    ("k = np.ones((3, 4))[:, ::2]", "k.sum() * x", "k[1, 1] = 3"),
    ("k = np.ones((3, 4)).T", "k.sum() * x", "k[1, 1] = 3"),
    ("k = np.ones(4)", "len(k) * x", "k.resize((2, 2))"),
    ("k = [1.0] * 5000", "k[1234] * x", "k[1234] = 3.0"),
    ("k = [[1, 2], [3]]", "len(k[0]) * x", "k[1].insert(0, k[0].pop())"),
    ("k = {'a': {'b': [2]}}", "k['a']['b'][0] * x", "k['a']['b'][0] = 3"),
    ("k = {'a': 2}", "k.get('a', 5) * x", "k['b'] = k.pop('a')"),
    ("k = {1}", "len(k) * x", "k.add(2)"),
    ("k = collections.deque([2])", "k[0] * x", "k.appendleft(3)"),
    ("k = array.array('d', [2])", "k[0] * x", "k[0] = 3"),
    ("k = Settings()", "k.k * x", "k.k = 3"),
    ("k = Slotted(); k.k = 2", "k.k * x", "k.k = 3"),
    ("k = types.SimpleNamespace(k=2)", "k.k * x", "k.k = 3"),
    ("k = threading.local(); k.k = 2", "k.k * x", "k.k = 3"),
    ("k = types.ModuleType('config'); k.k = 2", "k.k * x", "k.k = 3"),
    ("k = Plain()", "k.times(x)", "k.k = 3"),
    ("k = Plain()", "k.twice * x", "k.k = 3"),
    ("k = Plain(); k.a1 = 2", "getattr(k, 'a' + str(1)) * x", "k.a1 = 3"),
    ("k = Plain(); k.a = 2; get = operator.attrgetter('a')", "get(k) * x", "k.a = 3"),
    ("class K(Plain): pass\nk = K()", "k.times(x)", "K.k = 3"),
    ("class K(Plain): pass\nk = K()", "k.times(x)", "K.times = lambda self, x: 5 * x"),
    ("o = Plain(); k = weakref.ref(o)", "k().k * x", "o.k = 3"),
    ("k = lambda x: 2 * x", "k(x)", "k = lambda x: 3 * x"),
    ("k = lambda x: 2 * x", "k(x)", "k.__code__ = (lambda x: 3 * x).__code__"),
    ("def k(x, a=[2]): return a[0] * x", "k(x)", "k.__defaults__[0][0] = 3"),
    ("a = 2; k = mg.jit(lambda x: a * x); k(1.0)", "k(x)", "a = 3"),
    ("a = 2; k = mg.primitive('k', lambda x: a * x, lambda x: a)", "k(x)", "a = 3"),
    ("a = [2]; k = functools.partial(lambda x, a: a[0] * x, a=a)", "k(x)", "a[0] = 3"),
    ("a = 2; k = np.frompyfunc(lambda x: a * x, 1, 1)", "k(1) * x", "a = 3"),
    ("a = 2; k = functools.singledispatch(lambda x: a * x)", "k(x)", "a = 3"),
    ("k = 2", "sum(k * x for _ in range(2))", "sum = lambda terms: 7"),
    ("k = eval('lambda: globals()[chr(97)]', g := {'a': 2})", "k() * x", "g['a'] = 3"),
    ("a = 2\nclass K:\n def __init__(s): s.a = a", "K().a * x", "a = 3"),
    ("k = Value(2)", "k.data * x", "k = Value(3)"),
    ("k = [Value(2)]; v = Value(2)", "k[0].data * x", "k[0] = v; v.data = 3"),
    ("k = nn.MLP(1, [2, 1], seed=0)", "k([x]).data", "k = nn.MLP(1, [3, 1], seed=1)"),
    ("k = nn.MLP(1, [2, 1], seed=0)", "k([x]).data", "k.activation = 'tanh'"),
    ("k = nn.MLP(1, [2, 1], seed=0)", "k([x]).data", "k.layers[0].neurons[0].w[0] = Value(5)"),
    ("k = pd.Series([1.0]); k.attrs['a'] = 2", "k.attrs['a'] * x", "k.attrs['a'] = 3"),
    ("a = np.ones(1, [('f', float)]); k = a[0]", "k['f'] * x", "a['f'] = 3"),
    ("class K(threading.Thread): a = 2\nk = K()", "k.a * x", "k.a = 3"),
    ("class K(dict): __getattr__ = dict.__getitem__\nk = K(a=2)", "k.a * x", "k['a'] = 3"),
    ("a = 2; k = functools.cache(lambda: a); k(); a = 3", "k() * x", "k.cache_clear()"),
    ("k = pd.Series([1.0, 2])", "(k * x).sum()", "k[0] = 3"),
    ("k = pd.DataFrame({'a': [1.0], 'b': 'text'})", "k.a[0] * x", "k.loc[0, 'a'] = 3"),
    ("k = sklearn.preprocessing.StandardScaler().fit([[2]])", "k.mean_[0] * x", "k.fit([[3]])"),
    ("k = np.ma.array([1, 2], mask=[0, 0])", "k.sum() * x", "k[0] = np.ma.masked"),
]


@pytest.mark.parametrize("kind", ["jit", "vmap"])
@pytest.mark.parametrize(("setup", "expression", "change"), CHANGES)
def test_surroundings_are_never_stale(setup, expression, change, kind):
    names = script(setup, expression)
    f, compiled = names["f"], getattr(mg, kind)(names["f"])
    x = 1.5 if kind == "jit" else [1.5]
    before = f(1.5)
    close([compiled(x), compiled(x)], before)
    exec(change, names)
    assert f(1.5) != before
    close(compiled(x), f(1.5))


def test_closures_static_arguments_and_the_environment(monkeypatch):
    k, settings = 2, Plain()
    f = mg.jit(lambda x, s: k * s.k * float(os.getenv("GAIN", "1")) * x, static_argnums=1)
    assert f(1.0, settings) == 4
    k = 3
    assert f(1.0, settings) == 6
    settings.k = 5
    assert f(1.0, settings) == 15
    monkeypatch.setenv("GAIN", "2")
    assert f(1.0, settings) == 30


def test_a_module_that_the_function_imports(tmp_path, monkeypatch):
    def f(x):
        import late_settings

        return late_settings.k * x

    (tmp_path / "late_settings.py").write_text("k = 2")
    monkeypatch.syspath_prepend(tmp_path)
    compiled = mg.jit(f)
    assert compiled(1.0) == 2
    sys.modules["late_settings"].k = 3
    assert compiled(1.0) == 3


def test_what_the_function_cannot_read_costs_no_trace(capsys):
    @dataclasses.dataclass
    class Trainer:
        losses: list

        def __post_init__(self):
            self.k, self.rng = 2.0, np.random.default_rng(0)

        @mg.jit
        def loss(self, x):
            print("traced")
            return self.k * x

    trainer = Trainer([])
    for step in range(5):
        trainer.losses.append(trainer.loss(trainer.rng.random()))
        trainer.k, trainer.step = float("2"), step
    assert capsys.readouterr().out == "traced\n"


def test_the_same_program_is_not_compiled_again(monkeypatch):
    settings = {"k": 2, "other": 0}
    f = mg.jit(lambda x: settings["k"] * x)
    f(1.0)
    monkeypatch.setattr(native, "machine_code", None)
    settings["other"] = 1
    assert f(2.0) == 4


def test_what_keeps_recompiling_is_named_once():
    settings = Plain()
    f = mg.jit(lambda x: settings.rate * x)
    with pytest.warns(UserWarning, match=r"`settings\.rate` keeps changing") as caught:
        for rate in range(20):
            settings.rate = rate
            assert f(2.0) == 2 * rate
    assert [warning.filename for warning in caught] == [__file__]


MUTATIONS = [
    ("k = 0", "global k; k += 1", "k"),
    ("k = []", "k.append(1)", "k"),
    ("k = []", "k.append(x)", "k"),
    ("k = {}", "k.setdefault('first', x)", "k"),
    ("k = collections.Counter()", "k.update('a')", "k['a']"),
    ("k = np.zeros(3)", "np.add(k, 1, out=k)", "k"),
    ("k = Settings()", "setattr(k, 'k', k.k + 1)", "k.k"),
    ("k = Plain()", "setattr(k, 'last', x * 2)", "k.last"),
    ("k = pd.Series([1.0])", "k.__imul__(2)", "k"),
    ("k = np.random.default_rng(0)", "k.random()", "k"),
    ("k = np.random.default_rng(0)", "k.spawn(1)", "k"),
    ("k = np.random.RandomState(0)", "k.randn()", "k"),
    ("k = random.Random(0)", "k.random()", "k"),
]


@pytest.mark.parametrize(("setup", "statement", "name"), MUTATIONS)
def test_mutation_is_refused_with_its_line_and_undone(setup, statement, name):
    def state(k):
        return k.random() if hasattr(k, "random") else repr(vars(k) if type(k) is Plain else k)

    names = script(f"{setup}\ndef g(x):\n    y = x * 2\n    {statement}\n    return y", "g(x)")
    with pytest.raises(mg.TraceError, match=r"<string>, line 4") as caught:
        mg.jit(names["f"])(1.0)
    assert f"`{name}" in str(caught.value)
    if not isinstance(names["k"], pd.Series):
        assert state(names["k"]) == state(script(setup, "0")["k"])
    else:
        assert names["k"].tolist() == [1]


def test_an_iterator_is_refused_before_it_is_advanced():
    for source in (itertools.cycle([0, 1]), (n for n in range(9)), iter([0, 1])):
        with pytest.raises(mg.TraceError, match="iterator `source`"):
            mg.jit(lambda x: x + next(source))(1.0)  # noqa: B023
        assert next(source) == 0


@pytest.mark.parametrize("transform", [mg.jit, lambda f: mg.vmap(f, (0, None))])
def test_a_change_to_an_argument_is_refused(transform):
    def step(x, v):
        v -= 0.1 * x  # here
        return (x + v).sum()

    x, v = np.ones((2, 2)), np.zeros((2, 2))
    with pytest.raises(mg.TraceError, match=f"changes argument 1 in place.*{marked_line(step)}"):
        transform(step)(x, v)
    with pytest.raises(mg.TraceError, match="changes argument 0"):
        mg.jit(lambda p: p.pop("a"))({"a": 1.0})
    assert mg.grad(step, 1)(x, v).tolist() == [[1, 1], [1, 1]] and not v.any()


def test_caches_printing_and_logging_are_fine(capsys, caplog, tmp_path):
    class Grid:
        @functools.cached_property
        def points(self):
            return np.loadtxt(tmp_path / "points")

    (tmp_path / "points").write_text("1 2")
    grid, memo, logger = Grid(), {}, logging.getLogger("test")
    factorial = functools.cache(lambda n: n * factorial(n - 1) if n else 1)

    def f(x):
        print("x is", x, file=sys.stderr)
        logger.warning("x is %s", x)
        warnings.warn("careful", stacklevel=1)
        return (x * grid.points).sum() * factorial(3) * memo.setdefault("k", 2)

    with pytest.warns(UserWarning, match="careful"):
        assert mg.jit(f)(1.0) == 36
    assert "x is" in capsys.readouterr().err and "x is" in caplog.text


def test_a_first_call_that_differs_is_no_cache():
    first = [True]
    with pytest.raises(mg.TraceError, match="something else once it has changed `first`"):
        mg.jit(lambda x: x * (2 if first and first.pop() else 1))(1.0)
    assert first == [True]


OUTSIDE = [
    lambda: np.random.default_rng().random(),
    lambda seed=None: np.random.default_rng(seed).random(),
    lambda: np.random.RandomState().rand(),
    lambda: np.random.RandomState(0).rand() + np.random.SeedSequence().entropy,
    lambda: np.random.seed(0) or np.random.rand(),
    lambda: random.Random().random(),
    lambda: [np.random.RandomState(0), random.Random()][1].random(),
    lambda: random.SystemRandom().random(),
    lambda: random.choice([1, 1]),
    lambda: secrets.randbelow(2),
    lambda: os.urandom(1)[0],
    lambda: uuid.uuid4().int,
    lambda: scipy.stats.norm.rvs(),
    lambda: pd.Series([1, 1]).sample(1).sum(),
    lambda: time.time(),
    lambda: time.perf_counter_ns(),
    lambda: datetime.datetime.now().year,
    lambda: datetime.date.today().year,
    lambda: len(open(__file__).close() or ""),
]


@pytest.mark.parametrize("read", OUTSIDE)
def test_entropy_clocks_and_files_are_always_refused(read):
    state = np.random.get_state()[1:3], random.getstate()
    with pytest.raises(mg.TraceError, match=f"random|clock|file.*{__file__}") as caught:
        mg.jit(lambda x: x * (read() < 1e99))(1.0)
    assert f"line {read.__code__.co_firstlineno})" in str(caught.value)
    np.testing.assert_equal(state, (np.random.get_state()[1:3], random.getstate()))


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_seeded_inside_is_fine(kind):
    with cProfile.Profile():  # which must find its hook as it left it
        f = mg.jit(lambda x: x * kind(1).random() + kind(2).random())
        assert f(1.0) == kind(1).random() + kind(2).random()


def test_another_threads_draws_are_not_blamed_on_the_function():
    stop = threading.Event()

    def draw():
        while not stop.is_set():
            random.random(), np.random.rand()

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        assert mg.jit(lambda x: time.sleep(0.02) or x)(3.0) == 3
    finally:
        stop.set()
        thread.join()


def test_another_threads_writes_are_neither_blamed_nor_undone():
    settings, stop, written = {"k": 2, "log": []}, threading.Event(), []

    def write():
        while not stop.wait(0.001):
            settings["log"].append(1)
            written.append(1)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        assert mg.jit(lambda x: time.sleep(0.05) or settings["k"] * x)(3.0) == 6
        with pytest.raises(mg.TraceError, match="branches"):
            mg.jit(lambda x: time.sleep(0.05) or sorted([settings["k"], x]))(3.0)
    finally:
        stop.set()
        thread.join()
    assert settings["log"] == written


def test_a_function_of_an_installed_package_compiles_once(monkeypatch):
    f, x = mg.jit(mg.grad(scipy.optimize.rosen)), np.arange(3.0)
    for _ in range(10):  # or it would warn
        with warnings.catch_warnings(action="error"):
            close(f(x), scipy.optimize.rosen_der(x))
        monkeypatch.setitem(sys.modules, f"new{len(sys.modules)}", np)


def test_unread_neighbours_do_no_harm(tmp_path):
    np.savez(tmp_path / "data", a=[1])
    with np.load(tmp_path / "data.npz") as data, tqdm.tqdm(disable=True) as bar:
        axes = matplotlib.figure.Figure().subplots()
        settings = {"k": 2, "data": data, "bar": bar, "ax": axes, "cycle": itertools.cycle("rgb")}
        assert mg.jit(lambda x: settings["k"] * x)(3.0) == 6


def test_a_lookup_by_a_traced_number_is_refused():
    def f(day, x):
        return 2 * x if day in {5: 1, 6: 1} else x  # here

    lookups = [lambda day, x: {5: 2}.get(day + 0, 1) * x, lambda day, x: Counter([5])[day] * x]
    for g in (f, mg.grad(f, 1), mg.grad(f), *lookups):
        with pytest.raises(mg.TraceError, match="set or a dict"):
            mg.jit(g)(5, 1.0)
    with pytest.raises(mg.TraceError, match=marked_line(f)):
        mg.jit(f)(5, 1.0)
    assert mg.jit(f, static_argnums=0)(5, 1.0) == 2


@dataclasses.dataclass
class Spring:
    stiffness: int = 1

    @mg.jit
    def f(self, x, k=2.0):
        return sum(x * k for _ in range(self.stiffness))

    @mg.vmap
    def rows(self, x):
        return self.f(x)

    slope = mg.jit(mg.grad(lambda self, x: self.f(x) * x, argnums=1))


def test_transforms_bind_as_methods():
    a, b = Spring(), Spring(2)
    assert (a.f(3.0, 5.0), b.f(3.0), Spring.f(b, 1.0), a.slope(3.0)) == (15, 12, 4, 12)
    a.stiffness = 3
    assert a.f(3.0, 5.0) == 45 and a.rows([1, 2]).tolist() == [6, 12]


def test_a_model_that_has_been_compiled_is_freed():
    model = nn.MLP(2, [2, 1])
    mg.fit(model, [[0, 1], [1, 0]], [0, 1], epochs=1)
    model.predict([[0, 1]])
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("door", ["jit", "fit"])
def test_a_single_write_of_another_thread_is_not_undone(door):
    log, has_started, is_written = [], threading.Semaphore(0), threading.Semaphore(0)

    def write():
        has_started.acquire()
        log.append("theirs")
        is_written.release(100)
        has_started.acquire(), stop.wait()

    class Branching(nn.Module):
        def __init__(self):
            self.w, self.calls = mg.Value(1.0), 0

        def forward(self, x):
            self.calls += 1
            has_started.release(), is_written.acquire()
            return self.w * sorted([x[0], 0 * len(log)])[0]

    stop, thread, model = threading.Event(), threading.Thread(target=write), Branching()
    thread.start()
    try:
        if door == "fit":
            mg.fit(model, [[1.0]], [1.0], epochs=0)
        else:
            with pytest.raises(mg.TraceError, match="branches"):
                mg.jit(model)([1.0])
    finally:
        has_started.release(), stop.set()
        thread.join()
    assert (log, model.calls) == (["theirs"], 0)


def test_a_list_of_subclasses_is_refused():
    with pytest.raises(mg.TraceError, match="subclasses"):
        mg.jit(lambda x: x * len(Plain.__subclasses__()))(1.0)
