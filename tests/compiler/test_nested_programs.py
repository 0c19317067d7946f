"""Random programs: the eager engine, the interpreter before and after the passes, jit and vmap."""

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import close
from micrograd_bp.arrays.whole import array
from micrograd_bp.compiler.codegen import phases
from micrograd_bp.compiler.ir.interpreter import interpret
from micrograd_bp.compiler.runtime import native
from nested_programs import SIZE, random_program


def derivatives(f, order):
    """As one array: by the numbers and the data; or second ones, in either mode."""

    def first(x, data, indices):
        value, gradients = mg.value_and_grad(f, (0, 1))(x, data, indices)
        return np.concatenate([[value], *gradients])

    def reverse_twice(x, data, indices):
        return mg.grad(lambda data: mg.grad(f)(x, data, indices) @ x)(data)

    return [first, lambda *args: mg.hessian(f)(*args).ravel(), reverse_twice][order]


@pytest.mark.parametrize("seed", [*range(18), 207])
def test_all_ways_agree(seed, monkeypatch):
    monkeypatch.setattr(array, "LARGE", [4, 100][seed % 5 == 0])
    monkeypatch.setattr(native, "host_width", lambda: [8, 4, 8, 2][seed % 4])
    if seed % 2:  # every loop that can be is cut into parts
        monkeypatch.setattr(phases, "parts_for", lambda uses, phase, _: phases.cores())
    rng, order = np.random.default_rng(seed), seed % 3
    f = derivatives(random_program(seed, depth=2 - (order > 0 and seed % 4 > 0)), order)
    X, data = rng.normal(size=(9, 3)), rng.normal(size=SIZE) / 2
    indices = rng.integers(-SIZE, SIZE, SIZE)
    expected = [f(x, data, indices) for x in X]
    compiled = mg.jit(f)
    stages = compiled.stages(X[0], data, indices)
    for program in (stages.trace, stages.optimised):
        close(interpret(program, [X[0], data, indices])[0], expected[0], 1e-9)
    close([compiled(x, data, indices) for x in X], expected, 1e-9)
    close(mg.vmap(f, (0, None, None))(X, data, indices), expected, 1e-9)
