"""`vmap`: a function as native code, for many rows at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import require_same_order
from micrograd_bp.arrays.nests import Branch, Flat, Labels, Leaf, Nest, leaves, take, unflatten
from micrograd_bp.calculus.derivatives import Argnums
from micrograd_bp.compiler import kernels, links
from micrograd_bp.compiler.compiled import Arguments, Compiled
from micrograd_bp.compiler.surroundings import Snapshot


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
    def __init__(
        self, function: Callable[..., Any], in_axes: Any, static_argnums: Argnums, detach: bool
    ) -> None:
        super().__init__(function, "vmap", static_argnums, detach)
        given = in_axes if isinstance(in_axes, tuple | list) else [in_axes]
        if not all(axis is None or isinstance(axis, int | np.integer) for axis in given):
            raise TypeError(f"in_axes must be an integer, None or a tuple of them, got {in_axes!r}")
        self.in_axes = in_axes

    def __call__(self, *args: Any, **options: Any) -> Any:
        axes = (
            self.in_axes if isinstance(self.in_axes, tuple | list) else [self.in_axes] * len(args)
        )
        if len(axes) != len(args):
            raise ValueError(
                f"in_axes has {len(axes)} entries for {len(args)} positional argument(s)"
            )
        arguments = Arguments(args, options, self.static_positions(args))
        rows = Rows(arguments, {i: axis for i, axis in enumerate(axes) if axis is not None})
        if arguments.has_values or self.is_inner():
            return self.row_by_row(arguments, rows)
        signature = *rows.nests, *arguments.keywords, *rows.mapped
        call = self.variants.get(signature, partial(self.compile, arguments, rows))
        return call(
            [np.ascontiguousarray(a) for each in rows.arrays.values() for a in each], rows.count
        )

    def flatten(self, result: Any) -> Flat:
        """Integers have rows too."""
        return Flat(result, "the function's result", (type(None), str), is_result=True)

    def compile(self, arguments: Arguments, rows: Rows) -> tuple[Callable[..., Any], Snapshot]:
        traced, snapshot = self.trace(arguments, rows.nests, has_buffers=True)
        layouts = [(leaf, i in rows.mapped) for i in rows.arrays for leaf in leaves(rows.nests[i])]
        names = [f"argument{k}" for k in range(len(layouts))]
        strides = {name: leaf.size for name, (leaf, is_mapped) in zip(names, layouts) if is_mapped}
        kernel = self.kernel(kernels.rows_kernel, traced, names, strides)
        parameters, graph, nest = traced.parameters, traced.graph, traced.nest
        if graph is None:
            return lambda *data: kernel(*data, kernels.packed(parameters)), snapshot

        def call(arrays: Sequence[Any], count: int) -> Any:
            numbers = kernels.packed(parameters)
            kept = {name: array.flatten() for name, array in zip(names, arrays)}
            kept["parameters"] = np.frombuffer(numbers)
            replays = [
                links.Replay(
                    graph,
                    traced.program,
                    kept | {n: kept[n][row * size :] for n, size in strides.items()},
                )
                for row in range(count)
            ]
            return links.linked(kernel(arrays, count, numbers), nest, replays, has_rows=True)

        return call, snapshot

    def row_by_row(self, arguments: Arguments, rows: Rows) -> Any:
        if not rows.count:
            raise ValueError("vmap needs at least one row when it runs on Values")

        def row_of(i: int, row: int) -> Any:
            numbers = [x for array in rows.arrays[i] for x in array[row : row + 1].ravel().tolist()]
            return unflatten(rows.nests[i], numbers)

        results = [
            self.flatten(self.python(arguments, {i: row_of(i, row) for i in rows.mapped}))
            for row in range(rows.count)
        ]
        numbers = [iter(result.numbers()) for result in results]

        def stacked(leaf: Leaf) -> Any:
            layout = Leaf((rows.count, *leaf.shape), leaf.kind)
            return layout.build([x for each in numbers for x in take(each, leaf)])

        return results[0].nest.fill(stacked)
