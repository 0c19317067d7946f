"""`jit` and `vmap` beside JAX, CasADi and SciPy."""

import itertools
import shutil
import tempfile
from contextlib import chdir
from functools import partial
from types import SimpleNamespace

import casadi
import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize

import micrograd_bp as mg
from functions import black_scholes, lotka_volterra, rk4_step, rosenbrock, waves
from timing import duration, header, once, peak_memory, race, report

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
JAX = SimpleNamespace(**vars(jnp), erf=jax.scipy.special.erf)


def by_jax(function, *args):
    compiled, args = jax.jit(function), [jnp.asarray(arg) for arg in args]
    return lambda: jax.block_until_ready(compiled(*args))


def by_casadi(f, x, derivative, gcc=False):
    symbol = casadi.SX.sym("x", len(x))
    options = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O1"]}} if gcc else {}
    function = casadi.Function(
        "f", [symbol], derivative(f(casadi, casadi.vertsplit(symbol)), symbol), options
    )
    return partial(function, casadi.DM(x))


def with_gradient(y, x):
    return [y, casadi.gradient(y, x)]


def flat(result, by_columns=False):
    parts = [p.full() if hasattr(p, "full") else p for p in jax.tree.leaves(result)]
    return np.concatenate([np.ravel(part, "F" if by_columns else "C") for part in parts])


def measure(name, make, args, peers, rows=1):
    ours = partial(make(), *args)
    first_call = once(ours)
    for title, peer in peers.items():
        theirs = flat(peer(), by_columns=rows > 1 and "CasADi" in title)
        np.testing.assert_allclose(theirs, flat(ours()), rtol=1e-8, atol=1e-9)
    times = race({"ours": ours} | peers, rest=0.02)
    report(name, times, duration(first_call), peak_memory(partial(make(), *args)), per=rows)


def value_and_gradient(name, f, x, in_jax, **more):
    peers = {"JAX": by_jax(jax.value_and_grad(in_jax), x), "CasADi": by_casadi(f, x, with_gradient)}
    measure(name, lambda: mg.jit(mg.value_and_grad(partial(f, mg))), [x], peers | more)


def jax_rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def jax_lotka_volterra(x, steps, wrap, unroll):
    def step(state, _):
        return rk4_step(x, *state, 5 / steps), None

    (prey, hunters), _ = jax.lax.scan(wrap(step), (x[4], x[5]), length=steps, unroll=unroll)
    return (prey - 1) ** 2 + (hunters - 1) ** 2


def forward_mode(f):
    return lambda x: jax.jacfwd(lambda x: (f(x),) * 2, has_aux=True)(x)[::-1]


def best_jax_loop(x, steps, transform=lambda f: f):
    """The fastest of three ways to differentiate a `scan`, each unrolled or not."""
    ways = {
        "scan": (jax.value_and_grad, lambda step: step),
        "checkpoint": (jax.value_and_grad, partial(jax.checkpoint, prevent_cse=False)),
        "jacfwd": (forward_mode, lambda step: step),
    }
    sides = {}
    for (name, (derivative, wrap)), unroll in itertools.product(ways.items(), (1, 2, 5)):
        f = partial(jax_lotka_volterra, steps=steps, wrap=wrap, unroll=unroll)
        title = f"JAX {name}" + f" unrolled {unroll}×" * (unroll > 1)
        sides[title] = by_jax(transform(derivative(f)), x)
    times = race(sides, rounds=3, rest=0.02)
    best = min(times, key=times.get)
    return {best: sides[best]}


mg.jit(abs)(1.0)  # load LLVM
header("Workload", "micrograd_bp", "Peers", "Ratio", "First call", "Peak memory")
for n in (2, 1000):
    x = rng.normal(size=n)
    scipys = partial(lambda x: (scipy.optimize.rosen(x), scipy.optimize.rosen_der(x)), x)
    value_and_gradient(f"Rosenbrock, {n:,} variables", rosenbrock, x, jax_rosenbrock, SciPy=scipys)

