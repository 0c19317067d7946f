"""Seeded random source text, in the plain Python that the rewrite takes."""

import linecache
import random

PREAMBLE = """
import math
from math import cos as sin, tanh
import numpy as np

DATA = np.sin(np.arange(130.0) * 1.7)
NUMBERS = DATA[:60].tolist()
TOKENS = [int(abs(x) * 997) % 5 for x in NUMBERS]


class Box:
    def __init__(self, x):
        self.x, self.items = x, np.zeros(3)

    def take(self, x, k):
        if x < self.x:
            return self.items[k % 3]
        self.items[k % 3] += 0.1 * math.sin(x)
        self.x = 0.5 * (self.x + x) - 0.1
        return x


def clipped(x, into, k):
    for limit in (0.81, 0.43):
        if abs(x) > limit:
            into[k % len(into)] = x * limit
            return limit + 0.1 * x
    return x


def f(p):
    a, b, c = p[0], p[1] * p[2], 0.25
    k, m = 0, 2
    small, large, grid = np.array([0.1, 0.2, a, 0.4, 0.5]), np.zeros(120), np.ones((11, 10))
    spare, counts = np.full(120, 0.5), np.zeros(5, dtype=int)
    fixed, rows, grown = [0.5, b, 1, 2, 3], [[0.0] * 4 for _ in range(3)], [a]
    alias, view, same, box, table = small, large[10:70:2], fixed, Box(c), {"x": 0.5, "y": a}
"""
ENDING = """
    total = small.sum() + np.sum(large * DATA[:120]) + np.mean(grid) + spare[7] + sum(same)
    total += sum(x for row in rows for x in row) + grown[-1] + 0.01 * (len(grown) + sum(grown))
    return a + b * c + 0.01 * (k + m + counts[2]) + total + box.x + box.items[1] + table["x"]
"""


def random_source(seed):
    writer = _Writer(random.Random(seed))
    return PREAMBLE + "".join(f"    {line}\n" for line in writer.block(3, 4, [], False)) + ENDING


def load(source, name="f"):
    """As from a file that has this text."""
    filename, namespace = f"<program {hash(source)}>", {"__name__": "program"}
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]


