"""Sparse Jacobians, at a cost that goes with the entries that can be nonzero.

Eagerly, each node carries just the tangents that reach it. Compiled code finds the pattern once,
and takes one sweep for each group of columns that share no row (Curtis, Powell and Reid, 1974).
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from micrograd_bp.arrays.any_array import real
from micrograd_bp.arrays.scientific.sparse import Pattern
from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.arrays.whole.loops import as_array, flat, joined, run, tabulate
from micrograd_bp.calculus.jacobians import swept
from micrograd_bp.calculus.lanes import FEW
from micrograd_bp.engine import ops, scope
from micrograd_bp.engine.blocks.block import extent_of, tracer
from micrograd_bp.engine.blocks.linear import arrived, element
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.blocks.modes import Graph
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse

MAX_ENTRIES = 20_000_000


def sparse_jacobian_of(graph: Graph) -> Callable[[slice, slice], Any]:
    """For some outputs and inputs, their part of it: a matrix of numbers by numbers."""
    downs, acrosses = _starts(graph.outputs), _starts(graph.inputs)
    is_traced = scope.tracer() and downs[-1] and acrosses[-1]
    rows, columns, entries = (_by_colours if is_traced else _by_tangents)(graph)

    def block(outputs: slice, inputs: slice) -> Any:
        top, bottom = downs[outputs.start], downs[outputs.stop]
        left, right = acrosses[inputs.start], acrosses[inputs.stop]
        own = np.flatnonzero(
            (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)
        )
        pattern = Pattern.of((bottom - top, right - left), rows[own] - top, columns[own] - left)
        return pattern.filled(entries(own) if len(own) else np.zeros(0))

    return block


def _starts(nodes: Sequence[Scalar]) -> list[int]:
    return list(accumulate((extent_of(x) or 1 for x in nodes), initial=0))


def _coordinates(lines: Sequence[Any]) -> tuple[Any, Any]:
    rows = np.repeat(np.arange(len(lines)), list(map(len, lines)))
    return rows, np.fromiter(chain.from_iterable(map(sorted, lines)), int, len(rows))


def _by_tangents(graph: Graph) -> tuple[Any, Any, Callable[[Any], Any]]:
    if len(graph.outputs) <= FEW or not graph.inputs:
        pulled = (enumerate(graph.pull([(k, 1.0)])) for k in range(len(graph.outputs)))
        lines = [{j: x for j, x in each if x is not None} for each in pulled]
    else:
        lines = graph.push([{j: 1.0} for j in range(len(graph.inputs))], is_sparse=True)
    entries = real([line[j] for line in lines for j in sorted(line)])
    return *_coordinates(lines), entries.__getitem__


def _by_colours(graph: Graph) -> tuple[Any, Any, Callable[[Any], Any]]:
    """The fullest rows go backwards: a single full one would give each column its own sweep."""
    forwards = tracer().body(
        lambda x: [_sweep(graph, True, x)], [(_starts(graph.inputs)[-1], False)]
    )
    lines = tracer().reached_by(forwards)
    counts = np.array(list(map(len, lines)))
    if counts.sum() > MAX_ENTRIES:
        refuse(
            f"this sparse derivative may have {counts.sum():,} entries, over the limit of "
            f"{MAX_ENTRIES:,}. An index that depends on an argument could be any: close over it"
        )
    rows, columns = _coordinates(lines)
    fullest = np.argsort(-counts, kind="stable")
    sweeps = np.arange(len(counts) + 1) + np.append(counts[fullest], 0)
    sweeps[-1] = np.bincount(columns, minlength=1).max() + 1
    is_back = np.isin(rows, fullest[: sweeps.argmin()])
    stacks, spots, size = [], np.zeros(len(rows), int), 0
    for is_forward, own, seeded, read, sources, targets in (
        (True, ~is_back, columns, rows, graph.inputs, graph.outputs),
        (False, is_back, rows, columns, graph.outputs, graph.inputs),
    ):
        if own.any():
            colours = _colours(seeded[own], read[own], _starts(sources)[-1])
            spots[own] = size + colours[seeded[own]] * _starts(targets)[-1] + read[own]
            stacks.append(_for_each_colour(graph, is_forward, colours))
            size += extent_of(stacks[-1])
    return rows, columns, lambda own: TracedArray.of(joined(stacks))[spots[own]]  # type: ignore[index]


def _colours(members: Any, places: Any, count: int) -> Any:
    """Greedily, so that no two members of one colour are in the same place. −1 is for none."""
    order = np.argsort(members, kind="stable")
    ends, places = np.cumsum(np.bincount(members, minlength=count)).tolist(), places[order].tolist()
    taken, colours = [0] * (max(places) + 1), []  # a bit for each colour
    for start, end in zip([0, *ends], ends):
        near = 0
        for place in places[start:end]:
            near |= taken[place]
        free = ~near & (near + 1)
        for place in places[start:end]:
            taken[place] |= free
        colours.append(free.bit_length() - 1 if start < end else -1)
    return np.array(colours)


def _for_each_colour(graph: Graph, is_forward: bool, colours: Any) -> Scalar:
    table = TracedArray.of(flat(colours * 1.0))

    def step(colour: Scalar, *_: object) -> Outcome:
        seed = tabulate(lambda own: ops.where(own == colour, 1.0, -0.0), [table], colours.shape)
        return (), [_sweep(graph, is_forward, as_array(seed))], ()

    return loop(step, int(colours.max()) + 1)[1][0]


def _sweep(graph: Graph, is_forward: bool, seed: Scalar) -> Scalar:
    sources = graph.inputs if is_forward else graph.outputs
    parts = (
        run(seed, start, extent) if extent else element(seed, start)
        for start, extent in zip(_starts(sources), map(extent_of, sources))
    )
    return swept(graph, is_forward, [arrived(x, True) for x in parts])
