"""Why `fit`'s own optimizer learns from raw data as it does from standardised data.

Scaling an input is the same as scaling the weights that leave it, and their steps. So weights
stay in raw units, as does the loss, and each takes the step that it would take in standardised
coordinates. Only centring changes a number: the first layer's biases, until training ends.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from micrograd_bp import nn, optim
from micrograd_bp.engine import Value
from micrograd_bp.engine.op import Floats, Scalar
from micrograd_bp.nn.losses import LOSSES, Loss
from micrograd_bp.nn.sample import is_plain_mlp
from micrograd_bp.training.job import write_at_once

# With the usual eps, Adam rushes along tiny gradients and saturates the units: XOR then sticks
# for 3 seeds in 100.
DEFAULTS: dict[str, Any] = {"lr": 0.05, "eps": 0.002}


class ScaledAdam(optim.Adam):
    """Adam on weight / unit, for loss / target scale². Two more rows of state hold the factors."""

    state_size = 4

    def __init__(self, params: Sequence[Value], units: Floats, target_scale: float) -> None:
        super().__init__(params, **DEFAULTS)
        self.state[2:] = units, units / target_scale / target_scale

    def update(
        self, weight: Scalar, gradient: Scalar, state: Sequence[Scalar], lr: Scalar, step: Scalar
    ) -> Sequence[Scalar]:
        *averages, unit, factor = state
        change, *averages = super().update(0.0, gradient * factor, averages, lr, step)
        return weight + unit * change, *averages, unit, factor


def scaling_for(model: nn.Module, X: Floats, T: Floats, loss: Loss) -> "Scaling | None":
    """For a plain MLP whose parameters are its weights and biases, each used once."""
    if not is_plain_mlp(model):
        return None
    params, weights = model.parameters(), model._weights()
    is_whole = len(params) == len(weights) and all(map(operator.is_, params, weights))
    return Scaling(model, params, X, T, loss) if is_whole else None


class Scaling:
    """The coordinates of one `fit`. Making it changes nothing."""

    def __init__(
        self, model: nn.MLP, params: list[Value], X: Floats, T: Floats, loss: Loss
    ) -> None:
        self.model, self.params, self.is_new = model, params, model._is_as_drawn()
        self.before = [weight._number for weight in params]
        first, last = model.layers[0].neurons, model.layers[-1].neurons
        self.biases = [neuron.b for neuron in first if neuron.b is not None]
        self.means = X.mean(axis=0) * (len(self.biases) == len(first))
        self.centre = self.means * (not _can_read(loss, self.biases))
        self.spreads = _spreads(X, self.centre)
        remembered = model._scales()
        floors, target_floor = remembered or _least_scales(model, X, self.is_new)
        self.scales = np.maximum(
            np.where(self.spreads > 0, self.spreads, 0 if remembered else 1), floors
        )

        self.target_means, self.target_scale = np.zeros(len(last)), 1.0
        is_unbounded = all(neuron.activation in ("linear", "relu") for neuron in last)
        if loss is nn.squared_error and is_unbounded and not model.layers[-1]._softmax:
            self.target_means = T.mean(axis=0) * all(neuron.b is not None for neuron in last)
            spread = math.hypot(*_spreads(T, self.target_means)) / math.sqrt(len(last))
            self.target_scale = max(spread, target_floor) or 1.0

        units = []
        for layer in model.layers:
            gain = self.target_scale if layer is model.layers[-1] else 1.0
            row = gain / self.scales if layer is model.layers[0] else np.full(layer.n_inputs, gain)
            units += [part for n in layer.neurons for part in (row, [gain] * (n.b is not None))]
        self.units = np.concatenate(units)
        self.optimizer = ScaledAdam(self.params, self.units, self.target_scale)

    def enter(self) -> None:
        if self.is_new:
            self._place()
        self._shift(self.centre)

    def leave(self) -> None:
        if not self.optimizer.steps:
            return write_at_once(self.params, self.before)
        self._shift(-self.centre)
        self.model._memory.scales = self.scales.tolist(), self.target_scale
        self.model._memory.drawn = None

    def _place(self) -> None:
        """Give weights that were drawn for standardised data the same effect on raw data."""
        write_at_once(self.params, (np.array(self.before) * self.units).tolist())
        for neuron in self.model.layers[0].neurons:
            for i in np.flatnonzero(self.spreads == 0):  # such a column would only add a bias
                neuron.w[i].data = 0.0
        for neuron, mean in zip(self.model.layers[-1].neurons, self.target_means):
            if neuron.b is not None:
                neuron.b.data += mean
        self._shift(-self.means)

    def _shift(self, centre: Floats) -> None:
        """Make the first layer give on x − centre what it gave on x."""
        if centre.any():
            weights = np.array([[w._number for w in n.w] for n in self.model.layers[0].neurons])
            write_at_once(
                self.biases, (np.array([b.data for b in self.biases]) + weights @ centre).tolist()
            )


def _spreads(rows: Floats, centre: Floats) -> Floats:
    """Each column's root mean square about the centre; 0 if it is constant to rounding."""
    gaps = rows - centre
    widest = abs(gaps).max(axis=0)
    gaps /= np.where(widest > 0, widest, 1)  # squares could overflow
    spreads = widest * np.sqrt(np.einsum("ij,ij->j", gaps, gaps) / len(rows))
    is_constant = (np.ptp(rows, axis=0) <= 1e-13 * abs(centre)) & (centre != 0)
    return np.where(is_constant, 0.0, spreads)


def _least_scales(model: nn.MLP, X: Floats, is_new: bool) -> tuple[Any, float]:
    """Weights from elsewhere were trained in raw units, and small ones may be for large inputs."""
    if is_new:
        return 0.0, 0.0
    weights = model.to_weights()[0][0]
    usual = math.sqrt(2 / sum(weights.shape))  # by Glorot's rule
    with np.errstate(all="ignore"):
        implied = usual / np.sqrt((weights**2).mean(axis=1))
    return np.maximum(1, np.minimum(implied, abs(X).max(axis=0))), 1.0


def _can_read(loss: Loss, values: Sequence[Value]) -> bool:
    """A penalty on the biases must see the raw ones."""
    if loss in LOSSES.values():
        return False
    from micrograd_bp.compiler.surroundings import Snapshot

    return not {id(x) for _, x in Snapshot({"loss": loss}).values()}.isdisjoint(map(id, values))
