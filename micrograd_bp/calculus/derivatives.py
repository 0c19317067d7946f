"""`grad`, `value_and_grad`, `jacobian`, `hessian` and `hvp`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from micrograd_bp.arrays.nests import Leaf
from micrograd_bp.calculus.jacobians import jacobian_of
from micrograd_bp.calculus.products import pushed
from micrograd_bp.calculus.recording import Recording
from micrograd_bp.calculus.sparsity import sparse_jacobian_of
from micrograd_bp.calculus.transform import Transform, positions, resolve
from micrograd_bp.engine.scope import without_collector

Argnums: TypeAlias = int | Sequence[int]
MAX_COLUMNS = 4096  # of a dense Jacobian that is taken element by element, which finds its zeros


class Derivative(Transform):
    """`kind` is the name of the function that made it."""

    compiled: Any

    def __init__(
        self, function: Callable[..., Any], argnums: Argnums, kind: str, **options: bool
    ) -> None:
        super().__init__(function, kind)
        self.kind, self.argnums = kind, positions(argnums, "argnums")
        self.has_aux, self.is_sparse = options.get("has_aux", False), options.get("sparse", False)
        self.is_tuple = isinstance(argnums, tuple | list)
        # The derivative of a compiled function is the compiled derivative.
        inner: Any = function.compiled if isinstance(function, Derivative) else function
        is_compiled = isinstance(inner, Transform) and hasattr(inner, "around") and not inner.owners
        self.compiled = is_compiled and inner.around(
            Derivative(inner.function, argnums, kind, **options), has_vector=kind == "hvp"
        )

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self.compiled and not self.owners:
            return self.compiled(*args, **options)
        return without_collector(lambda: self.differentiate(args, options))

    def differentiate(self, args: Sequence[Any], options: dict[str, Any]) -> Any:
        if self.kind == "hvp":
            at = int(bool(args) and isinstance(args[0], self.owners))
            if len(args) < at + 2:
                raise TypeError("the function that hvp makes takes x and a vector, by position")
            x, vector, *rest = args[at:]
            call = Recording(grad(self.function, at), [*args[:at], x, *rest], options, [at])
            return pushed(call, [vector])[1]
        chosen, is_jacobian = resolve(self.argnums, len(args), "argnums"), self.kind == "jacobian"
        call = Recording(
            *(self.function, args, options, chosen),
            scalar_for="" if is_jacobian else self.kind,
            has_aux=self.has_aux,
            whole_from=MAX_COLUMNS if is_jacobian and not self.is_sparse else 0,
        )
        part_of = (sparse_jacobian_of if self.is_sparse else jacobian_of)(call.graph)
        rows = iter(call.rows)

        def blocks(output: Leaf) -> Any:
            """The derivatives of one part of the result, laid out as each chosen argument is."""
            outputs, shape = next(rows), output.shape * is_jacobian

            def block(leaf: Leaf) -> Any:
                part = part_of(outputs, next(columns))
                layout = Leaf(shape + leaf.shape, float, None if shape else leaf.labels)
                return part if self.is_sparse else call.export(part, layout)

            by_argument = []
            for i in chosen:
                columns = iter(call.columns[i])
                by_argument.append(call.flats[i].nest.fill(block))
            return tuple(by_argument) if self.is_tuple else by_argument[0]

        derivative = call.nest.fill(blocks)
        if self.kind == "value_and_grad":
            return (call.value(), call.auxiliary()) if self.has_aux else call.value(), derivative
        return (derivative, call.auxiliary()) if self.has_aux else derivative


def grad(f: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False) -> Derivative:
    """The gradient of a function that returns one number, laid out like the argument.

    A tuple of `argnums` gives a tuple of gradients. The result is floats, or Values if it
    depends on a Value from outside the call, so that it can be differentiated in turn. With
    `has_aux`, f returns (value, aux), and the result is (gradient, aux).
    """
    return Derivative(f, argnums, "grad", has_aux=has_aux)


def value_and_grad(
    f: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False
) -> Derivative:
    """Like `grad`, but the function returns (value, gradient), or ((value, aux), gradient)."""
    return Derivative(f, argnums, "value_and_grad", has_aux=has_aux)


def jacobian(f: Callable[..., Any], argnums: Argnums = 0, *, sparse: bool = False) -> Derivative:
    """Every derivative of the result: its shape, followed by the argument's.

    With `sparse`, a `scipy.sparse.csr_array`: the result's size by the argument's.
    """
    return Derivative(f, argnums, "jacobian", sparse=sparse)


def hessian(f: Callable[..., Any], argnums: Argnums = 0, *, sparse: bool = False) -> Derivative:
    """The second derivatives. A tuple of `argnums` gives a tuple of tuples of blocks."""
    return jacobian((grad if sparse else jacobian)(f, argnums), argnums, sparse=sparse)


def hvp(f: Callable[..., Any]) -> Derivative:
    """A function of (x, v, *args): the Hessian of `f(x, *args)` times v, as SciPy's `hessp`."""
    return Derivative(f, 0, "hvp")
