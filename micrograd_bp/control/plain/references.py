"""Putting a traced array or list wherever a plain one is held.

A plain array cannot take a Value, so it is replaced when it is given its first. That nothing holds
the old one afterwards proves that no alias was missed.
"""

import gc
import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from micrograd_bp.arrays.value_array import ValueArray, known_numbers
from micrograd_bp.arrays.whole.array import TracedArray, is_large, lifted
from micrograd_bp.control.plain.holders import ATOMS, contents, is_holder, keyed, put, root_of
from micrograd_bp.control.plain.watches import outside, records
from micrograd_bp.engine import Value, calls, frames, scope
from micrograd_bp.engine.op import Listed
from micrograd_bp.engine.refusals import refuse

_HELD = (
    "this {0} cannot take {1}, as it comes from outside the function or a library holds it: "
    "make it inside the function, or work on a copy"
)
_NUMBERS = ATOMS | {Value}


def _roots() -> list[Any]:
    """The variables of the rewritten functions that are running, and what their loops go over."""
    found, call = list[Any](), scope.this_thread.call
    for frame in frames.stack():
        if call is None:
            break
        if frame.f_code is calls.run.__code__:
            found, call = [*found, *vars(call).get("holders", ())], call.outer
        elif "_mg" in frame.f_code.co_freevars:
            variables = frame.f_locals
            found += getattr(variables.get("_mg_scope"), "__closure__", None) or ()
            if type(variables) is dict:  # before Python 3.13 it is a copy, which the frame keeps
                variables.clear()
    return found


def _changed(x: Any, change: Callable[[Any], Any]) -> Any:
    if type(x) in (BuiltinFunctionType, MethodType) and isinstance(x.__self__, list | Listed):
        return x if (owner := change(x.__self__)) is x.__self__ else getattr(owner, x.__name__)
    if not issubclass(type(x), tuple):
        return change(x)
    parts = [_changed(part, change) for part in x]
    is_same = all(a is b for a, b in zip(parts, x))
    return x if is_same else getattr(x, "_make", type(x))(parts)


def _replace_in(holder: Any, change: Callable[[Any], Any], todo: list[Any]) -> bool:
    """Whether anything was replaced."""
    held, is_hit = contents(holder), False
    if type(held) is list and _NUMBERS.issuperset(map(type, held)):
        return False
    for key, x in keyed(held).items():
        if type(x) not in _NUMBERS:
            todo.append(new := _changed(x, change))
            if new is not x:
                put(holder, key, new)
                is_hit = True
    return is_hit


def _replace(
    box: list[Any], change: Callable[[Any], Any], is_gone: Callable[[], bool]
) -> list[Any]:
    """The holders in which something was replaced. The nearest are searched first."""
    todo: list[Any] = [box, *_roots()]
    seen, hits = set(), []
    for k, x in enumerate(todo):
        kind, todo[k] = type(x), None
        if id(x) in seen or kind in _NUMBERS:
            continue
        seen.add(id(x))
        if issubclass(kind, tuple) or kind is MethodType:
            todo += [x.__self__] if kind is MethodType else x
        elif kind is FunctionType:
            todo += x.__closure__ or ()
        elif is_holder(x) and not issubclass(kind, np.ndarray) and _replace_in(x, change, todo):
            hits.append(x)
            if is_gone():
                break
    return hits


def _replace_or_refuse(
    box: list[Any],
    change: Callable[[Any], Any],
    change_back: Callable[[Any], Any],
    is_gone: Callable[[], bool],
    complaint: str,
) -> list[Any]:
    hits = _replace(box, change, is_gone)
    if not is_gone():
        gc.collect()
    if not is_gone():
        _put_back(hits, change_back)
        refuse(complaint)
    return hits


def _put_back(holders: list[Any], change: Callable[[Any], Any]) -> None:
    for holder in holders:
        _replace_in(holder, change, [])


def _twin_of(root: Any) -> Any:
    """Taken out of `aliases`' table, which would keep it alive."""
    twin = records().twins.pop(id(root), None) if scope.tracer() else None
    if twin:
        twin.verify()
        twin.thing = None
    return twin


def make_list(box: list[Any], make: Callable[[list[Any]], Any]) -> None:
    """Replace a list with what `make` makes of it."""
    new, old = make(box[0]), [box[0]]
    twin, spare = _twin_of(old[0]), [object()]
    try:
        _replace_or_refuse(
            box,
            lambda x: new if x is old[0] else x,
            lambda x: old[0] if x is new else x,
            lambda: sys.getrefcount(old[0]) == sys.getrefcount(spare[0]),
            _HELD.format("list", "a traced index or length"),
        )
    finally:
        if twin:
            twin.follow(box[0])


def promote(box: list[Any], in_one_piece: bool = False) -> None:
    """Let the array in a box, and each view of its memory, take Values; or a traced index."""
    outside(box, partial(_promote, in_one_piece))


def _promote(in_one_piece: bool, box: list[Any]) -> None:
    root = root_of(box[0])
    dtype, start = root.dtype, root.ctypes.data
    if dtype not in (float, object, bool, np.int64, np.int32):
        refuse(f"an array of {dtype} cannot take traced numbers, which are all float64")
    numbers = np.asarray(root).ravel("K").copy()
    if scope.tracer() and (in_one_piece or is_large(root.size) or dtype.kind != "f"):
        new = lifted(numbers.view(type(box[0])) if dtype.hasobject else numbers)
    else:
        new = np.fromiter(numbers, object, len(numbers)).view(ValueArray)
    old, twin = weakref.ref(root), _twin_of(root)
    originals: Any = weakref.WeakValueDictionary()
    views: dict[int, Any] = {}
    del root, numbers

    def change(x: Any) -> Any:
        if not issubclass(type(x), np.ndarray) or root_of(x) is not old() or x.dtype != dtype:
            return x
        if id(x) not in views:
            steps = tuple(stride // dtype.itemsize for stride in x.strides)
            place = (x.ctypes.data - start) // dtype.itemsize, x.shape, steps
            views[id(x)] = view = _view(new, *place), place
            originals[id(view[0])] = x
        return views[id(x)][0]

    def change_back(flat: Any, x: Any) -> Any:
        places = [place for view, place in views.values() if view is x]
        if not places or id(x) in originals:
            return originals.get(id(x), x)
        return originals.setdefault(id(x), _view(flat(), *places[0]))

    back = partial(change_back, lambda: old().ravel("K"))  # type: ignore[union-attr]
    complaint = _HELD.format("array", "Values or a traced index")
    try:
        hits = _replace_or_refuse(box, change, back, lambda: old() is None, complaint)
    finally:
        if twin:
            twin.follow(box[0])
    if (call := scope.this_thread.call) and not scope.tracer():
        call.endings.append(partial(_give_back, hits, new, change_back))


def _give_back(hits: list[Any], new: Any, change_back: Callable[..., Any]) -> None:
    """An object from outside may have been the only holder. It gets plain numbers again."""
    numbers = known_numbers(new)
    _put_back(hits, partial(change_back, lambda: numbers))


def _view(flat: Any, offset: int, shape: tuple[int, ...], steps: tuple[int, ...]) -> Any:
    if type(flat) is TracedArray:
        return TracedArray(flat.storage, shape, steps, offset)
    return as_strided(flat[offset:], shape, [step * flat.itemsize for step in steps], subok=True)
