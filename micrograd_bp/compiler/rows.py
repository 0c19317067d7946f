"""`vmap`: a function as native code, for many rows at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import require_same_order
from micrograd_bp.arrays.nests import Branch, Labels, Leaf, Nest, leaves
from micrograd_bp.calculus.derivatives import Argnums
from micrograd_bp.compiler.compiled import Arguments, Compiled, as_given
from micrograd_bp.compiler.functions import Function
from micrograd_bp.compiler.ir.program import Input
from micrograd_bp.compiler.single import Stages
from micrograd_bp.compiler.tracing.bodies import Body
from micrograd_bp.compiler.tracing.surroundings import Snapshot
from micrograd_bp.compiler.tracing.trace import Traced, derived, inputs_of
from micrograd_bp.control.loops import over_rows
from micrograd_bp.engine import scope
from micrograd_bp.engine.blocks.block import ANY_LENGTH, NUMBER
from micrograd_bp.engine.blocks.calls import Given
from micrograd_bp.engine.blocks.loops import loop
from micrograd_bp.engine.op import Scalar


class Rows:
    """The arguments as one row sees them. Each mapped array has its rows first."""

    def __init__(self, arguments: Arguments, axes: dict[int, int]) -> None:
        self.nests = list(arguments.nests)
        self.arrays = {i: flat.arrays for i, flat in arguments.flats.items()}
        self.mapped = [i for i in axes if i in arguments.flats]
        indexes: list[Any] = []
        for i in self.mapped:
            self.nests[i] = _one_row(self.nests[i], i, axes[i], indexes)
            self.arrays[i] = [np.moveaxis(a, axes[i], 0) if axes[i] else a for a in self.arrays[i]]
        lengths = {i: sorted({len(array) for array in self.arrays[i]}) for i in self.mapped}
        counts = {count for each in lengths.values() for count in each}
        if len(counts) != 1:
            raise ValueError(
                f"vmap needs mapped arguments of one length; by position, got {lengths}"
            )
        require_same_order(indexes, "the mapped arguments")
        (self.count,) = counts
        self.inputs = [  # each with whether it is mapped
            (array, i in self.mapped)
            for i, arrays in self.arrays.items()
            for array, leaf in zip(arrays, leaves(self.nests[i]))
            if leaf.size
        ]


def _one_row(nest: Nest, position: int, axis: int, indexes: list[Any]) -> Nest:
    if isinstance(nest, Branch):
        return nest._replace(parts=tuple(_one_row(p, position, axis, indexes) for p in nest.parts))
    if not isinstance(nest, Leaf):
        return nest
    if not -len(nest.shape) <= axis < len(nest.shape):
        raise ValueError(
            f"argument {position} has shape {nest.shape}, with no axis {axis} to map over: "
            "give it None in in_axes"
        )
    shape, axes = list(nest.shape), list(nest.labels.axes) if nest.labels else []
    shape.pop(axis)
    indexes += [axes.pop(axis)] if axes else []
    return Leaf(tuple(shape), nest.kind, Labels(axes) if axes else None)


class Vmap(Compiled):
    kept = (type(None), str)  # integers have rows too

    def __init__(
        self, function: Callable[..., Any], in_axes: Any, static_argnums: Argnums, detach: bool
    ) -> None:
        super().__init__(function, "vmap", static_argnums, detach)
        given = in_axes if isinstance(in_axes, tuple | list) else [in_axes]
        if not all(axis is None or isinstance(axis, int | np.integer) for axis in given):
            raise TypeError(f"in_axes must be an integer, None or a tuple of them, got {in_axes!r}")
        self.in_axes = in_axes

    def rows(self, args: Sequence[Any], options: dict[str, Any]) -> tuple[Arguments, Rows]:
        axes = (
            self.in_axes if isinstance(self.in_axes, tuple | list) else [self.in_axes] * len(args)
        )
        if len(axes) != len(args):
            raise ValueError(
                f"in_axes has {len(axes)} entries for {len(args)} positional argument(s)"
            )
        arguments = Arguments(args, options, self.static_positions(args))
        return arguments, Rows(arguments, {i: a for i, a in enumerate(axes) if a is not None})

    def __call__(self, *args: Any, **options: Any) -> Any:
        arguments, rows = self.rows(args, options)
        if scope.tracer():
            return self.as_region(arguments, rows)
        signature = *rows.nests, *rows.mapped, *arguments.signature
        call = self.variants.get(signature, partial(self.compile, arguments, rows))
        if not rows.count and "O" in arguments.kinds:
            raise ValueError("vmap needs at least one row when it runs on Values")
        return call([as_given(array, not array.ndim) for array, _ in rows.inputs], rows.count)

    def as_region(self, arguments: Arguments, rows: Rows) -> Any:
        if not rows.count:
            raise ValueError("vmap needs at least one row inside a compiled function")
        layout = Branch(tuple, (), tuple(rows.nests[i] for i in rows.mapped))
        shared = {
            arguments.names[i]: x for i, x in enumerate(arguments.given) if i not in rows.mapped
        }
        return over_rows(
            lambda row: self.flatten(self.inside(arguments, dict(zip(rows.mapped, row)))),
            layout,
            [array for i in rows.mapped for array in rows.arrays[i]],
            rows.count,
            {"the function": self.function, **shared},
        )

    def mapped(self, arguments: Arguments, rows: Rows) -> tuple[Traced, bool, Snapshot]:
        found, snapshot = self.trace(arguments, rows.nests, is_row=True)
        is_linked, flags = self.is_linked(arguments, found), [flag for _, flag in rows.inputs]
        integers = [array.dtype.kind == "i" for array, _ in rows.inputs]
        return (
            found._replace(body=for_rows(found.body, flags, integers, is_linked)),
            is_linked,
            snapshot,
        )

    def compile(self, arguments: Arguments, rows: Rows) -> tuple[Callable[..., Any], Snapshot]:
        (body, layout, nest), is_linked, snapshot = self.mapped(arguments, rows)
        function, results = Function(body, self.__name__), leaves(nest)
        kernel = function.kernel

        def call(inputs: list[Given], count: int) -> Any:
            inputs.insert(0, Given(float(count)))
            shapes = [Leaf((count, *leaf.shape), leaf.kind) for leaf in results]
            if is_linked and count:
                return self.linked(function, layout, inputs, shapes, nest)
            arrays = [np.empty(leaf.shape) for leaf in shapes]
            if count:
                outputs = [array.ravel() for array in arrays if array.size]
                kernel.run(*(x.numbers for x in inputs), *layout.current(), *outputs)
            found = map(Leaf.plain, shapes, arrays)
            return nest.fill(lambda _: next(found))

        return call, snapshot

    def stages(self, *args: Any, **options: Any) -> Stages:
        """As for `jit`. The first input is the number of rows."""
        return Stages.of(lambda: self.mapped(*self.rows(args, options))[0].body.program)


def for_rows(row: Body, mapped: Sequence[bool], integers: Sequence[bool], as_graph: bool) -> Body:
    """A body for any number of rows, which is its first input."""
    kinds, chosen = inputs_of(row), [k for k, is_mapped in enumerate(mapped) if is_mapped]

    def all_rows(count: Scalar, *inputs: Scalar) -> Sequence[Scalar]:
        def step(_: Scalar, __: object, shares: Sequence[Scalar]) -> Any:
            own = dict(zip(chosen, shares))
            return (), row(*(own.get(k, x) for k, x in enumerate(inputs))), ()

        return loop(step, count, xs=[(inputs[k], kinds[k].extent) for k in chosen])[1]

    whole = [Input(ANY_LENGTH, integers[k]) if k in chosen else x for k, x in enumerate(kinds)]
    return derived(all_rows, [Input(NUMBER), *whole], as_graph)
