"""Which sweeps a Jacobian takes, and putting their results together."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate, groupby
from typing import Any, TypeAlias

from micrograd_bp.arrays.whole.array import Storage, TracedArray
from micrograd_bp.arrays.whole.loops import flat, joined, tabulate
from micrograd_bp.calculus import lanes
from micrograd_bp.engine import ops, scope
from micrograd_bp.engine.blocks.block import NUMBER, Gradient, Parts, extent_of
from micrograd_bp.engine.blocks.branches import Branch, branch
from micrograd_bp.engine.blocks.linear import arrived, is_partial, marked, pack
from micrograd_bp.engine.blocks.loops import Loop, loop
from micrograd_bp.engine.blocks.modes import Graph
from micrograd_bp.engine.blocks.product import Product
from micrograd_bp.engine.guarded import Guarded, settled
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import data_of

Rows: TypeAlias = list[list[Gradient]]  # one for each output, with an entry for each input
# For some outputs and inputs, their part of the Jacobian: its numbers, or one array of them.
Blocks: TypeAlias = Callable[[slice, slice], list[Scalar]]


def jacobian_of(graph: Graph) -> Blocks:
    """By the mode that takes fewer sweeps; but through a long loop, forwards needs no tape."""
    if not scope.tracer():
        is_forward = len(graph.inputs) <= len(graph.outputs) > 1
        found = _forward(graph) if is_forward else _reverse(graph)
        return lambda outputs, inputs: [
            0.0 if x is None else x for row in found[outputs] for x in row[inputs]
        ]
    columns, rows = ([extent_of(x) or 1 for x in each] for each in (graph.inputs, graph.outputs))
    is_forward = sum(columns) <= sum(rows) > 1
    sweeps, seeds = (sum(columns), graph.inputs) if is_forward else (sum(rows), graph.outputs)
    is_heavy = any(isinstance(block, Loop | Product | Branch) for block in graph.blocks)
    if any(map(extent_of, seeds)) or (is_heavy and sweeps > lanes.FEW):
        return _in_a_loop(graph, is_forward, columns, rows)

    def exactly() -> Rows:
        return _forward(graph) if is_forward else _reverse(graph, has_hubs=not is_quick)

    is_quick = lanes.pays(graph)
    return _blocks(graph, _quickly(graph, exactly) if is_quick else exactly())


def _reverse(graph: Graph, has_hubs: bool = True) -> Rows:
    return [graph.pull([(k, 1.0)], has_hubs) for k in range(len(graph.outputs))]


def _forward(graph: Graph, push_block: Any = None) -> Rows:
    columns = range(len(graph.inputs))
    rows = graph.push([{j: 1.0} for j in columns], push_block)
    return [list(map(row.get, columns)) for row in rows]


def _quickly(graph: Graph, exactly: Callable[[], Rows]) -> Rows:
    quick = [_number(x) for row in _forward(graph, lanes.push) for x in row]
    is_finite = reduce(operator.and_, [abs(data_of(x)) < math.inf for x in quick])
    if is_finite is not True:
        quick = branch(
            is_finite,
            lambda holds: quick if holds else [_number(x) for row in exactly() for x in row],
        )
    return [quick[k : k + len(graph.inputs)] for k in range(0, len(quick), len(graph.inputs))]


def _number(gradient: Gradient) -> Scalar:
    return 0.0 if gradient is None else settled(gradient)


def _array(gradient: Gradient, extent: int) -> Scalar:
    """With zeros for nothing."""
    if isinstance(gradient, Parts) and not gradient.wholes and 2 * len(gradient.entries) > extent:
        return pack([_number(gradient.entries.get(k)) for k in range(extent)])
    array = marked(gradient, extent)
    if not is_partial(gradient):
        return array
    return tabulate(lambda x: x + 0.0, [TracedArray.of(array)], (extent,))


def _blocks(graph: Graph, rows: Rows) -> Blocks:
    def block(outputs: slice, inputs: slice) -> list[Scalar]:
        entries = [entry for row in rows[outputs] for entry in row[inputs]]
        tall = sum(map(extent_of, graph.outputs[outputs]))  # unless they are numbers
        wide = sum(map(extent_of, graph.inputs[inputs]))
        if not (tall or wide) or not entries:
            return list(map(_number, entries))
        arrays = [_array(x, tall or wide) for x in entries]
        if wide or len(arrays) == 1:
            return [joined(arrays) if len(arrays) > 1 else arrays[0]]
        return [tabulate(lambda *xs: pack(xs), list(map(TracedArray.of, arrays)), (tall,))]

    return block


def _in_a_loop(graph: Graph, is_forward: bool, columns: list[int], rows: list[int]) -> Blocks:
    """One sweep, for each unit vector in turn."""
    sources = graph.inputs if is_forward else graph.outputs
    starts = list(accumulate(columns if is_forward else rows, initial=0))

    def seed(j: Scalar, node: Scalar, start: int) -> Gradient:
        def entry(i: Scalar, *_: object) -> Any:
            return (), [ops.where(i + start == j, 1.0, -0.0)], ()

        extent = extent_of(node)
        return arrived(loop(entry, extent)[1][0], True) if extent else Guarded(j != start, 1.0)

    def sweep(j: Scalar, *_: object) -> Any:
        seeds = [seed(j, node, start) for node, start in zip(sources, starts)]
        return (), [swept(graph, is_forward, seeds)], ()

    _, (whole,), _ = loop(sweep, starts[-1])
    shape = sum(rows), sum(columns)
    matrix: Any = TracedArray(Storage(whole, False), shape, (1, shape[0]) if is_forward else None)

    def block(outputs: slice, inputs: slice) -> list[Scalar]:
        down = slice(sum(rows[: outputs.start]), sum(rows[: outputs.stop]))
        part = matrix[down, sum(columns[: inputs.start]) : sum(columns[: inputs.stop])]
        return [flat(part)] if part.size > 1 else list(part.ravel())

    return block


def tangents_of(graph: Graph, seeds: Sequence[Gradient]) -> list[Gradient]:
    """Of the outputs, in one direction."""
    return [each.get(0) for each in graph.push({0: x} for x in seeds)]


def swept(graph: Graph, is_forward: bool, seeds: Sequence[Gradient]) -> Scalar:
    """All that one sweep gives, as an array."""
    found = tangents_of(graph, seeds) if is_forward else graph.pull(enumerate(seeds))
    return joined(
        _runs(list(map(settled_like, found, graph.outputs if is_forward else graph.inputs)))
    )


def settled_like(gradient: Gradient, node: Scalar) -> Scalar:
    return _array(gradient, extent) if (extent := extent_of(node)) else _number(gradient)


def _runs(parts: Sequence[Scalar]) -> list[Scalar]:
    """With neighbouring numbers packed into arrays."""
    arrays: list[Scalar] = []
    for is_number, run in groupby(parts, lambda x: extent_of(x) == NUMBER):
        items = list(run)
        arrays += [pack(items)] if is_number else items
    return arrays
