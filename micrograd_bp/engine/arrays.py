"""NumPy arrays of Values, with NumPy's functions routed to the op table."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Floats, Operand, Scalar, as_number
from micrograd_bp.engine.value import Value


def _logaddexp(a: Scalar, b: Scalar) -> Scalar:
    return ops.where(a > b, a + ops.softplus(b - a), b + ops.softplus(a - b))


# By the ufunc's own name. An op that shares a name with a ufunc needs no line here.
_UFUNCS: dict[str, Callable[..., Scalar]] = {
    **{
        ufunc.__name__: op
        for name, op in ops.OPS.items()
        if isinstance(ufunc := getattr(np, name, None), np.ufunc)
    },
    "add": operator.add,  # the same ops, by a shorter way
    "subtract": operator.sub,
    "multiply": operator.mul,
    "power": lambda x, p: (ops.power if isinstance(p, Value) else ops.fixed_power)(x, p),
    "float_power": lambda x, p: _UFUNCS["power"](x, p),
    "square": lambda x: x * x,
    "reciprocal": lambda x: ops.divide(1.0, x),
    "exp2": lambda x: ops.power(2.0, x),
    "fabs": ops.absolute,
    "positive": ops.identity,
    "conjugate": lambda x: x,
    "real": lambda x: x,
    "imag": lambda x: 0.0,
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "logaddexp": _logaddexp,
    "clip": lambda x, low, high: ops.minimum(ops.maximum(x, low), high),
    "erf": ops.erf,  # these two are SciPy's
    "expit": ops.sigmoid,
}
_CONDITIONS: dict[str, Callable[..., Scalar]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: (a != 0) & (b != 0)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: (a != 0) | (b != 0)),
    **dict.fromkeys(("logical_not", "invert"), lambda x: x == 0),
}


def array_ufunc(_: object, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    name = ufunc.__name__
    is_scalar = all(isinstance(x, (Operand, float)) for x in inputs)
    if is_scalar and method == "__call__" and not options and name in _UFUNCS:
        return _UFUNCS[name](*[x if isinstance(x, Operand) else float(x) for x in inputs])
    (out,) = options.pop("out", (None,))
    if options.pop("dtype", None) not in (None, object, bool, float):
        raise TypeError(f"np.{name} of Values cannot change their type: they are all float64")
    if out is not None and out.dtype != object:
        raise TypeError(
            f"np.{name} cannot write Values into an array of {out.dtype}: "
            "write `a = a + b` for `a += b`, or make `a` with dtype=object"
        )
    inputs = tuple(map(_plain, inputs))
    if holds_operands(np.asarray(options.get("where", True))):
        raise TypeError(f"np.{name} cannot take a traced mask as where=; use np.where")
    if out is not None and "where" in options:
        options["out"] = _plain(out)
    if name == "matmul":
        result = _matmul(*inputs)
    elif name in _UFUNCS or name in _CONDITIONS:
        # With an identity, even None, NumPy agrees to reduce over several axes at once.
        scalar = _UFUNCS.get(name) or _CONDITIONS[name]
        lifted = np.frompyfunc(scalar, ufunc.nin, 1, identity=ufunc.identity)
        with np.errstate(all="ignore"):  # the op warns, and names its operands
            result = getattr(lifted, method)(*inputs, **options)
    else:
        raise TypeError(f"np.{name} has no derivative here; define one with mg.primitive")
    if out is not None:
        out[...] = result
        return out
    if name in _CONDITIONS and isinstance(result, np.ndarray) and not holds_operands(result):
        return result.astype(bool)
    return _wrap(result)


def array_function(_: object, function: Any, types: object, args: Any, options: Any) -> Any:
    if function is np.where and len(args) == 3:
        return elementwise(ops.where, *args)
    if function is np.dot and all(np.ndim(a) in (1, 2) for a in args) and not options:
        return _wrap(_matmul(*map(_plain, args)))
    args = [np.asarray(a).view(ValueArray) if isinstance(a, Operand) else a for a in args]
    return _wrap(function._implementation(*args, **options))


class ValueArray(np.ndarray[Any, np.dtype[Any]]):
    """An object array on which ufuncs, comparisons and `np.where` build the graph."""

    __array_ufunc__ = array_ufunc
    __array_function__ = array_function  # type: ignore[assignment]


def elementwise(function: Callable[..., Scalar], *arrays: Any) -> Any:
    """Apply a scalar function to each element, with broadcasting."""
    with np.errstate(all="ignore"):
        result = np.frompyfunc(function, len(arrays), 1)(*map(_plain, arrays))
    return as_array(result) if isinstance(result, np.ndarray) else result


def as_array(numbers: Any) -> Any:
    """A ValueArray if any element is a Value or is traced, and otherwise a float64 array."""
    array = _plain(numbers)
    return _wrap(array) if holds_operands(array) else as_floats(array)


def as_floats(numbers: Any, name: str = "the argument") -> Floats:
    """A float64 array, or an error that names the cause. Text is never parsed."""
    if hasattr(numbers, "mask") and np.ma.is_masked(numbers):
        raise ValueError(f"{name} has masked entries; fill them in or drop them")
    array: NDArray[Any] = _plain(numbers, name)
    if array.dtype.kind in "fiub":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
    try:
        return np.array([as_number(x) for x in array.ravel().tolist()]).reshape(array.shape)
    except TypeError as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def _matmul(a: Any, b: Any) -> Any:
    from micrograd_bp.engine.functions import dot  # which builds on this module

    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if a.ndim > 1 and b.ndim > 1:
        a, b = a[..., :, None, :], b.swapaxes(-1, -2)[..., None, :, :]
    elif b.ndim > 1:
        b = b.swapaxes(-1, -2)
    a, b = np.broadcast_arrays(a, b)
    products = [dot(a[index].tolist(), b[index].tolist()) for index in np.ndindex(a.shape[:-1])]
    return np.fromiter(products, object, len(products)).reshape(a.shape[:-1])


def holds_operands(array: Any) -> bool:
    return array.dtype == object and any(isinstance(x, Operand) for x in array.flat)


def _plain(numbers: Any, name: str = "the array") -> Any:
    """An ndarray that no longer calls back into this module."""
    try:
        return np.asarray(numbers)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error


def _wrap(result: Any) -> Any:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(ValueArray) if result.ndim else result.item()
    return result


def _as_method(function: Callable[..., Scalar]) -> Callable[[Value], Scalar]:
    return lambda self: function(self)


def teach_numpy_about_values() -> None:
    """On a plain object array, `np.arctan` looks for a method of that name, and so on."""
    methods: dict[str, Any] = {
        name: _as_method(function)
        for name, function in _UFUNCS.items()
        if getattr(getattr(np, name, None), "nin", 0) == 1 and not hasattr(Value, name)
    }
    methods.update(__array_ufunc__=array_ufunc, __array_function__=array_function)
    for name, method in methods.items():
        setattr(Value, name, method)
