"""NumPy's functions on large traced arrays. NotImplemented leaves a call to the elements."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import numpy as np

from micrograd_bp.arrays import functions, ufuncs
from micrograd_bp.arrays.conversion import plain
from micrograd_bp.arrays.whole import moves, products, reductions
from micrograd_bp.arrays.whole.array import TracedArray, around, is_large, lifted
from micrograd_bp.arrays.whole.loops import (
    copied,
    elementwise,
    is_boolean,
    is_of_integers,
    shape_of,
    squared_norms,
    tabulate,
)
from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Operand
from micrograd_bp.engine.value import data_of

# The versions for small arrays, which are written with the functions here
_AS_FOR_SMALL = """
    mean average var std norm select dot nan_to_num isclose sinc count_nonzero isneginf isposinf
    nansum nanprod nanmean nanvar nanstd nanmax nanmin nancumsum nancumprod round around i0
""".split()  # noqa: SIM905
_REDUCING = {"sum": "add", "prod": "multiply", "any": "logical_or", "all": "logical_and"}
_REDUCING |= {"max": "maximum", "amax": "maximum", "min": "minimum", "amin": "minimum"}
_NOT_ON_MASKS = ("nanmax", "nanmin", "nan_to_num", "norm", "polyval")


def are_wanted(
    operands: Sequence[Any], is_broadcast: bool = False, is_a_product: bool = False
) -> bool:
    """Whether a loop pays: for a large traced array, large constants, or a large result."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    large = [x for x in arrays if is_large(x.size)]
    if large and (TracedArray in map(type, arrays) or all(x.dtype.kind in "fiub" for x in large)):
        return True
    if len(arrays) < 2:
        return False
    if not is_broadcast:
        shapes = [x.shape for x in arrays]
        if is_a_product and any(x.ndim == 2 and x.dtype != object for x in large):
            return True
        is_product = len(arrays) == len(shapes[0]) == len(shapes[1]) == 2 and is_a_product
        return is_product and is_large(math.prod(shapes[0]) * shapes[1][1] // 2)
    size = math.prod(map(max, zip_longest(*(x.shape[::-1] for x in arrays), fillvalue=1)))
    return is_large(size // 4) and size > sum(x.size for x in arrays)


def are_wanted_for(name: str, operands: Sequence[Any]) -> bool:
    sizes = [x.size for x in operands if isinstance(x, np.ndarray) and x.ndim == 1]
    spreads = name in ("diag", "outer") and sizes and is_large(sizes[0] * sizes[-1] // 4)
    picks = name.startswith("take") and any(map(is_of_integers, operands))
    return bool(spreads) or picks or are_wanted(operands)


def _model(x: Any) -> Any:
    """Something tiny of the same type, to ask NumPy what type a result has."""
    if type(x) is TracedArray or isinstance(x, Operand) or plain(x).dtype == object:
        return np.ones(1, bool if is_boolean(x) else float)
    return np.ones(1, plain(x).dtype) if np.ndim(x) else x


def apply_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    name, (out,) = ufunc.__name__, options.get("out", [None])
    options = {key: x for key, x in options.items() if key != "out"}
    is_reduction = method == "reduce" and name in reductions.BY_UFUNC
    can_write = out is None or (type(out) is TracedArray and not out.is_boolean)
    if not can_write or not all(math.prod(shape_of(x)) for x in inputs):
        return NotImplemented
    if is_reduction and options.keys() <= {"axis", "keepdims", "where"}:
        result = reductions.reduced(name, inputs[0], options.pop("axis", 0), **options)
    elif options or method not in ("__call__", "outer"):
        return NotImplemented
    elif name == "matmul" and not all(map(is_boolean, inputs)):
        result = products.matmul(*inputs)
    elif method == "outer":
        a, b = inputs
        result = _map(ufunc, [np.reshape(a, shape_of(a) + (1,) * len(shape_of(b))), b])
    else:
        result = _map(ufunc, inputs)
    if out is None or result is NotImplemented:
        return result
    out[...] = result
    return out


def _map(ufunc: Any, inputs: Sequence[Any]) -> Any:
    name = ufunc.__name__
    scalar = ufuncs.NUMBERS.get(name) or ufuncs.CONDITIONS.get(name)
    is_on_bits = name.startswith(("bitwise", "invert")) and not all(map(is_boolean, inputs))
    if scalar is None or is_on_bits:
        return NotImplemented
    first, last = inputs[0], inputs[-1]
    is_square = name == "power" and type(last) in (int, float) and last == 2
    is_square |= name in ("square", "multiply") and first is last
    if is_square and (squares := squared_norms(first)) is not None:
        return squares
    with np.errstate(all="ignore"):
        dtype = ufunc(*map(_model, inputs)).dtype
    if dtype.kind == "b":
        return elementwise(lambda *xs: data_of(scalar(*xs)) != 0.0, inputs, gives_booleans=True)
    return elementwise(scalar, inputs) if dtype in (np.float64, np.int64) else NotImplemented


def _sliced(x: Any, axis: int, part: slice) -> Any:
    return x[(slice(None),) * np.lib.array_utils.normalize_axis_index(axis, x.ndim) + (part,)]


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        later, earlier = _sliced(a, axis, slice(1, None)), _sliced(a, axis, slice(-1))
        a = later != earlier if is_boolean(a) else later - earlier
    return a


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    if (x is not None and len(shape_of(x)) != 1) or is_boolean(y):
        return NotImplemented
    y = np.moveaxis(lifted(y), axis, -1)
    return np.sum((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = a * 1.0 if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        return NotImplemented
    return elementwise(ops.where, [condition, *choices], all(map(is_boolean, choices)))


def _filled(a: Any, fill_value: Any) -> Any:
    if is_boolean(a) or not is_large(a.size):
        return NotImplemented
    return around(tabulate(lambda number: number, [fill_value], a.shape), a.shape)


def _diag(v: Any, k: int = 0) -> Any:
    if np.ndim(v) != 1 or is_boolean(v):
        return np.diagonal(v, k) if np.ndim(v) == 2 else NotImplemented
    line = np.pad(lifted(v), (max(k, 0), max(-k, 0))) if k else lifted(v)
    return _where(np.eye(len(line), k=k, dtype=bool), line, 0.0)


def _triangle(is_lower: bool, m: Any, k: int = 0) -> Any:
    mask = (np.tril if is_lower else np.triu)(np.ones(m.shape[-2:], bool), k)
    return _where(mask, m, False if is_boolean(m) else 0.0)


def _fill_diagonal(a: Any, val: Any) -> Any:
    if a.ndim != 2 or np.shape(val) not in ((), (min(a.shape),)) or type(a) is not TracedArray:
        return NotImplemented
    a[np.diag_indices(min(a.shape))] = val


_OURS: dict[str, Callable[..., Any]] = {
    **{name: functions.OURS[name] for name in _AS_FOR_SMALL},
    **{name: partial(reductions.reduced, ufunc) for name, ufunc in _REDUCING.items()},
    "cumsum": partial(reductions.running, operator.add, -0.0),
    "cumprod": partial(reductions.running, operator.mul, 1.0),
    "einsum": products.einsum,
    "diff": _diff,
    "trapezoid": _trapezoid,
    "clip": _clip,
    "where": _where,
    "diag": _diag,
    "tril": partial(_triangle, True),
    "triu": partial(_triangle, False),
    "trace": lambda a, offset=0, axis1=0, axis2=1: np.sum(np.diagonal(a, offset, axis1, axis2), -1),
    "fill_diagonal": _fill_diagonal,
    "diag_indices_from": lambda arr: np.diag_indices_from(np.empty(arr.shape, bool)),
    "take": moves.take,
    "take_along_axis": moves.take_along_axis,
    "pad": moves.pad,
    "convolve": products.convolve,
    "tensordot": products.tensordot,
    "outer": lambda a, b: np.multiply.outer(np.ravel(a), np.ravel(b)),
    "inner": lambda a, b: a @ b if len(shape_of(b)) == 1 <= len(shape_of(a)) else NotImplemented,
    "vdot": lambda a, b: np.ravel(a) @ np.ravel(b),
    "append": lambda arr, values: np.concatenate([np.ravel(arr), np.ravel(values)]),
    "polyval": lambda p, x: reduce(lambda total, c: total * x + c, p, 0.0 * x),
    "copy": lambda a: copied(a),
    "zeros_like": lambda a: _filled(a, 0.0),
    "ones_like": lambda a: _filled(a, 1.0),
    "empty_like": lambda a: _filled(a, 0.0),
    "full_like": _filled,
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
}


def is_about_layout(name: str) -> bool:
    """These give a view or no array at all, so they are for small views too."""
    return name in moves.VIEWS or name in ("shape", "ndim", "size")


def only_reads(name: str) -> bool:
    """Whether it is known to make a new array, so that a copy will do for an argument."""
    writers = ("einsum", "nan_to_num", "diag", "fill_diagonal")  # or they give a view
    return (name in _OURS or name in moves.JOINS) and name not in writers


def apply_function(
    function: Any, args: list[Any], options: dict[str, Any], takes: Callable[..., bool]
) -> Any:
    """`takes` says whether a function of ours has a parameter for each of the options."""
    name = function.__name__
    if name in moves.MOVES and type(args[0]) is TracedArray:
        return moves.moved(function, *args, **options)
    if name in moves.JOINS and len(args) == 1 and options.keys() <= {"axis"}:
        return moves.join(function, args[0], **options)
    is_empty = any(isinstance(x, np.ndarray) and not x.size for x in args)
    is_mask = name in _NOT_ON_MASKS and any(map(is_boolean, args))
    if name not in _OURS or is_empty or is_mask or not takes(_OURS[name], options):
        return NotImplemented
    return _OURS[name](*args, **options)
