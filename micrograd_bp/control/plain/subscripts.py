"""`a[i]`, `a[i] = x` and `a += x`, where the index or the number may be more than `a` can take."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import holds_operands, is_pandas, plain
from micrograd_bp.arrays.value_array import MaskArray, ValueArray, is_traced_mask
from micrograd_bp.arrays.whole import indexing
from micrograd_bp.arrays.whole.array import TracedArray, lifted
from micrograd_bp.arrays.whole.loops import is_boolean
from micrograd_bp.control.plain import aliases
from micrograd_bp.control.plain.lists import TracedList, has_weights_in_rows, trace_list
from micrograd_bp.control.plain.references import promote
from micrograd_bp.control.plain.selections import Selection, assigned, is_selecting
from micrograd_bp.control.plain.watches import records
from micrograd_bp.engine import scope
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Listed, Operand, Traced
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.spans import EXACT, Span, span_of

_ARRAYS = (np.ndarray, ValueArray, MaskArray)
_CHANGING = frozenset([*_ARRAYS, TracedArray, list, TracedList, dict])


def _is_traced(key: Any) -> bool:
    if type(key) is tuple or type(key) is list:
        return any(map(_is_traced, key))
    if type(key) is slice:
        return _is_traced((key.start, key.stop))
    return isinstance(key, Operand) or type(key) in (TracedArray, ValueArray, MaskArray)


def _holds_values(x: Any) -> bool:
    if isinstance(x, Operand | Listed) or type(x) is TracedArray:
        return True
    if isinstance(x, list | tuple):
        return any(map(_holds_values, x))
    return isinstance(x, np.ndarray) and holds_operands(plain(x))


def read(x: Any, key: Any) -> Any:
    kind = type(x)
    if type(key) is int or not _is_traced(key) or not scope.tracer():
        return x[key]
    if is_selecting(x, key):
        return Selection.of(x, key)
    if type(key) is Selection and isinstance(x, np.ndarray) and not is_boolean(key.rows):
        return Selection(read(x, np.where(key.wide_mask, key.rows, 0)), key.mask)
    if kind in (list, tuple, range):
        if type(key) is slice:
            return (list if kind is range else kind)(_table(x, key)[key])
        return _table(x, key)[key]
    if (column := _by_position(x, key)) is not None:
        return read(column, key)
    if kind not in _ARRAYS or not x.size or is_traced_mask(key):
        return x[key]
    span = Span.of_array(x) if x.dtype.kind in "iu" else None
    if span and span.size > EXACT:
        refuse("an array with integers beyond 2**52 cannot have a traced index")
    part = indexing.read(lifted(x), key)
    if span and issubclass(type(part), Traced):
        part.span = span
    if type(part) is TracedArray and part.shifts:  # NumPy would give a view
        aliases.link(part, [x, *(twin.thing for twin in aliases.twins_of(x))])
    return part


def _by_position(x: Any, key: Any) -> Any:
    """The numbers of a Series, for `x.iloc[key]`, or for `x[key]` where labels are positions."""
    is_position = type(x).__name__ == "_iLocIndexer"
    series, span = x.obj if is_position else x, span_of(key)
    if not (span and is_pandas(series) and series.ndim == 1 and series.dtype in (float, int)):
        return None
    is_same = span.is_sure and span.low >= 0 and list(series.index) == list(range(len(series)))
    return series.to_numpy() if is_position or is_same else None


def _table(items: Any, key: Any, is_twin: bool = True) -> TracedList:
    span = span_of(key)
    if span and span.terms and tracer().can_unroll and has_weights_in_rows(items):
        refuse("its rows of weights make one matrix")
    return TracedList.of(items, is_twin=is_twin)  # type: ignore[no-any-return]


def _descend(box: list[Any], path: tuple[Any, ...], is_for_a_write: bool) -> bool:
    """Put the part at the end of a path into the box. Whether the way led through a traced list."""
    has_views = False
    for key in path:
        is_traced = type(key) is not int and _is_traced(key) and bool(scope.tracer())
        if is_traced and is_for_a_write:
            _make_indexable(box)
        elif is_traced and type(box[0]) in (list, tuple):
            box[0] = _table(box[0], key, is_twin=False)
        has_views |= type(box[0]) is TracedList
        part = box[0].part(key) if type(box[0]) is TracedList else None
        box[0] = read(box[0], key) if part is None else part
    return has_views


def _make_indexable(box: list[Any]) -> None:
    if type(box[0]) is list:
        trace_list(box)
    elif type(box[0]) in _ARRAYS and box[0].size:
        promote(box, in_one_piece=True)


def _prepare(box: list[Any], has_values: bool) -> None:
    """For a write to the thing in the box."""
    if type(box[0]) is not np.ndarray or box[0].dtype == object or not box[0].size:
        return
    if scope.tracer():
        has_values |= any(not x.is_probing and x.knows(box[0]) for x in records().watches)
    elif box[0].dtype.kind != "f":  # NumPy itself takes a Value's `int` or `bool`
        return
    if has_values and box[0].flags.writeable:
        promote(box)


def before_write(box: list[Any], has_values: bool) -> None:
    _prepare(box, has_values)
    aliases.before_write(box[0], keeps_size=not isinstance(box[0], list | dict | Listed))


class Place:
    """What stands before the brackets."""

    __slots__ = ("box", "path")

    def __init__(self, box: list[Any], path: tuple[Any, ...]) -> None:
        self.box, self.path = box, path

    def __getitem__(self, key: Any) -> Any:
        box = self.box[:]
        has_views = _descend(box, self.path, is_for_a_write=False)
        part = read(box[0], key)
        if has_views and not isinstance(part, Operand):  # it would not follow its item about
            return reduce(read, (*self.path, key), self.box[0])
        return part

    def __setitem__(self, key: Any, x: Any) -> None:
        box = self.box
        _descend(box, self.path, is_for_a_write=True)
        is_traced = type(key) is not int and bool(scope.tracer()) and _is_traced(key)
        if is_traced and is_selecting(box[0], key):
            (key, x), is_traced = assigned(box[0], key, x), False
        if is_traced and type(key) is list and isinstance(box[0], np.ndarray):  # a swap of rows
            rows = np.broadcast_to(np.copy(x), (len(key), *box[0].shape[1:]))
            for k, row in zip(key, rows):
                Place(box, ())[k] = row
            return
        if is_traced:
            _make_indexable(box)
        _prepare(box, _holds_values(x))
        if scope.tracers and type(box[0]) is not TracedList:
            is_new = isinstance(box[0], dict) and key not in box[0]
            aliases.before_write(box[0], not is_new and (type(key), type(box[0])) != (slice, list))
        box[0][key] = x

    def __delitem__(self, key: Any) -> None:
        _descend(self.box, self.path, is_for_a_write=True)
        aliases.before_write(self.box[0], keeps_size=False)
        del self.box[0][key]


def at(x: Any, *path: Any) -> Any:
    is_simple = not path and type(x) is not np.ndarray and not scope.tracers
    return x if is_simple else Place([x], path)


def changing(x: Any) -> Any:
    """For a store into an attribute."""
    aliases.before_write(x)
    return x


class _Update:
    """The left side of `+=`, if that changes it in place."""

    __slots__ = ("box",)

    def __init__(self, box: list[Any]) -> None:
        self.box = box


def _in_place(operation: Callable[[Any, Any], Any]) -> Callable[[_Update, Any], Any]:
    def method(self: _Update, other: Any) -> Any:
        box = self.box
        if type(box[0]) in _ARRAYS and isinstance(other, Listed):
            other = other.unlisted()
        before_write(box, _holds_values(other))
        return operation(box.pop(), other)

    return method


OPERATORS = "iadd isub imul itruediv ipow imod ifloordiv imatmul iand ior ixor ilshift irshift"
for _name in OPERATORS.split():
    setattr(_Update, f"__{_name}__", _in_place(getattr(operator, _name)))


def updatable(x: Any) -> Any:
    return _Update([x]) if type(x) in _CHANGING else x


class _Updating:
    """What stands before the brackets or the dot, on the left side of `+=`."""

    __slots__ = ("_mg_box", "_mg_path")

    def __getitem__(self, key: Any) -> Any:
        box, path = _state(self)
        _descend(box, path, is_for_a_write=True)
        object.__setattr__(self, "_mg_path", ())
        if scope.tracer() and is_selecting(box[0], key):
            (selection := Selection.of(box[0], key)).is_nameless = True
            return selection
        if type(key) is not int and scope.tracer() and _is_traced(key):
            _make_indexable(box)
        if not isinstance(box[0], np.ndarray):
            return updatable(read(box[0], key))
        part = box[0][key]  # a copy, which is written back
        return _Update([part.copy()]) if isinstance(part, np.ndarray) else part

    def __setitem__(self, key: Any, x: Any) -> None:
        Place(*_state(self))[key] = x

    def __getattribute__(self, name: str) -> Any:
        return updatable(getattr(_state(self)[0][0], name))

    def __setattr__(self, name: str, x: Any) -> None:
        setattr(changing(_state(self)[0][0]), name, x)


def _state(x: _Updating) -> tuple[Any, Any]:
    return object.__getattribute__(x, "_mg_box"), object.__getattribute__(x, "_mg_path")


def updating(x: Any, *path: Any) -> _Updating:
    made = _Updating()
    object.__setattr__(made, "_mg_box", [x])
    object.__setattr__(made, "_mg_path", path)
    return made
