"""NumPy's functions on large traced arrays. NotImplemented leaves a call to the elements."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import numpy as np

from micrograd_bp.arrays import functions, ufuncs
from micrograd_bp.arrays.conversion import holds_operands, plain
from micrograd_bp.arrays.value_array import is_traced_mask, throughout
from micrograd_bp.arrays.whole import indexing
from micrograd_bp.arrays.whole.array import Storage, TracedArray, around, is_large, lifted
from micrograd_bp.arrays.whole.loops import (
    copied,
    elementwise,
    flat,
    joined,
    run,
    shape_of,
    tabulate,
)
from micrograd_bp.engine import Op, Value, ops
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import pack
from micrograd_bp.engine.blocks.loops import loop
from micrograd_bp.engine.blocks.product import Contraction, Matrix, Product
from micrograd_bp.engine.op import Operand, Scalar
from micrograd_bp.engine.value import data_of

_VIEWS = """
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal expand_dims flip fliplr
    flipud hsplit matrix_transpose moveaxis ravel real reshape rollaxis rot90 sliding_window_view
    split squeeze swapaxes transpose unstack vsplit
""".split()  # noqa: SIM905
_MOVES = {*_VIEWS, "delete", "repeat", "resize", "roll", "tile", "fftshift", "ifftshift"}
_JOINS = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
# The versions for small arrays, which are written with the functions here
_AS_FOR_SMALL = """
    mean average var std norm select dot nan_to_num isclose sinc count_nonzero isneginf isposinf
    nansum nanprod nanmean nanvar nanstd nanmax nanmin nancumsum nancumprod
""".split()  # noqa: SIM905
_NOT_ON_MASKS = ("nanmax", "nanmin", "nan_to_num", "norm", "polyval")
_LINE = 64


def are_wanted(operands: Sequence[Any], is_broadcast: bool = False) -> bool:
    """Whether a loop pays: for a large traced array, large constants, or a large result."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    large = [x for x in arrays if is_large(x.size)]
    if large and (TracedArray in map(type, arrays) or all(x.dtype.kind in "fiub" for x in large)):
        return True
    if not is_broadcast or len(arrays) < 2:
        return False
    size = math.prod(map(max, zip_longest(*(x.shape[::-1] for x in arrays), fillvalue=1)))
    return is_large(size // 4) and size > sum(x.size for x in arrays)


def _is_boolean(x: Any) -> bool:
    return is_traced_mask(x) or (type(x) is not TracedArray and plain(x).dtype == bool)


def _model(x: Any) -> Any:
    """Something tiny of the same type, to ask NumPy what type a result has."""
    if type(x) is TracedArray or isinstance(x, Operand) or plain(x).dtype == object:
        return np.ones(1, bool if _is_boolean(x) else float)
    return np.ones(1, plain(x).dtype) if np.ndim(x) else x


def apply_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    name, (out,) = ufunc.__name__, options.get("out", [None])
    options = {key: x for key, x in options.items() if key != "out"}
    if not all(math.prod(shape_of(x)) for x in inputs):
        return NotImplemented
    if out is not None and (type(out) is not TracedArray or out.is_boolean):
        return NotImplemented
    if (
        method == "reduce"
        and name in _REDUCTIONS
        and options.keys() <= {"axis", "keepdims", "where"}
    ):
        result = _reduce(name, inputs[0], options.pop("axis", 0), **options)
    elif options or method not in ("__call__", "outer"):
        return NotImplemented
    elif name == "matmul" and not all(map(_is_boolean, inputs)):
        result = _matmul(*inputs)
    else:
        if method == "outer":
            inputs = [
                np.reshape(inputs[0], shape_of(inputs[0]) + (1,) * len(shape_of(inputs[1]))),
                inputs[1],
            ]
        result = _map(ufunc, inputs)
    if out is None or result is NotImplemented:
        return result
    out[...] = result
    return out


def _map(ufunc: Any, inputs: Sequence[Any]) -> Any:
    name = ufunc.__name__
    scalar = ufuncs.NUMBERS.get(name) or ufuncs.CONDITIONS.get(name)
    if scalar is None or (
        name.startswith(("bitwise", "invert")) and not all(map(_is_boolean, inputs))
    ):
        return NotImplemented
    with np.errstate(all="ignore"):
        dtype = ufunc(*map(_model, inputs)).dtype
    if dtype.kind == "b":
        return elementwise(lambda *xs: data_of(scalar(*xs)) != 0.0, inputs, is_boolean=True)
    return (
        elementwise(scalar, inputs)
        if dtype.itemsize == 8 and dtype.kind in "fi"
        else NotImplemented
    )


def _reduce(name: str, x: Any, axis: Any = None, keepdims: bool = False, where: Any = True) -> Any:
    x, is_boolean = (
        lifted(x),
        name.startswith("logical") or (_is_boolean(x) and name.endswith("imum")),
    )
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape))
    if where is not True:
        if name.endswith("imum"):
            return NotImplemented
        x = lifted(np.where(where, x, getattr(np, name).identity * 1.0))
    node = _REDUCTIONS[name](x, axes, shape)
    return around(node, shape if keepdims else tuple(np.delete(shape, axes).tolist()), is_boolean)


