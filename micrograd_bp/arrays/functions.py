"""The NumPy functions that are known to be right on Values. One test walks these tables."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.arrays import curves, layouts, ordering, statistics
from micrograd_bp.arrays.any_array import real
from micrograd_bp.arrays.conversion import holds_operands, plain
from micrograd_bp.arrays.linalg import functions as linalg
from micrograd_bp.arrays.value_array import elementwise, known_numbers, wrap
from micrograd_bp.arrays.whole.loops import as_whole, is_boolean, is_of_integers
from micrograd_bp.engine import ops, scope, special
from micrograd_bp.engine.refusals import refuse

# NumPy's own code only moves elements about, or calls ufuncs and other functions listed here.
AS_THEY_ARE = """
    append array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to choose
    column_stack compress concatenate copy copyto delete diag diagflat diagonal dsplit dstack
    expand_dims extract fill_diagonal flip fliplr flipud hsplit hstack insert matrix_transpose
    meshgrid moveaxis place put put_along_axis putmask ravel repeat reshape resize roll rollaxis
    rot90 split squeeze stack swapaxes take take_along_axis tile transpose tril trim_zeros triu
    unstack vsplit vstack fftshift ifftshift sliding_window_view real_if_close
    all amax amin any apply_along_axis  clip convolve correlate cross
    cumprod cumsum cumulative_prod cumulative_sum diff ediff1d inner  kron
    max min outer piecewise poly polyadd polyder polyint polymul polysub polyval polyval2d
    polygrid2d prod ptp sum tensordot trace trapezoid vander vdot
    intersect1d setdiff1d setxor1d union1d unique_all unique_counts unique_inverse unique_values
    emath.arccos emath.arcsin emath.arctanh emath.log emath.log10 emath.log2 emath.logn emath.power
    emath.sqrt matmul matrix_norm multi_dot vecdot vector_norm
    diag_indices_from tril_indices_from triu_indices_from iscomplexobj isrealobj ndim shape size
    may_share_memory shares_memory can_cast result_type array2string array_repr array_str
""".split()  # noqa: SIM905
# The result has no gradient, and NumPy finds it from the bare numbers.
FLAT = """
    allclose argmax argmin argpartition argsort argwhere array_equal array_equiv digitize
    flatnonzero isin lexsort matrix_rank nanargmax nanargmin nonzero searchsorted
""".split()  # noqa: SIM905
# With `like=` or a prototype, these make an array that can hold Values.
CREATING = """
    arange array asanyarray asarray empty empty_like eye full full_like identity ones ones_like
    tri zeros zeros_like
""".split()  # noqa: SIM905
# The optional parameters that have been held to NumPy, besides `dtype` and `out`
KEYWORDS = """
    a_max a_min append axes axis axis1 axis2 axisa axisb axisc casting constant_values copy
    correction ddof dx equal_nan include_initial increasing indexing initial k keepdims m mean
    mode n N offset ord order prepend return_counts return_index
    return_inverse shape sorted sparse start subok to_begin to_end tol trim where wrap
    writeable x
""".split()  # noqa: SIM905


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return np.nonzero(condition)
    result = elementwise(ops.where, condition, x, y)
    return wrap(result) if np.ndim(result) == 0 else result


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _dot(a: Any, b: Any) -> Any:
    if not (np.ndim(a) and np.ndim(b)):
        return np.multiply(a, b)
    if np.ndim(b) <= 2:
        return np.matmul(a, b)
    return np.tensordot(a, b, (-1, -2))


def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    largest = np.finfo(float).max
    ends = largest if posinf is None else posinf, -largest if neginf is None else neginf
    result = _select([np.isnan(x), x == math.inf, x == -math.inf], [nan, *ends], x)
    if not copy and np.ndim(x):
        x[...] = result
    return result


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    is_finite = np.isfinite(a) & np.isfinite(b)
    x, y = np.where(is_finite, a, 0.0), np.where(is_finite, b, 0.0)
    is_near = is_finite & (abs(x - y) <= atol + rtol * abs(y))
    return is_near | np.equal(a, b) | (np.isnan(a) & np.isnan(b) & equal_nan)


def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    axis: int = 0,
) -> Any:
    length = np.subtract(stop, start)
    if axis:
        layouts.doubt()
    step = length / (num - endpoint) if num > endpoint else length * math.nan
    points = [start + (i * step if i else 0.0 * length) for i in range(num)]
    if endpoint and num > 1:
        points[-1] = np.broadcast_to(stop, np.shape(length))
    result = (
        np.stack(points, axis) if num else np.linspace(0, np.ones(np.shape(length)), 0, axis=axis)
    )
    return (result, step) if retstep else result


def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    """The modes that only move elements, by padding the elements' positions."""
    fill = options.pop("constant_values", 0.0)
    if options or mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        refuse("np.pad on Values takes the modes constant, edge, reflect, symmetric and wrap only")
    more = {"constant_values": plain(fill).astype(object)} if mode == "constant" else {}
    return wrap(np.pad(plain(array).astype(object), pad_width, mode, **more))


