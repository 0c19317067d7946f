"""Loops, branches and data in plain Python, beside JAX, our own `scan`, and Numba for the value.

The versions here, with `scan`, `while_loop`, `cond` and `vmap`, run on either library.
"""

import itertools
import sys
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numba
import numpy as np

import micrograd_bp as mg
import plain_python as plain
from functions import black_scholes, rk4_step
from timing import duration, header, once, peak_memory, race, report

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
OURS = SimpleNamespace(np=np, erf=mg.erf, scan=mg.scan, while_loop=mg.while_loop, cond=mg.cond)
OURS.vmap = mg.vmap


def jax_with(wrap=lambda step: step, unroll=1):
    def scan(step, state, xs=None, length=None):
        return jax.lax.scan(wrap(step), state, xs, length, unroll=unroll)

    lax = {"while_loop": jax.lax.while_loop, "cond": jax.lax.cond}
    return SimpleNamespace(np=jnp, erf=jax.scipy.special.erf, scan=scan, vmap=jax.vmap, **lax)


def lotka_volterra(m, x, steps):
    def step(state, _):
        return rk4_step(x, *state, 5 / steps), None

    (prey, hunters), _ = m.scan(step, (x[4], x[5]), length=steps)
    return (prey - 1) ** 2 + (hunters - 1) ** 2


def adaptive(m, x, end=50.0, tolerance=1e-8):
    """Bogacki and Shampine's pair of order 3 and 2."""

    def slope(u, v):
        return x[0] * u - x[1] * u * v, x[2] * u * v - x[3] * v

    def step(state):
        t, h, u, v = state
        h = m.np.minimum(h, end - t)
        a = slope(u, v)
        b = slope(u + h / 2 * a[0], v + h / 2 * a[1])
        c = slope(u + 0.75 * h * b[0], v + 0.75 * h * b[1])
        new = [y + h * (2 / 9 * p + 1 / 3 * q + 4 / 9 * r) for y, p, q, r in zip((u, v), a, b, c)]
        d = slope(*new)
        gaps = [-5 / 72 * p + q / 12 + r / 9 - s / 8 for p, q, r, s in zip(a, b, c, d)]
        error = h * m.np.sqrt(gaps[0] ** 2 + gaps[1] ** 2) / tolerance
        t, u, v = (m.np.where(error <= 1, *pair) for pair in zip((t + h, *new), (t, u, v)))
        return t, h * m.np.minimum(5.0, m.np.maximum(0.2, 0.9 * error ** (-1 / 3))), u, v

    _, _, prey, hunters = m.while_loop(lambda s: s[0] < end, step, (0.0, 0.01, x[4], x[5]))
    return (prey - 1) ** 2 + (hunters - 1) ** 2


def kalman(m, p, ys):
    decay, drift, noise = m.np.tanh(p[0]), m.np.exp(p[1]), m.np.exp(p[2])

    def observe(y, mean, variance, total):
        spread, gap = variance + noise, y - mean
        gain = variance / spread
        total = total + 0.5 * (m.np.log(spread) + gap * gap / spread)
        return mean + gain * gap, (1 - gain) * variance, total

    def step(state, y):
        mean, variance, total = state
        guess = decay * mean, decay * decay * variance + drift, total
        return m.cond(m.np.isnan(y), lambda y, *guess: guess, observe, y, *guess), None

    return m.scan(step, (0.0, 1.0, 0.0), ys)[0][2]


def kalman_by_where(m, p, ys):
    """JAX is quicker without the branch."""

    def choose(is_missing, skip, observe, y, *guess):
        seen = observe(m.np.where(is_missing, 0.0, y), *guess)
        return tuple(m.np.where(is_missing, *pair) for pair in zip(skip(y, *guess), seen))

    return kalman(SimpleNamespace(**vars(m) | {"cond": choose}), p, ys)


def implied_volatility(m, spot, strike, years, rate, price):
    scalars = SimpleNamespace(sqrt=m.np.sqrt, log=m.np.log, exp=m.np.exp, erf=m.erf)

    def newton(state):
        guess = state[0]
        gap = black_scholes(scalars, spot, strike, years, rate, guess) - price
        d = (m.np.log(spot / strike) + (rate + 0.5 * guess**2) * years) / (guess * m.np.sqrt(years))
        vega = spot * m.np.sqrt(years / (2 * np.pi)) * m.np.exp(-0.5 * d * d)
        return guess - gap / vega, gap

    return m.while_loop(lambda state: abs(state[1]) > 1e-10, newton, (0.3, 1.0))[0]


def grouped(m, theta, group, y):
    return m.np.sum((y - theta[group]) ** 2) + 0.1 * m.np.sum(theta**2)


def logistic(m, w, X, y):
    net = X @ w
    return m.np.mean(m.np.log1p(m.np.exp(net)) - y * net)


def asian_option(m, p, draws):
    spot, rate, volatility, strike = (p[i] for i in range(4))
    days = draws.shape[1]

    def payoff(path):
        def day(state, draw):
            growth = (rate - volatility**2 / 2) / days + volatility * days**-0.5 * draw
            price = state[0] * m.np.exp(growth)
            return (price, state[1] + price), None

        (_, total), _ = m.scan(day, (spot, 0.0), path)
        return m.np.maximum(total / days - strike, 0.0)

    return m.np.exp(-rate) * m.np.mean(m.vmap(payoff)(draws))


def forward_mode(f, argnums=0):
    return lambda *x: jax.jacfwd(lambda *x: (f(*x),) * 2, argnums, has_aux=True)(*x)[::-1]