def _sum(x: TracedArray, axes: Sequence[int], _: object = None) -> Scalar:
    return tabulate(lambda number: number, [x], x.shape, axes)


def _count(test: Callable[..., Any], is_any: bool) -> Callable[..., Scalar]:
    def reduction(x: TracedArray, axes: Sequence[int], shape: tuple[int, ...]) -> Scalar:
        counts = around(tabulate(lambda number: test(number, 0.0), [x], x.shape, axes), shape)
        return flat(counts != 0 if is_any else counts == 0)

    return reduction


def _scan(op: Callable[..., Scalar], start: float, x: Any, axes: Sequence[int]) -> Any:
    """Each line along the axes, folded from its start: the last numbers, and all of them."""
    lines = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
    length = math.prod(x.shape[a] for a in axes)

    def line(i: Scalar, _: object, shares: Sequence[Scalar]) -> Any:
        def step(i: Scalar, state: Sequence[Scalar], numbers: Sequence[Scalar]) -> Any:
            return (following := [op(*state, *numbers)]), following, ()

        last, every, _ = loop(step, length, [Value(start)], [(shares[0], NUMBER)])
        return (), [*last, *every], ()

    return loop(line, x.size // length, xs=[(flat(lines), length)])[1]


def _extreme(op: Callable[..., Scalar], start: float) -> Callable[..., Scalar]:
    """The gradient is shared among all that tie, as for a small array."""

    def reduction(x: TracedArray, axes: Sequence[int], shape: tuple[int, ...]) -> Scalar:
        line = (
            (_columnwise(op, x), [0]) if len(axes) == x.ndim and x.size > 4 * _LINE else (x, axes)
        )
        best = TracedArray(Storage(data_of(_scan(op, start, *line)[0]), False), shape)

        def is_tie(number: Scalar, peak: Scalar) -> Scalar:
            return ((number < peak) | (number > peak)) == 0.0

        def gap(number: Scalar, peak: Scalar) -> Scalar:
            return ops.where(is_tie(number, peak), _variation(number), 0.0)

        parts = [around(tabulate(f, [x, best], x.shape, axes), shape) for f in (gap, is_tie)]
        return flat(
            elementwise(lambda peak, gaps, ties: peak - (0.0 - gaps) / ties, [best, *parts])
        )

    return reduction


def _columnwise(op: Callable[..., Scalar], x: TracedArray) -> TracedArray:
    """The extremes of every so-manyth number, which can be found side by side."""

    def line(node: Scalar) -> TracedArray:
        return TracedArray(Storage(node, False), (_LINE,))

    def step(_: Scalar, state: Sequence[Scalar], shares: Sequence[Scalar]) -> Any:
        return [tabulate(op, [line(state[0]), line(shares[0])], (_LINE,))], (), ()

    node = data_of(flat(x))
    (last,), _, _ = loop(step, x.size // _LINE, [run(node, x.size - _LINE, _LINE)], [(node, _LINE)])
    return line(last)


def _zero(_: Scalar) -> float:
    return 0.0


def _one(_: Scalar) -> tuple[float]:
    return (1.0,)


_variation = Op("variation", "0", _zero, _one)
_REDUCTIONS: dict[str, Callable[..., Scalar]] = {
    "add": _sum,
    "multiply": lambda x, axes, _: _scan(operator.mul, 1.0, x, axes)[0],
    "maximum": _extreme(ops.maximum, -math.inf),
    "minimum": _extreme(ops.minimum, math.inf),
    "logical_or": _count(operator.ne, is_any=True),
    "logical_and": _count(operator.eq, is_any=False),
}


def _running(op: Callable[..., Scalar], start: float, a: Any, axis: int | None = None) -> Any:
    x = lifted(np.ravel(a) if axis is None else a)
    axis = np.lib.array_utils.normalize_axis_index(axis or 0, x.ndim)
    shape = (*x.shape[:axis], *x.shape[axis + 1 :], x.shape[axis])
    return np.moveaxis(around(_scan(op, start, x, [axis])[1], shape), -1, axis)


def _matmul(a: Any, b: Any) -> Any:
    shapes = shape_of(a), shape_of(b)
    if not all(shapes) or shapes[0][-1] != shapes[1][-min(2, len(shapes[1]))]:
        raise ValueError("cannot multiply matrices of shapes {} and {}".format(*shapes))
    x, y = lifted(a), lifted(b)
    x, y = x if x.ndim > 1 else x[None], y if y.ndim > 1 else y[:, None]
    (rows, depth), columns = x.shape[-2:], y.shape[-1]
    stacked = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    shape = stacked + shapes[0][-2:-1] + shapes[1][1:][-1:]
    if stacked or rows == columns == 1:
        operands = [x[..., :, None, :], np.swapaxes(y, -1, -2)[..., None, :, :]]
        every = (*stacked, rows, columns, depth)
        return around(tabulate(operator.mul, operands, every, [len(every) - 1]), shape)
    (left, across), (right, down) = _as_matrix(x), _as_matrix(y)
    detail = Contraction(rows, depth, columns, across, down, Matrix(columns, 1), rows * columns)
    return around(Product(detail)(left, right)[0], shape)


def _as_matrix(x: Any) -> tuple[Scalar, Matrix]:
    if not x.is_dense and x.T.is_dense:
        return flat(x.T), Matrix(1, x.shape[0])
    return flat(x), Matrix(x.shape[1], 1)


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """One loop for each letter, where they are all spelt out and none is repeated in a term."""
    inputs, arrow, output = str(subscripts).replace(" ", "").partition("->")
    terms = inputs.split(",")
    is_plain = all(term.isalpha() and len(set(term)) == len(term) for term in terms)
    once = (letter for letter in inputs.replace(",", "") if inputs.count(letter) == 1)
    output = output if arrow else "".join(sorted(once))
    if not is_plain or all(map(_is_boolean, operands)):
        return NotImplemented
    np.einsum(subscripts, *(np.ones([1] * len(shape_of(x))) for x in operands))  # for its errors
    letters = list(dict.fromkeys(output + "".join(terms)))
    spread = [
        np.transpose(lifted(x), np.argsort(list(map(letters.index, term))))[
            tuple(slice(None) if letter in term else None for letter in letters)
        ]
        for term, x in zip(terms, operands)
    ]
    shape = np.broadcast_shapes(*(x.shape for x in spread))
    product = tabulate(
        lambda *xs: reduce(operator.mul, xs), spread, shape, range(len(output), len(shape))
    )
    return around(product, shape[: len(output)])


def _sliced(x: Any, axis: int, part: slice) -> Any:
    return x[(slice(None),) * np.lib.array_utils.normalize_axis_index(axis, x.ndim) + (part,)]


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        later, earlier = _sliced(a, axis, slice(1, None)), _sliced(a, axis, slice(-1))
        a = later != earlier if _is_boolean(a) else later - earlier
    return a


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    if (x is not None and len(shape_of(x)) != 1) or _is_boolean(y):
        return NotImplemented
    y = np.moveaxis(lifted(y), axis, -1)
    return np.sum((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = a * 1.0 if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        return NotImplemented
    return elementwise(ops.where, [condition, *choices], all(map(_is_boolean, choices)))


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    x = lifted(np.ravel(a) if axis is None else a)
    return indexing.read(x, (*[slice(None)] * ((axis or 0) % x.ndim), indices))


def _pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0.0) -> Any:
    x = lifted(array)
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or shape_of(
        constant_values
    ):
        return NotImplemented
    more = {"constant_values": x.size} if mode == "constant" else {}
    positions = np.pad(np.arange(x.size).reshape(x.shape), pad_width, mode, **more)
    storage = Storage(joined([flat(x), pack([constant_values])]), is_boolean=False)
    return NotImplemented if x.is_boolean else indexing.gathered(storage, positions)


def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    if (len(shape_of(a)), len(shape_of(v))) != (1, 1) or _is_boolean(a) or _is_boolean(v):
        return NotImplemented
    long, short = sorted([lifted(a), lifted(v)], key=len, reverse=True)
    n = len(short)
    widths = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}[mode]
    padded = lifted(np.pad(long, widths)), lifted(np.pad(np.ones(len(long), bool), widths))
    windows, is_real = (np.lib.stride_tricks.sliding_window_view(x, n) for x in padded)
    return np.sum(np.where(is_real, windows * short[::-1], 0.0), axis=1)


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = lifted(a), lifted(b)
    ndim = np.tensordot(np.ones([1] * a.ndim), np.ones([1] * b.ndim), axes).ndim  # for its errors
    mine, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    n = (a.ndim + b.ndim - ndim) // 2
    a, b = np.moveaxis(a, list(mine), range(-n, 0)), np.moveaxis(b, list(theirs), range(n))
    if a.shape[a.ndim - n :] != b.shape[:n]:
        raise ValueError("shape-mismatch for sum")
    depth = math.prod(b.shape[:n])
    product, shape = (
        a.reshape(-1, depth) @ b.reshape(depth, -1),
        a.shape[: a.ndim - n] + b.shape[n:],
    )
    return product.reshape(shape) if shape else product[0, 0]


def _filled(a: Any, fill_value: Any) -> Any:
    if _is_boolean(a) or not is_large(a.size):
        return NotImplemented
    return around(tabulate(lambda number: number, [fill_value], a.shape), a.shape)


_OURS: dict[str, Callable[..., Any]] = {
    **{name: functions.OURS[name] for name in _AS_FOR_SMALL},
    **{
        name: partial(_reduce, ufunc)
        for ufunc, names in {
            "add": ["sum"],
            "multiply": ["prod"],
            "maximum": ["max", "amax"],
            "minimum": ["min", "amin"],
            "logical_or": ["any"],
            "logical_and": ["all"],
        }.items()
        for name in names
    },
    "cumsum": partial(_running, operator.add, -0.0),
    "cumprod": partial(_running, operator.mul, 1.0),
    "einsum": _einsum,
    "diff": _diff,
    "trapezoid": _trapezoid,
    "clip": _clip,
    "where": _where,
    "take": _take,
    "pad": _pad,
    "convolve": _convolve,
    "tensordot": _tensordot,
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
    return name in _VIEWS or name in ("shape", "ndim", "size")


def apply_function(
    function: Any, args: list[Any], options: dict[str, Any], takes: Callable[..., bool]
) -> Any:
    """`takes` says whether a function of ours has a parameter for each of the options."""
    name = function.__name__
    if name in _MOVES and type(args[0]) is TracedArray and not _has_traced([args[1:], options]):
        return _moved(function, args, options)
    if name in _JOINS and options.keys() <= {"axis"}:
        return _join(function, args, options)
    is_empty = any(isinstance(x, np.ndarray) and not x.size for x in args)
    is_mask = name in _NOT_ON_MASKS and any(map(_is_boolean, args))
    if name not in _OURS or is_empty or is_mask or not takes(_OURS[name], options):
        return NotImplemented
    return _OURS[name](*args, **options)


def _has_traced(things: Any) -> bool:
    found: list[Any] = []
    throughout(found.append, things)
    return any(
        isinstance(x, Operand | TracedArray) or (isinstance(x, np.ndarray) and holds_operands(x))
        for x in found
    )


def _moved(function: Any, args: list[Any], options: dict[str, Any]) -> Any:
    x, *rest = args
    if options.get("order", "C") in ("K", "A") or "copy" in options or "writeable" in options:
        return NotImplemented
    if function.__name__ in _VIEWS:
        for source in (lambda: x, lambda: copied(x)):
            if (
                view := source().viewed(lambda model: function(model, *rest, **options))
            ) is not None:
                return view
    return indexing.gathered(x.storage, function(x.positions(), *rest, **options))


def _join(function: Any, args: list[Any], options: dict[str, Any]) -> Any:
    shapes = list(map(shape_of, args[0]))
    starts = np.cumsum([0, *map(math.prod, shapes)])
    models = [np.arange(a, b).reshape(shape) for a, b, shape in zip(starts, starts[1:], shapes)]
    positions = function(models, *args[1:], **options)
    nodes = [flat(x) for x, shape in zip(args[0], shapes) if math.prod(shape)]
    return indexing.gathered(Storage(joined(nodes), all(map(_is_boolean, args[0]))), positions)
