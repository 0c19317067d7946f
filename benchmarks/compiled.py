"""`jit` and `vmap` beside JAX, CasADi and SciPy."""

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


def flat(result):
    parts = jax.tree.leaves(result)
    return np.concatenate([np.ravel(p.full() if hasattr(p, "full") else p) for p in parts])


def measure(name, make, args, peers, rows=1):
    ours = partial(make(), *args)
    first_call = once(ours)
    for peer in peers.values():
        np.testing.assert_allclose(flat(peer()), flat(ours()), rtol=1e-8, atol=1e-9)
    times = race({"ours": ours} | peers, rest=0.02)
    report(name, times, duration(first_call), peak_memory(partial(make(), *args)), per=rows)


def value_and_gradient(name, f, x, in_jax, **more):
    peers = {"JAX": by_jax(jax.value_and_grad(in_jax), x), "CasADi": by_casadi(f, x, with_gradient)}
    measure(name, lambda: mg.jit(mg.value_and_grad(partial(f, mg))), [x], peers | more)


def jax_rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def jax_lotka_volterra(x, steps=100):
    def step(state, _):
        return rk4_step(x, *state, 5 / steps), None

    (prey, hunters), _ = jax.lax.scan(step, (x[4], x[5]), length=steps)
    return (prey - 1) ** 2 + (hunters - 1) ** 2


mg.jit(abs)(1.0)  # load LLVM
header("Workload", "micrograd_bp", "Peers", "Ratio", "First call", "Peak memory")
for n in (2, 1000):
    x = rng.normal(size=n)
    scipys = partial(lambda x: (scipy.optimize.rosen(x), scipy.optimize.rosen_der(x)), x)
    value_and_gradient(f"Rosenbrock, {n:,} variables", rosenbrock, x, jax_rosenbrock, SciPy=scipys)

x = np.array([1.5, 1.0, 1.0, 3.0, 1.2, 0.8])
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    gcc = shutil.which("gcc") and {
        "CasADi + gcc": by_casadi(lotka_volterra, x, with_gradient, True)
    }
    value_and_gradient(
        "Lotka-Volterra, 100 RK4 steps", lotka_volterra, x, jax_lotka_volterra, **gcc or {}
    )
    plain = {"CasADi + gcc": partial(gcc["CasADi + gcc"].func, x)} if gcc else {}
    make = partial(mg.jit, mg.value_and_grad(partial(lotka_volterra, mg)))
    if plain:
        measure("The same, with CasADi given a NumPy array as we are", make, [x], plain)
    del gcc, plain
long = partial(lotka_volterra, steps=1000), x, partial(jax_lotka_volterra, steps=1000)
value_and_gradient("Lotka-Volterra, 1,000 RK4 steps", *long)

X = x * rng.uniform(0.9, 1.1, (4096, 6))
measure(
    "Lotka-Volterra, 100 steps, `vmap` over 4,096 rows (a row)",
    lambda: mg.vmap(mg.value_and_grad(partial(lotka_volterra, mg))),
    [X],
    {"JAX": by_jax(jax.vmap(jax.value_and_grad(jax_lotka_volterra)), X)},
    len(X),
)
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
    net = casadi.mtimes(features, casadi.vcat(w)) if m is casadi else features @ w
    return (casadi.sum1 if m is casadi else np.sum)(m.log1p(m.exp(net)) - net * labels)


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
