"""Stand-ins for the functions that would ask a Value for its plain number.

Each does what its original does, unless it is given something of ours.
"""

import bisect
import builtins
import math
import operator
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from micrograd_bp.arrays import functions, layouts, ordering, ufuncs
from micrograd_bp.arrays.any_array import has_ours
from micrograd_bp.arrays.scientific.calls import with_arrays
from micrograd_bp.arrays.value_array import (
    MaskArray,
    ValueArray,
    is_traced_mask,
    retyped,
    stand_in,
    wrap,
    wrap_mask,
)
from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.arrays.whole.loops import as_whole, is_of_integers
from micrograd_bp.control.plain import questions, reductions, rows
from micrograd_bp.control.plain.branching import truth
from micrograd_bp.control.plain.holders import is_record
from micrograd_bp.control.plain.lists import TracedList
from micrograd_bp.control.plain.subscripts import Place, before_write
from micrograd_bp.engine import Value, handlers, ops, scope, special
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.functions import dot
from micrograd_bp.engine.op import Listed, Operand, Scalar, Traced, as_number, is_number
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.spans import span_of
from micrograd_bp.engine.value import data_of

_OURS = (ValueArray, MaskArray, TracedArray)


def _log(x: Scalar, *base: Scalar) -> Scalar:
    return ops.divide(ops.log(x), ops.log(*base)) if base else ops.log(x)


def _hypot(*xs: Scalar) -> Scalar:
    return reduce(ops.hypot, xs) if xs[1:] else abs(xs[0])


