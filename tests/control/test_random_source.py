"""Generated source, held to CPython on floats and to differences."""

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import close
from micrograd_bp.compiler.ir.interpreter import interpret
from python_programs import load, random_source


def slopes_by_differences(f, p):
    """None where a step would cross a jump or a kink."""
    coarse, fine = ([(f(p + h) - f(p - h)) / (2 * k) for h in k * np.eye(3)] for k in (1e-6, 1e-7))
    return coarse if np.allclose(coarse, fine, 1e-5, 1e-5) else None


@pytest.mark.parametrize("seed", range(30))
def test_compiled_as_cpython(seed):
    source, points = random_source(seed), np.random.default_rng(seed).uniform(-1, 1, (5, 3))
    f = load(source)
    compiled = mg.jit(mg.value_and_grad(f))
    try:
        values, gradients = zip(*map(compiled, points))
    except mg.TraceError as error:  # `view` then may or may not be a part of `large`
        assert "may or may not be one" in str(error)
        assert "spare, large = large, spare" in source or "alias = alias *" in source
        return
    close(values, [f(p.copy()) for p in points], 1e-9)
    pairs = ((g, slopes_by_differences(f, p)) for g, p in zip(gradients, points))
    close(*next(pair for pair in pairs if pair[1]), 1e-4)
    if seed % 3 == 0:
        close(mg.vmap(mg.grad(f))(points), gradients, 1e-8)
    elif seed % 3 == 1:
        close(mg.grad(f)(points[0]), gradients[0], 1e-8)
    else:
        close(interpret(compiled.stages(points[0]).optimised, [points[0]])[1], gradients[0], 1e-8)
