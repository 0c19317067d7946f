"""Booleans, kinks, labels and masks mean on Values what they mean on floats."""

import functools
import math

import numpy as np
import pandas as pd
import pytest

import micrograd_bp as mg
from helpers import as_it_is, close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:.*matrix subclass")
inf, nan = math.inf, math.nan
DATA = np.array([1.0, -2.0])


def eager_and_compiled(f, *args):
    """The values; and the gradients, which must agree."""
    (value, slope), compiled = mg.value_and_grad(f)(*args), mg.jit(mg.value_and_grad(f))(*args)
    close(compiled[1], slope)
    return [value, compiled[0], mg.jit(f)(*args)]


def assigned(x):
    y = np.zeros_like(x)
    y[0], y[1] = x[0] > 0, x[1] > 0
    return y[0] + y[1]


def combined(x):
    mask = x > 1
    mask |= x < 0.7
    mask += x > 0
    mask[0] = x[1] < 0
    return (x * mask).sum()


@pytest.mark.parametrize("x", [[0.5, 2], [1, 5], [-1, 0]])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(x * ((x > 0) + (x > 1))),
        lambda x: np.diff(x > 0).sum() + np.diff(x > 1).sum(),
        lambda x: np.where(~(x[0] > 0), x[1], 0),
        lambda x: np.where(~(2 * abs(x[0]) - 1 > x.sum()), x[1], 0),
        lambda x: x[0] * ((x[0] > 0) + (x[1] > 0)),
        lambda x: sum(x > 0) + np.sum([v > 0 for v in x]) + np.mean([x > 0, x > 1]),
        lambda x: sum((a > 0) + (a > 0) for a in x.tolist()),
        lambda x: (mg.exp(x[0]) > 0) + (mg.exp(x[1]) > 0),
        lambda x: ((x > 0) * 1 + (x > 1).astype(float)).sum() + ((x > 0) ^ (x > 1)).sum(),
        lambda x: np.concatenate([x > 0, [0.5]])[:2].sum() + ((x > 0) @ (x > -2)),
        assigned,
        combined,
    ],
)
def test_arrays_and_their_elements_compare_as_numpy_does(f, x):
    x = np.array(x, float)
    close(eager_and_compiled(lambda x: f(x) * 1.0, x), f(x) * 1.0)


@pytest.mark.parametrize("x", [-2.0, 0.5, 3.0])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x > 0) - (x < 0),
        lambda x: (x > 0) + (x > 1),
        lambda x: (np.sin(x) > -2) + (x > 1),
        lambda x: np.where(~(DATA[0] * x > 0), x, 1),
        lambda x: np.where(~(x > DATA[0]), x, 1),
        lambda x: np.where(~(np.stack([x, x])[0] > 0), x, 1) + ((x > 0) + (x > 1)),
        lambda x: x * np.isscalar(x),
    ],
)
def test_python_numbers_compare_as_python_does(f, x):
    close(eager_and_compiled(lambda x: f(x) * 1.0, x), f(x) * 1.0)


def test_booleans_go_in_and_come_out():
    x, mask = np.array([1.0, 2.0]), np.array([True, False])
    assert mg.jit(lambda x, m: (x * (m + m) + ~m).sum())(x, mask) == 2
    assert mg.vmap(lambda x, m: x * (m + m) + ~m)(x, mask).tolist() == [1, 1]
    assert x[mg.jit(lambda x: x > 1)(x)] == x[mg.vmap(lambda x: x > 1)(x)] == 2
    assert mg.jit(lambda x, flag: x > 1 if flag else x < 1)(2.0, True) is True


@pytest.mark.parametrize(
    ("f", "argument"),
    [
        (lambda k: np.where(k & 2, 1.0, 0.0), np.array([1])),
        (lambda k: np.where(k & 2, 1.0, 0.0), 1),
        (lambda k: np.where(~k, 1.0, 0.0), np.array([1])),
        (as_it_is(lambda k: np.array([k > 0]) + np.array([k > 0])), 1.0),
        (as_it_is(lambda k: np.diff(np.asarray(k > 0))), np.array([1.0, -1.0])),
        (lambda k: DATA[k > 0], np.array([1.0, -1.0])),
        (lambda k: np.matmul(k, k, axes=[(1, 0), (0, 1), (0, 1)]), np.eye(2)),
        (lambda k: k.sum(dtype=np.float32), DATA),
        (lambda k: np.pad(k, 1, "median"), DATA),
    ],
)
def test_what_is_not_known_to_be_right_is_refused(f, argument):
    with pytest.raises(mg.TraceError, match=r"test_meaning.py, line \d+"):
        mg.jit(f)(argument)


