"""Functions that only move elements. NumPy does each to the positions, and the array follows."""

import math
from typing import Any

import numpy as np

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.conversion import holds_operands, plain
from micrograd_bp.arrays.value_array import throughout
from micrograd_bp.arrays.whole import indexing
from micrograd_bp.arrays.whole.array import Storage, TracedArray, lifted
from micrograd_bp.arrays.whole.loops import (
    copied,
    flat,
    is_boolean,
    joined,
    shape_of,
)
from micrograd_bp.engine.blocks.linear import pack

VIEWS = """
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal expand_dims flip fliplr
    flipud hsplit matrix_transpose moveaxis ravel real reshape rollaxis rot90 sliding_window_view
    split squeeze swapaxes transpose unstack vsplit
""".split()  # noqa: SIM905
MOVES = {*VIEWS, "delete", "repeat", "resize", "roll", "tile", "fftshift", "ifftshift"}
JOINS = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")


def moved(function: Any, x: TracedArray, *rest: Any, **options: Any) -> Any:
    settings: list[Any] = []
    throughout(settings.append, [rest, options])
    if any(type(s) is TracedArray or holds_operands(plain(s)) for s in settings):
        return NotImplemented
    if options.get("order", "C") in ("K", "A") or "copy" in options or "writeable" in options:
        return NotImplemented

    def move(model: Any) -> Any:
        return function(model, *rest, **options)

    if function.__name__ in VIEWS:
        view = x.viewed(move)
        if view is not None or (view := copied(x).viewed(move)) is not None:
            is_reshape = function.__name__ in ("ravel", "reshape") and type(view) is TracedArray
            return layouts.reshaped(x, view) if is_reshape else view
    x = x.fixed()
    return indexing.gathered(x.storage, move(x.positions()))


def join(function: Any, arrays: Any, **options: Any) -> Any:
    shapes = list(map(shape_of, arrays))
    starts = np.cumsum([0, *map(math.prod, shapes)])
    models = [np.arange(a, b).reshape(shape) for a, b, shape in zip(starts, starts[1:], shapes)]
    nodes = [flat(x) for x, shape in zip(arrays, shapes) if math.prod(shape)]
    storage = Storage(joined(nodes), all(map(is_boolean, arrays)))
    return indexing.gathered(storage, function(models, **options))


def pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0.0) -> Any:
    x, is_a_move = lifted(array), mode in ("constant", "edge", "reflect", "symmetric", "wrap")
    if not is_a_move or shape_of(constant_values) or x.is_boolean:
        return NotImplemented
    more = {"constant_values": x.size} if mode == "constant" else {}
    positions = np.pad(np.arange(x.size).reshape(x.shape), pad_width, mode, **more)
    return indexing.gathered(Storage(joined([flat(x), pack([constant_values])]), False), positions)


def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    x = lifted(np.ravel(a) if axis is None else a)
    part = indexing.read(x, (*[slice(None)] * ((axis or 0) % x.ndim), indices))
    return part.copy() if np.ndim(part) else part


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    x = lifted(np.ravel(arr) if axis is None else arr)
    if np.ndim(indices) != x.ndim:
        return NotImplemented  # for NumPy's error
    key = list(np.indices(x.shape, sparse=True))
    key[axis or 0] = indices
    return indexing.read(x, tuple(key))
