"""A traced function as native code: for one call, or for many rows."""

import math
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from micrograd_bp.arrays.nests import Branch, Leaf, Nest, Shape, leaves
from micrograd_bp.compiler import native
from micrograd_bp.compiler.ir import Program
from micrograd_bp.compiler.links import Graph
from micrograd_bp.compiler.llvm import Function
from micrograd_bp.compiler.passes import optimise
from micrograd_bp.compiler.schedule import Schedule
from micrograd_bp.compiler.segments import LaneWriter, SegmentWriter
from micrograd_bp.engine import Value
from micrograd_bp.engine.op import Floats

MIN_LANES = 8  # for a loop to pay
MAX_ON_STACK = 480  # doubles: less than a page
HASTE_FROM = 150_000  # lines; LLVM then takes a fifth of the time, for code 1.4 times slower


@dataclass(frozen=True)
class Traced:
    program: Program
    nest: Nest
    parameters: dict[Value, None]  # in order; as keys they are compared by identity
    graph: Graph | None = field(compare=False)  # if the result depends on outside Values


def single_entry(program: Program, n_parameters: int) -> tuple[Function, int]:
    """The code for one call, and the doubles of scratch space that it must be given, if any."""
    schedule = Schedule(program, native.host_width(), MIN_LANES)
    scratch = schedule.sizes["shared"] + native.SLACK
    is_small = scratch <= MAX_ON_STACK
    fn = native.entry(["out"] if is_small else ["out", "shared"], texts=["parameters"])
    if is_small:
        fn.do(f"%shared = alloca double, i64 {scratch}, align 64")
    fn.bind("arguments", "%parameters", n_parameters)
    writer = SegmentWriter(schedule, ["out", "shared", "arguments", "parameters"], {})
    writer.write_all(fn, 0, 1)
    zero = "const", (), "0.0"  # `out` starts as zeros, which is most of a sparse Hessian
    outputs = {k: i for k, i in enumerate(program.outputs) if program.code[i] != zero}
    writer.move(fn, writer.row(fn, 0), outputs, ("out", 0))
    return fn, 0 if is_small else scratch


def single_kernel(program: Program, nest: Nest, n_parameters: int) -> Callable[[bytes], Any]:
    """A function of the packed parameters and arguments. On a tiny program, its Python is the
    whole cost."""
    fn, scratch = single_entry(optimise(program), n_parameters)
    run = native.compile_entry(fn, in_haste=fn.module.length > HASTE_FROM)
    size, zeros, empty, unpack = len(program.outputs), np.zeros, np.empty, _unpacker(nest)

    def call(numbers: bytes) -> Any:
        out = zeros(size)
        if scratch:
            run(out, empty(scratch), numbers)
        else:
            run(out, numbers)
        return unpack(out)

    return call


def _unpacker(nest: Nest) -> Callable[[Floats], Any]:
    """A function that cuts the flat output into the floats and arrays of the result."""
    offset = 0

    def build(nest: Nest) -> Callable[[Floats], Any]:
        nonlocal offset
        if isinstance(nest, Branch):
            parts = [build(part) for part in nest.parts]
            if nest.kind is tuple and len(parts) == 2:  # a value and its gradient, most often
                first, second = parts
                return lambda out: (first(out), second(out))
            return lambda out: nest.assemble([part(out) for part in parts])
        if not isinstance(nest, Leaf):
            return lambda _: nest.value
        shape, start = nest.shape, offset
        end = offset = start + nest.size
        if nest.is_boolean or nest.labels:
            return lambda out: nest.build(out[start:end].tolist())
        if len(shape) > 1:
            return lambda out: out[start:end].reshape(shape)
        return (lambda out: out[start:end]) if shape else (lambda out: out.item(start))

    return build(nest)


def packed(values: Collection[Value]) -> bytes:
    return struct.Struct(f"{len(values)}d").pack(*[value._number for value in values])


def rows_entry(
    program: Program, shapes: Sequence[Shape], inputs: Sequence[str], strides: Mapping[str, int]
) -> tuple[Function, int]:
    """The code for rows `first` to `last`, which must number at least a vector's width."""
    width = native.host_width()
    schedule = Schedule(program, 1, math.inf, per_row=strides)
    outs = {f"out{k}": math.prod(shape) for k, shape in enumerate(shapes)}
    buffers = [*inputs, *outs, "scratch", "shared"]
    fn = native.entry(buffers, texts=["parameters"], integers=["first", "last"])
    writer = LaneWriter(schedule, [*buffers, "parameters"], {**strides, **outs}, width)
    places = [(name, k) for name, size in outs.items() for k in range(size)]
    writer.write_rows(fn, list(zip(program.outputs, places)))
    return fn, width * max(schedule.sizes.values(), default=0) + native.SLACK


def rows_kernel(
    program: Program, nest: Nest, inputs: Sequence[str], strides: Mapping[str, int]
) -> Callable[[list[Floats], int, bytes], Any]:
    """A function of the contiguous arguments, the number of rows and the packed parameters."""
    program, shapes = optimise(program), [leaf.shape for leaf in leaves(nest)]
    fn, scratch = rows_entry(program, shapes, inputs, strides)
    run, width = native.compile_entry(fn), native.host_width()
    nanoseconds = fn.module.length * 0.3 / width

    def call(arrays: list[Floats], rows: int, numbers: bytes) -> Any:
        if 0 < rows < width:  # fill the one vector by repeating rows
            arrays = [
                a[np.arange(width) % rows] if n in strides else a for n, a in zip(inputs, arrays)
            ]
        outs = [np.empty((max(rows, width), *shape)) for shape in shapes]

        def work(ranges: Iterator[tuple[int, int]]) -> None:
            buffers = *arrays, *outs, np.empty(scratch), np.empty(scratch), numbers
            for first, last in ranges:
                run(*buffers, first, max(last, width))

        native.over_rows(work, rows, width, nanoseconds)
        filled = (out[:rows] for out in outs)
        return nest.fill(lambda leaf: next(filled) != 0 if leaf.is_boolean else next(filled))

    return call
