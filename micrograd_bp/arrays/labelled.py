"""Values under the labels of a Series or a DataFrame, for the part of pandas that is arithmetic."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from micrograd_bp.arrays.conversion import holds_operands, is_pandas, plain
from micrograd_bp.arrays.value_array import as_array, stand_in, throughout
from micrograd_bp.engine import frames
from micrograd_bp.engine.op import Whole
from micrograd_bp.engine.refusals import refuse

REDUCTIONS = ("sum", "prod", "mean", "var", "std", "max", "min", "median")
_ASKING_THE_OBJECT = {"amax": "max", "amin": "min", "clip": "clip", "cumsum": "cumsum"} | {
    name: name for name in (*REDUCTIONS[:-1], "argmax", "argmin", "all", "any", "cumprod")
}
# These only move elements, or call a function on each.
_AS_ON_OBJECTS = {"shift", "apply", "map", "head", "tail", "reindex", "reset_index", "sort_index"}
_AS_ON_OBJECTS |= {"rename", "drop", "to_frame"}
_REMEDY = "take .to_numpy() first"


class Labelled(NDArrayOperatorsMixin):
    """`protocols` adds what NumPy looks for. Any attribute that is not here is refused."""

    __array_ufunc__: Any

    def __init__(self, values: Any, axes: Sequence[Any]) -> None:
        self.values, self.axes = values, list(axes)
        self.shape, self.ndim, self.size = values.shape, values.ndim, values.size
        self.index = axes[0]

    def __getattr__(self, name: str) -> Any:
        if name in REDUCTIONS:
            return partial(self._reduce, name)
        if name in ("loc", "iloc"):
            return _Indexer(lambda key: self._pick(getattr(self._positions(), name)[key]))
        if name.startswith("_") or "axes" not in vars(self):
            raise AttributeError(name)
        if self.ndim == 2 and name == "columns":
            return self.axes[1]
        if name in self.axes[-1]:
            return self[name]
        if name in _AS_ON_OBJECTS:
            return partial(self._by_pandas, name)
        if name == "keys":  # pandas asks, before it stores something
            _refuse_storing()
        if hasattr(self._positions(), name):
            refuse(f"pandas' .{name} is not known to be right on Values: {_REMEDY}")
        raise AttributeError(f"neither pandas nor the labels have {name!r}")

    def _reduce(self, name: str, axis: Any = 0, skipna: bool = True, **options: Any) -> Any:
        options = ({"ddof": 1} if name in ("var", "std") else {}) | options
        axis = {"index": 0, "columns": 1}.get(axis, axis)
        result = getattr(np, "nan" * skipna + name)(self.values, axis=axis, **options)
        return labelled(result, [self.axes[1 - axis]]) if np.ndim(result) else result

    def _by_pandas(self, name: str, *args: Any, **options: Any) -> Any:
        if "na_action" in options or (name == "apply" and self.ndim > 1):
            refuse(f"pandas' .{name} cannot see here which Values are missing: {_REMEDY}")
        result = getattr(_as_pandas(self), name)(*args, **options)
        if not is_pandas(result):
            return result
        return labelled(as_array(np.where(result.isna(), np.nan, result.to_numpy())), result.axes)

    def diff(self, periods: int = 1) -> Any:
        return self - self.shift(periods)

    def groupby(self, by: Any) -> Any:
        """Of a Series, for `.sum()` and `.mean()` only."""
        if self.ndim > 1:
            refuse("groupby on Values takes one column at a time")
        is_present = ~np.isnan(self.values)
        sums, counts = (
            _as_pandas(labelled(part, self.axes)).astype(object).groupby(by).sum()
            for part in (np.where(is_present, self.values, 0.0), is_present * 1.0)
        )
        totals = labelled(as_array(sums.to_numpy()), sums.axes)
        return SimpleNamespace(
            sum=lambda: totals, mean=lambda: totals / as_array(counts.to_numpy())
        )

    def _positions(self) -> Any:
        return labelled(np.arange(self.size).reshape(self.shape), self.axes)

    def _pick(self, positions: Any) -> Any:
        picked = self.values.ravel()[np.asarray(positions)[()]]
        return labelled(picked, positions.axes) if is_pandas(positions) else picked

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Labelled):
            refuse("a traced mask cannot select rows: use np.where")
        is_position = (
            isinstance(key, int) and self.ndim == 1 and self.index.inferred_type == "string"
        )
        return self.values[key] if is_position else self._pick(self._positions()[key])

    def __setitem__(self, *_: Any) -> NoReturn:
        refuse(f"a pandas object of Values cannot be assigned to: {_REMEDY}")

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        if frames.package_running(sys._getframe(1)) == "pandas":
            _refuse_storing()
        yield from self.values.tolist() if self.ndim == 1 else self.axes[1]

    def __contains__(self, label: object) -> bool:
        return label in self.axes[-1]

    def __bool__(self) -> NoReturn:
        raise ValueError("the truth value of a Series or DataFrame is ambiguous")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if frames.package_running(sys._getframe(1)) == "pandas":
            _refuse_storing()
        return np.array(self.values, dtype, copy=copy)

    def to_numpy(self) -> Any:
        return self.values.copy()

    def tolist(self) -> Any:
        return self.values.tolist()

    def copy(self) -> Any:
        return Labelled(self.values.copy(), self.axes)

    def astype(self, dtype: Any) -> Any:
        return labelled(self.values.astype(dtype), self.axes)

    @property
    def T(self) -> Any:
        return Labelled(self.values.T, self.axes[::-1])

    def cumsum(self, axis: int | None = 0) -> Any:
        sums = np.nancumsum(self.values, axis or 0)
        return labelled(np.where(np.isnan(self.values), np.nan, sums), self.axes)

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        clipped = self
        for limit, bound in ((lower, np.maximum), (upper, np.minimum)):
            if limit is not None:  # where a limit is NaN there is none
                bounded = bound(clipped, limit).values
                clipped = labelled(np.where(np.isnan(limit), clipped.values, bounded), self.axes)
        return clipped

    abs, add, sub, mul, div, pow, dot = (
        vars(NDArrayOperatorsMixin)[f"__{name}__"]
        for name in ("abs", "add", "sub", "mul", "truediv", "pow", "matmul")
    )


def _refuse_storing() -> NoReturn:
    refuse(f"pandas would drop the labels of these Values: keep them in a variable, or {_REMEDY}")


def _as_pandas(x: Any) -> Any:
    if not isinstance(x, Labelled):
        return x
    pandas = sys.modules["pandas"]
    return (pandas.Series if x.ndim == 1 else pandas.DataFrame)(plain(x.values), *x.axes)


class _Indexer:
    def __init__(self, pick: Callable[[Any], Any]) -> None:
        self.pick = pick

    def __getitem__(self, key: Any) -> Any:
        return self.pick(key)


def has_labels(x: object) -> bool:
    return isinstance(x, Labelled) or is_pandas(x)


def labelled(values: Any, axes: Sequence[Any]) -> Any:
    """pandas' own object if the numbers are plain."""
    if isinstance(values, Whole) or holds_operands(plain(values)):
        return Labelled(values, axes)
    pandas = sys.modules["pandas"]
    values = as_array(values) if values.dtype == object else values
    return (pandas.Series if len(axes) == 1 else pandas.DataFrame)(values, *axes)