@pytest.mark.parametrize(
    ("f", "x", "value", "gradient"),
    [
        (np.linalg.norm, [0, 0], 0, [0, 0]),
        (lambda x: np.linalg.norm(x, 3), [0, 0], 0, [0, 0]),
        (lambda x: np.linalg.norm(x, inf), [-2, 2, 2, 1], 2, [-1 / 3, 1 / 3, 1 / 3, 0]),
        (lambda x: np.linalg.norm([x[0], x[1]]) + np.std(np.asarray(x)), [0, 0], 0, [0, 0]),
        (np.std, [0.1] * 3, 0, [0] * 3),
        (lambda x: x.std(), [2, 2], 0, [0, 0]),
        (np.max, [1] * 4, 1, [0.25] * 4),
        (lambda x: x.min(), [1, 1, 2, 1], 1, [1 / 3, 1 / 3, 0, 1 / 3]),
        (lambda x: np.maximum.accumulate(x)[-1], [1, 1, 0, 1], 1, [1 / 3, 1 / 3, 0, 1 / 3]),
        (lambda x: np.nan_to_num(x).sum(), [nan, 2], 2, [0, 1]),
        (lambda x: np.nanmean(x * x), [2, 4], 10, [2, 4]),
        (lambda x: np.logaddexp(*x), [-inf, -inf], -inf, [0, 1]),
        (lambda x: np.logaddexp(*x), [-inf, 2], 2, [0, 1]),
        (lambda x: np.var(x[0]) + np.linspace(0, x[0]).sum(), [2], 50, [25]),
    ],
)
def test_kinks_and_special_values(f, x, value, gradient):
    close(eager_and_compiled(f, x), value)
    close(mg.grad(f)(x), gradient)


def test_order_statistics_at_ties_and_nans():
    close(mg.grad(np.median)([1, 1, 1]), [1 / 3] * 3)
    for f in (np.median, lambda x: np.linalg.norm(x, inf)):
        assert math.isnan(mg.value_and_grad(f)([1, nan, 3])[0])
    with pytest.raises(TypeError, match="cannot see a NaN"):
        mg.grad(lambda x: np.linalg.norm(np.asarray(x, object), inf))([1, nan, 3])
    for transform in (mg.grad, mg.jit):
        with pytest.raises(TypeError, match=r"cannot see a NaN.*test_meaning.py"):
            transform(lambda x: np.nan_to_num(np.asarray(x, object)).sum())([1, nan])
    with pytest.raises(TypeError, match="cannot see a NaN"):
        mg.grad(lambda x: np.maximum(np.asarray(x, object), 0).sum())([1, nan])
    assert mg.grad(lambda x: np.maximum(x[0], 0) if not x[1] > 0 else 0)([1, nan])[0] == 1


t = pd.Series([1.0, 2.0, 4.0], list("abc"))
holed = pd.Series([3.0, nan, 5.0], list("abc"))
table = pd.DataFrame({"t": t, "y": holed})


