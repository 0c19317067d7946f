"""What `grad`, `jit` and their kin share: they wrap a function, and pick its arguments."""

import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from micrograd_bp.engine import Op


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
    """A function made from a function. It pickles, and binds as a method, if that one does."""

    owners: tuple[type, ...] = ()  # the classes that it has been looked up on

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if not callable(function):
            raise TypeError(f"{name} takes a function, got {type(function).__name__}")
        self.function = self.__wrapped__ = function  # the second is for inspect.signature
        own = function.name if isinstance(function, Op) else type(function).__name__
        self.__name__ = f"{name}({getattr(function, '__name__', own)})"
        self.__doc__ = getattr(function, "__doc__", None)

    def __call__(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type) -> Any:
        function = self.function
        while isinstance(function, Transform):
            function = function.function
        if not isinstance(function, FunctionType):
            return self
        if owner not in self.owners:
            self.owners += (owner,)
        return self if instance is None else MethodType(self, instance)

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
