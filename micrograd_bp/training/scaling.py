"""Why `fit`'s own optimizer learns from raw data as it does from standardised data.

Scaling an input is the same as scaling the weights that leave it, and their steps. So the model
and the loss stay in raw units throughout, and each weight takes the step that it would take in
standardised coordinates. Centring ties the first layer's biases to its weights: see `Centring`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp import nn, optim
from micrograd_bp.engine import Value
from micrograd_bp.engine.op import Floats, Scalar
from micrograd_bp.engine.store import write_at_once
from micrograd_bp.nn.losses import LOSSES, Loss
from micrograd_bp.nn.memory import memory_of, scales_of
from micrograd_bp.nn.network import is_as_drawn, weights_of
from micrograd_bp.nn.sample import is_plain_mlp
from micrograd_bp.training.job import Centring

# With the usual eps, Adam rushes along tiny gradients and saturates the units: XOR then sticks
# for 3 seeds in 100.
DEFAULTS: dict[str, Any] = {"lr": 0.05, "eps": 0.002}
WARM_UP = 100  # steps
WIDE = 32  # hidden units; the steps of more would add up, and saturate a sigmoid after them


class ScaledAdam(optim.Adam):
    """Adam on weight / unit, for loss / loss_scale. Two more rows of state hold the factors.

    A new Adam moves every weight by lr at once, which wrecks a trained model. With a `ramp`,
    no step is longer than lr, and that limit is reached only after so many steps.
    """

    state_size = 4

    def __init__(self, params: Sequence[Value], units: Floats, loss_scale: float) -> None:
        super().__init__(params, **DEFAULTS)
        self.state[2:], self.ramp = (units, units / loss_scale), 0

    def update(
        self, weight: Scalar, gradient: Scalar, state: Sequence[Scalar], lr: Scalar, step: Scalar
    ) -> Sequence[Scalar]:
        *averages, unit, factor = state
        change, *averages = super().update(0.0, gradient * factor, averages, lr, step)
        if self.ramp:
            limit = lr * np.minimum(step / self.ramp, 1.0)
            change = np.clip(change, -limit, limit)
        return weight + unit * change, *averages, unit, factor


class Progress(NamedTuple):
    loss: str
    averages: Floats
    steps: int
    ramp: int


def scaling_for(model: nn.Module, X: Floats, T: Floats, loss: Loss) -> "Scaling | None":
    """For a plain MLP whose weights and biases are all parameters, each used once."""
    if not is_plain_mlp(model):
        return None
    weights, listed = weights_of(model.layers), model.parameters()
    params = list(dict.fromkeys(weights + listed))
    is_whole = len(params) == len(listed) and len(set(weights)) == len(weights)
    return Scaling(model, params, X, T, loss) if is_whole else None


class Scaling:
    """The coordinates of one `fit`. Making it changes no weight. `params` start with the MLP's."""

    def __init__(
        self, model: nn.MLP, params: list[Value], X: Floats, T: Floats, loss: Loss
    ) -> None:
        self.model, self.params, self.is_new = model, params, is_as_drawn(model)
        self.before = [weight._number for weight in params]
        first, last = model.layers[0].neurons, model.layers[-1].neurons
        means = X.mean(axis=0) * all(neuron.b is not None for neuron in first)
        spreads, remembered = _spreads(X, means), scales_of(model)
        # What is constant in a later chunk, or in a lone row, need not be so in all the data.
        is_constant = (spreads == 0) & (self.is_new and spreads.any())
        sizes = np.where((spreads == 0) & ~is_constant, abs(means), 0)
        self.centring = Centring(first, means * (sizes == 0)) if means.any() else None
        floors, floor = remembered or (0 if self.is_new else _least_scales(model, X), 0)
        self.scales = np.maximum(np.where(spreads > 0, spreads, 0 if remembered else 1), floors)

        self.output_biases, self.target_scale, loss_scale = np.zeros(len(last)), floor or 1.0, 1.0
        is_unbounded = all(neuron.activation in ("linear", "relu") for neuron in last)
        if loss is nn.squared_error and is_unbounded and not model.layers[-1]._softmax:
            self.output_biases = T.mean(axis=0) * all(neuron.b is not None for neuron in last)
            spread = math.hypot(*_spreads(T, self.output_biases)) / math.sqrt(len(last))
            self.target_scale = max(spread, floor) or 1.0
            loss_scale = self.target_scale * self.target_scale
        elif loss in LOSSES.values() and all(neuron.activation == "sigmoid" for neuron in last):
            # Outputs that start far above a rare class's share are driven to 0, and stay there.
            shares = T.mean(axis=0).clip(0.01, 0.99)
            self.output_biases = np.log(shares / (1 - shares))

        # A constant column would only add to the biases, so its weights stand still.
        self.units = self._units(~is_constant / np.maximum(self.scales, sizes))
        self.optimizer = ScaledAdam(params, self.units, loss_scale)
        self.loss_name = getattr(loss, "__qualname__", type(loss).__qualname__)
        if not self.is_new:
            self._resume(memory_of(model).progress)
        self.first_step = self.optimizer.steps

    def _units(self, of_inputs: Floats) -> Floats:
        units, layers = [], self.model.layers
        for layer in layers:
            gain = self.target_scale if layer is layers[-1] else 1.0
            row = gain * (of_inputs if layer is layers[0] else np.ones(layer.n_inputs))
            if layer is not layers[0] and layer.neurons[0].activation == "sigmoid":
                row *= min(1, WIDE / layer.n_inputs)
            units += [part for n in layer.neurons for part in (row, [gain] * (n.b is not None))]
        return np.concatenate([*units, np.ones(len(self.params) - sum(map(len, units)))])

    def _resume(self, progress: Progress | None) -> None:
        optimizer = self.optimizer
        optimizer.ramp = WARM_UP
        if progress and (progress.loss, len(progress.averages.T)) == (
            self.loss_name,
            len(self.params),
        ):
            _, optimizer.state[:2], optimizer.steps, optimizer.ramp = progress

    def start(self) -> None:
        """Give weights that were drawn for standardised data the same effect on raw data."""
        if not self.is_new:
            return
        numbers = np.array(self.before) * self.units
        position = {weight: i for i, weight in enumerate(self.params)}
        for neuron, bias in zip(self.model.layers[-1].neurons, self.output_biases):
            if neuron.b is not None:
                numbers[position[neuron.b]] += bias
        raw = self.centring.to_raw(numbers) if self.centring else numbers
        write_at_once(self.params, raw.tolist())

    def finish(self) -> None:
        optimizer, memory = self.optimizer, memory_of(self.model)
        if optimizer.steps == self.first_step:
            return write_at_once(self.params, self.before)
        memory.scales = self.scales.tolist(), self.target_scale
        averages = optimizer.state[:2].copy()
        memory.progress = Progress(self.loss_name, averages, optimizer.steps, optimizer.ramp or 1)


