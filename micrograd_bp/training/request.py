"""Refusing, before any weight moves, what could only end in a useless model."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from micrograd_bp import nn
from micrograd_bp.engine import Value, calls, scope
from micrograd_bp.engine.op import Floats
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import PARAMETER
from micrograd_bp.nn.losses import LOSSES, Loss, unaliased
from micrograd_bp.nn.module import as_list
from micrograd_bp.nn.network import is_as_drawn
from micrograd_bp.nn.sample import is_plain_mlp
from micrograd_bp.training.job import Job

_RANGES = {"sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "relu": (0, math.inf)}
_ROUNDING = 1e-6  # float32's, with room


def output_kinds(model: nn.Module, x: Floats) -> list[object]:
    """The activation of each output. A model of the user's own shows it on one row."""
    if is_plain_mlp(model):
        last = model.layers[-1]
        kinds = ["softmax" if last._softmax else neuron.activation for neuron in last.neurons]
        if not any(map(callable, kinds)):
            return list(kinds)
    from micrograd_bp.compiler.tracing.surroundings import Snapshot, Undo, variants_of

    def forward() -> list[Value]:
        return calls.run(scope.Call(model), lambda: as_list(calls.callee(model)(x.tolist())))

    def look() -> tuple[list[object], Snapshot]:
        before = Snapshot({"model": model})
        undo = Undo(before, forward)
        try:
            outputs = forward()
        finally:  # a counter or a generator goes back; weights made on first use stay
            known = {id(value) for _, value in before.values()} if before.change() else None
            if known is None or known.issuperset(map(id, model.parameters())):
                undo()
        return [getattr(getattr(unaliased(y), "op", None), "name", "") for y in outputs], before

    return variants_of(model).get((id(model), len(x)), look, warns=False)


class Audit:
    """Whether each Value that the model and the loss use gets the training that it looks for."""

    def __init__(self, job: Job) -> None:
        self.job, self.cleared = job, set(getattr(job.optimizer, "params", ()))

    def check(self, used: Iterable[Value]) -> None:
        job = self.job
        suspects = {
            x
            for x in used
            if (x._operands or (job.trains_all and x._rule is PARAMETER)) and x not in self.cleared
        }
        if not suspects:
            return
        from micrograd_bp.compiler.tracing.surroundings import Snapshot

        self.cleared |= suspects
        snapshot = Snapshot({"model": job.model, "loss": job.loss})
        names = {value: name for name, value in snapshot.values() if isinstance(value, Value)}
        for value in (value for value in names if value in suspects and value._operands):
            refuse(
                f"`{names[value]}` was computed from other Values once, and would never be "
                "trained: scale the number, as in nn.parameter(0.01 * x), or compute it in "
                "forward. For a constant, keep its .data"
            )
        modules = [x for _, x in snapshot.objects.values() if isinstance(x, nn.Module)]
        if any(type(module).parameters is not nn.Module.parameters for module in modules):
            return  # the user has chosen
        frozen = (m.parameters() for m in modules if is_plain_mlp(m) and not is_as_drawn(m))
        for value in {x for x in suspects if not x._operands}.difference(*frozen):
            refuse(
                f"the parameter `{names.get(value, value)}` was not among the model's "
                "attributes when fit began, and would never be trained: make it one, or give "
                "fit an optimizer"
            )


def require_reachable(T: Floats, kinds: Sequence[object], loss: Loss) -> None:
    """Only a built-in loss is known to pull each output to its target."""
    if loss not in LOSSES.values():
        return
    loss([0.5] * len(kinds), [0.5] * T.shape[1])  # the loss itself knows what it refuses
    axis = 0 if len(set(kinds)) > 1 else None  # over all of T is much quicker
    lowest, highest = np.ravel(T.min(axis)), np.ravel(T.max(axis))
    is_entropy = loss is not nn.squared_error
    for kind, low, high in zip(kinds, lowest, highest):
        floor, ceiling = (0, 1) if is_entropy else _RANGES.get(str(kind), (-math.inf, math.inf))
        slack = 0 if is_entropy else _ROUNDING
        if low < floor - slack or high > ceiling + slack:
            owner = "a cross-entropy needs" if is_entropy else f"a {kind} output can reach"
            raise ValueError(
                f"T runs from {lowest.min():g} to {highest.max():g}, but {owner} only a target in "
                f"[{floor}, {ceiling}]: for other numbers use output='linear' and squared_error, "
                "and number classes from 0 with np.unique(labels, return_inverse=True)"
            )
    if (
        "softmax" in kinds
        and highest.max() == 1
        and np.einsum("ij->i", T == 1, dtype=int).max() > 1
    ):
        raise ValueError(
            "a row of T has several classes, but a softmax's outputs add up to 1: "
            "use output='sigmoid'"
        )