class _Writer:
    def __init__(self, rng):
        self.rng, self.pick, self.steps = rng, rng.choice, 1

    def integer(self, indices):
        i = self.pick([*indices, *indices, "k", "m"])
        others = [
            f"{i} + 3",
            f"2 * {i} + 1",
            f"{i} // 2",
            f"TOKENS[{i} % 60]",
            "int(3 * abs(a) + 0.3)",
        ]
        return self.pick([i, i, *others, "1"])

    def place(self, indices):
        i, j = self.integer(indices), self.integer(indices)
        return self.pick(
            [
                f"small[({i}) % 5]",
                f"alias[({i}) % 5 - 5]",
                f"large[({i}) % 120]",
                f"view[({i}) % 30]",
                f"spare[({i}) % 120]",
                f"grid[({i}) % 11, ({j}) % 10]",
                f"grid[({i}) % 11][({j}) % 10]",
                f"fixed[({i}) % 5]",
                f"same[{self.rng.randrange(5)}]",
                f"rows[({i}) % 3][({j}) % 4]",
                *(f"large[{i} + {self.rng.randrange(3)}]" for i in indices),
                "box.x",
                "table['x']",
            ]
        )

    def number(self, indices, depth=2):
        if not depth:
            i = self.integer(indices)
            tables = [
                f"DATA[({i}) % 130]",
                f"NUMBERS[({i}) % 60]",
                f"0.01 * ({i})",
                f"p[({i}) % 3]",
            ]
            places = [self.place(indices) for _ in range(3)]
            return self.pick(["a", "a", "b", "b", "c", "0.37", "grown[-1]", *tables, *places])
        x, y = (self.number(indices, depth - 1) for _ in range(2))
        return self.pick(
            [
                f"tanh({x} * {y})",
                f"sin({x} + {y})",
                f"math.sin({x} - 0.5 * {y})",
                f"(0.5 * float({x}) + 0.3 * {y})",
                f"max({x}, {y} + 0.0137)",
                f"min([{x}, {y} + 0.0219, 0.77])",
                f"({x} if {self.condition(indices, depth - 1)} else {y})",
                f"math.exp(-{x} ** 2)",
                f"0.01 * sum({x} * c for c in NUMBERS if c > -0.5)",
                f"max(tanh(a * {y}) for a in DATA[:55])",
                f"box.take({x}, {self.integer(indices)})",
                f"clipped({x}, {self.pick(['small', 'fixed', 'large'])}, {self.integer(indices)})",
            ][: 12 if self.steps < 20 and depth == 2 else 8]
        )

    def condition(self, indices, depth=1):
        x, y, i = self.number(indices, depth), self.number(indices, 0), self.integer(indices)
        simple = [
            f"{x} > {y} + 0.0123",
            f"({i}) % 3 == 1",
            f"-0.313 < {x} <= 0.571",
            f"{x} < 0.211",
        ]
        one, other = self.pick(simple), self.pick(simple)
        return self.pick([one, one, f"({one} and not {other})", f"({one} or {other})"])

    def simple(self, indices):
        x, i, name = self.number(indices), self.integer(indices), self.pick("abc")
        return self.pick(
            [
                *[f"{name} = {x}"] * 3,
                f"{name} += 0.01 * tanh({x})",
                f"a, b = b, {x}",
                *[f"{self.place(indices)} = {x}"] * 3,
                f"{self.place(indices)} += 0.01 * tanh({x})",
                f"grown.append({x})",
                "k += 1",
                f"m = ({i}) % 7",
                f"counts[({i}) % 5] += 1.5",
                f"small += 0.01 * tanh({x})",
                f"large[1:-1] = 0.4 * (large[2:] + large[:-2]) + 0.1 * {x}",
                f"grid[({i}) % 11] = 0.5 * grid[k % 11] + 0.1 * {x}",
                f"grid[:, ({i}) % 10] *= sin({x})",
                f"spare = np.tanh(spare + 0.1 * {x})",
                f"{name} = (lambda sum, len=c: sum * tanh(len))({x})",
                *["spare, large = large, spare", "alias = alias * 0.9"][: self.rng.random() < 0.3],
            ]
        )

    def block(self, depth, length, indices, in_loop):
        lines = []
        for _ in range(self.rng.randint(1 + length // 2, length)):
            kind = self.pick([self.branch, self.loop, self.loop, None, None]) if depth else None
            lines += kind(depth - 1, indices, in_loop) if kind else [self.simple(indices)]
        return lines

    def inner(self, header, depth, indices, in_loop, first=(), last=()):
        return [
            header,
            *(f"    {x}" for x in (*first, *self.block(depth, 2, indices, in_loop), *last)),
        ]

    def branch(self, depth, indices, in_loop):
        exits = ["break", "continue", "continue"] * in_loop + [f"return {self.number(indices, 1)}"]
        last = [self.pick(exits)] * (self.rng.random() < 0.35)
        lines = self.inner(f"if {self.condition(indices)}:", depth, indices, in_loop, last=last)
        for header in [f"elif {self.condition(indices)}:", "else:"]:
            lines += self.inner(header, 0, indices, in_loop) if self.rng.random() < 0.35 else []
        return lines

    def loop(self, depth, indices, in_loop):
        i, first, outer = f"i{depth}", [], self.steps
        long = [f"range({self.pick([52, 60])})", "range(59, 2, -1)", "reversed(range(1, 58))"]
        long = [f"for {i} in {items}:" for items in long]
        long += [f"for {i}, c in enumerate({self.pick(['NUMBERS', 'DATA[:70]', 'large[:55]'])}):"]
        long += [f"for {i}, b in zip(TOKENS, DATA):"]
        short = [
            f"for {i} in {x}:" for x in ("range(3)", "range(m)", "range(int(4 * abs(sin(a))))")
        ]
        header = self.pick([*short, "while", "while", *long * (outer < 20)])
        self.steps *= 60 if header in long else 4
        lines = []
        if header == "while":
            lines, first = [f"{i} = 0"], [f"{i} += 1", f"if {i} > 5:", "    break"]
            header = f"while {self.pick(['True', self.condition(indices)])}:"
        lines += self.inner(header, depth, [*indices, i], True, first)
        self.steps = outer
        return lines + (
            self.inner("else:", 0, indices, in_loop) if self.rng.random() < 0.15 else []
        )
