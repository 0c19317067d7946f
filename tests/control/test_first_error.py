"""When several checks fail, the error is the one that Python comes to first."""

import math

import numpy as np
import pytest

import micrograd_bp as mg


def after_a_sum(x):
    if np.sum(x * x) > 1:
        raise KeyError("long")
    if x[0] > 0:
        raise ValueError("positive")
    return x[1]


def after_like_terms(x):
    a = [math.exp(x[0]), *(math.exp(x[k]) for k in (1, 2, 3, 4, 5, 6, 7, 8, 9))]
    if a[0] + a[1] + a[2] + a[3] + a[4] + a[5] + a[6] + a[7] + a[8] + a[9] > 1:
        raise KeyError("large")
    return x[int(x[0]) + 10**6]


def two_passes(x):
    total = 0.0
    for v in x:
        if v < 0:
            raise KeyError("negative")
        total += v * v
    squares = 0.0
    for v in x:
        if v > 1:
            raise ValueError("large")
        squares += v * v * v
    return total + squares


def one_pass(x):
    total = 0.0
    for v in x:
        if v < 0:
            raise ValueError("negative")
        if v > 1:
            raise KeyError("large")
        total += v * v
    return total


def after_a_recurrence(x):
    level = 1.0
    for v in x:
        if v < 0:
            raise KeyError("negative")
        level = math.sin(level * v)
    if x[0] > 0:
        raise ValueError("positive")
    return level


def before_a_loop_without_end(x):
    if np.sum(x * x) > 1:
        raise KeyError("long")
    y = x[0]
    while y > 1:
        y = math.sqrt(y * y)
    return y


@pytest.mark.parametrize("size", [12, 300, 200_000])
@pytest.mark.parametrize("transform", [lambda f: f, mg.grad], ids=["value", "gradient"])
@pytest.mark.parametrize(
    "f",
    [
        after_a_sum,
        after_like_terms,
        two_passes,
        one_pass,
        after_a_recurrence,
        before_a_loop_without_end,
    ],
)
def test_the_first_error_is_raised(f, transform, size):
    x = np.full(size, 0.5)
    x[0], x[1], x[size // 2 :] = 2.0, -1.0, -1.0
    with pytest.raises(KeyError) as expected:
        f(x)
    with pytest.raises(KeyError, match=str(expected.value)):
        mg.jit(transform(f))(x)


def test_the_second_half_of_the_rows_does_not_fail_first():
    x = np.full(2_000_000, 0.5)
    x[999_000], x[1_000_000:] = 2.0, -1.0
    with pytest.raises(KeyError, match="large"):
        mg.jit(one_pass)(x)