def _isclose(a: Scalar, b: Scalar, *, rel_tol: Scalar = 1e-9, abs_tol: Scalar = 0.0) -> Scalar:
    a, b = data_of(a), data_of(b)
    tolerance = ops.maximum(rel_tol * ops.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | ((abs(a - b) <= tolerance) & (abs(a - b) < math.inf))


def _refuse(name: str, *_: Scalar) -> NoReturn:
    refuse(f"math.{name} has no derivative here; define one with mg.primitive")


_MATH: dict[str, Callable[..., Scalar]] = {
    **{name: op for name, op in ops.OPS.items() if name not in ("floor", "ceil", "trunc")},
    **{name: ufuncs.NUMBERS[name] for name in ("exp2", "fabs", "degrees", "radians")},
    "pow": ufuncs.NUMBERS["power"],
    "remainder": lambda a, b: a - b * ops.rint(ops.divide(data_of(a), data_of(b))),
    "log": _log,
    "hypot": _hypot,
    **{name: partial(_refuse, name) for name in ("modf", "frexp", "nextafter")},
    "lgamma": special.gammaln,
    "ldexp": lambda x, exponent: x * ops.fixed_power(2.0, data_of(exponent)),
}
_TESTS = {name: ufuncs.CONDITIONS[name] for name in ("isnan", "isinf", "isfinite")}
_OF_SEQUENCES: dict[str, Callable[..., Scalar]] = {
    "fsum": lambda xs: _compensated(xs),
    "dist": lambda p, q: _hypot(*(a - b for a, b in zip(p, q, strict=True))),
    "sumprod": dot,
}


def _compensated(xs: list[Scalar]) -> Scalar:
    """Neumaier's sum. What rounding lost has no gradient."""
    total, lost = xs[0], 0.0
    for x in xs[1:]:
        a, b, total = data_of(total), data_of(x), total + x
        part = data_of(total) - a
        lost = lost + ((a - (data_of(total) - part)) + (b - part))
    return total + ops.where(abs(lost) < math.inf, lost, 0.0)


def _for_math(original: Callable[..., Any], ours: Callable[..., Scalar]) -> Callable[..., Any]:
    def substitute(*xs: Any) -> Any:
        for x in xs:
            if isinstance(x, Operand):
                break
        else:
            return original(*xs)
        if getattr(scope.this_thread.call, "needs_watch", False):
            handlers.honour_math(original, list(map(data_of, xs)))
        result = ours(*xs)
        return retyped(result, False) if getattr(result, "_is_numpy", False) else result

    return substitute


def _for_test(original: Callable[..., Any], ours: Callable[..., Scalar]) -> Callable[..., Any]:
    def substitute(*xs: Any, **options: Any) -> Any:
        is_ours = any(isinstance(x, Operand) for x in xs)
        return truth(ours(*xs, **options)) if is_ours else original(*xs, **options)

    return substitute


def _for_sequences(original: Callable[..., Any], ours: Callable[..., Scalar]) -> Callable[..., Any]:
    def substitute(*sequences: Any) -> Any:
        lists = list(map(list, sequences))
        is_ours = any(isinstance(x, Operand) for each in lists for x in each)
        return (ours if is_ours else original)(*lists)

    return substitute


def _single(x: Any) -> Any:
    """The element of an array that has only one."""
    is_single = isinstance(x, np.ndarray) and x.dtype == object and x.size == 1
    return x.reshape(-1)[0] if is_single else x


def _float(kind: type, *args: Any) -> Any:
    if len(args) != 1 or not isinstance(x := _single(args[0]), Value | Traced):
        is_array = kind is np.float64 and args and type(args[0]) in (*_OURS, list, TracedList)
        return _array(np.array, args[0], float) if is_array else kind(*args)
    return retyped(x, is_numpy=kind is np.float64)


def _int(kind: type, *args: Any, **options: Any) -> Any:
    x = data_of(_single(args[0])) if len(args) == 1 and not options else None
    if not isinstance(x, Traced):
        return kind(*args, **options)
    return x.__trunc__().retyped(kind is not int, is_whole=True)  # type: ignore[attr-defined]


def _array(original: Callable[..., Any], object: Any, dtype: Any = None, **options: Any) -> Any:
    """NumPy would make an array of bare objects, or ask each for its number."""
    is_whole = dtype is not None and bool(scope.tracer()) and np.dtype(dtype) == int
    is_known = dtype is None or np.dtype(dtype) == float or is_whole
    if not (is_known and has_ours(object)) or options.keys() - {"copy", "ndmin"}:
        return original(object, dtype, **options)
    x = object.unlisted() if isinstance(object, Listed) else object
    if type(x) in _OURS:
        layouts.note([x] * bool(options.get("copy", original is np.array)))
        x = x.copy() if options.get("copy", original is np.array) else x
    elif type(x) in (list, tuple) and any(type(y) in (TracedArray, TracedList) for y in x):
        x = np.stack([_array(np.asarray, y) for y in x])
    else:
        x = np.array(x, builtins.object, ndmin=options.get("ndmin", 0))
        if not all(isinstance(y, Operand) or is_number(y) for y in x.flat):
            return original(object, dtype, **options)  # ragged, or not all numbers
        are_integers = all(span_of(y) or getattr(y, "is_whole", False) for y in x.flat)
        x = wrap_mask(x) if is_traced_mask(x) else as_whole(wrap(x)) if are_integers else wrap(x)
    if dtype is not None and (is_traced_mask(x) or is_whole != is_of_integers(x)):
        x = as_whole(np.trunc(x * 1.0)) if is_whole else x * 1.0
    missing = options.get("ndmin", 0) - np.ndim(x)
    return np.reshape(x, (1,) * missing + np.shape(x)) if missing > 0 else x


def _full(shape: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
    if not has_ours(fill_value):
        return np.full(shape, fill_value, dtype, **options)
    x = _array(np.array, fill_value, dtype, ndmin=1)
    box = [np.zeros(shape, stand_in(x).dtype, **options)]
    Place(box, ())[...] = x
    return box[0]


def writing(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that writes into its first argument."""

    def substitute(*args: Any, **options: Any) -> Any:
        box, args = [args[0]], args[1:]
        before_write(box, has_ours(args))
        return function(box[0], *args, **options)

    return substitute


def filling(box: list[Any], value: Any) -> None:
    Place(box, ())[...] = value


def _abs(x: Any) -> Any:
    is_users = type(x) not in (Value, float) and is_record(x) and hasattr(x, "__abs__")
    return callee(x.__abs__)() if is_users else abs(x)


def _complex(*args: Any) -> Any:
    return as_number(1j) if has_ours(args) else complex(*args)  # which refuses


def _list(*items: Any) -> Any:
    return items[0].copy() if len(items) == 1 and type(items[0]) is TracedList else list(*items)


def _divmod(a: Any, b: Any) -> Any:
    return (a // b, a % b) if isinstance(a, Operand) or isinstance(b, Operand) else divmod(a, b)


def formatted(text: str, values: Any) -> Any:
    """`text % values`, in which a traced number shows as such."""
    items = values if type(values) is tuple else (values,)
    if not any(isinstance(x, Operand) for x in items):
        return text % values
    given = iter(items)

    def shown(found: re.Match[str]) -> str:
        x = () if found[0] == "%%" else data_of(next(given))
        return format(x, found[1].strip("sri")) if isinstance(x, Traced) else found[0] % x

    return re.sub(r"%([-+ #\d.]*[a-zA-Z%])", shown, text)


# By the identity of the original
EAGER: dict[int, Callable[..., Any]] = {
    **{
        id(original): wrapper(original, ours)
        for wrapper, table in (
            (_for_math, _MATH),
            (_for_test, _TESTS | {"isclose": _isclose}),
            (_for_sequences, _OF_SEQUENCES),
        )
        for name, ours in table.items()
        if (original := getattr(math, name, None))
    },
    **{id(kind): partial(_float, kind) for kind in (float, np.float64)},
    **{id(f): partial(_array, f) for f in (np.array, np.asarray, np.asanyarray)},
    id(np.full): _full,
    **{
        id(f): with_arrays(f)
        for name in (
            *functions.ON_ANY_ARRAY,
            *ordering.POSITIONS,
            "round",
            "clip",
            "max",
            "min",
            "amax",
            "amin",
        )
        for f in [getattr(np.linalg, name, None) or getattr(np, name)]
    },
    id(abs): _abs,
    id(complex): _complex,
    id(divmod): _divmod,
    id(isinstance): questions.is_instance,
    id(type): questions.type_of,
    id(Value): questions.value,
    **{id(f): writing(f) for f in (np.fill_diagonal, np.copyto, np.put)},
}
TRACED: dict[int, Callable[..., Any]] = EAGER | {
    **{id(kind): partial(_int, kind) for kind in (int, np.int64)},
    **{id(f): partial(reductions.extreme, f) for f in (min, max)},
    id(sum): reductions.total,
    id(any): partial(reductions.any_or_all, any),
    id(all): partial(reductions.any_or_all, all),
    id(bool): lambda x=False: truth(x),
    id(len): rows.length_of,
    id(range): rows.range_of,
    id(list): _list,
    **{id(f): writing(f) for f in (setattr, operator.setitem, bisect.insort, list.reverse)},
    id(id): questions.address,
    id(hasattr): questions.has_attribute,
    id(np.empty): np.zeros,  # or two traces would differ
    id(np.empty_like): np.zeros_like,
}
