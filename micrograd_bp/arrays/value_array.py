"""The arrays that stand for NumPy's float64 and bool arrays. Inside, they hold objects."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.arrays.conversion import as_floats, holds_operands, plain, require_ordinary
from micrograd_bp.arrays.layouts import note, reshaped, spelt_out
from micrograd_bp.engine import ops, scope
from micrograd_bp.engine.op import Operand, Scalar, Traced, Whole, as_number, as_numpy
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import Value, data_of


class ValueArray(np.ndarray[Any, np.dtype[Any]]):
    """Values, traced numbers and floats. `protocols` routes NumPy's functions and methods."""

    def __setitem__(self, key: Any, numbers: Any) -> None:
        super().__setitem__(key, each(self.element, numbers)[()])

    @staticmethod
    def element(x: Scalar) -> Scalar:
        return retyped(x, is_numpy=True)

    def tolist(self) -> Any:
        return each(lambda x: retyped(x, is_numpy=False), self).tolist()

    def item(self, *index: Any) -> Any:
        return retyped(super().item(*index), is_numpy=False)

    def ravel(self, order: Any = "C") -> Any:
        return reshaped(self, super().ravel(spelt_out(order, self)))

    def flatten(self, order: Any = "C") -> Any:
        return super().flatten(spelt_out(order, self))

    def reshape(self, *shape: Any, order: Any = "C", **options: Any) -> Any:
        return reshaped(self, super().reshape(*shape, order=spelt_out(order, self), **options))

    def __imatmul__(self, other: Any) -> Any:  # type: ignore[misc]
        self[...] = self @ other
        return self

    def conj(self) -> Any:
        return self

    conjugate = conj
    real, imag = property(conj), property(lambda self: np.zeros_like(self))


class MaskArray(ValueArray):
    """Conditions, some of which are traced. Eagerly, masks are NumPy's own."""

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return as_numpy(part) if isinstance(part, Traced) else part

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    @staticmethod
    def element(x: Scalar) -> Scalar:
        condition = as_numpy(x if is_condition(x) else x != 0)
        return condition.listed() if isinstance(condition, Traced) else condition

    def tolist(self) -> Any:
        return each(lambda x: x.retyped(False, True) if is_traced(x) else bool(x), self).tolist()

    def item(self, *index: Any) -> Any:
        return self.reshape(-1).tolist()[0] if self.size == 1 else refuse("use mask[i], not .item")


def is_traced(x: object) -> bool:
    return isinstance(x, Traced)


def is_condition(x: object) -> bool:
    return x.is_condition if isinstance(x, Traced) else isinstance(x, bool | np.bool_)


def is_traced_mask(x: Any) -> bool:
    """A traced condition, or an array of conditions with one among them."""
    if isinstance(x, MaskArray):
        return True
    if isinstance(x, Whole):
        return x.is_boolean
    if isinstance(x, np.ndarray):
        return x.dtype == object and all(map(is_condition, x.flat)) and holds_operands(x)
    return isinstance(x, Traced) and x.is_condition


def retyped(x: Scalar, is_numpy: bool) -> Scalar:
    """`x` as a NumPy float or a Python one. A Value from outside any call stays itself."""
    if isinstance(x, Value):
        if (x._is_numpy or False) == is_numpy or not _is_inside_a_call(x):
            return x
        x = ops.alias(x)
        x._is_numpy = is_numpy
        return x
    if isinstance(x, Traced):
        return x.retyped(is_numpy)
    number = as_number(0.0 if x is None else x)  # None is what np.empty_like holds
    return np.float64(number) if is_numpy else number


def _is_inside_a_call(x: Value) -> bool:
    call = scope.this_thread.call
    while call and call.outer:
        call = call.outer
    return call is not None and x._born >= call.began


def adopted(x: Scalar) -> Scalar:
    """An array's element from a result that nothing else refers to yet."""
    if isinstance(x, Value):
        x._is_numpy = True
        return x
    return retyped(x, is_numpy=True)


def each(function: Callable[[Scalar], Scalar], array: Any) -> NDArray[Any]:
    array = plain(array)
    if not array.flags.c_contiguous:
        note([array])
    items = map(function, array.ravel().tolist())
    return np.fromiter(items, object, array.size).reshape(array.shape)


def wrap(array: Any, element: Callable[[Scalar], Scalar] = ValueArray.element) -> Any:
    """A ValueArray, or the bare number if there are no axes."""
    if isinstance(array, Operand):
        return element(array)
    array = each(element, array)
    return array.view(ValueArray) if array.ndim else array[()]


def wrap_mask(array: Any) -> Any:
    array = each(MaskArray.element, array)
    return (array.view(MaskArray) if holds_operands(array) else array.astype(bool))[()]


def as_array(numbers: Any, element: Callable[[Scalar], Scalar] = ValueArray.element) -> Any:
    """A ValueArray if any element is a Value or is traced, and otherwise a float64 array."""
    array = plain(numbers)
    return wrap(array, element) if holds_operands(array) else as_floats(array)


def known_numbers(array: Any) -> Any:
    """The floats, for a result that has no gradient. A trace does not know them, and refuses."""
    return each(lambda x: float(data_of(x)), array).astype(float)


def elementwise(op: Callable[..., Scalar], *arrays: Any) -> Any:
    """Apply an op to each element, with broadcasting."""
    for array in arrays:
        if isinstance(array, np.ndarray):
            require_ordinary(array)
    with np.errstate(all="ignore"):
        result = np.frompyfunc(op, len(arrays), 1)(*map(plain, arrays))
    return as_array(result, adopted) if isinstance(result, np.ndarray) else result


def throughout(function: Callable[[Any], Any], argument: Any) -> Any:
    """Apply a function to everything in the lists, tuples and dicts of a NumPy call."""
    if type(argument) is dict:
        return {key: throughout(function, part) for key, part in argument.items()}
    if isinstance(argument, list | tuple):
        parts = [throughout(function, part) for part in argument]
        return getattr(argument, "_make", type(argument))(parts)
    return function(argument)


def stand_in(x: Any) -> Any:
    """Ones of the type that `x` stands for, to ask NumPy what type a result has."""
    if isinstance(x, Whole) and x.is_whole:
        return np.ones(x.shape, int)
    if isinstance(x, Operand) or (isinstance(x, np.ndarray) and x.dtype == object):
        return np.ones(
            x.shape if isinstance(x, Whole) else plain(x).shape,
            bool if is_traced_mask(x) else float,
        )
    return x.copy() if isinstance(x, np.ndarray) else x