def unlabelled(x: Any) -> Any:
    return x.values if isinstance(x, Labelled) else x.to_numpy() if is_pandas(x) else x


def _require_equal(these: Sequence[Any], those: Sequence[Any]) -> None:
    if not all(a.equals(b) for a, b in zip(these[::-1], those[::-1])):
        refuse(
            "pandas would line these operands up by their labels, which differ: do that first "
            f"with .align or .reindex, or {_REMEDY} to pair them by position"
        )


def apply_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    outs = options.get("out", ())
    if method != "__call__" or not all(isinstance(out, Labelled | np.ndarray) for out in outs):
        refuse(f"np.{ufunc.__name__} cannot be used in this way on pandas objects: {_REMEDY}")
    result = ufunc(*map(unlabelled, inputs), **throughout(unlabelled, options))
    if outs and not has_labels(outs[0]):
        return result
    if ufunc is np.matmul:
        a, b = (getattr(x, "axes", [None] * np.ndim(x)) for x in inputs)
        if a[-1] is not None and b[0] is not None:
            _require_equal(a[-1:], b[:1])
        axes = [*a[:-1], *b[1:]]
        return result if not axes or any(axis is None for axis in axes) else labelled(result, axes)
    axes, *others = sorted((x.axes for x in (*outs, *inputs) if has_labels(x)), key=len)[::-1]
    for other in others:
        _require_equal(axes, other)
    if result.shape != tuple(map(len, axes)):
        raise ValueError(f"a result of shape {result.shape} does not fit its labels")
    return outs[0] if outs else labelled(result, axes)


def apply_function(function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Most of NumPy takes a pandas object for an array, but some functions call its methods."""

    def ones(x: Any) -> Any:
        return labelled(stand_in(x.values), x.axes) if isinstance(x, Labelled) else stand_in(x)

    name = _ASKING_THE_OBJECT.get(function.__name__)
    with np.errstate(all="ignore"):
        model = function(*throughout(ones, args), **throughout(ones, options))
    if name and args and has_labels(args[0]):
        x, *rest = args
        x = x if isinstance(x, Labelled) else Labelled(x.to_numpy(), x.axes)
        if name in REDUCTIONS and not rest:
            options = options | {"axis": options.get("axis") or (0 if is_pandas(model) else None)}
        if name in ("var", "std"):
            options = {"ddof": 0} | options
        return getattr(x, name)(*rest, **options)
    if is_pandas(model):
        refuse(f"np.{function.__name__} of a pandas object is not known to be right: {_REMEDY}")
    return function(*throughout(unlabelled, args), **throughout(unlabelled, options))
