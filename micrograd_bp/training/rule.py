"""An optimizer's update, traced once as a function of one weight."""

import copy

import numpy as np

from micrograd_bp.compiler import TraceError
from micrograd_bp.compiler.ir import Instruction
from micrograd_bp.compiler.passes import optimise
from micrograd_bp.compiler.tracing import Trace, reachable
from micrograd_bp.optim import SGD, Adam, Optimizer


def trace_rule(optimizer: Optimizer) -> tuple[tuple[Instruction, ...], tuple[int, ...]]:
    for name in ("step", "zero_grad"):
        if getattr(getattr(optimizer, name), "__func__", None) is not getattr(Optimizer, name):
            raise TraceError(
                f"{type(optimizer).__name__} has its own {name}(); only update() compiles"
            )
    if type(optimizer) not in (SGD, Adam):
        _require_a_pure_rule(optimizer)
    trace = Trace()
    with trace.running(reachable(optimizer)):
        weight, *state = (trace.load("own", n) for n in range(1 + len(optimizer.state)))
        gradient, lr, step = (trace.load(name, 0) for name in ("gradient", "lr", "step"))
        program = optimise(trace.finish(optimizer.update(weight, gradient, state, lr, step)))
    if trace.parameters or len(program.outputs) != 1 + len(state):
        raise TraceError("update() must return the weight and its state, and read no Value")
    return tuple(program.code), tuple(program.outputs)


def _require_a_pure_rule(optimizer: Optimizer) -> None:
    """`step` gives `update` all weights at once; compiled code gives it one at a time."""
    numbers = np.arange(3.0 * (2 + len(optimizer.state))).reshape(-1, 3) * 7 + 1
    probe = copy.copy(optimizer)
    before = list(map(id, vars(probe).values()))
    together = probe.update(numbers[0], numbers[1], list(numbers[2:]), 0.1, 2)
    is_changed = before != list(map(id, vars(probe).values()))
    probe.steps += 1000
    alone = [probe.update(c[0], c[1], list(c[2:]), 0.1, 2) for c in numbers.T[:, :, None]]
    if is_changed or not np.allclose(np.hstack(alone), together, rtol=1e-12, equal_nan=True):
        raise TraceError("update() depends on more than one weight's own numbers, lr and step")
