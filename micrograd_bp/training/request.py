"""Refusing, before any weight moves, what could only end in a useless model."""

import math
from collections.abc import Sequence

from micrograd_bp import nn
from micrograd_bp.engine import Value, calls, scope, topological_order
from micrograd_bp.engine.op import Floats
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.sweep import sort_results
from micrograd_bp.engine.value import PARAMETER
from micrograd_bp.nn.losses import LOSSES, Loss, unaliased
from micrograd_bp.nn.module import as_list
from micrograd_bp.nn.sample import is_plain_mlp

_RANGES = {"sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "relu": (0, math.inf)}
_ROUNDING = 1e-6  # float32's, with room


def output_kinds(model: nn.Module, x: Floats, trains_all: bool) -> list[object]:
    """The activation of each output. Another model than an MLP shows it on one row."""
    if is_plain_mlp(model):
        last = model.layers[-1]
        return ["softmax" if last._softmax else neuron.activation for neuron in last.neurons]
    from micrograd_bp.compiler.surroundings import Snapshot

    before, call = Snapshot({"model": model}), scope.Call(model)
    known = {id(value): name for name, value in before.values()}
    try:
        outputs = calls.run(call, lambda: as_list(model(x.tolist())))
    finally:  # a counter or a generator goes back; weights made on first use stay
        if not (
            before.change()
            and any(id(w) not in known and w._rule is PARAMETER for w in model.parameters())
        ):
            before.restore()
    if trains_all:
        modules = [x for _, x in before.objects.values() if isinstance(x, nn.Module)]
        _require_listed([x for x in outputs if isinstance(x, Value)], modules, known)
    return [getattr(getattr(unaliased(x), "op", None), "name", "") for x in outputs]


def _require_listed(outputs: list[Value], modules: list[nn.Module], names: dict[int, str]) -> None:
    model, *others = modules
    used = [node for node in topological_order(*outputs) if node._rule is PARAMETER]
    strays = {node for node in used if id(node) in names} - set(model.parameters())
    if strays and not any(
        type(module).parameters is not nn.Module.parameters for module in modules
    ):
        for stray in strays.difference(*(module.parameters() for module in others)):
            refuse(
                f"the model uses the parameter `{names[id(stray)]}`, which is not among its "
                "attributes and would never be trained: make it one, or give fit an optimizer"
            )


def require_fresh_graph(loss: Value, epoch: int, roots: dict[str, object]) -> None:
    """A Value that was computed once and kept does not follow the weights behind it."""
    older = [x for node in sort_results([loss], epoch) for x in node._operands if x._epoch < epoch]
    if computed := {id(x) for x in older if x._operands}:
        from micrograd_bp.compiler.surroundings import Snapshot

        for name, value in Snapshot(roots).values():
            if id(value) in computed:
                refuse(
                    f"`{name}` was computed from other Values before training, and would never "
                    "be trained: scale the number, as in nn.parameter(0.01 * x), or compute it "
                    "in forward. For a constant, take .detach()"
                )


def require_reachable(T: Floats, kinds: Sequence[object], loss: Loss) -> None:
    """Only a built-in loss is known to pull each output to its target."""
    if loss not in LOSSES.values():
        return
    loss([0.5] * len(kinds), [0.5] * T.shape[1])  # the loss itself knows what it refuses
    lowest, highest, is_entropy = T.min(axis=0), T.max(axis=0), loss is not nn.squared_error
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
    if "softmax" in kinds and highest.max() == 1 and ((T == 1).sum(axis=1) > 1).any():
        raise ValueError(
            "a row of T has several classes, but a softmax's outputs add up to 1: "
            "use output='sigmoid'"
        )
