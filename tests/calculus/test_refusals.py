"""No `except` turns a refusal, or a difference from Python, into a wrong number."""

import contextlib
import copy
import gc
import math
import pickle
import sys
import threading
import time

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import micrograd_bp as mg
from helpers import as_it_is, marked_line

eager_and_compiled = pytest.mark.parametrize("transform", [lambda f: f, mg.jit])


def test_a_branch_inside_try():
    def objective(x):
        try:
            return x * x if x > 0 else -x  # here
        except Exception:
            return 1e10

    assert mg.value_and_grad(objective)(3.0) == (9, 6)
    assert mg.jit(mg.value_and_grad(objective))(3.0) == (9, 6)
    for compiled in (mg.jit(as_it_is(objective)), mg.jit(mg.value_and_grad(as_it_is(objective)))):
        with pytest.raises(mg.TraceError, match=f"branches.*{marked_line(objective)}"):
            compiled(3.0)


def store(x):
    plain = np.zeros(2)
    plain[:] = x
    return plain.sum()


@eager_and_compiled
@pytest.mark.parametrize(
    "inner",
    [
        as_it_is(lambda x: math.exp(x[0])),
        lambda x: math.frexp(x[0])[0],
        lambda x: np.linalg.qr(np.outer(x, x))[1].sum(),
        lambda x: np.linalg.eigvals(np.array([[x[0], 1], [1, x[1]]])).sum().real,
        as_it_is(lambda x: np.exp(np.array([x[0], 1.0])).sum()),
        lambda x: scipy.linalg.sqrtm(np.diag(x)).sum(),
        lambda x: scipy.stats.gumbel_r.logpdf(x).sum(),
        lambda x: x[0].is_integer(),
        lambda x: scipy.special.sici(x)[0].sum(),
        as_it_is(store),
    ],
)
def test_what_fails_only_on_values_is_refused_even_if_caught(inner, transform):
    def caught(x):
        try:
            return inner(x)
        except:  # noqa: E722
            return 1e10

    def suppressed(x):
        with contextlib.suppress(Exception):
            return inner(x)
        return 1e10

    assert caught(np.array([1.0, 2.0])) < 1e10
    holder = {"model": type("Model", (), {"loss": staticmethod(caught)})}
    for f in (caught, suppressed, lambda x, holder=holder: x[0] + holder["model"].loss(x)):
        with pytest.raises(TypeError, match=r"test_refusals.py, line \d+"):
            transform(mg.grad(f))([1.0, 2.0])


@eager_and_compiled
def test_an_error_that_floats_raise_too_can_be_caught(transform):
    def f(x):
        try:
            n = len(x)
        except TypeError:
            n = 1
        try:
            n += x.shape[0]
        except AttributeError:
            n += 1
        try:
            return {}["k"] / x
        except KeyError:
            return n / x

    before = sys.gettrace()
    assert transform(mg.grad(f))(2.0) == -0.5 and sys.gettrace() is before


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("inner", "x"), [(lambda x: 1 / x, 0.0), (lambda x: x**-1, 0.0), (lambda x: 10**x, 400.0)]
)
def test_a_try_around_arithmetic_is_honoured_or_refused(inner, x):
    def f(x):
        try:
            try:
                return inner(x)
            except KeyError:
                raise
            finally:
                x = x + 1
        except (OverflowError, ZeroDivisionError):
            return 7 * x

    assert mg.value_and_grad(f)(x) == (f(x), 7)
    assert mg.value_and_grad(f)(np.float64(x))[0] == f(np.float64(x)) == math.inf
    assert mg.jit(f)(np.float64(x)) == math.inf
    with pytest.raises(mg.TraceError, match="`try` could catch"):
        mg.jit(f)(x)
    try:  # outside the function, it is none of the function's business
        assert mg.value_and_grad(inner)(x)[0] == mg.jit(inner)(x) == math.inf
    except ArithmeticError:
        pytest.fail("raised")


@eager_and_compiled
def test_a_try_that_waits_for_numpy_to_raise(transform):
    def f(x):
        try:
            with np.errstate(all="raise"):
                return np.log(x)
        except FloatingPointError:
            return 0.0

    with pytest.raises(TypeError, match="errstate"):
        transform(mg.grad(f))(-1.0)


@eager_and_compiled
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_of_an_argument_is_that_argument(clone, transform):
    assert transform(mg.grad(lambda x: clone({"k": x})["k"] ** 2))(3.0) == 6
    assert transform(mg.grad(lambda x: clone(x) * clone(x * x)))(3.0) == 27
    assert transform(mg.grad(mg.grad(lambda x: clone(x) ** 3)))(3.0) == 18
    assert transform(mg.grad(lambda x: (clone(x) ** 2).sum()))([3.0]).tolist() == [6]
    with pytest.raises(TypeError, match="pickling"):
        transform(mg.grad(lambda x: pickle.loads(pickle.dumps(x))))(3.0)


def test_threads_leave_the_collector_on(monkeypatch):
    isenabled = gc.isenabled

    def slowly():
        answer = isenabled()
        time.sleep(1e-4)
        return answer

    monkeypatch.setattr(gc, "isenabled", slowly)
    for _ in range(20):
        threads = [
            threading.Thread(target=lambda: [mg.grad(mg.sin)(1.0) for _ in range(10)])
            for _ in range(4)
        ]
        for method in ("start", "join"):
            for thread in threads:
                getattr(thread, method)()
        assert isenabled()


def test_a_result_kept_from_an_earlier_derivative_is_refused():
    memo = {}

    def f(x):
        return memo.setdefault(x.data, x * x) + 1

    assert mg.grad(f)(3.0) == 6
    with pytest.raises(TypeError, match="earlier derivative"):
        mg.grad(f)(3.0)
    memo[3.0].backward()
    assert memo[3.0].operands[0].grad == 6 and mg.grad(mg.sqrt)(memo[3.0]) == 1 / 6


def test_an_except_is_found_among_many_functions():
    def caught(x):
        try:
            return x.as_integer_ratio()[0]
        except AttributeError:
            return 1e10

    functions = [abs] * 100 + [caught]
    with pytest.raises(TypeError, match="as_integer_ratio"):
        mg.grad(lambda x: functions[-1](x))(1.0)