@pytest.mark.parametrize(
    "f",
    [
        lambda k: np.sum((k * t - holed) ** 2),
        lambda k: ((holed - t * k) ** 2).mean(),
        lambda k: np.mean(np.exp(-k * t.to_numpy()) - holed),
        lambda k: (k * t).std() + np.std(k * t) + (k * holed).var(ddof=0) + np.max(k * holed),
        lambda k: (k * holed).cumsum().iloc[-1] + (k * t)["b"] + (k * t).values[0],
        lambda k: (k * table).mean().y + (k * table).sum(axis=1).sum() + (k * table)["t"].prod(),
        lambda k: (k * table - (k * table).min()).abs().sum().sum(),
        lambda k: np.clip(k * t, 2, 5).sum() + np.where(k * t > 2, k, 0).sum(),
        lambda k: (table[["t"]] @ np.stack([k]) - holed).sum(),
        lambda k: (k * holed).groupby([0, 0, 1]).mean().sum() + (k * holed).diff().sum(),
        lambda k: (k * t).sub(holed).apply(abs).shift().reset_index(drop=True)[1],
        lambda k: (holed - k * holed.to_numpy()).sum() + (holed * (k * holed.to_numpy())).sum(),
        lambda k: sum((k * table).T.loc["t"]) + len(k * t) * (k * table).copy().to_numpy()[0, 0],
        lambda k: sum((k * table)[name].iloc[2] for name in (k * table).columns),
        lambda k: sum((k * t).tolist()) + np.asarray(k * t)[1] + ("a" in k * t),
        lambda k: ((k * table.fillna(1)).T @ t).sum() + (k * t).dot(t) + (k * t).pow(2).sum(),
        lambda k: (k * t) @ t + np.dot(t, k * t) + np.linalg.norm(k * t),
        lambda k: np.sum((k * t.to_numpy() - np.ma.array([1, 2, 3])) ** 2),
    ],
)
def test_closed_over_pandas_objects_keep_their_meaning(f):
    close(eager_and_compiled(f, 1.5), f(1.5))
    close(mg.grad(f)(1.5), (f(1.5 + 1e-6) - f(1.5 - 1e-6)) / 2e-6, 1e-7)


masked = np.ma.masked_invalid(holed.to_numpy())


@pytest.mark.parametrize("transform", [mg.grad, mg.jit])
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda k: np.sum((k * t.to_numpy() - masked) ** 2), "mask"),
        (lambda k: np.sum((masked - k * t.to_numpy()) ** 2), "mask"),
        (lambda k: np.sum(masked * k), "mask"),
        (lambda k: np.sum(k * t - t[::-1]), "labels"),
        (lambda k: np.sum(t[::-1] - k * t.to_numpy() * t), "labels"),
        (lambda k: table.assign(p=k * t[::-1]).p.iloc[0], "labels"),
        (lambda k: pd.Series(k * t).sum(), "to_numpy"),
        (lambda k: t.copy().__iadd__(k * t).sum(), "to_numpy"),
        (lambda k: pd.Series(k * holed.to_numpy()).count() * k, "NaN"),
        (lambda k: table.apply(lambda row: row.y - k, axis=1).sum(), "NaN"),
        (lambda k: pd.DataFrame({"a": k * DATA}).sum(numeric_only=True).sum(), "numeric_only"),
        (lambda k: (k * holed).fillna(0).sum(), "fillna"),
        (lambda k: (k * np.matrix([[1, 2], [3, 4]]) * np.eye(2)).sum(), "matrix"),
        (lambda k: (np.matrix([[1, 2], [3, 4]]) + k).sum(), "matrix"),
    ],
)
def test_what_would_lose_its_meaning_is_refused(f, message, transform):
    with pytest.raises(TypeError, match=rf"{message}.*test_meaning.py, line \d+"):
        transform(f)(1.5)


def test_pandas_objects_as_arguments():
    assert mg.jit(lambda s: s.std())(pd.Series([1, 2, 3])) == 1
    same = functools.partial(pd.testing.assert_series_equal, check_names=False)
    same(mg.jit(lambda df: df.mean())(table), table.mean())
    same(mg.grad(lambda s: s["a"] * s.c)(t), pd.Series([4.0, 0, 1], t.index))
    first = mg.jit(lambda s: s["a"])
    assert (first(t), first(t[::-1])) == (1, 1)
    rows = mg.vmap(lambda row: row.t + row.mean())
    assert rows(table).tolist() == rows(table[["y", "t"]]).tolist() == [3, 4, 8.5]
    with pytest.raises(ValueError, match="different orders"):
        mg.vmap(mg.maximum)(t, t[::-1])
    for other in (masked, np.matrix([[1.0]])):
        for transform in (mg.jit, mg.grad, mg.vmap):
            with pytest.raises(TypeError, match="meaning"):
                transform(np.sum)(other)
