"""What is to be trained, and what the loop asks of the engine that trains it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.engine import Value
from micrograd_bp.engine.op import Floats
from micrograd_bp.nn.losses import Loss
from micrograd_bp.nn.module import Module
from micrograd_bp.optim import Optimizer

Indices: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Job:
    model: Module
    loss: Loss
    optimizer: Optimizer
    X: Floats
    T: Floats
    batch_size: int
    mean: bool  # a step follows the batch's mean gradient, not its sum


def require_overlap(weights: Iterable[Value], params: Iterable[Value]) -> None:
    if set(params).isdisjoint(weights):
        raise ValueError("the optimizer holds none of this model's parameters")


def write_at_once(values: Iterable[Value], numbers: Iterable[float]) -> None:
    """One call into C, which a Ctrl-C cannot cut in half."""
    deque(map(setattr, values, repeat("_number"), numbers), maxlen=0)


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
