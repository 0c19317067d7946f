"""`x[mask]` for a traced mask. How many rows that picks is not known, so all of them are computed,
and the mask counts only in a reduction or an assignment."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from micrograd_bp.arrays.any_array import real
from micrograd_bp.arrays.value_array import is_traced_mask
from micrograd_bp.arrays.whole.loops import as_whole
from micrograd_bp.control.plain.holders import Lost
from micrograd_bp.engine import Op
from micrograd_bp.engine.conditions import require
from micrograd_bp.engine.refusals import refuse

_REDUCING = {"sum", "mean", "prod", "var", "std", "any", "all"}
_EXTREMES = {"max": -math.inf, "amax": -math.inf, "min": math.inf, "amin": math.inf}
_ELEMENTWISE = {"where", "clip", "round", "sinc", "copy", "zeros_like", "ones_like", "astype"}
_UNKNOWN_LENGTH = (
    "what a traced mask selects has no known length: it takes arithmetic, sums, means and "
    "extremes, and assignment under the same mask. Use np.where, or close over the data"
)


class Selection(NDArrayOperatorsMixin, Lost):
    """`rows` are those of the whole array. Any use that is not here is refused."""

    __hash__ = Lost.refuse

    def __init__(self, rows: Any, mask: Any) -> None:
        super().__init__(_UNKNOWN_LENGTH)
        self.rows, self.mask, self.ndim = rows, mask, rows.ndim
        self.is_nameless = False  # so that `+=` can give a new one

    @classmethod
    def of(cls, x: Any, key: Any) -> "Selection":
        mask, rest = _parts(x, key)
        rows = np.copy(x).reshape(mask.size, *x.shape[mask.ndim :])
        return cls(rows[(slice(None), *rest)], np.copy(mask).ravel())

    @property
    def shape(self) -> tuple[Any, ...]:
        return as_whole(np.sum(self.mask)), *self.rows.shape[1:]

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def wide_mask(self) -> Any:
        return self.mask[(slice(None), *[None] * (self.ndim - 1))]

    def beside(self, x: Any) -> Any:
        """What stands for another operand beside all the rows."""
        if isinstance(x, Selection) and x.ndim == self.ndim:
            if x.mask is not self.mask:
                is_same = len(x.mask) == len(self.mask) and np.all(x.mask == self.mask)
                require(is_same, TypeError, "compiled code cannot pair the rows of different masks")
            return x.rows
        if isinstance(x, Lost) or (
            np.ndim(x) >= self.ndim and np.shape(x)[: 1 - self.ndim or None] != (1,)
        ):
            self.refuse()
        return x

    def mapped(self, function: Callable[..., Any], operands: Sequence[Any]) -> "Selection":
        with np.errstate(all="ignore"):
            return Selection(function(*map(self.beside, operands)), self.mask)

    @staticmethod
    def apply(op: Any, operands: Any) -> Any:
        first = next(x for x in operands if isinstance(x, Selection))
        return first.mapped(partial(Op.over_arrays, op), operands)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        is_plain = not options or (self.is_nameless and options.get("out", [0])[0] is self)
        if method != "__call__" or not is_plain or (ufunc.signature and ufunc is not np.matmul):
            self.refuse()
        return self._product(*inputs) if ufunc is np.matmul else self.mapped(ufunc, inputs)

    def _product(self, a: Any, b: Any) -> Any:
        if a is self and self.ndim == 2 and not isinstance(b, Lost) and np.ndim(b) in (1, 2):
            return Selection(self.rows @ b, self.mask)
        is_inner = all(isinstance(x, Selection) and x.ndim == 1 for x in (a, b))
        return np.sum(a * b) if is_inner else self.refuse()

    def __array_function__(self, function: Any, _: object, args: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("ndim", "shape", "size") and not (args[1:] or options):
            return getattr(self, name)
        if name == "dot" and not options:
            return self._product(*args)
        if name in _ELEMENTWISE and "out" not in options and (name != "where" or args[2:]):
            return self.mapped(partial(function, **options), args)
        if name not in _REDUCING | _EXTREMES.keys() or args[2:] or args[0] is not self:
            self.refuse()
        return self._reduced(function, *args[1:], **options)

    def _reduced(self, function: Any, axis: Any = None, **options: Any) -> Any:
        if options.keys() - {"ddof"} or not isinstance(axis, int | None):
            self.refuse()
        if axis and axis % self.ndim:
            return Selection(function(self.rows, axis, **options), self.mask)
        if function.__name__ not in _EXTREMES:
            return function(self.rows, axis, where=self.wide_mask, **options)
        require(np.any(self.mask), ValueError, "zero-size array to reduction operation")
        return function(np.where(self.wide_mask, self.rows, _EXTREMES[function.__name__]), axis)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not tuple or type(key[0]) is not slice or key[0] != slice(None):
            self.refuse()
        return Selection(self.rows[key], self.mask) if all(map(_is_basic, key)) else self.refuse()

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCING | _EXTREMES.keys() | {"clip", "round", "copy", "astype", "dot"}:
            return partial(getattr(np, name), self)
        return super().__getattr__(name)


def _is_basic(part: Any) -> bool:
    return type(part) in (int, slice, type(None), type(...))


def is_selecting(x: Any, key: Any) -> bool:
    first, *rest = key if type(key) is tuple and key else [key]
    masks = [isinstance(k, np.ndarray) and is_traced_mask(k) for k in (first, *rest)]
    if not (any(masks) and isinstance(x, np.ndarray)):
        return False
    if not (masks[0] and all(map(_is_basic, rest))):
        refuse("a traced mask must be the first index, with only plain ones after it: use np.where")
    return True


def _parts(x: Any, key: Any) -> tuple[Any, list[Any]]:
    mask, *rest = key if type(key) is tuple else [key]
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit an array of shape {x.shape}")
    return mask, rest


def assigned(x: Any, key: Any, numbers: Any) -> tuple[Any, Any]:
    """For `x[key] = numbers`: another key and other numbers, with no mask."""
    (mask, rest), old = _parts(x, key), Selection.of(x, key)
    new = np.where(old.wide_mask, old.beside(real(numbers)), old.rows)
    return (*[slice(None)] * mask.ndim, *rest), new.reshape(*mask.shape, *old.rows.shape[1:])
