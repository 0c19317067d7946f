"""`fit` and `predict` beside JAX, NumPy and PyTorch, on made-up rows."""

import statistics
from functools import partial

import jax
import numpy as np

import micrograd_bp as mg
from networks import JAX, LR, NUMPY, Setting, by_jax, by_numpy, by_torch, forward
from timing import duration, header, once, peak_memory, race, report

STANDARD = [
    Setting((2, 4, 1), 1),
    Setting((4, 8, 3), 1),
    Setting((2, 16, 16, 1), 100),
    Setting((64, 32, 10), 32),
    Setting((784, 30, 10), 10),
    Setting((784, 128, 10), 128),
]
OTHERS = [
    Setting((13, 27, 5), 7),
    Setting((100, 50, 50, 3), 50, "tanh", "tanh"),
    Setting((20, 100, 100, 1), 64, "relu", "linear"),
    Setting((64, 32, 10), 32, "relu", "softmax"),
    Setting((64, 32, 10), 32, adam=True),
    Setting((30, 40, 40, 4), 25, "tanh", "softmax", adam=True, skip=True),
    Setting((200, 200, 200, 10), 1),
]
rng = np.random.default_rng(0)


class Residual(mg.nn.MLP):
    def forward(self, x):
        x = self.layers[0](x)
        for layer in self.layers[1:-1]:
            x = [a + b for a, b in zip(layer(x), x)]
        return self.layers[-1](x)


def problem(s, rows):
    model = (Residual if s.skip else mg.nn.MLP)(s.sizes[0], s.sizes[1:], s.activation, s.output, 0)
    T = rng.dirichlet(np.ones(s.sizes[-1]), rows) if s.sizes[-1] > 1 else rng.random((rows, 1))
    return model, rng.random((rows, s.sizes[0])), T


def arrays(model):
    return [array for pair in zip(*model.to_weights()) for array in pair]


def training(s):
    model, X, T = problem(s, 6400 if s.batch == 1 and s.sizes[0] < 10 else 400 * s.batch)
    params, steps = arrays(model), len(X) // s.batch
    optimizer = (mg.optim.Adam if s.adam else mg.optim.SGD)(model.parameters(), LR)
    loss = "cross_entropy" if s.output == "softmax" else "squared_error"
    fit = partial(mg.fit, model, loss=loss, optimizer=optimizer, batch_size=s.batch, shuffle=False)
    first_call = once(partial(fit, X, T, epochs=1))
    peers = {
        "NumPy": partial(by_numpy, s, params, X, T),
        "PyTorch": partial(by_torch, s, params, X, T),
    }
    peers |= by_jax(s, params, X, T)
    for peer in peers.values():
        for theirs, ours in zip(peer(), arrays(model), strict=True):
            np.testing.assert_allclose(theirs, ours, rtol=1e-6, atol=1e-8)
    epochs = 20 if X.size > 10**7 else 100
    times = race({"ours": partial(fit, X, T, epochs=epochs)} | peers, rounds=5, rest=0.15)
    times["ours"] /= epochs
    least = race({"ours": partial(fit, X[: s.batch], T[: s.batch], epochs=1)}, rounds=3)["ours"]
    memory = peak_memory(partial(fit, X, T, epochs=1))
    return report(str(s), times, duration(first_call), duration(least), memory, per=steps)


def predicting(s, rows):
    model, X, _ = problem(s, rows)
    params = arrays(model)
    compiled, placed = (
        jax.jit(lambda *args: forward(s, JAX, *args)[0][-1]),
        jax.device_put((params, X)),
    )
    sides = {
        "ours": partial(model.predict, X),
        "NumPy": lambda: forward(s, NUMPY, params, X)[0][-1],
        "JAX": lambda: compiled(*placed).block_until_ready(),
    }
    for side in sides.values():
        np.testing.assert_allclose(side(), sides["ours"](), rtol=1e-9)
    return report(
        f"{'-'.join(map(str, s.sizes))}, {rows:,} row{'s' * (rows > 1)}",
        race(sides, rounds=5, rest=0.15),
    )


def nielsen():
    s = STANDARD[4]
    model, X, T = problem(s, 50_000)
    theirs = partial(by_numpy, s, arrays(model), X, T, 30, rng, lr=3.0)
    optimizer = mg.optim.SGD(model.parameters(), 3.0)
    ours = partial(mg.fit, model, X, T, optimizer=optimizer, epochs=30, batch_size=10, seed=0)
    report(
        "784-30-10, 30 shuffled epochs of 50,000 rows", {"ours": once(ours), "NumPy": once(theirs)}
    )


if __name__ == "__main__":
    header("Nielsen's schedule, compiling included", "micrograd_bp", "Peer", "Ratio")
    nielsen()
    mg.compiler.runtime.kernels._kernels.clear()
    for settings in (STANDARD, OTHERS):
        header(
            "A step of",
            "micrograd_bp",
            "Peers",
            "Ratio",
            "First call",
            "A call of one step",
            "Peak memory",
        )
        print(f"\nGeometric mean: {statistics.geometric_mean(map(training, settings)):.1f}×")
    header("predict", "micrograd_bp", "Peers", "Ratio")
    ratios = [predicting(setting, rows) for rows in (50_000, 1000, 30, 1) for setting in STANDARD]
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}×")
