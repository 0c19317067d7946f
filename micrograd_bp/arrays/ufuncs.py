"""NumPy's ufuncs, element by element from the op table."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import holds_operands, plain
from micrograd_bp.arrays.value_array import adopted, elementwise, wrap, wrap_mask
from micrograd_bp.engine import Op, dot, ops, special
from micrograd_bp.engine.conditions import Guard
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import Value, data_of


def _logaddexp(a: Scalar, b: Scalar) -> Scalar:
    is_same_infinity = (a == b) & (abs(data_of(a)) == math.inf)
    gap = ops.where(is_same_infinity, 0.0, a) - ops.where(is_same_infinity, 0.0, b)
    return ops.where(a > b, a, b) + ops.softplus(ops.where(a > b, -gap, gap))


def _without_nan(op: Op, a: Scalar, b: Scalar) -> Scalar:
    return ops.where(b != b, a, ops.where(a != a, b, op(a, b)))


def _special(name: str, *xs: Scalar) -> Scalar:
    fixed = special.FIXED[name]
    if any(isinstance(x, Value) for x in xs[:fixed]):
        guard = Guard(f"scipy.special.{name.strip('_')} has a derivative by its last argument only")
        xs = *map(guard, xs[:fixed]), *xs[fixed:]
    return ops.OPS[name](*xs)


SPECIAL: dict[str, Callable[..., Scalar]] = {
    **{name: partial(_special, name) if n else ops.OPS[name] for name, n in special.FIXED.items()},
    **{name: ops.OPS[name] for name in ("erf", "erfc", "xlogy", "xlog1py")},
    "expit": ops.sigmoid,
    "log_expit": lambda x: -ops.softplus(-x),
    "yn": lambda n, x: special.yv(ops.trunc(data_of(n)), x),
    "kn": lambda n, x: special.kv(ops.trunc(data_of(n)), x),
}
# By the ufunc's own name. An op that shares a name with a ufunc needs no line here.
NUMBERS: dict[str, Callable[..., Scalar]] = {
    **{
        ufunc.__name__: op
        for name, op in ops.OPS.items()
        if isinstance(ufunc := getattr(np, name, None), np.ufunc)
    },
    "add": operator.add,  # the same ops, by a shorter way
    "subtract": operator.sub,
    "multiply": operator.mul,
    "power": lambda x, p: (ops.power if isinstance(p, Value) else ops.fixed_power)(x, p),
    "float_power": lambda x, p: NUMBERS["power"](x, p),
    "square": lambda x: x * x,
    "reciprocal": lambda x: ops.divide(1.0, x),
    "exp2": lambda x: ops.power(2.0, x),
    "fabs": ops.absolute,
    "positive": ops.identity,
    "conjugate": ops.alias,
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "logaddexp": _logaddexp,
    "clip": lambda x, low, high: ops.minimum(ops.maximum(x, low), high),
    "logaddexp2": lambda a, b: _logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "fmax": partial(_without_nan, ops.maximum),
    "fmin": partial(_without_nan, ops.minimum),
    **SPECIAL,
}
CONDITIONS: dict[str, Callable[..., Scalar]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(data_of(x)) == math.inf,
    "isfinite": lambda x: abs(data_of(x)) < math.inf,
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: (a != 0) & (b != 0)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: (a != 0) | (b != 0)),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: (a != 0) ^ (b != 0)),
    **dict.fromkeys(("logical_not", "invert"), lambda x: x == 0),
}
PRODUCTS = ("matmul", "matvec", "vecmat", "vecdot")
KEYWORDS = {
    "__call__": {"where", "order", "casting", "subok"},
    "reduce": {"axis", "keepdims", "initial", "where"},
    "accumulate": {"axis"},
    "reduceat": {"axis"},
    "outer": set(),
    "at": set(),
}
_EXTREMES = {"maximum": (ops.greatest, -math.inf), "minimum": (ops.least, math.inf)}


def apply(ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    """`dispatch` has seen to `dtype`, masks and labels, and writes the result into `out`."""
    name = ufunc.__name__
    if name not in NUMBERS and name not in CONDITIONS and name not in PRODUCTS:
        module = "np" if getattr(np, name, None) is ufunc else "scipy.special"
        refuse(f"{module}.{name} has no derivative here; define one with mg.primitive")
    known = {"axis"} if name == "vecdot" else set() if name in PRODUCTS else KEYWORDS[method]
    for keyword in options.keys() - known:
        refuse(f"np.{name} cannot take {keyword}= on Values: get the same effect without it")
    if name in PRODUCTS:
        return _product(name, plain(inputs[0]), plain(inputs[1]), **options)
    if method == "reduce":
        result = _reduce(ufunc, plain(inputs[0]), **options)
    elif method == "accumulate" and name in _EXTREMES:
        result = np.apply_along_axis(_running, options.get("axis", 0), plain(inputs[0]), name)
    else:
        mask, scalar = options.get("where", True), _lifted(ufunc)
        arrays = [x if (method, i) == ("at", 1) else plain(x) for i, x in enumerate(inputs)]
        more = {"axis": options["axis"]} if "axis" in options else {}
        if mask is not True:  # what the mask leaves out is not computed, and keeps its number
            if out is None or holds_operands(plain(mask)):
                refuse(f"np.{name} takes where= with out= and a known mask only: use np.where")
            more = {"where": mask, "out": plain(out).astype(object)}
        with np.errstate(all="ignore"):  # the op warns, and names its operands
            result = getattr(scalar, method)(*arrays, **more)
        if method == "at":
            return None
        if method in ("__call__", "outer") and mask is True and name in NUMBERS:
            return wrap(result, adopted)
    return wrap_mask(result) if name in CONDITIONS else wrap(result)


def of_numbers(ufunc: Any, inputs: Sequence[Any]) -> Any:
    """A plain call of one of `NUMBERS`."""
    if not any(isinstance(x, np.ndarray) for x in inputs):
        return adopted(
            NUMBERS[ufunc.__name__](*[x if type(x) is Value else float(x) for x in inputs])
        )
    with np.errstate(all="ignore"):
        return wrap(_lifted(ufunc)(*map(plain, inputs)), adopted)


@cache
def _lifted(ufunc: Any) -> Any:
    """With an identity, even None, NumPy agrees to reduce over several axes at once."""
    scalar = NUMBERS.get(ufunc.__name__) or CONDITIONS[ufunc.__name__]
    return np.frompyfunc(scalar, ufunc.nin, 1, identity=ufunc.identity)


def _reduce(
    ufunc: Any, array: Any, axis: Any = 0, keepdims: bool = False, where: Any = True, **start: Any
) -> Any:
    op, neutral = _EXTREMES.get(ufunc.__name__, (None, ufunc.identity))
    start = {key: x for key, x in start.items() if x is not None}
    if where is not True:
        if neutral is None:
            refuse(f"np.{ufunc.__name__}.reduce cannot take where= on Values: use np.where")
        array = plain(elementwise(ops.where, where, array, neutral))
    if op is None:
        with np.errstate(all="ignore"):
            return _lifted(ufunc).reduce(array, axis, keepdims=keepdims, **start)
    if not (array.size or start):
        ufunc.reduce(np.zeros(array.shape), axis)  # for NumPy's error
    return along(lambda xs: op(*xs, *start.values()), array, axis, keepdims)


def along(function: Callable[[list[Scalar]], Scalar], array: Any, axis: Any, keepdims: bool) -> Any:
    """Reduce with a function that needs all its numbers at once."""
    every = range(array.ndim)
    axes = np.lib.array_utils.normalize_axis_tuple(every if axis is None else axis, array.ndim)
    kept = [1 if i in axes else n for i, n in enumerate(array.shape)]
    rows = np.moveaxis(array, axes, every[array.ndim - len(axes) :])
    rows = rows.reshape(math.prod(kept), math.prod(array.shape[i] for i in axes))
    result = np.fromiter(map(function, rows.tolist()), object, len(rows)).reshape(kept)
    return result if keepdims else result.squeeze(axes)


def _running(xs: Any, name: str) -> Any:
    """The best so far. Its gradient is the mean over all that have tied for it."""
    results, ties = list(xs[:1]), 1.0
    for x in xs[1:]:
        best, new = results[-1], NUMBERS[name](results[-1], x)
        is_tie = (x == best) & (abs(data_of(x)) < math.inf)
        ties = ops.where(is_tie, ties + 1.0, ops.where(new == best, ties, 1.0))
        gap = ops.where(is_tie, x, 0.0) - ops.where(is_tie, best, 0.0)
        results.append(ops.where(is_tie, best + gap / ties, new))
    return np.fromiter(results, object, len(results))


def _product(name: str, a: Any, b: Any, axis: int = -1) -> Any:
    """Each entry is one `dot` of two rows."""
    shapes = f"{a.shape} and {b.shape}"
    if not (a.ndim and b.ndim):
        raise ValueError(f"cannot multiply matrices of shapes {shapes}")
    if name == "vecdot":
        a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    elif name == "matvec" or (name == "matmul" and b.ndim == 1):
        b = b[..., None, :] if a.ndim > 1 else b
    elif name == "vecmat" or a.ndim == 1:
        a, b = a[..., None, :], b.swapaxes(-1, -2)
    else:
        a, b = a[..., :, None, :], b.swapaxes(-1, -2)[..., None, :, :]
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"cannot multiply matrices of shapes {shapes}")
    a, b = np.broadcast_arrays(a, b)
    products = [dot(a[index].tolist(), b[index].tolist()) for index in np.ndindex(a.shape[:-1])]
    return wrap(np.fromiter(products, object, len(products)).reshape(a.shape[:-1]), adopted)
