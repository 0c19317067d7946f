"""The peers' side of the training benchmark: one network, as each library's experts write it."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import torch

jax.config.update("jax_enable_x64", True)
LR = 0.01


@dataclass(frozen=True)
class Setting:
    sizes: tuple
    batch: int
    activation: str = "sigmoid"
    output: str = "sigmoid"  # a softmax goes with cross-entropy, the rest with squared error
    adam: bool = False
    skip: bool = False  # each later hidden layer adds its input to its output

    def __str__(self):
        notes = [self.activation] * (self.activation != "sigmoid")
        notes += ["softmax"] * (self.output == "softmax") + ["Adam"] * self.adam
        notes += ["skip connection"] * self.skip
        return ", ".join(["-".join(map(str, self.sizes)), f"batch {self.batch}", *notes])


def forward(s, functions, params, x):
    """The output of each layer before any skip, its input, and the last net input."""
    inputs, outputs = [], []
    for n, (W, b) in enumerate(zip(params[::2], params[1::2])):
        is_last = 2 * n + 2 == len(params)
        net = x @ W + b
        inputs.append(x)
        outputs.append(functions[s.output if is_last else s.activation](net))
        x = outputs[-1] + x if s.skip and n and not is_last else outputs[-1]
    return outputs, inputs, net


def updated(s, sqrt, p, g, m, v, step):
    if not s.adam:
        return p - LR * g, m, v
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - LR / (1 - 0.9**step) * m / (sqrt(v / (1 - 0.999**step)) + 1e-8), m, v


def softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


NUMPY = {"sigmoid": lambda z: 1 / (1 + np.exp(-z)), "tanh": np.tanh, "softmax": softmax}
NUMPY |= {"relu": lambda z: np.maximum(z, 0), "linear": lambda z: z}
SLOPES = {"sigmoid": lambda o: o * (1 - o), "tanh": lambda o: 1 - o * o, "relu": lambda o: o > 0}
JAX = {name: getattr(jax.nn, name) for name in NUMPY if name != "linear"} | {"linear": lambda z: z}
TORCH = {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "relu": torch.relu}
TORCH |= {"linear": lambda z: z, "softmax": lambda z: z}  # its loss takes the net inputs


def by_numpy(s, params, X, T, epochs=1, rng=None, lr=LR):
    params, step = [p.copy() for p in params], 0
    means, squares = [0.0] * len(params), [0.0] * len(params)
    for _ in range(epochs):
        order = rng and rng.permutation(len(X))
        for start in range(0, len(X), s.batch):
            rows = order[start : start + s.batch] if rng else slice(start, start + s.batch)
            outputs, inputs, _ = forward(s, NUMPY, params, X[rows])
            error, step = (outputs[-1] - T[rows]) * ((1 if s.adam else lr) / s.batch), step + 1
            for n in reversed(range(len(outputs))):
                is_last = n == len(outputs) - 1
                slope = SLOPES.get(s.output if is_last else s.activation)
                delta = error * slope(outputs[n]) if slope else error
                if n:
                    back = delta @ params[2 * n].T
                    error = back + error if s.skip and not is_last else back
                for i, g in ((2 * n, inputs[n].T @ delta), (2 * n + 1, delta.sum(axis=0))):
                    if s.adam:
                        new = updated(s, np.sqrt, params[i], g, means[i], squares[i], step)
                        params[i], means[i], squares[i] = new
                    else:
                        params[i] -= g
    return params


def by_jax(s, params, X, T):
    """One epoch under `scan`, and one by a jitted step; the data is on the device already."""

    def loss(params, x, t):
        outputs, _, net = forward(s, JAX, params, x)
        if s.output == "softmax":
            return -jnp.sum(t * jax.nn.log_softmax(net)) / s.batch
        return 0.5 * jnp.sum((outputs[-1] - t) ** 2) / s.batch

    def step(state, batch):
        params, means, squares, count = state
        each = zip(params, jax.grad(loss)(params, *batch), means, squares)
        new = zip(*(updated(s, jnp.sqrt, *parts, count) for parts in each))
        return (*map(list, new), count + 1), None

    zeros = [jnp.zeros_like(p) if s.adam else None for p in params]
    start = [jnp.asarray(p) for p in params], zeros, zeros, jnp.asarray(1.0)
    batches = [jnp.asarray(a.reshape(-1, s.batch, a.shape[1])) for a in (X, T)]
    scan, one = jax.jit(lambda *args: jax.lax.scan(step, *args)[0]), jax.jit(step)
    singly = list(zip(*batches)) if s.batch > 1 else None

    def by_steps():
        state = start
        for batch in singly:
            state, _ = one(state, batch)
        return jax.block_until_ready(state[0])

    sides = {"JAX scan": lambda: jax.block_until_ready(scan(start, batches)[0])}
    return sides | ({"JAX step": by_steps} if singly else {})


def by_torch(s, params, X, T):
    params = [torch.tensor(p, requires_grad=True) for p in params]
    optimizer = (torch.optim.Adam if s.adam else torch.optim.SGD)(params, LR)
    for x, t in zip(torch.from_numpy(X).split(s.batch), torch.from_numpy(T).split(s.batch)):
        optimizer.zero_grad()
        o = forward(s, TORCH, params, x)[0][-1]
        if s.output == "softmax":
            torch.nn.functional.cross_entropy(o, t).backward()
        else:
            (torch.nn.functional.mse_loss(o, t, reduction="sum") / (2 * s.batch)).backward()
        optimizer.step()
    return [p.detach().numpy() for p in params]
