"""`Module`: anything with parameters and a forward pass."""

import sys
from collections import deque
from collections.abc import Callable, Mapping
from functools import cache
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from micrograd_bp.arrays import as_array
from micrograd_bp.engine import calls, frames, handlers, scope
from micrograd_bp.engine.op import Floats, Operand, Scalar
from micrograd_bp.engine.refusals import TraceError
from micrograd_bp.engine.value import NO_GRADIENT, PARAMETER, Value, data_of, leaf
from micrograd_bp.nn.data import as_inputs, by_name, require_finite
from micrograd_bp.nn.memory import Names, input_names

_NO_PARTS = {float, int, str, type(None), FunctionType}


def parameter(data: float, label: str = "") -> Value:
    """A Value that pictures colour as a parameter."""
    return leaf(data, PARAMETER, label)


def as_list(numbers: Any) -> list[Scalar]:
    """A model with one output gives a bare Value; this gives a list either way."""
    if type(numbers) is list:
        return numbers
    if getattr(numbers, "ndim", 1) > 1 or isinstance(numbers, Mapping):  # these iterate over keys
        raise ValueError(
            f"expected the numbers of one sample, got a {type(numbers).__name__} of several: "
            "use model.predict for many rows"
        )
    is_bare = isinstance(numbers, Operand) or not np.iterable(numbers)
    return [numbers] if is_bare else list(numbers)


class Module:
    """Subclass it, keep Values or other Modules in attributes, and define `forward`."""

    _mg_columns: tuple[Names, Names] = None, None  # of the X and the T that `fit` first had by name

    _mg_is_users = False  # then its methods may need rewriting

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._mg_is_users = frames.package_of(cls.__module__) != frames.OURS

    def forward(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x)")

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self._mg_columns[0] and args and getattr(args[0], "ndim", 0) == 1:
            args = by_name(args[0], input_names(self), "x"), *args[1:]
        return (calls.callee(self.forward) if self._mg_is_users else self.forward)(*args, **options)

    def parameters(self) -> list[Value]:
        """The leaves among the attributes, each once: in containers and objects too."""
        found: dict[Value, None] = {}
        entered = {id(self)}

        def search(items: Any) -> None:
            for item in items:
                if isinstance(item, Value):
                    if not item._operands:
                        found[item] = None
                elif type(item) not in _NO_PARTS and id(item) not in entered:
                    entered.add(id(item))
                    parts = _contents(item)
                    # What holds this model, as an experiment or a registry does, is no part of it.
                    if isinstance(item, Module) or id(self) not in map(id, parts):
                        search(parts)

        search(_attributes(self))
        return list(found)

    def zero_grad(self) -> None:
        for weight in self.parameters():
            weight.grad = NO_GRADIENT

    def predict(self, X: Any, compile: bool = True) -> Floats:
        """The outputs for each row of X, as an array of rows × outputs."""
        rows = as_inputs(X, self, check=False)
        if not compile or scope.tracer():
            return _predict_eagerly(self, rows)
        try:
            return _compiled_predict()(self, _outputs, rows)
        except FloatingPointError:
            require_finite(rows, "X")
            raise
        except TraceError as error:
            outputs = _predict_eagerly(self, rows)  # a real fault is raised again here
            say_why_eager("predict", error)
            return outputs


def _outputs(model: Module, x: list[Scalar]) -> list[Scalar]:
    return [data_of(output) for output in as_list(calls.callee(model)(x))]


def _predict_eagerly(model: Module, rows: Floats) -> Floats:
    inputs = require_finite(rows, "X").tolist() or [[0.0] * rows.shape[1]]
    call = scope.Call(model, handlers.needs_watch(model))
    outputs: Floats = as_array(calls.run(call, lambda: [_outputs(model, x) for x in inputs]))
    return outputs[: len(rows)]


@cache
def _compiled_predict() -> Callable[..., Floats]:
    from micrograd_bp.compiler.models import predict

    return predict


def say_why_eager(caller: str, error: TraceError) -> None:
    print(f"{caller} runs on the slower eager engine (compile=False): {error}", file=sys.stderr)


def _contents(item: Any) -> list[Any]:
    if isinstance(item, Module):
        has_own_list = type(item).parameters is not Module.parameters
        return item.parameters() if has_own_list else _attributes(item)
    if isinstance(item, np.ndarray):
        return item.ravel().tolist() if item.dtype == object else []
    is_users = not frames.is_library(type(item).__module__) and not hasattr(item, "state_size")
    return _attributes(item) if is_users or isinstance(item, SimpleNamespace) else _items(item)


def _items(item: object) -> list[Any]:
    if isinstance(item, (list, tuple, set, frozenset, deque)):
        return list(item)
    return list(item.values()) if isinstance(item, Mapping) else []


def _attributes(item: object) -> list[Any]:
    """An object's own, its items, its slots, and those of the user's classes that it belongs to."""
    found = [*getattr(item, "__dict__", {}).values(), *_items(item)]
    for kind in type(item).__mro__:
        if frames.package_of(kind.__module__) not in (frames.OURS, "builtins"):
            for name, part in vars(kind).items():
                if name[:2] != "__":
                    is_slot = type(part) is MemberDescriptorType
                    found.append(getattr(item, name, None) if is_slot else part)
    return found
