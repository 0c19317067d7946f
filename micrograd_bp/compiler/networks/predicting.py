"""A model's forward pass over many rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from micrograd_bp.compiler import native
from micrograd_bp.compiler.instructions import compute
from micrograd_bp.compiler.kernels import packed
from micrograd_bp.compiler.llvm import Function, Int, literal, vector
from micrograd_bp.compiler.networks import cache
from micrograd_bp.compiler.networks.layout import Layout, NetworkWriter
from micrograd_bp.compiler.networks.tracing import Network, NetworkTrace, trace_network
from micrograd_bp.compiler.surroundings import Snapshot, variants_of
from micrograd_bp.engine.op import Floats

BLOCK = 60  # rows; most tile heights divide it


def predict(model: object, forward: Callable[[Any], list[Any]], X: Floats) -> tuple[Floats, bool]:
    """The outputs, and whether X is finite, which is cheap to see while it is being read."""
    columns, width = X.shape[1], native.host_width()

    def run(trace: NetworkTrace) -> Network:
        outputs = forward(trace.row("X", columns))
        return trace.network(outputs, columns, len(outputs))

    def compile() -> tuple[Any, Snapshot]:
        traced, snapshot = trace_network(run, {"model": model})
        return (cache.kernel_for(_Kernel, traced.network, width), traced.weights), snapshot

    kernel, used = variants_of(model).get((id(model), columns, width), compile)
    weights = kernel.layout.spread(np.frombuffer(packed(used)))
    out, alarms = np.empty((len(X), kernel.n_outputs)), []

    def work(ranges: Iterator[tuple[int, int]]) -> None:
        alarm, scratch, shared = np.zeros(kernel.layout.width), *map(np.zeros, kernel.sizes)
        for first, last in ranges:
            kernel.run(X, out, weights, scratch, shared, alarm, first, last)
        alarms.extend(alarm.tolist())

    native.over_rows(work, len(X), BLOCK, kernel.nanoseconds)
    return out, not any(alarms)


class _Kernel:
    def __init__(self, network: Network, width: int) -> None:
        buffers = ["parameters", "scratch", "shared"]
        fn = native.entry(["all_X", "all_out", *buffers, "alarm"], integers=["first", "last"])
        self.layout, self.n_outputs = Layout(network.matrices, width), len(network.outputs)
        writer = NetworkWriter(network, self.layout, ["X", "out", *buffers], BLOCK)
        with fn.loop("%first", "%last", BLOCK) as block:
            count = fn.smaller(fn.minus("%last", block.index), BLOCK)
            for name in ("X", "out"):
                fn.bind(name, f"%all_{name}", fn.times(block.index, writer.strides[name]))
            _watch(fn, fn.times(count, writer.strides["X"]), width)
            writer.write_all(fn, 0, count)
            with fn.loop(0, count) as row:
                outputs = dict(enumerate(writer.schedule.outputs))
                writer.move(fn, writer.row(fn, row.index), outputs, ("out", 0))
        self.run, self.nanoseconds = native.compile_entry(fn), writer.nanoseconds
        sizes = BLOCK * writer.strides["scratch"], writer.schedule.sizes["shared"]
        self.sizes = [size + native.SLACK for size in sizes]


def _watch(fn: Function, count: Int, width: int) -> None:
    """Add 0·x to `alarm` for each x of the block: it stays 0 unless one is not finite."""
    whole = fn.let(f"and i64 {count}, {-width}")
    for start, stop, lanes in ((0, whole, width), (whole, count, 1)):
        with fn.loop(start, stop, lanes, [fn.load("%alarm", lanes)], vector(lanes)) as loop:
            zeros = compute(
                fn, "multiply", [fn.load(fn.at("%X", loop.index), lanes), literal(0, lanes)], lanes
            )
            loop.values = [compute(fn, "add", [loop.values[0], zeros], lanes)]
        fn.store(loop.values[0], "%alarm", lanes)
