"""That the optimisations happen, as read from the IR and the LLVM text."""

import re

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import close, rosenbrock
from micrograd_bp.compiler.codegen.analysis import Uses
from micrograd_bp.compiler.runtime import kernels, native


def loops(program):
    return [detail for op, _, detail in program.walk() if op == "loop"]


@pytest.mark.parametrize("name", ["exp", "tanh", "erf"])
def test_vector_functions_are_polynomials(name, width):
    text = mg.vmap(getattr(mg, name)).stages(np.ones(99)).llvm
    assert f"@llvm.fmuladd.v{width}f64" in text and f"@{name}(" not in text


def test_like_instructions_are_rolled_into_loops(width):
    short, long = (mg.jit(mg.grad(rosenbrock)).stages(np.ones(n)) for n in (42, 90))
    arithmetic = [sum(op == "multiply" for op, _, _ in s.optimised.walk()) for s in (short, long)]
    assert arithmetic[0] == arithmetic[1] < 42 and f"fmul <{width} x double>" in long.llvm


def test_a_sum_and_its_gradient_are_one_pass_that_stores_no_rows():
    def loss(theta, group, y):
        return np.mean(np.log1p((y - theta[group]) ** 2))

    args = np.ones(1000), np.zeros(50_000, int), np.ones(50_000)
    stages = mg.jit(mg.value_and_grad(loss)).stages(*args)
    assert len(loops(stages.trace)) > 8
    (steps,) = (steps for steps, _ in loops(stages.optimised) if steps.limit == 50_000)
    assert steps.has_lanes and not steps.stacks


def test_arithmetic_on_short_rows_is_one_flat_loop():
    f, P = (
        mg.jit(lambda P, k: (np.exp(P) * k, np.sum(P * P))),
        np.linspace(0, 1, 3000).reshape(-1, 3),
    )
    assert [steps.limit for steps, _ in loops(f.stages(P, 2.0).optimised)] == [3000]
    close(np.append(*f(P, 2.0)), np.append(2 * np.exp(P), np.sum(P * P)))


def test_a_product_and_its_neighbours_need_no_array_of_all_the_rows():
    f = mg.jit(mg.grad(lambda w, X: np.tanh(X @ w).sum()))
    assert kernels.Kernel(f.stages(np.ones(20), np.ones((50_000, 20))).trace).words < 5000


@pytest.mark.parametrize(("cores", "rows", "parts"), [(4, 10**6, 4), (1, 10**6, 0), (4, 200, 0)])
def test_enough_work_is_shared_among_threads(cores, rows, parts, monkeypatch):
    monkeypatch.setattr(native, "core_count", lambda: cores)
    text = mg.jit(lambda x: np.sin(x).sum()).stages(np.ones(rows)).llvm
    assert re.findall(r"call void @mg_share.*i64 (\d+)", text) == [str(parts)] * bool(parts)
    assert ("@mg_share" in mg.vmap(mg.sin).stages(np.ones(3)).llvm) == (cores > 1)


def test_code_does_not_grow_with_the_steps():
    def f(p, n):
        return mg.scan(lambda s, _: (mg.sin(s * p).sum() + s, None), p, length=n)[0].sum()

    stages = [mg.jit(mg.hessian(f), 1).stages(np.ones(3), n) for n in (10**6, 10**7)]
    assert len({len([*s.optimised.walk()]) for s in stages}) == 1


def test_few_inputs_go_forwards_in_the_lanes_and_keep_no_tape(width):
    def f(p):
        return mg.scan(lambda s, _: (p[0] * s + p[1] * mg.sin(s), None), p[2], length=500)[0]

    program = mg.jit(mg.value_and_grad(f)).stages(np.ones(3)).optimised
    ((steps, body),) = (detail for op, _, detail in program.code if op == "loop")
    assert (steps.limit, steps.has_lanes) == (3, True) and not loops(body)[0][0].stacks


def test_a_training_step_updates_its_weights_in_the_tiles(monkeypatch):
    programs, generate = [], kernels.generate
    monkeypatch.setattr(kernels, "generate", lambda p: programs.append(p) or generate(p))
    mg.fit(mg.nn.MLP(23, [19, 3], seed=0), np.eye(23), np.arange(23) % 3, epochs=1, batch_size=6)
    ((steps, body),) = (detail for op, _, detail in programs[0].code if op == "loop")
    overs = sorted(detail.over for op, _, detail in body.code if op == "product")
    uses = Uses(body, steps.states)
    assert overs == ["depth"] * 2 + ["rows"] * 3
    assert len(uses.epilogues) == 2 and len(uses.in_place) == steps.states
