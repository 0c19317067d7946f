"""Update rules, with the formulas and defaults of `torch.optim`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.engine import scope
from micrograd_bp.engine.op import Scalar, as_number
from micrograd_bp.engine.value import NO_GRADIENT, Value


class _Progress:
    """An attribute that compiled training advances out of Python's sight."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, optimizer: object, owner: type) -> Any:
        if scope.tracers and (tracer := scope.tracer()):
            tracer.read_progress(self.name)
        return self if optimizer is None else vars(optimizer)[self.name]

    def __set__(self, optimizer: object, value: Any) -> None:
        vars(optimizer)[self.name] = value


class Optimizer:
    """Subclass it and write `update`, which then serves eager and compiled training."""

    state_size = 0  # how many numbers `update` keeps for each weight; they start at 0
    steps, state = _Progress(), _Progress()

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        params = list(params)
        if not params:
            raise ValueError(
                "the optimizer got no parameters; a Value computed from others is none"
            )
        for param in params:
            if not isinstance(param, Value) or param._operands:
                raise TypeError(f"parameters must be leaves, as from model.parameters(): {param!r}")
        self.params = list(dict.fromkeys(params))
        self.lr = lr
        self.steps = 0
        self.state = np.zeros((self.state_size, len(self.params)))

    @property
    def lr(self) -> float:
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr = _in_range(lr, "lr")

    def update(
        self, weight: Scalar, gradient: Scalar, state: Sequence[Scalar], lr: Scalar, step: Scalar
    ) -> Sequence[Scalar]:
        """The new weight followed by its new state. `step` counts from 1."""
        raise NotImplementedError

    def step(self) -> None:
        """Move each parameter by its `.grad`. The rule runs once, on arrays."""
        weights = np.array([param.data for param in self.params])
        gradients = np.array([param.grad for param in self.params])
        weights, *state = self.update(weights, gradients, list(self.state), self.lr, self.steps + 1)
        self.state = np.array(np.broadcast_arrays(weights, *state)[1:]).reshape(self.state.shape)
        self.steps += 1
        for param, weight in zip(self.params, weights.tolist()):
            param.data = weight

    def zero_grad(self) -> None:
        for param in self.params:
            param._gradient = NO_GRADIENT


class SGD(Optimizer):
    """Gradient descent, with momentum if asked."""

    state_size = 1

    def __init__(self, params: Iterable[Value], lr: float, momentum: float = 0.0) -> None:
        super().__init__(params, lr)
        self.momentum = _in_range(momentum, "momentum")

    def update(
        self, weight: Scalar, gradient: Scalar, state: Sequence[Scalar], lr: Scalar, step: Scalar
    ) -> Sequence[Scalar]:
        (velocity,) = state
        if self.momentum:
            gradient = velocity = self.momentum * velocity + gradient
        return weight - lr * gradient, velocity


class Adam(Optimizer):
    """Kingma and Ba's Adam."""

    state_size = 2

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, lr)
        self.betas = _in_range(betas[0], "betas", 1.0), _in_range(betas[1], "betas", 1.0)
        self.eps = _in_range(eps, "eps")

    def update(
        self, weight: Scalar, gradient: Scalar, state: Sequence[Scalar], lr: Scalar, step: Scalar
    ) -> Sequence[Scalar]:
        (mean, square), (beta1, beta2) = state, self.betas
        mean = beta1 * mean + (1 - beta1) * gradient
        square = beta2 * square + (1 - beta2) * gradient * gradient
        # Both averages start at 0; dividing by 1 − βᵗ takes that bias out.
        spread = np.sqrt(square) * (1 - beta2**step) ** -0.5 + self.eps
        return weight - lr / (1 - beta1**step) * mean / spread, mean, square


def _in_range(number: float, name: str, limit: float = math.inf) -> float:
    if not 0 <= as_number(number) < limit:
        raise ValueError(f"{name} must be at least 0 and below {limit}, got {number}")
    return float(number)
