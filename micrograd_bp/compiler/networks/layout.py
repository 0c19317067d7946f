"""Where a network's weights live, and the code for its passes over a block of rows."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from micrograd_bp.compiler import vector_math
from micrograd_bp.compiler.ir import Program
from micrograd_bp.compiler.llvm import Function, Int
from micrograd_bp.compiler.networks.tiles import (
    Grid,
    Product,
    write_product,
    write_row_sums,
    write_transpose,
)
from micrograd_bp.compiler.networks.tracing import Dimensions, Network
from micrograd_bp.compiler.passes import optimise
from micrograd_bp.compiler.schedule import Place, Schedule, Segment, round_up
from micrograd_bp.compiler.segments import Row, SegmentWriter
from micrograd_bp.engine.op import Floats


def stride_for(count: int, width: int) -> int:
    """Whole vectors; many come to an odd number, so that rows spread over the cache's sets."""
    vectors = -(-count // width)
    return (vectors | 1 if vectors >= 8 else vectors) * width


def aligned_zeros(size: int) -> Floats:
    buffer = np.zeros(size + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][:size]


class Layout:
    """All weights in one array: each matrix [from][to] with padded rows, and its biases last.

    Padding lanes are computed along with the rest, and no real lane ever reads them.
    """

    def __init__(self, matrices: Sequence[Dimensions], width: int) -> None:
        self.matrices, self.width = matrices, width
        self.strides = [stride_for(m.units, width) for m in matrices]
        sizes = [(m.inputs + m.has_bias) * stride for m, stride in zip(matrices, self.strides)]
        *self.offsets, self.used = accumulate(sizes, initial=0)
        self.size = self.used + width * max(width, *self.strides)  # a transpose reads whole blocks
        self.slots = np.concatenate(
            [  # of each weight, in the order of the trace
                np.add.outer(np.arange(m.units), np.arange(m.inputs + m.has_bias) * stride).ravel()
                + offset
                for m, stride, offset in zip(matrices, self.strides, self.offsets)
            ]
        )
        self.transposed_size = max(
            round_up(m.units, width) * stride_for(m.inputs, width) for m in matrices
        )

    def spread(self, numbers: Any, slots: Any = None) -> Floats:
        array = aligned_zeros(self.size)
        array[self.slots if slots is None else slots] = numbers
        return array


class NetworkWriter(SegmentWriter):
    """Rows are numbered within their block. `order`, if any, maps them to rows of X and T."""

    padded = (*SegmentWriter.padded, "parameters")

    def __init__(
        self, network: Network, layout: Layout, buffers: Sequence[str], usual_rows: int
    ) -> None:
        program = optimise(Program(list(network.code), list(network.outputs)))
        schedule = Schedule(program, layout.width, min_lanes=2, per_row=("X", "T"))
        strides = dict(zip(("X", "T" if "T" in buffers else "out"), network.row_sizes))
        strides["scratch"] = stride_for(max(schedule.sizes["scratch"], 1), layout.width)
        super().__init__(schedule, buffers, strides)
        self.layout, self.usual_rows = layout, usual_rows

    def row_start(self, fn: Function, row: Int, buffer: str) -> str:
        if buffer in ("X", "T") and "order" in self.buffers:
            row = fn.load_index("%order", row)
        return super().row_start(fn, row, buffer)

    def vector_at(self, fn: Function, place: Place) -> Callable[[Int], str]:
        return lambda row: fn.at(self.row_start(fn, row, place[0]), place[1])

    def write(self, fn: Function, segment: Segment, first: Int, last: Int) -> None:
        leader = segment.groups[0][0]
        op = self.code[leader][0]
        is_slow = any(self.code[group[0]][0] in vector_math.FUNCTIONS for group in segment.groups)
        if is_slow and (segment.lanes, segment.buffer) == (1, "scratch") and self.usual_rows > 2:
            return _AcrossRows(self).write(fn, segment, first, last)
        if op != "product":
            return super().write(fn, segment, first, last)
        _, (deltas,), (_, k, is_back) = self.code[leader]
        if is_back and (first, last) == (0, 1) and self.layout.matrices[k].units >= 2 * self.width:
            source, target = (self.vector_at(fn, self.places[i])(0) for i in (deltas, leader))
            return write_row_sums(fn, self.grid(fn, k), source, target, self.width)
        write_product(fn, self.product(fn, leader, first, last), self.width)

    def grid(self, fn: Function, k: int) -> Grid:
        layout, matrix = self.layout, self.layout.matrices[k]
        start = fn.at("%parameters", layout.offsets[k])
        return Grid(start, layout.strides[k], matrix.inputs, matrix.units)

    def product(self, fn: Function, instruction: int, first: Int, last: Int) -> Product:
        (_, operands, (columns, k, is_back)), width = self.code[instruction], self.width
        matrix, stride = self.layout.matrices[k], self.layout.strides[k]
        weights, depth = self.grid(fn, k).start, matrix.inputs
        biases = fn.at(weights, depth * stride) if matrix.has_bias and not is_back else None
        if is_back:
            across = stride_for(matrix.inputs, width)
            write_transpose(fn, self.grid(fn, k), "%transposed", across, width)
            weights, depth, stride = "%transposed", matrix.units, across
        source, target = (self.vector_at(fn, self.places[i]) for i in (operands[0], instruction))

        def left(i: Int, height: int) -> Callable[[Int], list[str]]:
            rows = [source(fn.add(i, n)) for n in range(height)]
            return lambda k: [fn.load(fn.at(row, k)) for row in rows]

        return Product(
            rows=(first, last),
            usual_rows=self.usual_rows,
            columns=columns,
            depth=depth,
            left=left,
            right=lambda k: fn.at(weights, fn.times(k, stride)),
            finish=lambda i, j, total: fn.store(total, fn.at(target(i), j), width),
            start=biases,
        )

    @property
    def nanoseconds(self) -> float:
        """A rough time for one row."""
        weights = sum(round_up(m.units, self.width) * m.inputs for m in self.layout.matrices)
        products = weights / self.width * (0.4 if "T" in self.buffers else 0.15)
        work = sum(len(s.groups) * -(-s.lanes // self.width) for s in self.schedule.segments)
        return products + 0.5 * work + 1


class _AcrossRows(SegmentWriter):
    """A lone unit's sigmoid has no neighbours to share a vector with, but the other rows have."""

    def __init__(self, writer: NetworkWriter) -> None:
        super().__init__(writer.schedule, writer.buffers, writer.strides)
        self.writer, self.lanes_per_number = writer, writer.width

    def write(self, fn: Function, segment: Segment, first: Int, last: Int) -> None:
        with fn.loop(first, last, self.width) as loop:
            final = fn.add(last, -1)  # spare lanes repeat this row
            rows = [fn.smaller(fn.add(loop.index, k), final) for k in range(self.width)]
            self.rows = [cache(self.writer.row(fn, row)) for row in rows]
            self.straight(fn, self.rows[0], [i for (i,) in segment.groups])

    def load(self, fn: Function, row: Row, place: Place) -> str:
        return fn.join([self.writer.load(fn, each, place) for each in self.rows])

    def store(self, fn: Function, row: Row, name: str, place: Place) -> None:
        for each, number in zip(self.rows, fn.split(name, self.width)):
            self.writer.store(fn, each, number, place)
