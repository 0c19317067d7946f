"""`Module`: anything with parameters and a forward pass."""

import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from micrograd_bp.engine import scope
from micrograd_bp.engine.arrays import as_array
from micrograd_bp.engine.op import Floats, Operand, Scalar
from micrograd_bp.engine.value import NO_GRADIENT, PARAMETER, Value, data_of, leaf
from micrograd_bp.nn.data import as_inputs, require_finite


def parameter(data: float, label: str = "") -> Value:
    """A Value that pictures colour as a parameter."""
    return leaf(data, PARAMETER, label)


def as_list(numbers: Any) -> list[Scalar]:
    """A model with one output gives a bare Value; this gives a list either way."""
    if type(numbers) is list:
        return numbers
    if getattr(numbers, "ndim", 1) > 1 or isinstance(numbers, Mapping):  # these iterate over keys
        raise ValueError(
            f"expected the numbers of one sample, got a {type(numbers).__name__} of several: "
            "use model.predict for many rows"
        )
    is_bare = isinstance(numbers, Operand) or not np.iterable(numbers)
    return [numbers] if is_bare else list(numbers)


class Module:
    """Subclass it, keep Values or other Modules in attributes, and define `forward`."""

    def forward(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x)")

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.forward(*args, **options)

    def parameters(self) -> list[Value]:
        """The leaves among the attributes, each once: in containers and Modules too."""
        found: dict[Value, None] = {}
        entered = {id(self)}

        def search(items: Any) -> None:
            for item in items:
                if isinstance(item, Value):
                    if not item._operands:
                        found[item] = None
                elif id(item) not in entered:
                    entered.add(id(item))
                    search(_contents(item))

        search(vars(self).values())
        return list(found)

    def _blueprint(self) -> tuple[Hashable, list[Value]] | None:
        """All that the forward pass depends on, and the weights; None if only a trace can tell."""
        return None

    def zero_grad(self) -> None:
        for weight in self.parameters():
            weight.grad = NO_GRADIENT

    def predict(self, X: Any, compile: bool = True) -> Floats:
        """The outputs for each row of X, as an array of rows × outputs."""
        rows = as_inputs(X, self, check=False)

        def forward(x: list[Scalar]) -> list[Scalar]:
            return [data_of(output) for output in as_list(self(x))]

        def eagerly(rows: Floats) -> Floats:
            inputs = require_finite(rows, "X").tolist() or [[0.0] * rows.shape[1]]
            outputs: Floats = as_array([forward(x) for x in inputs])[: len(rows)]
            return outputs

        if not compile or scope.tracer():
            return eagerly(rows)
        from micrograd_bp.compiler.networks.predicting import predict

        try:
            outputs, is_finite = predict(forward, rows, self._blueprint())
        except UNTRACEABLE as error:
            outputs, is_finite = eagerly(rows), True  # a real fault is raised again here
            say_why_eager("predict", error)
        if not is_finite:
            require_finite(rows, "X")
        return outputs


# Besides TraceError: what NumPy and Python raise when a plain number's place holds a Value
UNTRACEABLE = (TypeError, ValueError, LookupError, AttributeError, AssertionError)


def say_why_eager(caller: str, error: Exception) -> None:
    reason = str(error).partition("\n")[0]
    if type(error).__name__ != "TraceError":
        reason = (
            f"with Values in place of plain numbers, it raised {type(error).__name__}: {reason}"
        )
    print(f"{caller} runs on the slower eager engine (compile=False): {reason}", file=sys.stderr)


def _contents(item: object) -> Any:
    if isinstance(item, Module):
        has_own_list = type(item).parameters is not Module.parameters
        return item.parameters() if has_own_list else vars(item).values()
    if isinstance(item, Mapping):
        return item.values()
    if isinstance(item, np.ndarray):
        return item.flat if item.dtype == object else ()
    return item if isinstance(item, list | tuple) else ()