def scans(*functions, modes=None):
    """JAX's ways to differentiate a scan, each unrolled or not."""
    checkpoint = partial(jax.checkpoint, prevent_cse=False)
    modes = modes or {"reverse": jax.value_and_grad, "jacfwd": forward_mode}
    return {
        f"{name}{', checkpoint' * is_saving}{f', unrolled {n}×' * (n > 1)}{', where' * k}": mode(
            partial(f, jax_with(checkpoint if is_saving else lambda step: step, n))
        )
        for (name, mode), is_saving, n, (k, f) in itertools.product(
            modes.items(), (False, True), (1, 4), enumerate(functions)
        )
        if not (is_saving and "rev" not in name)
    }


def measure(name, transform, by_scan, as_written, args, ways, value=None, fixed=()):
    """`fixed` are more arguments of the plain function, which are part of its code."""
    if not all(word in name for word in sys.argv[1:]):
        return

    def make():
        return partial(transform(lambda *args: as_written(*args, *fixed)), *args)

    ours, scanned = make(), partial(transform(partial(by_scan, OURS)), *args)
    first_call, placed, peers, firsts = once(ours), jax.device_put(args), {}, {}
    for title, way in ways.items():
        peers[title] = partial(lambda f: jax.block_until_ready(f(*placed)), jax.jit(way))
        firsts[title] = once(peers[title])
    for other in (scanned, *peers.values()):
        for theirs, mine in zip(*(jax.tree.leaves(f()) for f in (other, ours)), strict=True):
            np.testing.assert_allclose(theirs, mine, rtol=1e-6, atol=1e-8)
    times = race(peers, rounds=3, seconds=0.03, rest=0.02)
    best, floor = min(times, key=times.get), partial(value or numba.njit(as_written), *args, *fixed)
    sides = {"ours": ours, f"JAX ({best})": peers[best], "scan": scanned, "floor": floor}
    times = race(sides, rest=0.02)
    others = [duration(times.pop(side)) for side in ("scan", "floor")]
    first_calls = f"{duration(first_call)}, {duration(min(firsts.values()))}"
    report(name, times, *others, first_calls, peak_memory(make()))


def gradient(f):
    return mg.jit(mg.value_and_grad(f))


def hessian(f):
    return mg.jit(mg.hessian(f))


def sensitivities(f):
    return mg.vmap(mg.value_and_grad(f, (0, 1, 2, 3)))


for helper in (plain.slope, plain.normal):
    numba.extending.register_jitable(helper)
mg.jit(lambda x: mg.while_loop(lambda s: s < 2, lambda s: s + 1, x))(1.0)  # load both libraries
jax.jit(jnp.sin)(1.0)
header(
    *("Workload", "micrograd_bp", "Peer", "Ratio", "By `scan` and NumPy", "Numba, value alone"),
    *("First call: ours, JAX's", "Peak memory"),
)
x, JAX = np.array([1.5, 1.0, 1.0, 3.0, 1.2, 0.8]), jax_with()
for steps in (1000, 100_000):
    name, f = f"Lotka-Volterra by `for`, {steps:,} RK4 steps", partial(lotka_volterra, steps=steps)
    measure(name, gradient, f, plain.lotka_volterra, [x], scans(f), fixed=[steps])
name = "Lotka-Volterra by an adaptive `while`"
ways = {"jacfwd": forward_mode(partial(adaptive, JAX))}
measure(name, gradient, adaptive, plain.adaptive, [x], ways)

ys = np.where(rng.random(100_000) < 0.1, np.nan, rng.normal(size=100_000).cumsum() / 50)
args, filters = [np.array([1.5, -2.0, -1.0]), ys], (kalman, kalman_by_where)
name = "Kalman likelihood, 100,000 observations"
measure(name, gradient, kalman, plain.kalman, args, scans(*filters))
modes = {"forward over reverse": jax.hessian, "jacfwd twice": lambda f: jax.jacfwd(jax.jacfwd(f))}
name = "Hessian of that likelihood"
measure(name, hessian, kalman, plain.kalman, args, scans(*filters, modes=modes))

ranges = [(90, 110), (90, 110), (0.5, 2), (0, 0.05), (0.15, 0.5)]
*terms, volatility = (rng.uniform(low, high, 100_000) for low, high in ranges)
args = [*terms, mg.vmap(partial(black_scholes, mg))(*terms, volatility)]
ways = {"jacfwd": jax.vmap(forward_mode(partial(implied_volatility, JAX), (0, 1, 2, 3)))}
name = "Implied volatility by Newton's method, `vmap` over 100,000 rows"
by_row = numba.vectorize(plain.implied_volatility)
measure(name, sensitivities, implied_volatility, plain.implied_volatility, args, ways, by_row)

args = [rng.normal(size=1000), rng.integers(1000, size=100_000), rng.normal(size=100_000)]
ways = {"reverse": jax.value_and_grad(partial(grouped, JAX))}
measure("Regression on `theta[group]`, 100,000 rows", gradient, grouped, plain.grouped, args, ways)
args = [rng.normal(size=20) / 5, rng.normal(size=(100_000, 20)), rng.random(100_000).round()]
ways = {"reverse": jax.value_and_grad(partial(logistic, JAX))}
measure("Logistic loss by `X @ w`, 100,000 × 20", gradient, logistic, plain.logistic, args, ways)
args = [np.array([100, 0.03, 0.2, 100]), rng.normal(size=(20_000, 252))]
name = "Asian option, 20,000 paths of 252 steps"
measure(name, gradient, asian_option, plain.asian_option, args, scans(asian_option))