def _spreads(rows: Floats, centre: Floats) -> Floats:
    """Each column's root mean square about the centre; 0 if it is constant to rounding."""
    gaps = rows - centre
    widest = abs(gaps).max(axis=0)
    gaps /= np.where(widest > 0, widest, 1)  # squares could overflow
    spreads: Floats = widest * np.sqrt(np.einsum("ij,ij->j", gaps, gaps) / len(rows))
    for i in np.flatnonzero(widest <= np.maximum(1e-6 * abs(centre), 1e-11)):
        spreads[i] *= not _is_rounding(rows[:, i])
    return spreads


def _is_rounding(column: Floats) -> bool:
    """It varies in the last bits of a float64 or a float32, or is what a subtraction left of 0."""
    size = abs(column).max()
    with np.errstate(over="ignore"):
        precision = 3e-7 if (column.astype(np.float32) == column).all() else 1e-13
    is_residue = size < 1e-11 and not (np.ldexp(column, 10 - math.frexp(size)[1]) % 1).any()
    return bool(is_residue or np.ptp(column) <= precision * size)


def _least_scales(model: nn.MLP, X: Floats) -> Any:
    """Weights from elsewhere were trained in raw units, and small ones may be for large inputs."""
    weights = model.to_weights()[0][0]
    usual = math.sqrt(2 / sum(weights.shape))  # by Glorot's rule
    with np.errstate(all="ignore"):
        implied = usual / np.sqrt((weights**2).mean(axis=1))
    return np.maximum(1, np.minimum(implied, abs(X).max(axis=0)))
