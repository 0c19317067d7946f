"""One sample's way through an MLP and back, with every unit's nodes at hand."""

from dataclasses import dataclass
from typing import Any

from micrograd_bp.engine.op import Floats
from micrograd_bp.engine.sweep import gradients_of
from micrograd_bp.engine.value import Value
from micrograd_bp.nn.data import as_inputs, as_targets
from micrograd_bp.nn.losses import Loss
from micrograd_bp.nn.network import MLP, Layer, Neuron


@dataclass(frozen=True)
class Sample:
    nets: list[list[Value]]  # per layer, as are the outputs
    outputs: list[list[Value]]
    error: Value | None  # None without targets
    gradients: dict[Value, float]

    def gradient(self, node: Value) -> float:
        return self.gradients.get(node, 0.0)


def run_sample(model: MLP, x: list[float], t: list[float] | None, loss: Loss) -> Sample:
    """Forward and backward on the real engine, leaving every `.grad` alone."""
    nets, outputs, inputs = [], [], list[Any](x)
    for layer in model.layers:
        layer_nets, inputs = layer.unroll(inputs)
        nets.append(layer_nets)
        outputs.append(inputs)
    error = None if t is None else loss(inputs, t)
    return Sample(nets, outputs, error, {} if error is None else gradients_of(error))


def samples_for(model: MLP, X: Any, T: Any) -> tuple[Floats, Floats]:
    X = as_inputs(X, model)
    if not len(X):
        raise ValueError("X has no rows")
    return X, as_targets(T, len(X), model.sizes[-1])


def one_sample(model: MLP, x: Any, t: Any) -> tuple[list[float], list[float] | None]:
    X = as_inputs(x, model, "x")
    if len(X) != 1:
        raise ValueError(f"x must be one sample, got {len(X)} rows")
    return X[0].tolist(), None if t is None else as_targets(t, 1, model.sizes[-1], "t")[0].tolist()


def sign_factor(sign: str) -> int:
    """δ is this times ∂E/∂net."""
    if sign not in ("gradient", "error"):
        raise ValueError(f"sign must be 'gradient' or 'error', got {sign!r}")
    return 1 if sign == "gradient" else -1


def require_plain_mlp(model: object, caller: str) -> MLP:
    """A subclass may compute anything, and then the textbook's picture of it would lie."""
    if not isinstance(model, MLP):
        raise TypeError(f"{caller} needs an nn.MLP, got {type(model).__name__}")
    parts: list[tuple[object, type]] = [(model, MLP), *((layer, Layer) for layer in model.layers)]
    parts += [
        (neuron, Neuron) for layer in model.layers for neuron in getattr(layer, "neurons", ())
    ]
    for part, base in parts:
        if any(
            getattr(type(part), m, None) is not getattr(base, m) for m in ("forward", "__call__")
        ):
            raise TypeError(
                f"{caller} needs a plain MLP; {type(part).__name__} has its own forward"
            )
    return model
