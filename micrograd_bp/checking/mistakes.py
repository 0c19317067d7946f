"""The usual mistakes in backpropagation, each as code that makes it."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from micrograd_bp import delta_rule
from micrograd_bp.engine.op import Floats

# Each way to go wrong: the mistake that it counts as, and the advice
SLIPS = {
    "no bias gradient": (
        "missing_bias",
        "The biases get no gradient. It is δ, summed over the samples.",
    ),
    "no bias forward": ("missing_bias", "The forward pass leaves out the bias: net = o·w + b."),
    "no bias at all": (
        "missing_bias",
        "The biases are ignored. Add them to net, and give each the sum of its δs.",
    ),
    "no input": (
        "missing_input_factor",
        "A weight's gradient is δ alone. Multiply it by the input on that weight.",
    ),
    "no slope": (
        "missing_derivative",
        "δ lacks the activation's derivative. Multiply it by f′(net).",
    ),
    "no slope passed back": (
        "missing_derivative",
        "The error goes back before it is multiplied by f′(net). Pass back δ itself.",
    ),
    "slope of output": (
        "derivative_of_output",
        "f′ is applied to the output, so the activation runs twice. "
        "Apply it to net; for a sigmoid, f′(net) = o·(1 − o).",
    ),
    "updated": (
        "updated_weights",
        "δ goes back through weights that are already updated. Find all δs first, then update.",
    ),
    "transposed": (
        "transposed",
        "The weight gradient is transposed. It is indexed [from][to]: inputs.T @ δ.",
    ),
    "reshaped": ("transposed", "The weight gradient is its transpose, reshaped. Use inputs.T @ δ."),
    "transposed back": (
        "transposed",
        "δ goes back through the transposed weights. Use δ @ weights.T.",
    ),
    "last sample": (
        "last_sample_only",
        "Only the last sample counts. Add each sample's gradient (+=) instead of assigning it.",
    ),
    "last sample, undivided": (
        "last_sample_only",
        "Only the last sample counts. Average over all the samples.",
    ),
}


@dataclass(frozen=True)
class Problem:
    weights: list[Floats]
    biases: list[Floats]
    X: Floats
    T: Floats
    activation: str
    output: str
    loss: str
    scale: float  # 1, or 1/samples for a mean
    lr: float


def gradients_with(slip: str, layers: Container[int], p: Problem) -> list[Any]:
    """[weight gradient, bias gradient] per layer, from code that slips in those layers."""
    last = len(p.weights) - 1
    slips = [slip if n in layers else "" for n in range(last + 1)]
    biases = [b * (s not in ("no bias forward", "no bias at all")) for b, s in zip(p.biases, slips)]
    right = delta_rule.backprop(p.weights, biases, p.X, p.T, p.activation, p.output, p.loss)
    inputs = [p.X, *right.outputs]
    # Through an identity layer, δ is ∂E/∂o itself.
    identity = [np.eye(p.T.shape[1])]
    error = delta_rule.backprop(identity, None, inputs[-1], p.T, "linear", loss=p.loss).deltas[0]

    gradients: list[Any] = []
    for n in reversed(range(last + 1)):
        slip, net, output, weights = slips[n], right.nets[n], right.outputs[n], p.weights[n]
        activation = p.output if n == last else p.activation
        if slip == "no slope":
            delta = error
        elif activation == "softmax":
            delta = right.deltas[n]
        else:
            f, f_prime = delta_rule.ACTIVATIONS[activation]
            point = output if slip == "slope of output" else net
            delta = error * f_prime(point, f(point))

        rows = slice(-1, None) if slip.startswith("last sample") else slice(None)
        counted = delta[rows] * (1 if slip.endswith("undivided") else p.scale)
        factors = np.ones_like(inputs[n]) if slip == "no input" else inputs[n]
        for_weights = factors[rows].T @ counted
        for_biases = counted.sum(axis=0) * (slip not in ("no bias gradient", "no bias at all"))
        if slip == "updated":
            weights = weights - p.lr * for_weights
        elif slip == "transposed back" and weights.shape == weights.T.shape:
            weights = weights.T
        elif slip == "transposed":
            for_weights = for_weights.T
        elif slip == "reshaped":
            for_weights = for_weights.T.reshape(weights.shape)
        gradients.insert(0, [for_weights, for_biases])
        error = (error if slip == "no slope passed back" else delta) @ weights.T
    return gradients
