"""Seeded random programs of loops, branches, rows and indexing, nested in each other."""

import random

import numpy as np

import micrograd_bp as mg

SIZE = 11


def random_program(seed, depth=2):
    """A function of three numbers, an array of SIZE, and as many indices into that."""
    return lambda x, data, indices: _Writer(seed, data, indices).number(list(x), depth)


class _Writer:
    """Each part has its own seed, so a body is the same function every time that it runs."""

    def __init__(self, seed, data, indices):
        self.rng, self.data, self.indices = random.Random(seed), data, indices

    def part(self, depth):
        seed = self.rng.random()
        return lambda xs: _Writer(seed, self.data, self.indices).number(xs, depth)

    def number(self, xs, depth):
        rng, xs = self.rng, list(xs)
        for _ in range(2):
            kinds = [self.scan, self.scan_of_an_array, self.repeat, self.cond, self.rows]
            kinds += [self.slope, self.whole, self.long_scan if depth == 1 else self.scan]
            xs.append(rng.choice(kinds)(xs, self.part(depth - 1)) if depth else self.plain(xs))
        return mg.sin(xs[-1]) + 0.5 * mg.tanh(xs[-2]) * rng.choice(xs)

    def plain(self, xs):
        a, b = xs[-1], self.rng.choice(xs)
        choices = [a * b, mg.where(a > b, a * a, b), mg.exp(-a * a) + b, a / (2 + mg.cos(b))]
        return self.rng.choice([*choices, mg.relu(a) * b, a + self.data[3] * self.data[-1]])

    def scan(self, xs, body):
        def step(state, row):
            (a, b, count), (k, weight) = state, row
            new = body([*xs, b, a * weight + self.data[k]])
            return (new, a, count + 1), new * count

        n = self.rng.choice([1, 2, 3])
        (a, b, _), ys = mg.scan(step, (xs[-1], 0.5, 0), (self.indices[:n], self.data[-n:]))
        return a + self.rng.choice([b, ys[0], ys.sum(), 0.0])

    def long_scan(self, xs, body):
        def step(state, _):
            return 0.5 * state + 0.3 * body([*xs, state]), state

        last, ys = mg.scan(step, xs[-1], length=33)
        return last + self.rng.choice([0.0, ys[7]])

    def scan_of_an_array(self, xs, body):
        def step(state, _):
            return {
                "u": 0.5 * np.roll(state["u"], 1) + body([*xs, state["u"][2]]) * self.data
            }, None

        return mg.scan(step, {"u": self.data * xs[-1]}, length=2)[0]["u"][self.indices].mean()

    def repeat(self, xs, body):
        """For up to three steps, whose number depends on the input."""
        start = 1.5 + 1.4 * mg.sin(3 * xs[0]), xs[-1]
        end = mg.while_loop(lambda s: s[0] > 0.5, lambda s: (s[0] - 1, body([*xs, s[1]])), start)
        return end[0] * end[1]

    def cond(self, xs, body):
        gap = xs[-1] - self.rng.choice(xs[:-1]) + 0.01
        sides = (lambda u: (mg.sqrt(u), self.data * u), lambda u: (body([*xs, u]), self.data))
        number, array = mg.cond(gap > 0, *sides, gap)
        return number + array[::2].sum()

    def rows(self, xs, body):
        def row(k, pair):
            return body([*xs, self.data[k] * pair[1]]) * pair

        k, pairs = self.indices[:3], self.data[:6].reshape(3, 2)
        if type(k) is np.ndarray:  # on the eager engine, nothing is to be compiled
            return np.stack(list(map(row, k, pairs))).mean()
        return mg.vmap(row)(k, pairs).mean()

    def slope(self, xs, body):
        return mg.grad(lambda u: body([*xs, u]))(xs[-1])

    def whole(self, xs, body):
        u = np.tanh(self.data[self.indices] * body(xs) + self.data[::-1])
        A = self.data[:10].reshape(2, 5)
        choices = [lambda: u @ self.data, lambda: (A @ u[3:8]).sum(), lambda: np.diff(u).max()]
        choices += [lambda: np.sin(A.T @ (A * u[:5])).sum(), lambda: np.cumsum(u)[-3]]
        return self.rng.choice(choices)()
