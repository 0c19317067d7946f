"""One call of a function on fresh Values, and the sweeps that differentiate it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from micrograd_bp.arrays import layouts, pieces
from micrograd_bp.arrays.any_array import has_ours
from micrograd_bp.arrays.nests import KEPT_IN_RESULTS, SETTINGS, Flat, Leaf, Nest, note_ragged
from micrograd_bp.engine import Value, calls, handlers, ops, scope
from micrograd_bp.engine.blocks.modes import Graph, fresh
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.paths import from_outside
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.sweep import sort_results
from micrograd_bp.engine.value import constant, data_of

RESULT = (type(None), str)  # what a result may hold besides numbers
_AS_THEY_ARE = *KEPT_IN_RESULTS, *SETTINGS, np.integer  # in `aux`


class Recording(scope.Opaque):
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
        has_aux: bool = False,
        whole_from: int = 0,
    ) -> None:
        """In a trace, an argument's arrays stay whole if they are larger than `whole_from`."""
        args, tracer = list(args), scope.tracer()
        call = scope.Call(function, handlers.needs_watch(function))
        self.inputs: list[Value] = call.arguments
        self.flats: dict[int, Flat] = {}
        self.columns: dict[int, list[slice]] = {}  # of each argument's leaves in `inputs`
        self.is_traced = bool(tracer)
        least = whole_from if tracer else math.inf
        for i in dict.fromkeys(chosen):
            flat = self.flats[i] = Flat(args[i], f"argument {i}")
            columns = self.columns[i] = []
            if not flat.is_row_major:
                layouts.doubt(call)
            args[i] = flat.nest.fill(partial(self.stand_in, iter(flat.arrays), least, columns))
        try:
            result, found, aux = calls.run(
                call, lambda: _flattened(function, args, options, has_aux)
            )
            if scalar_for:
                _require_one_number(result, found.nest, scalar_for)
        except Exception as error:
            note_ragged(error, list(self.flats.values()))
            raise
        self.nest = found.nest
        self.outputs: list[Scalar] = []
        self.rows: list[slice] = []  # of each of the result's leaves in `outputs`
        for array in found.arrays:
            self.rows.append(_appended(self.outputs, _pieces(array)))
        self.aux = aux
        self.extras = (
            [_pieces(array) if has_ours(array) else [] for array in aux.arrays] if aux else []
        )
        if tracer:
            tracer.settle()
        roots = [x for x in chain(self.outputs, *self.extras) if isinstance(x, Value)]
        order = sort_results(roots, since=call.began)
        self.builds_graph = bool(from_outside(roots, order, call.began))
        if self.builds_graph:
            stand_ins = set(self.inputs)
            order = [node for node in order if node not in stand_ins]
            if from_outside(roots, order, scope.SPENT + 1):
                refuse(
                    "the function uses a Value that it kept from an earlier derivative, which has "
                    "no gradient by this call's arguments: compute it again, or keep its .data"
                )
        elif call.outer is None:
            for node in chain(self.inputs, order):
                node._born = scope.SPENT
        self.graph = Graph(self.inputs, self.outputs, order, self.builds_graph)

    def stand_in(
        self, arrays: Iterator[Any], least: float, columns: list[slice], leaf: Leaf
    ) -> Any:
        """An array of more than `least` elements may stay whole."""
        array = next(arrays)
        numbers = pieces.of_array(array) if array.size > least else pieces.numbers(array)
        columns.append(_appended(self.inputs, nodes := list(map(fresh, numbers))))
        return pieces.built(leaf.of_floats(), nodes)

    def value(self) -> Scalar:
        (output,) = self.outputs
        return self._as_computed([output], Leaf((), float))

    def result(self) -> Any:
        rows = iter(self.rows)
        return self.nest.fill(lambda leaf: self._as_computed(self.outputs[next(rows)], leaf))

    def auxiliary(self) -> Any:
        assert self.aux
        given = zip(self.aux.arrays, self.extras)

        def part(leaf: Leaf) -> Any:
            array, nodes = next(given)
            if nodes:
                return self._as_computed(nodes, leaf)
            return leaf.plain(array if leaf.shape else array.item())

        return self.aux.nest.fill(part)

    def _as_computed(self, nodes: list[Scalar], leaf: Leaf) -> Any:
        if not self.builds_graph:
            return self.export(list(map(data_of, nodes)), leaf)
        return self.export(nodes if leaf.kind is float else list(map(ops.alias, nodes)), leaf)

    def export(self, numbers: list[Scalar], leaf: Leaf) -> Any:
        if self.builds_graph:
            numbers = [x if isinstance(x, Value) else constant(x) for x in numbers]
        return pieces.built(leaf, numbers)


def _flattened(
    function: Any, args: Sequence[Any], options: Mapping[str, Any], has_aux: bool
) -> tuple[Any, Flat, Flat | None]:
    """Inside the call, at whose end the user's containers get plain arrays again."""
    result, aux = calls.callee(function)(*args, **options), None
    if has_aux:
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                "with has_aux=True the function must return a pair, (value, aux), "
                f"got {type(result).__name__}"
            )
        aux = Flat(result[1], "aux", _AS_THEY_ARE, is_result=True, keeps_integers=bool)
        result = result[0]
    return result, Flat(result, "the function's result", RESULT, is_result=True), aux


def _pieces(array: Any) -> list[Scalar]:
    return pieces.numbers(array) if type(array) is np.ndarray else pieces.of_array(array)


def _appended(items: list[Any], more: list[Any]) -> slice:
    items += more
    return slice(len(items) - len(more), len(items))


def _require_one_number(result: object, nest: Nest, caller: str) -> None:
    if not isinstance(nest, Leaf) or nest.size != 1:
        got = f"shape {nest.shape}" if isinstance(nest, Leaf) else type(result).__name__
        raise TypeError(
            f"{caller} needs a function that returns one number, got {got}: "
            "sum the result, or use mg.jacobian"
        )
