"""`scan`, `while_loop` and `cond`: as plain Python, and the same when compiled."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import close
from micrograd_bp import Value

WAYS = pytest.mark.parametrize("way", [lambda f: f, mg.jit], ids=["eager", "jit"])


def newton(a):
    return mg.while_loop(lambda x: abs(x * x - a) > 1e-13, lambda x: (x + a / x) / 2, a)


def power(x, n=50):
    return mg.scan(lambda s, _: (s * x, None), 1.0, length=n)[0]


@WAYS
def test_derivatives_of_any_order_in_both_modes(way):
    for f, slopes in [(newton, [1 / 4, -1 / 32, 3 / 256]), (power, [50, 50 * 49, 50 * 49 * 48])]:
        x, reverse, forward = 4.0 if f is newton else 1.0, f, f
        for expected in slopes:
            reverse = mg.grad(reverse)
            forward = lambda x, g=forward: mg.jacobian(lambda x: [g(x)] * 2)(x)[0]  # noqa: E731
            close([way(reverse)(x), way(forward)(x)], [expected] * 2, 1e-8)


@WAYS
def test_reverse_mode_through_a_while_with_many_inputs(way):
    def f(w):
        return mg.while_loop(lambda s: s.sum() < 1e3, lambda s: s * w, np.ones(len(w))).sum()

    for n in (12, 150):
        w = np.linspace(1.1, 1.2, n)
        steps = next(k for k in range(99) if (w**k).sum() >= 1e3)
        close(way(mg.grad(f))(w), steps * w ** (steps - 1))


def test_each_row_takes_its_own_number_of_steps(width):
    a = np.geomspace(1e-3, 30, 21)
    value, slope = mg.vmap(mg.value_and_grad(newton))(a)
    close([value, slope], [a**0.5, 0.5 / a**0.5], 1e-8)
    close(mg.jit(mg.grad(lambda a: mg.vmap(newton)(a).sum()))(a), 0.5 / a**0.5, 1e-8)


@WAYS
def test_an_optimiser_with_grad_in_its_body(way):
    def fitted(target):
        slope = mg.grad(lambda x: (x - target) ** 2 + x * x)
        return mg.scan(lambda x, _: (x - 0.2 * slope(x), None), 0.0, length=60)[0]

    close(way(mg.value_and_grad(fitted))(3.0), [1.5, 0.5])


Pair = namedtuple("Pair", "count is_odd")


@dataclass
class Particle:
    position: np.ndarray
    notes: dict


@WAYS
def test_states_keep_their_containers_and_their_integers(way):
    def step(state, x):
        particle, (count, is_odd), total = state
        notes = {"b": [particle.notes["b"][0] + 1.5], "a": None}
        following = (
            Particle(particle.position + x["v"], notes),
            Pair(count + 2, ~is_odd),
            total + x["t"],
        )
        return following, (count, particle.position)

    def f(v):
        start = Particle(np.zeros(2), {"a": None, "b": [0.0]}), Pair(0, np.False_), 0
        return mg.scan(step, start, {"v": v, "t": [0.5, 1, 2]})

    (particle, pair, total), (counts, path) = way(f)(np.arange(6.0).reshape(3, 2))
    assert (pair, type(pair.count), total) == (Pair(6, True), int, 3.5)
    assert particle.position.tolist() == [6, 9] and list(particle.notes["b"]) == [4.5]
    assert (counts.tolist(), path.tolist()) == ([0, 2, 4], [[0, 0], [0, 1], [2, 4]])


@WAYS
def test_a_step_may_write_into_its_state_but_not_into_the_callers(way):
    def step(u, _):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u, u[1]

    for n in (5, 300):
        start, u, expected = np.arange(n) ** 2.0, np.arange(n) ** 2.0, []
        for _ in range(7):
            expected.append(step(u, None)[1])
        end, ys = way(lambda u: mg.scan(step, u, length=7))(start)
        close([*end, *ys], [*u, *expected])
        assert start[1] == 1


@WAYS
def test_no_steps(way):
    assert way(lambda x: mg.scan(lambda s, x: (s + x, s), x, []))(2.0) == (2, None)
    assert way(mg.value_and_grad(lambda x: mg.while_loop(lambda s: s > 9, abs, x * x)))(2.0) == (
        4,
        4,
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@WAYS
@pytest.mark.parametrize("length", [3, 40])
def test_what_is_not_taken_contributes_nothing_across_steps(way, length):
    def forgetful(x):
        def step(state, _):
            return (mg.where(state[1] > 0, state[1], x * state[0]), mg.sqrt(-x)), None

        return mg.scan(step, (1.0, -1.0), length=length)[0][0]

    def beside_a_pole(p):
        return mg.scan(lambda s, _: (s + mg.sqrt(p[1]), None), p[0], length=length)[0]

    close(way(mg.grad(forgetful))(1.0), length)
    assert way(mg.grad(beside_a_pole))([1.0, 0.0]).tolist() == [1, math.inf]
    assert math.isnan(way(mg.grad(lambda x: power(0 * mg.sqrt(x), length)))(0.0))  # a mere zero


def test_the_other_side_of_a_cond_does_not_run(width):
    def f(table, k):
        return mg.cond(k < 3, lambda: mg.sqrt(table[k]), lambda: -1.0)

    table, ks = np.array([1.0, 4.0, 9.0]), np.array([0, 7, 2, 10**9, 1] * 3)
    assert mg.vmap(f, (None, 0))(table, ks).tolist() == [1, -1, 3, -1, 2] * 3
    assert mg.jit(mg.grad(f))(-table, 5).tolist() == [0, 0, 0]
    with pytest.raises(IndexError, match=r"index -4 is out of bounds.*size 3.*test_control"):
        mg.vmap(f, (None, 0))(table, [0, 1, -4])


def test_on_values_they_are_plain_python():
    x = Value(3.0)
    y, ys = mg.scan(lambda s, k: (mg.cond(s > 5, abs, lambda s: s * x, s), s * k), x, [1, 2, 3])
    (y + ys[1]).backward()
    assert (y.data, x.grad) == (9, 18)


@WAYS
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            lambda s: {"u": s["u"][1:], "t": (0, 1)},
            r"state\['u'\] changes from .*\(3,\) to .*\(2,\)",
        ),
        (
            lambda s: {"u": s["u"], "t": (0,)},
            r"state\['t'\] changes from a tuple of 2 to a tuple of 1",
        ),
        (
            lambda s: {"u": s["u"], "t": (0, None)},
            r"state\['t'\]\[1\] changes from a number to None",
        ),
        (lambda s: {"u": s["u"]}, r"state changes from a dict with \['u', 't'\] to"),
    ],
)
def test_a_state_that_changes_its_form_is_refused(way, step, message):
    for loop in (
        lambda s: mg.scan(lambda s, _: (step(s), None), s, length=2),
        lambda s: mg.while_loop(lambda s: s["u"][0] > 0, step, s),
    ):
        with pytest.raises(TypeError, match=message + ".*test_control"):
            way(lambda u, loop=loop: loop({"u": u, "t": (0, 1)}))(np.ones(3))


@WAYS
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: mg.scan(lambda s, _: (s, s), x), "one length"),
        (lambda x: mg.scan(lambda s, _: (s, s), x, (x, x[1:])), r"one length.*\[2, 3\]"),
        (lambda x: mg.scan(lambda s, _: (s, s), x, x[0]), "first axis"),
        (lambda x: mg.scan(lambda s, _: s, x[0], x), r"must return \(state, y\)"),
        (lambda x: mg.while_loop(lambda s: s > 0, abs, x), "one truth value.*np.any"),
    ],
)
def test_bad_calls(way, f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        way(f)(np.ones(3))


def with_a_body(change):
    def f(x):
        things = {"list": [], "large": x * 2, "small": x[:3] * 2, "iterator": iter(range(9))}
        things["rng"] = np.random.default_rng(0)
        return mg.scan(lambda s, v: (s + (change(things, v) or 0), None), 0.0, x)[0]

    return f


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (with_a_body(lambda t, v: t["list"].append(v)), "changes .*list"),
        (with_a_body(lambda t, v: t.update(rng=None)), "changes .*rng"),
        (with_a_body(lambda t, v: t["list"].append(1)), "changes .*list"),
        (with_a_body(lambda t, v: t["large"].__setitem__(0, v)), "changes .*large"),
        (with_a_body(lambda t, v: t["large"].__setitem__(..., v)), "changes .*large"),
        (with_a_body(lambda t, v: t["small"].__setitem__(0, v)), "changes .*small"),
        (with_a_body(lambda t, v: next(t["iterator"])), "draws from .*iterator"),
        (with_a_body(lambda t, v: t["rng"].random()), "draws from .*rng"),
        (
            lambda x: mg.cond(x[0] > 0, lambda: x, lambda: x[0]),
            r"an array of shape \(200,\) if true",
        ),
    ],
)
def test_what_a_compiled_body_would_not_repeat_is_refused(f, message):
    with pytest.raises(mg.TraceError, match=message):
        mg.jit(f)(np.ones(200))


def test_integers_stay_exact_or_raise():
    def tripled(x, n):
        return mg.scan(lambda k, _: (3 * k + 1, None), 1, length=n)[0]

    assert mg.jit(tripled, 1)(0.0, 30) == tripled(0.0, 30)
    with pytest.raises(OverflowError, match="not exact"):
        mg.jit(tripled, 1)(0.0, 40)


@WAYS
@pytest.mark.parametrize("n", [3, 200])
def test_results_and_states_share_no_memory(way, n):
    def clear(s, _):
        s[0][:] = 0
        return (s[1], s[1]), None

    def f(x):
        a = x * 1
        mg.cond(x[0] < 100, lambda a: a, lambda a: 2 * a, a)[:] = 0
        return a.sum() + mg.scan(clear, (a, a), length=2)[0][1].sum()

    assert way(f)(np.ones(n)) == 2 * n


@WAYS
def test_an_array_in_a_state_holds_floats_and_counts_can_index(way):
    def step(state, x):
        state[0][0] += x
        return (state[0], state[1] + 1), state[1]

    def f(xs):
        (sums, _), ks = mg.scan(step, (np.array([0, 0]), 0), xs)
        return sums[0] + xs[ks[::-1]][0]

    assert way(f)(np.array([0.25, 0.5, 2.0])) == 4.75


def test_a_gradient_that_spreads_one_state_a_step():
    def f(x):
        return mg.scan(lambda s, _: (np.roll(s, 1) * s[0], None), x, length=12)[0][-1]

    x = np.linspace(0.99, 1.01, 10)
    close(mg.jit(mg.grad(f))(x), mg.grad(f)(x))
    close(mg.jit(mg.hessian(lambda u: f(np.append(u, x[2:]))))(x[:2]), mg.hessian(f)(x)[:2, :2])
