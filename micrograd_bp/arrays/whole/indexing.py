"""Reading and writing parts of an array, by indices that may be traced."""

import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.conversion import holds_operands, plain
from micrograd_bp.arrays.value_array import ValueArray, is_traced_mask
from micrograd_bp.arrays.whole.array import STALE, Storage, TracedArray, around, is_large
from micrograd_bp.arrays.whole.loops import (
    as_array,
    as_whole,
    flat,
    joined,
    run,
    shape_of,
    span,
    tabulate,
)
from micrograd_bp.engine import ops
from micrograd_bp.engine.blocks.block import NUMBER, tracer
from micrograd_bp.engine.blocks.linear import Read, Write, entry_at, pack
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.op import Listed, Operand, Scalar, Traced
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.spans import gap, span_of
from micrograd_bp.engine.value import Value, constant, data_of

_BASIC = (int, np.integer, slice, type(None), type(...))


def is_traced(key: Any) -> bool:
    """Whether a key needs a loop or a read at run time, even on a small array."""
    if type(key) is tuple:
        return any(map(is_traced, key))
    if isinstance(key, _BASIC) or is_traced_mask(key):
        return _is_traced_slice(key)
    if type(key) is TracedArray or isinstance(data_of(key), Traced):
        return True
    array = plain(key)
    return holds_operands(array) or (array.dtype.kind in "iu" and is_large(array.size))


def _is_single(part: Any) -> bool:
    """Whether it picks one position or a slice, and so gives a view."""
    if isinstance(part, Operand):
        return not is_traced_mask(part)
    return isinstance(part, _BASIC) and type(part) is not bool


def read(x: TracedArray, key: Any, source: Any = None) -> Any:
    """`source` is the array of objects that x stands for, if there is one."""
    if type(key) is int and x.ndim == 1 and -len(x) <= key < len(x):
        return x.number(x.offset + key % len(x) * x.steps[0])
    key = key if type(key) is tuple else (key,)
    if all(map(_is_single, key)):
        part = _part(x, key)
        if not part.shape:
            return part.number(part.offset)
        return part if source is None or not part.size else _stand_for_view(part, source)
    if any(map(is_traced_mask, key)):
        refuse("a traced mask cannot select elements, as their number is not known: use np.where")
    layouts.note([x])
    x = x.fixed()
    if not any(map(_is_unknown, key)):
        return _typed(x, gathered(x.storage, x.positions()[key]))
    if any(map(_is_known_mask, key)):  # for NumPy's error
        np.empty(x.shape, np.int8)[tuple(0 if _is_unknown(k) else k for k in key)]
    return _typed(x, _read_at(x, key))


def _typed(source: TracedArray, part: Any) -> Any:
    return as_whole(part) if source.is_whole else part


def _part(x: TracedArray, key: tuple[Any, ...]) -> Any:
    """A view, even of one element."""
    key = key if any(k is ... for k in key) else (*key, ...)
    known, offset, shifts, axis = [], 0, [], 0
    for k in key:
        if isinstance(k, Operand) or _is_traced_slice(k):
            if axis >= x.ndim:
                raise IndexError(f"too many indices for an array of {x.ndim} dimensions")
            k, start, terms = _located(k, x.shape[axis], axis)
            offset += start * x.steps[axis]
            shifts += [(index, factor * x.steps[axis]) for index, factor in terms]
        known.append(k)
        axis += x.ndim + 1 - sum(k is not None for k in key) if k is ... else k is not None
    view = x.viewed(lambda model: model[(*known, None)])
    if type(view) is not TracedArray:
        return view[..., 0]
    shape, steps = view.shape[:-1], view.steps[:-1]
    return TracedArray(x.storage, shape, steps, view.offset + offset, (*x.shifts, *shifts))


def _is_traced_slice(part: Any) -> bool:
    return type(part) is slice and any(isinstance(k, Operand) for k in (part.start, part.stop))


def _located(part: Any, length: int, axis: int) -> tuple[Any, int, list[tuple[Scalar, int]]]:
    """A key for the same shape at position 0, and the way from there. An index that is sure to
    be in range needs no check, and its counters let compiled code go through the array in order."""
    first, key, width = data_of(getattr(part, "start", part)), 0, 1
    if type(part) is slice:
        width = gap(first, data_of(part.stop)) or 0
        key = slice(0, width, part.step)  # type: ignore[assignment]
    span = span_of(first)
    if span and span.terms is not None and width > 0 and getattr(part, "step", None) in (None, 1):
        terms = [(term.counter, term.factor) for term in span.terms]
        if span.low >= 0 and span.high + width <= length:
            return key, span.offset, terms
        if -length <= span.low and span.high + width < (type(part) is not slice):
            return key, span.offset + length, terms
    if type(part) is slice:
        refuse("a slice with traced ends must have a fixed length, and be sure to stay in range")
    return key, 0, [(tracer().index(first, length, axis), 1)]


def _is_unknown(part: Any) -> bool:
    return isinstance(part, Operand | TracedArray) or holds_operands(plain(part))


