"""Reading and writing parts of an array, by indices that may be traced."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import holds_operands, plain
from micrograd_bp.arrays.value_array import is_traced_mask
from micrograd_bp.arrays.whole.array import Storage, TracedArray, around, is_large, lifted
from micrograd_bp.arrays.whole.loops import flat, joined, run, shape_of, span, tabulate
from micrograd_bp.engine import ops
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.blocks.linear import Read
from micrograd_bp.engine.op import Operand, Scalar, Traced
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import data_of

_BASIC = (int, np.integer, slice, type(None), type(...))
_STALE = "an array was written to while its part at a traced index was in use: write a[i].copy()"


def is_traced(key: Any) -> bool:
    """Whether a key needs a loop or a read at run time, even on a small array."""
    if type(key) is tuple:
        return any(map(is_traced, key))
    if isinstance(key, _BASIC) or is_traced_mask(key):
        return False
    if type(key) is TracedArray or isinstance(data_of(key), Traced):
        return True
    array = plain(key)
    return holds_operands(array) or (array.dtype.kind in "iu" and is_large(array.size))


def _is_basic(key: tuple[Any, ...]) -> bool:
    return all(isinstance(part, _BASIC) and type(part) is not bool for part in key)


def read(x: TracedArray, key: Any, source: Any = None) -> Any:
    """`source` is the array of objects that x stands for, if there is one."""
    if type(key) is int and x.ndim == 1 and -len(x) <= key < len(x):
        return x.storage.number(x.offset + key % len(x) * x.steps[0])
    key = key if type(key) is tuple else (key,)
    if _is_basic(key):
        return x.viewed(lambda model: model[key if any(k is ... for k in key) else (*key, ...)])
    if any(map(is_traced_mask, key)):
        refuse("a traced mask cannot select elements, as their number is not known: use np.where")
    if not any(map(_is_unknown, key)):
        return gathered(x.storage, x.positions()[key])
    if any(map(_is_known_mask, key)):  # for NumPy's error
        np.empty(x.shape, np.int8)[tuple(0 if _is_unknown(k) else k for k in key)]
    part = _read_at(x, key)
    if shape_of(part) and not any(map(shape_of, key)):
        _stand_for_view(part, x.storage.watch()[0] if source is None else _watch(source))
    return part


def _is_unknown(part: Any) -> bool:
    return isinstance(part, Operand | TracedArray) or holds_operands(plain(part))


def _watch(array: Any) -> Callable[[], bool]:
    before = list(plain(array).flat)
    return lambda: all(map(operator.is_, before, plain(array).flat))


def _stand_for_view(copy: Any, is_source_same: Callable[[], bool]) -> None:
    """NumPy would give a view, so neither may be written to while the copy lives."""
    if type(copy) is TracedArray:
        copy = copy.storage
        copy.is_locked = True
    else:
        copy.flags.writeable = False
        while copy.base is not None:
            copy = copy.base
    tracer().require_for_life(copy, is_source_same, _STALE)


def gathered(storage: Storage, positions: Any) -> Any:
    """The elements at known positions."""
    if not positions.size:
        return np.empty(positions.shape, bool if storage.is_boolean else float)
    node = storage.whole()
    if (np.diff(positions.ravel()) == 1).all():
        return around(
            run(node, int(positions.flat[0]), positions.size), positions.shape, storage.is_boolean
        )
    result = tabulate(lambda k: Read(0, [1])(node, k)[0], [positions], positions.shape)
    return around(result, positions.shape, storage.is_boolean)


def _read_at(x: TracedArray, key: tuple[Any, ...]) -> Any:
    parts = [k for part in key for k in (np.nonzero(part) if _is_known_mask(part) else [part])]
    is_index = [not isinstance(k, slice | type(None) | type(...)) for k in parts]
    view = x.viewed(
        lambda model: model[tuple(slice(None) if is_index[n] else k for n, k in enumerate(parts))]
    )
    skipped = view.ndim - len(parts)  # by an ellipsis, less the one place that it takes
    axes = [
        n + skipped * any(k is ... for k in parts[:n]) for n in range(len(parts)) if is_index[n]
    ]
    indices = [k for n, k in enumerate(parts) if is_index[n]]
    shape = np.broadcast_shapes(*map(shape_of, indices))
    others = [a for a in range(view.ndim) if a not in axes]
    rest = tuple(view.shape[a] for a in others)
    if not math.prod(shape + rest) or not view.size:
        return np.empty(view.shape)[
            tuple(np.zeros(shape, int) if a in axes else slice(None) for a in range(view.ndim))
        ]
    steps = tuple(view.steps[a] for a in others)
    node, (low, extent) = x.storage.whole(), span(rest, steps)
    window = Read(
        view.offset + low, [view.steps[a] for a in axes], extent or int(math.prod(rest) > 1)
    )

    def part(*numbers: Scalar) -> Scalar:
        checked = [tracer().index(data_of(k), view.shape[a], a) for k, a in zip(numbers, axes)]
        (found,) = window(node, *checked)
        return (
            flat(TracedArray(Storage(found, False), rest, steps, -low))
            if math.prod(rest) > 1
            else found
        )

    result = around(tabulate(part, indices, shape), shape + rest, x.is_boolean)
    first = is_index.index(True)
    if shape and all(is_index[first : first + len(axes)]):
        return np.moveaxis(result, range(len(shape)), range(axes[0], axes[0] + len(shape)))
    return result


def _is_known_mask(part: Any) -> bool:
    return (
        isinstance(part, list | np.ndarray)
        and not isinstance(part, TracedArray)
        and plain(part).dtype == bool
    )


def write(x: TracedArray, key: Any, numbers: Any) -> None:
    storage = x.storage
    if storage.is_locked:
        refuse("this array cannot be written to in a trace: write to a copy, or use np.where")
    if is_traced_mask(key) and shape_of(key) == x.shape and not shape_of(numbers):
        key, numbers = ..., np.where(key, numbers, x)
    if any(isinstance(k, Operand | TracedArray) for k in (key if type(key) is tuple else [key])):
        refuse("a traced index or mask cannot say where to write: use np.where")
    if (
        storage.objects is None
        and not x.is_boolean
        and _is_basic(key if type(key) is tuple else (key,))
    ):
        part = x.viewed(lambda model: model[key])
        if type(part) is TracedArray and part.size * 100 >= storage.size:
            return _overwrite(part, numbers)
    storage.opened()
    x.opened()[key] = numbers.elements() if type(numbers) is TracedArray else numbers


def _overwrite(part: TracedArray, numbers: Any) -> None:
    storage, shape = part.storage, shape_of(numbers)
    np.empty(part.shape, np.int8)[...] = np.empty(shape, np.int8)  # for NumPy's error
    numbers = np.reshape(numbers, shape[-part.ndim :]) if len(shape) > part.ndim else numbers
    if shape_of(numbers) == part.shape:
        new = flat(numbers)
    else:
        new = flat(around(tabulate(ops.identity, [numbers], part.shape), part.shape))
    if part.is_dense:
        ends = (0, part.offset), (part.offset + part.size, storage.size - part.offset - part.size)
        before, after = ([run(storage.node, *end)] if end[1] else [] for end in ends)
        return storage.replace(joined([*before, new, *after]) if before or after else new)
    positions = np.arange(storage.size)
    positions[part.positions().ravel()] = storage.size + np.arange(part.size)
    storage.replace(flat(lifted(gathered(Storage(joined([storage.node, new]), False), positions))))
