"""`grad`, `value_and_grad`, `jacobian` and `hessian`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from micrograd_bp.arrays.nests import Leaf
from micrograd_bp.calculus.jacobians import jacobian_of
from micrograd_bp.calculus.recording import Recording
from micrograd_bp.calculus.transform import Transform, positions, resolve
from micrograd_bp.engine.scope import without_collector

Argnums: TypeAlias = int | Sequence[int]


class Derivative(Transform):
    compiled: Any

    def __init__(self, function: Callable[..., Any], argnums: Argnums, kind: str) -> None:
        super().__init__(function, kind)
        self.kind, self.argnums = kind, positions(argnums, "argnums")
        self.is_tuple = isinstance(argnums, tuple | list)
        # The derivative of a compiled function is the compiled derivative.
        inner: Any = function.compiled if isinstance(function, Derivative) else function
        is_compiled = isinstance(inner, Transform) and hasattr(inner, "around") and not inner.owners
        self.compiled = (
            inner.around(Derivative(inner.function, argnums, kind)) if is_compiled else None
        )

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self.compiled and not self.owners:
            return self.compiled(*args, **options)
        return without_collector(lambda: self.differentiate(args, options))

    def differentiate(self, args: Sequence[Any], options: dict[str, Any]) -> Any:
        chosen = resolve(self.argnums, len(args), "argnums")
        call = Recording(
            self.function, args, options, chosen, self.kind * (self.kind != "jacobian")
        )
        part_of, rows = jacobian_of(call.graph), iter(call.rows)

        def blocks(output: Leaf) -> Any:
            """The derivatives of one part of the result, laid out as each chosen argument is."""
            outputs = next(rows)

            def block(leaf: Leaf) -> Any:
                layout = Leaf(
                    output.shape + leaf.shape, float, None if output.shape else leaf.labels
                )
                return call.export(part_of(outputs, next(columns)), layout)

            by_argument = []
            for i in chosen:
                columns = iter(call.columns[i])
                by_argument.append(call.flats[i].nest.fill(block))
            return tuple(by_argument) if self.is_tuple else by_argument[0]

        derivative = call.nest.fill(blocks)
        return (call.value(), derivative) if self.kind == "value_and_grad" else derivative


def grad(f: Callable[..., Any], argnums: Argnums = 0) -> Derivative:
    """The gradient of a function that returns one number, laid out like the argument.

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
