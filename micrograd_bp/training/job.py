"""What is to be trained, and what the loop asks of the engine that trains it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.engine import Value
from micrograd_bp.engine.op import Floats
from micrograd_bp.engine.store import write_at_once
from micrograd_bp.nn.losses import Loss
from micrograd_bp.nn.module import Module
from micrograd_bp.nn.network import Neuron
from micrograd_bp.optim import Optimizer

Indices: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Centring:
    """A first layer gives on x − centre what it gave on x if each bias grows by w·centre.

    The optimizer moves those grown biases. Arrays here have a number for each of its parameters,
    this layer's first.
    """

    neurons: list[Neuron]
    centre: Floats

    def _units(self, numbers: Floats) -> Floats:
        shape = len(self.neurons), len(self.centre) + 1
        return numbers[: math.prod(shape)].reshape(shape)

    def to_centred(self, numbers: Floats, sign: int = 1) -> Floats:
        units = self._units(numbers := numbers.copy())
        units[:, -1] += sign * (units[:, :-1] * self.centre).sum(axis=1)
        return numbers

    def to_raw(self, numbers: Floats) -> Floats:
        return self.to_centred(numbers, -1)

    def step(self, optimizer: Optimizer) -> None:
        """The same step, from the gradients by the raw weights."""
        before = np.array([weight.data for weight in optimizer.params])
        for neuron in self.neurons:
            for weight, mean in zip(neuron.w, self.centre):
                weight.grad -= mean * neuron.b.grad  # type: ignore[union-attr]
        optimizer.step()
        change = np.array([weight.data for weight in optimizer.params]) - before
        write_at_once(optimizer.params, (before + self.to_raw(change)).tolist())


@dataclass(frozen=True)
class Job:
    model: Module
    loss: Loss
    optimizer: Optimizer
    X: Floats
    T: Floats
    batch_size: int
    mean: bool  # a step follows the batch's mean gradient, not its sum
    trains_all: bool  # the user gave no optimizer, so a parameter left out is a slip
    centring: Centring | None


def require_overlap(weights: Iterable[Value], params: Iterable[Value]) -> None:
    if set(params).isdisjoint(weights):
        raise ValueError("the optimizer holds none of this model's parameters")


class Trainer(Protocol):
    steps_per_call: int  # few enough for the progress bar to keep moving

    def run(self, rows: Indices, bounds: Indices) -> Floats:
        """Take step i on `rows[bounds[i]:bounds[i + 1]]`, and return each step's total loss.

        Stops short of the first step whose loss or new weights are not finite.
        """

    def evaluate(self, X: Floats, T: Floats) -> float:
        """The mean loss of a row."""

    def snapshot(self) -> Any: ...
    def restore(self, snapshot: Any) -> None: ...

    def finish(self) -> None:
        """Leave the model and the optimizer as the last whole step made them."""
