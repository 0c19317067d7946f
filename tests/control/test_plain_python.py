"""Functions as people write them: compiled, they give what CPython gives on floats."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import math as m
from math import exp, sqrt

import numpy as np
import pandas as pd
import pytest
import scipy.linalg

import micrograd_bp as mg
from helpers import close

DATA = np.random.default_rng(0).normal(size=300)
NUMBERS, TOKENS = DATA.tolist(), [int(abs(x) * 7) % 5 for x in DATA]
POINTS = np.array([[0.7, 0.6, 1.3], [1.4, 0.31, -0.45], [0.23, 0.83, 0.52], [3.1, 0.11, 2.2]])
CASES = {}


def case(kept=0, unrolled=0):
    """With the number of its loops that must meet each fate."""
    return lambda f: CASES.setdefault(f.__name__, (f, kept, unrolled))[0]


@case()
def branches(p):
    x = p[0]
    if x > 1.5:
        y = exp(-x)
    elif (x > 0.5 and p[2] < 1) or not x > 0.3:
        y = sqrt(x * x + p[1] ** 2)
    else:
        return 3 * x
    sign = -1 if p[2] < 0 else 1
    return y * sign + max(x, p[1], 0.5) + min([p[2], 1]) * (0.2 < p[1] <= x < 2) + abs(p[2])


@case()
def values_of_and_and_or(p):
    return (max(p[2], 0) or 5.0) * (p[0] > 1 and p[1]) + (int(p[0]) in (0, 3)) * p[2]


@case()
def untaken_branches(p):
    table = [1.0, 2.0]
    if p[0] > 100:
        return table[7] + p[9] + {}["key"] + 1 / 0
    k = int(p[0])
    return p[1] * table[k] if k < len(table) and table[k] > 0 else math.log(p[0] - 2)


@case()
def all_of_math(p):
    x, y = p[1], p[0]
    singles = "acos asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs log"
    singles += " log10 log1p log2 radians sin sinh sqrt tan tanh"
    total = sum(getattr(m, name)(x) for name in singles.split())
    total += m.atan2(x, y) + m.copysign(x, p[2]) + m.fmod(y, x) + m.hypot(x, y, 2) + m.pow(x, y)
    total += m.log(x, y) + m.acosh(1 + y) + m.remainder(y, x) + m.ldexp(x, 3) + m.prod(p)
    total += m.fsum([x, 1e16, y, -1e16]) + m.dist(p, (1, 2, 3)) + sum(map(m.exp, p))
    flat = m.floor(y) + m.ceil(y) + m.trunc(p[2]) + round(y) + round(float(y) / 3, 2) + y // 0.17
    tests = m.isnan(x) + m.isinf(x) + m.isfinite(x) + m.isclose(x, 0.61, abs_tol=0.05)
    return total + (flat + tests) * float(x) + y % 0.17 + divmod(p[2], 0.29)[1]


@case(kept=1)
def arithmetic_on_the_index(p):
    total = 0
    for i in range(3, 900, 3):
        total += p[i % 3 - 1] * math.sin(i * p[1]) / (1 + i // 7) * (-1) ** i + DATA[i // 3] * p[0]
    return total + i


@case(kept=1)
def newton(p):
    x, steps = 1.0, 0
    while True:
        steps += 1
        if abs(x * x - p[0]) < 1e-13:
            break
        if steps > 100:
            raise RuntimeError(f"no root near {x}")
        x = (x + p[0] / x) / 2
    return x * p[1]


@case(kept=1)
def early_return(p):
    x = p[0]
    for _ in range(200):
        new = math.cos(x * p[1])
        if abs(new - x) < 1e-14:
            return new * p[2]
        x = new
    print("no fixed point near %.3f" % x)  # noqa: UP031


@case(kept=2)
def traced_counts(p):
    total = 0.0
    for i in range(int(p[0] * 9.3)):
        for j in range(i, -1, -2):
            if j == 3:
                continue
            total += p[1] ** j
        else:
            total *= 0.9
    return total


@case(kept=1)
def while_on_a_plain_condition(p):
    t, y = 0.0, p[0]
    while t < 5:
        y, t = y - 0.001 * p[1] * y * y, t + 0.001
    return y * t


@case(kept=1)
def count_without_end(p):
    term = total = p[0]
    for k in itertools.count(1):
        term *= p[1] * k / (k + 1)
        total += term
        if term < 1e-15:
            return total


@case(kept=3)
def zip_enumerate_reversed(p):
    total = p[2]
    for i, (x, k) in enumerate(zip(DATA, TOKENS), start=5):
        total = 0.9 * total + p[k % 3] * x / i
    for x in reversed(NUMBERS):
        total = 0.5 * total + x * p[1]
    for x, y in DATA.reshape(-1, 2):
        total += p[0] * x * y
    return total


@case(kept=3)
def comprehensions(p):
    ys = [p[0] * x + p[1] for x in NUMBERS]
    total = sum(y * y * i for i, y in enumerate(ys) if y > 0) + min(p[2] * x for x in DATA)
    return total + max([abs(y) for y in ys][3:9]) + np.array(ys).std()


@case(kept=1)
def recurrence(p):
    x = np.zeros(300)
    x[0] = p[0]
    for t in range(1, 300):
        x[t] = np.tanh(p[1] * x[t - 1]) + DATA[t] * p[2]
    return np.sum(x**2)


@case(kept=1)
def window_and_rows(p):
    x, rows = np.empty(200), np.ones((200, 3))
    x[:3] = p
    for t in range(3, 200):
        x[t] = np.tanh(x[t - 3 : t]) @ p / 5 + DATA[t]
        row = rows[t]
        row += 0.5 * np.sin(rows[t - 1])
        rows[t][1] *= x[t]
    return rows.sum()


@case(kept=1)
def histogram(p):
    bins, counts, seen = np.zeros(5), np.zeros(5, dtype=int), np.zeros(5, dtype=bool)
    for k, x in zip(TOKENS, NUMBERS):
        bins[k] += p[0] * x + 0.01 * p[1] * bins[k - 1]
        counts[k] += 1.7
        seen[k] = x * p[2] > 0
    return np.sum(bins**2 / counts) + seen.sum() * p[2]


@case(kept=2)
def appending(p):
    xs, states = [p[0]], []
    for x in NUMBERS:
        xs.append(math.tanh(xs[-1] * p[1]) + x * p[2])
        states.append((x, np.array([xs[-2], xs[-1]])))
    return sum(xs) + xs[7] + states[-3][1][0] * len(states)


@case(kept=2)
def appending_in_a_while(p):
    xs = [p[0]]
    while xs[-1] > 1e-3:
        xs.append(xs[-1] * p[1])
    return sum(xs) * len(xs)


@case(kept=1)
def places_held_by_none(p):
    best, out = None, [None] * 150
    for i in range(150):
        out[i] = (p[0] - NUMBERS[i]) ** 2 * p[1]
        if best is None or out[i] < best:
            best = out[i]
    return best + out[3]


@case(kept=2)
def table_of_lists(p):
    cost = [[0] * 110 for _ in range(110)]
    for i in range(1, 110):
        for j in range(1, 40):
            cost[i][j] = (p[0] * DATA[i] - DATA[j]) ** 2 + min(
                cost[i - 1][j], cost[i][j - 1] + p[1]
            )
    return cost[-1][39]


@case(kept=2)
def two_buffers(p):
    u, new = np.sin(np.linspace(0, 3, 40)), np.full(40, 0.0)
    for _ in range(100):
        for i in range(1, 39):
            new[i] = u[i] + 0.1 * p[0] * (u[i + 1] - 2 * u[i] + u[i - 1]) - 0.01 * p[1] * u[i] ** 2
        u, new = new, u
    return u[20]


@case(kept=1)
def stencil(p):
    u = np.sin(np.linspace(0, 3, 120))
    for _ in range(100):
        u[1:-1] += 0.1 * p[0] * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = p[1]
    return u[5]


@case()
def pivoting(p):
    A = np.array([[p[0], 1, 2], [1, p[1], 0], [p[2], 1, 1]], dtype=float)
    best = max(range(3), key=lambda r: abs(A[r, 0]))
    A[[0, best]] = A[[best, 0]]
    return A[0] @ A[2] + A[1, 1]


@dataclasses.dataclass
class Point:
    x: float
    y: float


class Filter:
    def __init__(self, noise):
        self.mean, self.cover, self.__log_noise, self.history = np.zeros(2), np.eye(2), noise, []

    @property
    def noise(self):
        return math.exp(self.__log_noise)

    def __call__(self, z):
        self.cover = self.cover + self.noise * np.eye(2)
        if z > -1:
            self.gain = self.cover[:, 0] / (self.cover[0, 0] + 1)
            self.mean += self.gain * (z - self.mean[0])
            self.cover = self.cover - np.outer(self.gain, self.cover[0])
        self.history.append(self.mean.copy())


class Damped(Filter):
    def __call__(self, z):
        if abs(z) < 2:
            z = 0.5 * z
        super().__call__(z)


@case(kept=1)
def objects(p):
    tracker, point, totals = Damped(p[0]), Point(0, 0), {"all": 0}
    for z in DATA:
        tracker(z * p[1])
        point = Point(point.y, tracker.mean[0]) if z > 0 else point
        totals["all"] += point.x
    return np.sum(np.array(tracker.history) ** 2) * p[2] + totals["all"]


@case(kept=1)
def closures(p):
    total = 0

    def add(x, scale=2):
        nonlocal total
        if x > 0:
            total += scale * math.sqrt(x)

    double, halve = lambda x: 2 * x if x > 0 else x, lambda x: x / 2 if x > 0 else 0
    for x in NUMBERS:
        functools.partial(add, scale=p[1])(double(x * p[0]) + halve(p[2]))
    return functools.reduce(lambda a, b: math.hypot(a, b), p, total)


@case(kept=1)
def descent(p):
    def loss(w):
        return (w[0] - p[0]) ** 2 + (math.exp(w[1]) if w[1] < 0 else 1 + w[1]) - p[1] * w[1]

    w = np.zeros(2)
    for _ in range(120):
        w -= 0.05 * mg.grad(loss)(w)
    return w @ w


@case(kept=1)
def aliases(p):
    a = np.zeros(4)
    b, tail, box, xs = a, a[2:], ({"a": a},), [0.0] * 5
    ys = xs
    b[3] = p[0]
    tail += p[1]
    for k in TOKENS:
        ys[k] += 0.01 * a[k % 4]
        box[0]["a"][0] = xs[1]
    return a.sum() * xs[2] + (a is b)


@case()
def filled_while_gone_over(p):
    a, grid = np.arange(3.0), np.ones((2, 2))
    for i, x in enumerate(a):
        a[(i + 1) % 3] += x * p[0]
    for i, row in enumerate(grid):
        row[i] = p[i]
    return a.sum() + grid.sum() + np.full((2, 2), p[2]).sum()


@case(kept=1)
def plain_until_it_holds_a_value(p):
    A, total = np.eye(120), 0
    for i in range(119):
        A[i, i + 1] = 1 / (i + 2)
    weights = scipy.linalg.solve(A, np.ones(120)) * (type(A) is np.ndarray)
    for w in weights:
        total += math.sin(w * p[0])
    return total


@case(unrolled=1)
def lookup_in_a_dict(p):
    table = {i: i / 2 for i in range(120)}
    return sum(table[i] * p[i % 3] ** 2 for i in range(120))


@case(unrolled=1)
def index_as_text(p):
    return sum({"w7": 5.0}.get(f"w{i}", 1.0) * p[0] for i in range(120))


@case(unrolled=1)
def index_in_pandas(p):
    series, total = pd.Series([2.0, 3.0], index=[5, 9]), 0
    for i in range(120):
        total += series.get(i, 1.0) * p[0]
    return total


@case(kept=1)
def type_of_the_index(p):
    total = 0 if isinstance(p[0], float) else 1
    for i, x in enumerate(NUMBERS):
        total += p[0] * (isinstance(i, int) + 2 * (type(x) is float) + 4 * np.isscalar(x))
        total += p[1] * ((x > 0) is True)
    return total


@case(unrolled=2)
def integers_too_large(p):
    total, factorial, seed = 0.0, 1, 1
    for i in range(1, 110):
        factorial *= i
        total += p[0] ** i / factorial
    for _ in range(110):
        seed = (1103515245 * seed + 12345) % 2**31
        total += p[1] * seed / 2**31
    return total


@case(unrolled=2)
def generators_and_deques(p):
    rng, recent, total = np.random.default_rng(1), collections.deque([0.0], maxlen=3), 0
    for _ in range(110):
        total += p[0] * rng.normal()
    for x in NUMBERS:
        recent.append(x * p[1])
        total += recent[0] ** 2
    return total


@case(unrolled=1)
def count_needed_later(p):
    count, total = 0, 0
    for x in NUMBERS:
        total += p[0] * x
        if x > 0:
            count += 1
    return total + np.ones(count).sum() * p[1]


@case(unrolled=1)
def functions_made_in_a_loop(p):
    late, early = [], []
    for i in range(110):
        y = p[0] * i
        late.append(lambda: i)  # noqa: B023
        early.append(lambda y=y: y)
    return late[0]() * early[3]()


@case()
def shadowed_names(p):
    def max(*xs):
        return 7 * xs[0]

    def sum(items):
        return next(items)

    range, len = (lambda n: [n]), abs
    return max(p[0], p[1]) + sum(x * x for x in p) + [len(x) for x in range(p[2])][0]  # noqa: RUF015


@case()
def try_and_with(p):
    log = []
    with np.errstate(all="ignore"):
        try:
            x = {}["missing"]
        except KeyError:
            if p[0] > 1:
                return p[1]
            x = p[2]
        finally:
            log.append(2)
    try:
        if x > 1:
            return x * x
    except KeyError:
        x = 0
    else:
        x = x * log[0]
    return x


@case(kept=1)
def any_and_all_stop_early(p):
    height, speed = p[0], 0.0

    def lands():
        nonlocal height, speed
        speed -= 0.1 * p[1]
        height += 0.05 * speed
        return height < 0

    has_landed = any(lands() for _ in range(200))
    return speed * has_landed + height + all(NUMBERS[i] < p[0] / 9 for i in range(10**4))


class Mode(enum.Enum):
    ON, OFF = 1, 2


@case(kept=1)
def state_machine(p):
    mode, label, heat, best = Mode.OFF, "cold", p[0], None
    for x in NUMBERS:
        if heat < 1:
            mode, label = Mode.ON, "low"
        elif heat > 2:
            mode, label = Mode.OFF, "high"
        heat += (p[1] if mode is Mode.ON else -0.21) + 0.01 * x * (label in ("low", "cold"))
        if label != "high" and (best is None or heat * x < best):
            best = heat * x
    return heat + (0 if best is None else best)


@case(kept=2)
def bisection_and_a_band(p):
    low, high, a = 0, 299, np.ones(200)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if DATA[middle] < p[2] else (low, middle)
    for i in range(200):
        for j in range(max(0, i - 3), i):
            a[i] -= 0.1 * p[0] * a[j] * (j & 1)
    return a[low % 200] * p[1]


@case(kept=2)
def integer_arrays_stay_so(p):
    total = np.full(2, 1 if p[0] > 1 else 2)
    total[0] = 2.7
    total = total[0] * p[0]
    for i in range(120):
        pair = np.array([i, i + 1]) + 1
        pair[0] = pair[1] / 2
        total += pair[0] * p[1]
    for x in (DATA * 20).astype(np.int16):
        total += p[2] * (x * x)
    return total


@case(kept=1)
def more_of_a_lists_methods(p):
    xs = []
    append = xs.append
    for x in NUMBERS:
        append(x * p[0])
    xs.reverse()
    xs.insert(1, p[1])
    return xs.pop(0) + xs.pop() * xs[0] + xs[5]


@case()
def numpy_writes_into_a_plain_array(p):
    a, b, c = np.zeros(3), np.zeros((3, 3)), np.zeros(2)
    np.add.at(a, [0, 0, 1], p)
    np.fill_diagonal(b, p)
    c.fill(p[0])
    return a @ b @ a + c.sum()


@case()
def computed_numbers_are_floats(p):
    parts = {"a": p[0] * 2, "b": math.exp(p[1]), "c": "text", "d": math.sin}
    return sum(x * x for x in parts.values() if isinstance(x, float)) * (type(float(p[2])) is float)


class Body:
    def __init__(self, x):
        self.x = x


BODIES, PAIRS = list(map(Body, NUMBERS[:110])), list(zip(NUMBERS[:110], TOKENS))
NANOSECONDS = [1_700_000_000_000_000_000 + 1001 * i for i in range(110)]


@case(unrolled=6)
def identity_and_exactness_of_items(p):
    weights, total, times = dict.fromkeys(BODIES[::2], 2.0), 0, np.array(NANOSECONDS)
    for body in BODIES:
        total += weights.get(body, 0.0) * body.x * p[0]
    for pair in PAIRS:
        total += p[1] * (pair is not PAIRS[3])
    for x in [np.nan, 1.5] * 55:
        total += p[2] * (2 if x is np.nan else x)
    for x in [1, 2.5] * 55:
        total += p[0] * isinstance(x, int)
    for i in range(1, 110):
        total += p[1] * (NANOSECONDS[i] - NANOSECONDS[i - 1]) / 1000
    for i in range(1, 110):
        total += p[2] * (times[i] - times[i - 1]) / 1000
    return total


@case(unrolled=1)
def matching_on_truths(p):
    total = 0
    for i in range(110):
        match i % 3 == 0, i % 5 == 0:
            case True, True:
                total += p[0]
            case _:
                total += p[1]
    return total


@dataclasses.dataclass
class Arrow:
    x: float
    y: float

    def __post_init__(self):
        if self.x < 0:
            raise ValueError("backwards")

    def __abs__(self):
        return math.hypot(self.x, self.y)


@case(kept=2)
def series_and_dataclasses(p):
    series, total = pd.Series(DATA), sum((p[2] * x for x in NUMBERS), start=1)
    for i in range(1, 300):
        total += abs(Arrow(p[0], series[i] * p[1] + series.iloc[i - 1]))
    return total + max((x for x in p if x > 3), default=0.5)


@case(kept=2)
def tridiagonal(p):
    diagonal, x = [2 + p[0]] * 1200, NUMBERS * 4
    for i in range(1, 1200):
        diagonal[i] -= p[1] / diagonal[i - 1]
        x[i] += x[i - 1] / diagonal[i - 1]
    for i in range(1198, -1, -1):
        x[i] = (x[i] + p[1] * x[i + 1]) / diagonal[i]
    return x[0]


@case()
def deep_recursion(p):
    def power(x, n):
        if n == 0:
            return 1
        return x * power(x, n - 1)

    return power(1 + p[1] / 1000, 600)


@pytest.mark.parametrize(("f", "kept", "unrolled"), CASES.values(), ids=CASES)
def test_as_cpython_on_floats(f, kept, unrolled):
    compiled, expected = mg.jit(mg.value_and_grad(f)), [f(p.copy()) for p in POINTS]
    values, gradients = zip(*map(compiled, POINTS))
    close(values, expected, 1e-9)
    p = POINTS[0]
    close(gradients[0], [(f(p + h) - f(p - h)) / 2e-7 for h in 1e-7 * np.eye(3)], 2e-5)
    for eager, ours in zip(mg.value_and_grad(f)(p), (values[0], gradients[0])):
        close(ours, eager, 1e-9)
    for rows, ours in zip(mg.vmap(mg.value_and_grad(f))(POINTS), (values, gradients)):
        close(rows, ours, 1e-9)
    source = compiled.stages(p).source
    assert source.count(" is kept") >= kept and source.count(" is unrolled") == unrolled


@pytest.mark.parametrize("f", [newton, recurrence, histogram, appending, window_and_rows])
def test_second_derivatives(f):
    close(mg.jit(mg.hessian(f))(POINTS[0]), mg.hessian(f)(POINTS[0]), 1e-8)
    assert mg.gradcheck(f, POINTS[0])
