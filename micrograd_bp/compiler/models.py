"""A model's outputs for many rows: `vmap` of its forward pass, on lists as the model takes them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from micrograd_bp.compiler.rows import for_rows
from micrograd_bp.compiler.runtime.kernels import kernel_for
from micrograd_bp.compiler.tracing.outside import Datum
from micrograd_bp.compiler.tracing.surroundings import Snapshot, trace_purely, variants_of
from micrograd_bp.compiler.tracing.trace import Trace, traced
from micrograd_bp.engine import Value
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import pack
from micrograd_bp.engine.blocks.loops import loop
from micrograd_bp.engine.op import Floats, Scalar

Forward: TypeAlias = Callable[[Any, list[Value]], list[Scalar]]


def row_of(trace: Trace, size: int) -> tuple[Scalar, list[Value]]:
    """A new input, and its elements."""
    row = trace.symbol(size)
    return row, [trace.argument(row, k, Datum) for k in range(size)]


def predict(model: object, forward: Forward, X: Floats) -> Floats:
    """A FloatingPointError says that X is not finite, which is cheap to see while it is read."""
    rows, columns = X.shape
    make = partial(_compiled, model, forward, columns)
    run, weights, size = variants_of(model).get((forward, id(model), columns), make)
    out = np.empty((rows, size))
    run(float(rows), X, *weights(), out)
    return out


def _compiled(model: object, forward: Forward, columns: int) -> tuple[Any, Snapshot]:
    def run(trace: Trace) -> tuple[list[Scalar], int]:
        row, x = row_of(trace, columns)
        outputs = forward(model, x)
        _, _, (zero,) = loop(lambda i, _, xs: ((), (), [0.0 * xs[0]]), columns, xs=[(row, NUMBER)])
        trace.require(zero == 0.0, FloatingPointError, "X is not finite")
        return [pack(outputs)], len(outputs)

    once = partial(traced, run, model, False)
    (body, layout, size), snapshot = trace_purely(once, {"model": model}, has_fallback=True)
    kernel = kernel_for(for_rows(body, [True], [False], False).program, is_for_a_model=True)
    return (kernel.run, layout.current, size), snapshot
