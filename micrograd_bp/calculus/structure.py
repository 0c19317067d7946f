"""Arguments and results as flat lists of numbers, and back again."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from micrograd_bp.engine.arrays import as_array, as_floats, holds_operands
from micrograd_bp.engine.op import Operand, Scalar, as_number

Shape: TypeAlias = tuple[int, ...]


def flatten(numbers: Any, name: str) -> tuple[list[Scalar], Shape]:
    """The floats and Values of a number or an array, and its shape."""
    if isinstance(numbers, Operand) or type(numbers) is float:
        return [numbers], ()
    try:
        floats = as_floats(numbers, name)
        return floats.ravel().tolist(), floats.shape
    except TypeError:
        array = np.asarray(numbers)
        if not holds_operands(array):
            raise
        return [x if isinstance(x, Operand) else as_number(x) for x in array.flat], array.shape


def unflatten(numbers: Sequence[Scalar], shape: Shape) -> Any:
    if not shape:
        return numbers[0]
    return as_array(np.fromiter(numbers, object, len(numbers))).reshape(shape)


@dataclass(frozen=True)
class Nest:
    """A result's layout: a tuple or dict of Nests, or else a number or an array."""

    shape: Shape = ()
    parts: tuple["Nest", ...] = ()
    container: type | None = None
    keys: tuple[Any, ...] = ()

    def fill(self, make: Callable[[Shape], Any]) -> Any:
        """A result like the original, in which `make` gives each number or array in turn."""
        if self.container is None:
            return make(self.shape)
        return self.assemble([part.fill(make) for part in self.parts])

    def assemble(self, parts: list[Any]) -> Any:
        if self.container is dict:
            return dict(zip(self.keys, parts))
        return getattr(self.container, "_make", tuple)(parts)


def flatten_result(result: Any) -> tuple[list[Scalar], Nest]:
    if not isinstance(result, tuple | dict):
        numbers, shape = flatten(result, "the function's result")
        return numbers, Nest(shape)
    is_dict = isinstance(result, dict)
    pairs = [flatten_result(part) for part in (result.values() if is_dict else result)]  # type: ignore[union-attr]
    parts, keys = tuple(nest for _, nest in pairs), tuple(result) if is_dict else ()
    nest = Nest((), parts, dict if is_dict else type(result), keys)
    return [number for numbers, _ in pairs for number in numbers], nest


def take(items: Iterator[Any], shape: Shape) -> list[Any]:
    return list(islice(items, math.prod(shape)))


def positions(argnums: Any, name: str) -> tuple[int, ...]:
    numbers = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
    if not all(isinstance(i, int | np.integer) and not isinstance(i, bool) for i in numbers):
        raise TypeError(f"{name} must be an integer or a tuple of them, got {argnums!r}")
    return numbers


def resolve(numbers: Sequence[int], count: int, name: str) -> list[int]:
    """Positions among `count` arguments, with negative ones counted from the end."""
    if not all(-count <= i < count for i in numbers):
        raise ValueError(
            f"{name}={numbers[0] if len(numbers) == 1 else numbers} is out of range: the call has "
            f"{count} positional argument(s)"
        )
    return [i % count for i in numbers]


class Transform:
    """A function made from a function. It pickles whenever that one does."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if not callable(function):
            raise TypeError(f"{name} takes a function, got {type(function).__name__}")
        self.function = self.__wrapped__ = function  # the second is for inspect.signature
        self.__name__ = f"{name}({getattr(function, '__name__', type(function).__name__)})"
        self.__doc__ = getattr(function, "__doc__", None)

    def __getstate__(self) -> dict[str, Any]:
        # As a decorator this has taken its function's name, which is how pickle finds that.
        function, path = self.function, ".function"
        module = sys.modules.get(getattr(function, "__module__", ""))
        holder = getattr(module, getattr(function, "__qualname__", ""), None)
        while isinstance(holder, Transform):
            if holder.function is function:
                function.__qualname__ += path
            holder, path = holder.function, path + ".function"
        return vars(self)

    def __repr__(self) -> str:
        return f"<{self.__name__}>"
