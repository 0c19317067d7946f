"""Users' data as plain arrays, where that loses nothing of its meaning."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.engine.frames import package_of
from micrograd_bp.engine.op import Floats, Operand, Whole, as_number
from micrograd_bp.engine.refusals import refuse

MASKS = "Values cannot keep a masked array's meaning: use its .compressed() or .filled()"


def plain(numbers: Any, name: str = "the array") -> NDArray[Any]:
    """An ndarray that does not call back into this package."""
    if isinstance(numbers, Operand):
        return np.fromiter([numbers], object, 1).reshape(())
    try:
        return np.array(numbers) if isinstance(numbers, Whole) else np.asarray(numbers)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error


def holds_operands(array: NDArray[Any]) -> bool:
    if isinstance(array, Whole):
        return True
    return array.dtype == object and any(isinstance(x, Operand) for x in array.flat)


def as_floats(numbers: Any, name: str = "the argument") -> Floats:
    """A float64 array, or an error that names the cause. Text is never parsed."""
    if _has_masked_entries(numbers):
        raise ValueError(f"{name} has masked entries; fill them in or drop them")
    array = plain(numbers, name)
    if array.dtype.kind in "fiub":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
    try:
        return np.array([as_number(x) for x in array.ravel().tolist()]).reshape(array.shape)
    except TypeError as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def _has_masked_entries(x: object) -> bool:
    return isinstance(x, np.ndarray) and hasattr(x, "mask") and bool(np.ma.is_masked(x))


def require_ordinary(x: object) -> None:
    """Refuse an array whose type gives its numbers a meaning that Values would not keep."""
    if (
        type(x) is np.ndarray
        or isinstance(x, np.generic | Whole)
        or not hasattr(type(x), "__array__")
    ):
        return
    if _has_masked_entries(x):
        refuse(MASKS)
    if isinstance(x, np.ndarray):
        is_ordinary = type(x).__name__ in ("ValueArray", "MaskArray", "MaskedArray", "memmap")
    else:  # by the array API standard, or pandas' containers for labels and columns
        is_ordinary = (
            hasattr(x, "__array_namespace__") or package_of(type(x).__module__) == "pandas"
        )
    if not is_ordinary:
        refuse(f"Values cannot keep the meaning of a {type(x).__name__}: take np.asarray of it")


def is_pandas(x: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(x, pandas.Series | pandas.DataFrame)


def require_same_order(indexes: Sequence[Any], names: str) -> None:
    """Rows pair up by position. Labels that would pair them otherwise make that ambiguous."""
    for other in indexes[1:]:
        first = indexes[0]
        if not first.equals(other) and len(first) == len(other) and set(first) == set(other):
            raise ValueError(
                f"{names} have the same index labels in different orders: line them up with "
                ".loc[other.index], or pair them by position with .to_numpy()"
            )