x = np.array([1.5, 1.0, 1.0, 3.0, 1.2, 0.8])
X = x * rng.uniform(0.9, 1.1, (4096, 6))
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    gcc = shutil.which("gcc") and by_casadi(lotka_volterra, x, with_gradient, gcc=True)
    for steps in (100, 1000):
        f = partial(lotka_volterra, steps=steps)
        peers = best_jax_loop(x, steps) | {"CasADi": by_casadi(f, x, with_gradient)}
        measure(
            f"Lotka-Volterra, {steps:,} RK4 steps",
            partial(mg.jit, mg.value_and_grad(partial(f, mg))),
            [x],
            peers | ({"CasADi + gcc": gcc} if gcc and steps == 100 else {}),
        )
    peers = best_jax_loop(X, 100, jax.vmap)
    if gcc:
        peers["CasADi + gcc"] = partial(gcc.func.map(len(X), "thread", 2), casadi.DM(X.T))
    measure(
        "Lotka-Volterra, 100 steps, `vmap` over 4,096 rows (a row)",
        lambda: mg.vmap(mg.value_and_grad(partial(lotka_volterra, mg))),
        [X],
        peers,
        len(X),
    )
    del gcc, peers
options = [
    rng.uniform(low, high, 10**6)
    for low, high in [(80, 120), (80, 120), (0.2, 2), (0, 0.1), (0.1, 0.5)]
]
greeks = (0, 1, 2, 3, 4)
measure(
    "Black-Scholes and 5 Greeks, `vmap` over 10⁶ rows (a row)",
    lambda: mg.vmap(mg.value_and_grad(partial(black_scholes, mg), greeks)),
    options,
    {"JAX": by_jax(jax.vmap(jax.value_and_grad(partial(black_scholes, JAX), greeks)), *options)},
    10**6,
)

# Other kinds of function
value_and_gradient(
    "`log` and `sin`, 500 variables",
    waves,
    rng.normal(size=500),
    lambda x: jnp.sum(jnp.log(1 + x[:-1] ** 2) * jnp.sin(x[:-1] * x[1:])),
)
x = rng.normal(size=50)
measure(
    "Hessian of Rosenbrock, 50 variables",
    lambda: mg.jit(mg.hessian(partial(rosenbrock, mg))),
    [x],
    {
        "JAX": by_jax(jax.hessian(jax_rosenbrock), x),
        "CasADi": by_casadi(rosenbrock, x, lambda y, x: [casadi.hessian(y, x)[0]]),
    },
)
times, x = np.linspace(0, 5, 1000), np.array([2.0, 0.5, 3.0, 0.1])


def damped(m, p):
    return p[0] * m.exp(-p[1] * times) * m.cos(p[2] * times + p[3])


measure(
    "Jacobian, 1,000 × 4",
    lambda: mg.jit(mg.jacobian(partial(damped, np))),
    [x],
    {
        "JAX": by_jax(jax.jacfwd(partial(damped, jnp)), x),
        "CasADi": by_casadi(damped, x, lambda y, x: [casadi.jacobian(y, x)]),
    },
)
features, labels = rng.normal(size=(300, 20)), rng.integers(2, size=300).astype(float)


def logistic(m, w):
    net = features @ w if m is mg else m.mtimes(features, m.vcat(w))
    return (np.sum if m is mg else m.sum1)(m.log1p(m.exp(net)) - net * labels)


value_and_gradient(
    "Logistic loss, 300 × 20",
    logistic,
    rng.normal(size=20) / 5,
    lambda w: jnp.sum(jnp.log1p(jnp.exp(features @ w)) - labels * (features @ w)),
)
measure(
    "x·sin(x), one float",
    lambda: mg.jit(mg.value_and_grad(lambda x: x * mg.sin(x))),
    [0.5],
    {
        "JAX": by_jax(jax.value_and_grad(lambda x: x * jnp.sin(x)), 0.5),
        "CasADi": by_casadi(lambda m, x: x[0] * m.sin(x[0]), [0.5], with_gradient),
    },
)