def _einsum(*operands: Any, optimize: Any = False) -> Any:
    return np.einsum(
        *(plain(x) if isinstance(x, np.ndarray) else x for x in operands), optimize=optimize
    )


def _sinc(x: Any) -> Any:
    """Near 0 the slope of the quotient would cancel, so there it is the series."""
    is_near = abs(x) < 0.1
    near, far = (math.pi * np.where(is_near, x, 0.0)) ** 2, math.pi * np.where(is_near, 1.0, x)
    series: Any = 1.0
    for n in range(14, 0, -2):
        series = 1.0 - near * series * (1 / (n * (n + 1)))
    return np.where(is_near, series, np.sin(far) / far)


def _round(a: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


def astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    kind = np.dtype(dtype)
    layouts.note([x])
    if kind.kind == "b":
        return x != 0
    if kind.kind in "iu" and not scope.tracer():
        return known_numbers(x).astype(kind)[()]
    if kind == np.int64 or (kind.kind in "iu" and is_boolean(x)):
        return as_whole(np.trunc(real(x)))
    if kind not in (float, object):
        refuse(f"Values cannot become {kind}: they are float64, and can become int or bool")
    if not np.ndim(x) or is_boolean(x) or is_of_integers(x):
        return real(x)
    return np.copy(x) if copy else x


def _apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    for axis in np.ravel(axes).tolist():
        result = func(a, axis % a.ndim)
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a


def _constant(number: Any) -> Callable[..., Any]:
    return lambda x: np.full(np.shape(x), number)[()]


def _without_nans(accumulate: Callable[..., Any], neutral: float) -> Callable[..., Any]:
    return lambda a, axis=None: accumulate(np.where(np.isnan(a), neutral, a), axis)


def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None) -> Any:
    if not np.ndim(bins) and range is None:
        refuse("the bins of np.histogram would move with the Values: give bins= or range=")
    if holds_operands(plain(bins)) or holds_operands(plain(range)):
        refuse("the bins of np.histogram must be plain numbers")
    return np.histogram(known_numbers(a), bins, range, density)


OURS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "select": _select,
    "dot": _dot,
    "nan_to_num": _nan_to_num,
    "isclose": _isclose,
    "linspace": _linspace,
    "logspace": lambda start, stop, num=50, endpoint=True, base=10.0: (
        base ** _linspace(start, stop, num, endpoint)
    ),
    "pad": _pad,
    "histogram": _histogram,
    "apply_over_axes": _apply_over_axes,
    "einsum": _einsum,
    "sinc": _sinc,
    "isneginf": lambda x: x == -math.inf,
    "isposinf": lambda x: x == math.inf,
    "real": lambda val: val[()],
    "imag": _constant(0.0),
    "isreal": _constant(True),
    "iscomplex": _constant(False),
    "angle": lambda z, deg=False: np.arctan2(0.0, z) * (180 / math.pi if deg else 1),
    "count_nonzero": lambda a, axis=None, keepdims=False: np.sum(a != 0, axis, keepdims=keepdims),
    **{name: getattr(statistics, name) for name in ("mean", "average", "var", "std", "norm")},
    **{name: getattr(ordering, name) for name in ("partition", "unique")},
    **dict.fromkeys(("round", "around"), _round),
    "i0": lambda x: special.i0(x),
    **{
        f"nan{name}": statistics.skipping_nans(getattr(np, name))
        for name in ("sum", "prod", "mean", "var", "std", "max", "min")
    },
    "nancumsum": _without_nans(np.cumsum, 0.0),
    "nancumprod": _without_nans(np.cumprod, 1.0),
}
# These take arrays of every kind as they come, large traced ones too.
ON_ANY_ARRAY: dict[str, Callable[..., Any]] = {
    **linalg.NUMPY,
    "sort": ordering.sort,
    "interp": curves.interp,
    "gradient": curves.gradient,
    "astype": astype,
    **{
        prefix + name: ordering.quantiles(scale, skips_nans=bool(prefix))
        for name, scale in (("median", 1), ("quantile", 1), ("percentile", 100))
        for prefix in ("", "nan")
    },
}
