"""Code and memory do not grow faster than the steps, and a write costs what it writes."""

import math

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import close
from micrograd_bp.compiler.codegen import lanes, loops
from micrograd_bp.compiler.codegen.entry import generate


def recurrence(p, data):
    x = np.zeros(len(data))
    for t in range(1, len(data)):
        x[t] = math.tanh(p[0] * x[t - 1]) + data[t]
    return np.sum(x**2)


def in_branches(p, data):
    x, total = np.zeros(len(data)), 0
    for t in range(2, len(data)):
        if data[t] > 1:
            continue
        if data[t] > 0:
            x[t] = math.tanh(p[1] * x[t - 1]) + data[t]
        else:
            x[t] = 0.1 * x[t - 2] * x[t - 1] + p[0]
        total += x[t] * x[t - 1]
    return total


def appended_at_times(p, data):
    xs = [p[0]]
    for x in data:
        if x > 0:
            xs.append(math.tanh(xs[-1] * p[1]) + x)
    return sum(x * x for x in xs)


def scattered(p, data):
    bins = [0.0] * len(data)
    for i, x in enumerate(data):
        bins[7 * i % len(data)] += p[0] * x * math.tanh(bins[int(abs(x) * 10)]) + p[1]
    return bins[0] * bins[7]


def by_rows_until_a_break(p, data):
    x = np.zeros((len(data), 2))
    for t in range(1, len(data)):
        x[t] = np.sin(x[t - 1] * p) + data[t]
        if x[t, 0] > 100:
            break
    return x.sum()


def nested(p, data):
    table = np.zeros((len(data) // 40, 40))
    for i in range(1, len(table)):
        for j in range(1, 40):
            table[i, j] = math.tanh(p[0] * data[i] + table[i - 1][j] * table[i, j - 1] * p[1])
    return table.sum()


def banded(p, data):
    x = np.ones(len(data))
    for i in range(len(data)):
        for j in range(max(0, i - 3), i):
            x[i] -= 0.1 * p[0] * x[j] * x[j - 1]
        for k in range(i % 4):
            x[i - k] += 0.01 * math.sin(x[i] * p[1])
    return x @ x


def neighbours(p, data):
    x = data * p[0]
    return sum(math.log(1 + x[i] * x[i]) * x[i + 1] for i in range(len(x) - 1))


FUNCTIONS = [recurrence, in_branches, appended_at_times, scattered, by_rows_until_a_break, nested]


@pytest.fixture
def swept(monkeypatch):
    """The sizes of the arrays that the code of any loop's step fills or copies."""
    sizes, depth, step, each = [0], [], loops.LoopWriter.step, lanes.Lanes.each

    def in_a_step(*args):
        depth.append(1)
        outputs = step(*args)
        depth.pop()
        return outputs

    def noted(self, size, *rest):
        sizes.extend([size] if depth else [])
        each(self, size, *rest)

    monkeypatch.setattr(loops.LoopWriter, "step", in_a_step)
    monkeypatch.setattr(lanes.Lanes, "each", noted)
    return sizes


@pytest.mark.parametrize("f", [*FUNCTIONS, banded, neighbours])
def test_no_step_copies_or_keeps_a_whole_array(f, swept):
    p, data = np.array([0.7, 0.6]), np.random.default_rng(0).normal(size=200)
    for derivative in (mg.grad, mg.hessian):
        close(mg.jit(derivative(f))(p, data), derivative(f)(p, data), 1e-9)
    swept[1:] = []
    small, large = (mg.jit(mg.grad(f)).stages(p, np.zeros(n)).optimised for n in (4400, 44_000))
    assert len(list(small.walk())) == len(list(large.walk()))
    assert max(swept) < 200 and generate(large).words < 50 * 44_000
    assert (
        generate(mg.jit(mg.hessian(f)).stages(p, np.zeros(44_000)).optimised).words < 200 * 44_000
    )


def test_a_sum_over_rows_gets_the_lanes_and_needs_no_tape():
    def f(p, rows):
        total, out = 0.0, np.empty(len(rows))
        for i, row in enumerate(rows):
            out[i] = math.exp(row[0] * p)
            if row[1] > 0:
                total += p * row[1]
        return total + out.sum()

    program = str(mg.jit(mg.grad(f)).stages(1.0, np.zeros((500, 2))).optimised)
    assert "lanes" in program and "states" not in program


def test_a_tape_that_would_not_fit_is_refused_before_it_runs():
    def f(x):
        for _ in range(10**6):
            x = np.sin(x)
        return x.sum()

    with pytest.raises(MemoryError, match="would need 75 GiB"):
        mg.jit(mg.grad(f))(np.ones(10_000))