def _stand_for_view(part: TracedArray, source: Any) -> Any:
    """NumPy would give a view, so neither may be written to while the copy lives."""
    copy, before = part.fixed(), list(plain(source).flat)
    copy.storage.is_locked = True
    tracer().require_for_life(
        copy.storage, lambda: all(map(operator.is_, before, plain(source).flat)), STALE
    )
    return copy


def gathered(storage: Storage, positions: Any) -> Any:
    """The elements at known positions."""
    if not positions.size:
        return np.empty(positions.shape, bool if storage.is_boolean else float)
    node = storage.whole()
    layouts.note([positions])
    if (np.diff(positions.ravel()) == 1).all():
        return around(
            run(node, int(positions.flat[0]), positions.size), positions.shape, storage.is_boolean
        )
    result = tabulate(lambda k: entry_at(node, k), [positions], positions.shape)
    return around(result, positions.shape, storage.is_boolean)


def compactly(numbers: list[Scalar]) -> Scalar:
    """An array of them, with no code for each if most are plain or the same, as in `[x] * n`."""
    traced = {id(x): x for x in numbers if isinstance(x, Operand)}
    plains = Counter(x for x in numbers if id(x) not in traced)
    stores = len(numbers) - max(plains.values(), default=0)  # a pack fills in the commonest
    if not (traced and is_large(stores) and 4 * len(traced) < stores):
        return pack(numbers)
    spots = dict(zip(traced, range(len(numbers), len(numbers) + len(traced))))
    table = tracer().table(np.array([0.0 if id(x) in traced else x for x in numbers], float))
    source = Storage(joined([table, pack(list(traced.values()))]), False)
    return flat(gathered(source, np.array([spots.get(id(x), k) for k, x in enumerate(numbers)])))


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
    key, numbers = key if type(key) is tuple else (key,), _fitted(storage, numbers)
    if all(map(_is_single, key)) and (storage.objects is None or x.shifts or is_traced(key)):
        part = _part(x, key)
        return _overwrite(part, numbers) if type(part) is TracedArray else None
    if x.shifts or any(isinstance(k, Operand | TracedArray) for k in key):
        refuse(
            "a traced mask or array of indices cannot say where to write: use np.where, or a loop"
        )
    if storage.objects is None and (spots := x.positions()[key]).size ** 2 >= storage.size:
        return _scatter(storage, spots, numbers)
    storage.opened()
    x.opened()[key] = numbers.elements() if type(numbers) is TracedArray else numbers


def _scatter(storage: Storage, spots: Any, numbers: Any) -> None:
    def step(_: Scalar, state: Sequence[Scalar], shares: Sequence[Scalar]) -> Outcome:
        return Write(0, [1], storage.size)(state[0], *shares), (), ()

    node, new = storage.whole(), _spread(numbers, spots.shape)
    start = constant(node) if isinstance(new, Value) and not isinstance(node, Value) else node
    storage.replace(loop(step, spots.size, [start], [(new, NUMBER), (flat(spots), NUMBER)])[0][0])


def _fitted(storage: Storage, numbers: Any) -> Any:
    """As NumPy would cast them."""
    if isinstance(numbers, Listed):
        numbers = numbers.unlisted()
    if storage.is_boolean:
        return np.not_equal(numbers, 0)
    return np.trunc(numbers) if storage.is_whole else numbers


def _spread(numbers: Any, wanted: tuple[int, ...]) -> Scalar:
    """The node of what an assignment writes."""
    if shape := shape_of(numbers):
        np.empty(wanted, np.int8)[...] = np.empty(shape, np.int8)  # for NumPy's error
        numbers = np.reshape(numbers, shape[max(0, len(shape) - len(wanted)) :])
    if not wanted:
        return ValueArray.element(plain(numbers).item())
    if shape_of(numbers) == wanted:
        return flat(numbers)
    return as_array(tabulate(ops.identity, [numbers], wanted))


def _overwrite(part: TracedArray, numbers: Any) -> None:
    storage, new = part.storage, _spread(numbers, part.shape)
    elements = storage.elements
    storage.replace(_written(storage.whole(), part, new))
    is_as_given = not (storage.is_boolean or storage.is_whole) and storage.objects is None
    if is_as_given and not (part.shape or part.shifts):
        storage.elements = elements  # so that reading back costs nothing
        elements[part.offset] = new


def _written(node: Scalar, part: TracedArray, new: Scalar) -> Scalar:
    if part.is_dense:
        steps, indices = ([shift[k] for shift in part.shifts] for k in (1, 0))
        return Write(part.offset, steps, part.storage.size)(node, new, *indices)[0]

    def step(i: Scalar, state: Sequence[Scalar], row: Sequence[Scalar]) -> Outcome:
        return [_written(state[0], part.row(i), row[0])], (), ()

    start = constant(node) if isinstance(new, Value) and not isinstance(node, Value) else node
    extent = part.size // len(part) if part.ndim > 1 else NUMBER
    return loop(step, len(part), [start], [(new, extent)])[0][0]
