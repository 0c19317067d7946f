"""Factorisations, special functions and sparse derivatives, beside JAX and CasADi."""

import sys
from functools import partial
from types import SimpleNamespace

import casadi
import jax
import jax.numpy as jnp
import numpy as np
import scipy

import micrograd_bp as mg
from timing import duration, header, once, peak_memory, race, report

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
OURS = SimpleNamespace(np=np, linalg=scipy.linalg, stats=scipy.stats, scan=mg.scan)
JAX = SimpleNamespace(np=jnp, linalg=jax.scipy.linalg, stats=jax.scipy.stats, scan=jax.lax.scan)


def gaussian_process(m, p, x, y):
    length, height, noise = m.np.exp(p)
    K = height * m.np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * np.eye(len(x))
    L = m.np.linalg.cholesky(K)
    z = m.linalg.solve_triangular(L, y, lower=True)
    return 0.5 * z @ z + m.np.sum(m.np.log(m.np.diag(L)))


def kalman(m, p, A, ys):
    A, eye = A * p[0], np.eye(len(A))

    def step(state, y):
        x, P, total = state
        x, P = A @ x, A @ P @ A.T + m.np.exp(p[1]) * eye
        S, gap = P + m.np.exp(p[2]) * eye, y - x
        inverse = m.np.linalg.inv(S)
        total = total + 0.5 * (m.np.linalg.slogdet(S)[1] + gap @ inverse @ gap)
        return (x + P @ inverse @ gap, P - P @ inverse @ P, total), None

    return m.scan(step, (np.zeros(len(A)), eye, 0.0), ys)[0][2]


def negative_binomial(m, p, X, y):
    mean, size = m.np.exp(X @ p[1:]), m.np.exp(p[0])
    return -m.np.sum(m.stats.nbinom.logpmf(y, size, size / (size + mean)))


def probit(m, w, X, signs):
    return -m.np.sum(m.stats.norm.logcdf(signs * (X @ w)))


def compartments(m, rates, times):
    A = rates.reshape(3, 3)
    return m.np.sum(m.scan(lambda _, t: (0.0, m.linalg.expm(A * t)[1, 0]), 0.0, times)[1])


def spectrum(m, A):
    return m.np.sum(m.np.log(m.np.linalg.eigvalsh(A @ A.T + np.eye(len(A)))))


def shortfall(m, w, returns):
    return m.np.mean(m.np.sort(returns @ w)[: len(returns) // 20])


def broyden(x, concatenate=np.concatenate):
    padded = concatenate([[0.0], x, [0.0]])
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def is_chosen(name):
    return all(word in name for word in sys.argv[1:])


def against_jax(name, f, *args):
    if not is_chosen(name):
        return

    def make():
        return partial(mg.jit(mg.value_and_grad(partial(f, OURS))), *args)

    ours, placed, theirs = make(), jax.device_put(args), partial(f, JAX)
    ways = {"reverse": jax.value_and_grad(theirs)}
    if args[0].size < 10:
        ways["jacfwd"] = lambda *x: jax.jacfwd(lambda *x: (theirs(*x),) * 2, has_aux=True)(*x)[::-1]
    peers = {
        f"JAX ({title})": partial(lambda f: jax.block_until_ready(f(*placed)), jax.jit(way))
        for title, way in ways.items()
    }
    first_calls = f"{duration(once(ours))}, {duration(min(map(once, peers.values())))}"
    for peer in peers.values():
        for expected, found in zip(peer(), ours(), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
    times = race(peers, rounds=3, seconds=0.03, rest=0.15)
    best = min(times, key=times.get)
    report(
        name, race({"ours": ours, best: peers[best]}, rest=0.15), first_calls, peak_memory(make())
    )


def against_casadi(name, x):
    if not is_chosen(name):
        return

    def make():
        return partial(mg.jit(mg.jacobian(broyden, sparse=True)), x)

    def build(kind):
        symbols = kind.sym("x", len(x))
        residuals = broyden(symbols, lambda parts: casadi.vertcat(*parts))
        function = casadi.Function("J", [symbols], [casadi.jacobian(residuals, symbols)])
        buffer, run = function.buffer()  # with no conversion of the argument or the result
        entries = np.zeros(function.nnz_out(0))
        buffer.set_arg(0, memoryview(x))
        buffer.set_res(0, memoryview(entries))
        return lambda: (run(), buffer, function, entries)[-1]

    ours, peers = make(), {f"CasADi ({x.__name__})": build(x) for x in (casadi.SX, casadi.MX)}
    first_calls = f"{duration(once(ours))}, {duration(once(lambda: build(casadi.MX)()))}"
    for peer in peers.values():
        np.testing.assert_allclose(peer(), ours().tocsc().data)
    report(name, race({"ours": ours} | peers), first_calls, peak_memory(make()))


mg.jit(lambda x: mg.while_loop(lambda s: s < 2, lambda s: s + 1, x))(1.0)  # load both libraries
jax.jit(jnp.sin)(1.0)
header("Workload", "micrograd_bp", "Peer", "Ratio", "First call: ours, the peer's", "Peak memory")
for n in (30, 100, 500):
    x = rng.uniform(0, 10, n)
    y = np.sin(x) + rng.normal(size=n) / 5
    against_jax(f"Gaussian process, {n} points", gaussian_process, np.array([0.1, 0.2, -2]), x, y)
for n in (2, 3, 6):
    data = rng.normal(size=(n, n)) / n, rng.normal(size=(1000, n))
    against_jax(f"Kalman filter, {n} × {n}, 1,000 steps", kalman, np.array([0.9, -1, -1]), *data)
X, w = rng.normal(size=(10_000, 10)), rng.normal(size=11) / 5
counts, signs = rng.poisson(3, len(X)) * 1.0, rng.choice([-1.0, 1.0], len(X))
against_jax("Negative binomial regression, 10,000 × 10", negative_binomial, w, X, counts)
against_jax("Probit regression, 10,000 × 10", probit, w[1:], X, signs)
rates = np.array([-1.2, 0, 0, 1.2, -0.5, 0.1, 0, 0.2, -0.1])
against_jax("`expm`, 3 × 3, at 100 times", compartments, rates, np.linspace(0.1, 24, 100))
against_jax("`eigvalsh`, 50 × 50", spectrum, rng.normal(size=(50, 50)))
against_jax("Expected shortfall by `sort`, 10,000 × 10", shortfall, w[1:], X)
against_casadi("Sparse Jacobian, tridiagonal, 3,000 unknowns", rng.normal(size=3000))
