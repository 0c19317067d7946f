"""One call of a function on fresh Values, and the sweeps that differentiate it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from micrograd_bp.arrays.nests import Flat, Leaf, Nest, note_ragged, take
from micrograd_bp.arrays.value_array import adopted
from micrograd_bp.engine import Value, calls, handlers, ops, scope
from micrograd_bp.engine.guarded import settled
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.paths import from_outside
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.sweep import sort_results, sweep
from micrograd_bp.engine.value import CONSTANT, constant, data_of, record


class Recording:
    """Fresh nodes stand for the arguments, and the sweeps stop at all that is older.

    That keeps nested derivatives apart: in `grad(lambda x: x * grad(lambda y: x + y)(x))`, the
    inner call must not count the x that it closes over as its y.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        options: Mapping[str, Any],
        chosen: Sequence[int],
        scalar_for: str = "",
    ) -> None:
        args, call = list(args), scope.Call(function, handlers.needs_watch(function))
        self.inputs: list[Value] = call.arguments
        self.places: dict[int, tuple[int, Nest]] = {}  # of each chosen argument in `inputs`
        flats = {i: Flat(args[i], f"argument {i}") for i in chosen}
        for i, flat in flats.items():
            self.places[i], numbers = (len(self.inputs), flat.nest), iter(flat.numbers())
            args[i] = flat.nest.fill(lambda leaf: self.stand_in(leaf, take(numbers, leaf)))  # noqa: B023
        try:
            result = calls.run(call, lambda: function(*args, **options))
            flat = Flat(result, "the function's result", (type(None), str), is_result=True)
            self.outputs, self.nest = flat.numbers(), flat.nest
            if scalar_for:
                _require_one_number(result, self.nest, scalar_for)
        except Exception as error:
            note_ragged(error, list(flats.values()))
            raise
        roots = [output for output in self.outputs if isinstance(output, Value)]
        self.order = sort_results(roots, since=call.epoch)
        self.builds_graph = bool(from_outside(roots, self.order, call.epoch))
        if self.builds_graph:
            stand_ins = set(self.inputs)
            self.order = [node for node in self.order if node not in stand_ins]
            if from_outside(roots, self.order, scope.SPENT + 1):
                refuse(
                    "the function uses a Value that it kept from an earlier derivative, which has "
                    "no gradient by this call's arguments: compute it again, or keep its .data"
                )
        elif call.outer is None:
            for node in chain(self.inputs, self.order):
                node._epoch = scope.SPENT

    def stand_in(self, leaf: Leaf, numbers: list[Scalar]) -> Any:
        nodes = list(map(_fresh, numbers))
        self.inputs += nodes
        kind = np.float64 if issubclass(leaf.kind, np.generic) else float
        return Leaf(leaf.shape, kind, leaf.labels).build(nodes, adopted)

    def jacobian(self) -> list[list[Scalar]]:
        """A row per output and a column per input, by the mode that takes fewer sweeps."""
        if len(self.inputs) <= len(self.outputs) > 1:
            return self.forward_mode()
        return self.reverse_mode()

    def reverse_mode(self) -> list[list[Scalar]]:
        inputs_of, rows = _as_values if self.builds_graph else None, []
        for output in self.outputs:
            gradients = sweep(
                self.order, {output: 1.0} if isinstance(output, Value) else {}, inputs_of
            )
            rows.append([settled(gradients.get(node, 0.0)) for node in self.inputs])
        return rows

    def forward_mode(self) -> list[list[Scalar]]:
        """Carry all the directions at once; each node keeps only those that reach it."""
        tangents: dict[Value, dict[int, Scalar]] = {v: {j: 1.0} for j, v in enumerate(self.inputs)}
        for node in self.order:
            if tangents.keys().isdisjoint(node._operands):
                continue
            sums = tangents[node] = {}
            partials = node._rule.partials(
                *(_as_values(node) if self.builds_graph else node._inputs)
            )
            for operand, partial in zip(node._operands, partials):
                if partial is not None and operand in tangents:
                    for j, tangent in tangents[operand].items():
                        sums[j] = sums[j] + tangent * partial if j in sums else tangent * partial
        rows = [[0.0] * len(self.inputs) for _ in self.outputs]
        for row, output in zip(rows, self.outputs):
            for j, tangent in (
                tangents.get(output, {}) if isinstance(output, Value) else {}
            ).items():
                row[j] = settled(tangent)
        return rows

    def value(self) -> Scalar:
        return self.export(
            self.outputs if self.builds_graph else [data_of(self.outputs[0])], Leaf((), float)
        )

    def export(self, numbers: list[Scalar], leaf: Leaf) -> Any:
        if self.builds_graph:
            numbers = [x if isinstance(x, Value) else constant(x) for x in numbers]
        return leaf.build(numbers, adopted)


def _require_one_number(result: object, nest: Nest, caller: str) -> None:
    if not isinstance(nest, Leaf) or nest.shape:
        got = f"shape {nest.shape}" if isinstance(nest, Leaf) else type(result).__name__
        raise TypeError(
            f"{caller} needs a function that returns one number, got {got}: "
            "sum the result, or use mg.jacobian"
        )


def _fresh(number: Scalar) -> Value:
    if not isinstance(number, Value):
        return Value(number)
    return type(number)(number.data) if number._rule is CONSTANT else ops.identity(number)


def _as_values(node: Value) -> tuple[Scalar, ...]:
    """A node's operands, for partials that are graph too, at the numbers that the op saw."""
    return tuple(
        [
            number
            if operand._rule is CONSTANT
            else operand
            if operand.data is number
            else record(ops.identity, (operand,), (number,))
            for operand, number in zip(node._operands, node._inputs)
        ]
    )
