"""`grad`, `value_and_grad`, `jacobian` and `hessian`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from micrograd_bp.calculus.recording import Recording
from micrograd_bp.calculus.structure import Shape, Transform, positions, resolve, take
from micrograd_bp.engine.scope import collector_paused

Argnums: TypeAlias = int | Sequence[int]


class Derivative(Transform):
    def __init__(self, function: Callable[..., Any], argnums: Argnums, kind: str) -> None:
        super().__init__(function, kind)
        self.kind, self.argnums = kind, positions(argnums, "argnums")
        self.is_tuple = isinstance(argnums, tuple | list)

    def __call__(self, *args: Any, **options: Any) -> Any:
        with collector_paused():
            return self.differentiate(args, options)

    def differentiate(self, args: Sequence[Any], options: dict[str, Any]) -> Any:
        chosen = resolve(self.argnums, len(args), "argnums")
        call = Recording(self.function, args, options, chosen)
        if self.kind != "jacobian" and (call.nest.container or call.nest.shape):
            got = (
                call.nest.container.__name__ if call.nest.container else f"shape {call.nest.shape}"
            )
            raise TypeError(
                f"{self.kind} needs a function that returns one number, got {got}: "
                "sum the result, or use mg.jacobian"
            )
        rows = iter(call.jacobian())

        def blocks(shape: Shape) -> Any:
            """The derivatives of one part of the result, by each chosen argument."""
            part, by_argument = take(rows, shape), []
            for start, argument_shape in (call.places[i] for i in chosen):
                end = start + math.prod(argument_shape)
                entries = [entry for row in part for entry in row[start:end]]
                by_argument.append(call.export(entries, shape + argument_shape))
            return tuple(by_argument) if self.is_tuple else by_argument[0]

        derivative = call.nest.fill(blocks)
        return (call.value(), derivative) if self.kind == "value_and_grad" else derivative


def grad(f: Callable[..., Any], argnums: Argnums = 0) -> Derivative:
    """The gradient of a function that returns one number, shaped like the argument.

    A tuple of `argnums` gives a tuple of gradients. The result is floats, or Values if it
    depends on a Value from outside the call, so that it can be differentiated in turn.
    """
    return Derivative(f, argnums, "grad")


def value_and_grad(f: Callable[..., Any], argnums: Argnums = 0) -> Derivative:
    """Like `grad`, but the function returns (value, gradient)."""
    return Derivative(f, argnums, "value_and_grad")


def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> Derivative:
    """Every derivative of the result: its shape, followed by the argument's."""
    return Derivative(f, argnums, "jacobian")


def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> Derivative:
    """The second derivatives. A tuple of `argnums` gives a tuple of tuples of blocks."""
    return jacobian(jacobian(f, argnums), argnums)
