"""The methods and attributes that NumPy and pandas look for, added to our types."""

import numbers
import sys
import threading
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NoReturn

import numpy as np

from micrograd_bp.arrays import functions, ufuncs
from micrograd_bp.arrays.conversion import MASKS, plain
from micrograd_bp.arrays.dispatch import array_function, array_ufunc, elementwise
from micrograd_bp.arrays.labelled import Labelled
from micrograd_bp.arrays.value_array import ValueArray
from micrograd_bp.arrays.whole import indexing
from micrograd_bp.arrays.whole.array import TracedArray, lifted
from micrograd_bp.engine import bytecode, calls, frames, scope
from micrograd_bp.engine.op import Op, is_nan
from micrograd_bp.engine.refusals import refuse, refuse_nan_in_pandas
from micrograd_bp.engine.value import Value, data_of

_BY_DTYPE = {"numeric_only", "select_dtypes"}
# Methods that NumPy would run on the bare objects
_METHODS = "argmax argmin argpartition argsort dot mean nonzero round searchsorted std var"
_WHOLE = """
    all any argmax argmin argsort clip copy cumprod cumsum diagonal dot max mean min prod ravel
    repeat round searchsorted squeeze std sum swapaxes take trace var
"""
_plain_read: Any = np.ndarray.__getitem__
_switching = threading.Lock()


def _in_place(function: Callable[..., Any]) -> Callable[..., None]:
    def method(self: ValueArray, *args: Any, **options: Any) -> None:
        self[...] = function(self, *args, **options)

    return method


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **options: function(self, *args, **options)


def _refuse_masking(_: object) -> NoReturn:
    """`np.ma` hands nothing over, but it asks each operand for its mask."""
    if sys._getframe(1).f_globals.get("__name__", "").startswith("numpy.ma"):
        refuse(MASKS)
    raise AttributeError("_mask")


def _refuse_hiding(array: ValueArray) -> NoReturn:
    """pandas asks each thing for its `_typ`. It sees neither a NaN nor a number in a Value."""
    if tracer := scope.tracer():
        has_nan = tracer.has_met_nan()  # it cannot know where
    else:
        has_nan = any(is_nan(data_of(x)) for x in plain(array).flat if isinstance(x, Value))
    if has_nan:
        refuse_nan_in_pandas()
    if call := scope.this_thread.call:
        inside = takewhile(lambda frame: frame.f_code is not calls.run.__code__, frames.stack())
        codes = (frame.f_code for frame in inside if frames.is_users(frame, call.home))
        for word in (word for code in codes for word in bytecode.summary(code).words & _BY_DTYPE):
            refuse(f"pandas' {word} would drop a column of Values: select the columns by name")
    raise AttributeError("_typ")


def _read(self: ValueArray, key: Any) -> Any:
    if scope.tracer() and self.size and indexing.is_traced(key):
        return indexing.read(lifted(self), key, self)
    return _plain_read(self, key)


def allow_traced_indices() -> None:
    """Only while something is being traced, since it would slow every eager `x[i]`."""
    with _switching:
        ValueArray.__getitem__ = _read if scope.tracers else _plain_read  # type: ignore[method-assign, assignment]


def _one_or_many(function: Callable[..., Any]) -> Callable[..., Any]:
    """`x.reshape(2, 3)` is `x.reshape((2, 3))`."""
    return lambda x, *n, **options: function(x, *([n] if len(n) > 1 else n), **options)


def _teach_traced_arrays() -> None:
    methods: dict[str, Any] = {name: _as_method(getattr(np, name)) for name in _WHOLE.split()}
    methods |= {name: _one_or_many(getattr(np, name)) for name in ("reshape", "transpose")}
    methods |= {
        "T": property(np.transpose),
        "flatten": lambda x, *order: np.ravel(x, *order).copy(),
    }
    methods |= {"sort": _in_place(np.sort)}
    methods |= {"__getitem__": indexing.read, "__setitem__": indexing.write}
    for name, method in methods.items():
        setattr(TracedArray, name, method)


def take_over(kind: Any) -> None:
    """Have NumPy and pandas leave every call that involves this type to us."""
    kind.__array_ufunc__, kind.__array_function__ = array_ufunc, array_function
    kind.__array_priority__ = kind.__pandas_priority__ = 5000
    kind._mask = property(_refuse_masking)
    if kind is not Labelled:
        kind.astype = functions.astype


def teach_numpy_about_values() -> None:
    for kind in (Value, ValueArray, Labelled, TracedArray):
        take_over(kind)
    _teach_traced_arrays()
    ValueArray._typ = TracedArray._typ = property(_refuse_hiding)  # type: ignore[attr-defined]
    Op.over_arrays = elementwise
    numbers.Number.register(Value)  # for np.isscalar
    for name in _METHODS.split():
        setattr(ValueArray, name, _as_method(getattr(np, name)))
    for name in ("sort", "partition"):
        setattr(ValueArray, name, _in_place(getattr(np, name)))
    # On a plain array of objects, `np.arctan` looks for a method of that name, and so on.
    for name in ufuncs.NUMBERS:
        if getattr(getattr(np, name, None), "nin", 0) == 1 and not hasattr(Value, name):
            setattr(Value, name, _as_method(getattr(np, name)))
    for name in ("sum", "mean", "squeeze", "ravel"):  # as NumPy's own numbers have
        setattr(Value, name, _as_method(getattr(np, name)))
    for name, part in {"real": property(lambda self: self), "imag": 0.0}.items():
        setattr(Value, name, part)
