"""Running Python once with symbols in `.data`, and baking in nothing that can change."""

import random
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from micrograd_bp.compiler.ir import TraceError
from micrograd_bp.compiler.symbols import REMEDIES, Builder, Symbol
from micrograd_bp.engine import Value, scope
from micrograd_bp.engine.guarded import settled
from micrograd_bp.engine.op import Scalar

_SEARCH_DEPTH = 8


class Trace(Builder):
    """Every Value made before the trace is a parameter, which compiled code reads at each call."""

    def __init__(self) -> None:
        super().__init__()
        self.parameters: dict[Value, Symbol] = {}
        self.epoch = 0

    @contextmanager
    def running(self, objects: Sequence[object]) -> Iterator[None]:
        """Trace what this thread does, and watch the random generators among `objects`."""
        kinds = random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator
        generators: list[Any] = [x for x in objects if isinstance(x, kinds)]
        # Other threads draw from the global ones too; then watch only those that are named.
        is_alone = threading.active_count() == 1
        generators += [m for m in (random, np.random) if is_alone or id(m) in map(id, objects)]
        before = [_state(generator) for generator in generators]
        with scope.new_epoch() as self.epoch:
            scope.tracers[threading.get_ident()] = self
            try:
                yield
            except IndexError as error:
                error.add_note("While compiling, no index or mask can depend on data: use np.where")
                raise
            finally:
                del scope.tracers[threading.get_ident()]
                self.is_open = False
        if before != [_state(generator) for generator in generators]:
            refuse_change("draws random numbers")

    def read(self, values: Sequence[Value], numbers: Sequence[Scalar]) -> tuple[Scalar, ...]:
        epoch = self.epoch
        return tuple(
            [x if v._epoch >= epoch else self.parameter(v) for v, x in zip(values, numbers)]
        )

    def parameter(self, value: Value) -> Symbol:
        if value not in self.parameters:
            self.parameters[value] = self.load("parameters", len(self.parameters))
        return self.parameters[value]

    def claim(self, value: Value, action: str) -> None:
        if value._epoch < self.epoch:
            raise TraceError(
                f"a compiled function cannot {action} a Value from outside it: return "
                "derivatives with mg.grad, or train with mg.fit"
            )

    def admit(self, gradients: dict[Value, Scalar]) -> dict[Value, Scalar]:
        for node in gradients:
            self.claim(node, "call backward() through")
        return {node: settled(gradient) for node, gradient in gradients.items()}

    def dot(self, xs: Sequence[Scalar], ys: Sequence[Scalar], bias: Scalar) -> Value | None:
        """A trace of a network keeps dot products whole; here they are ordinary ops."""
        return None


def refuse_change(what: str = "computes something else each time it runs") -> NoReturn:
    raise TraceError(f"the function {what}, and compiling would freeze one outcome. {REMEDIES}")


def reachable(*roots: object) -> list[object]:
    """What functions and models hold: closures, the globals that they name, attributes."""
    seen: dict[int, object] = {}
    for _ in range(_SEARCH_DEPTH):
        fresh = {id(x): x for x in roots if id(x) not in seen and not isinstance(x, _INERT)}
        seen |= fresh
        roots = tuple([part for x in fresh.values() for part in _parts(x)])
    return list(seen.values())


_INERT = (Value, float, int, str, np.ndarray, type(None))


def _parts(x: Any) -> Sequence[object]:
    if isinstance(x, list | tuple):
        return () if x and isinstance(x[0], _INERT) and len(x) > 8 else x
    if isinstance(x, Mapping):
        return _parts(list(x.values()))
    if isinstance(x, partial):
        return x.func, *x.args, *x.keywords.values()
    if isinstance(x, FunctionType):
        parts = [*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
        for cell in x.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                parts.append(cell.cell_contents)
        names = [] if _is_library(x) else _global_names(x.__code__)
        named = [x.__globals__.get(name, sys.modules.get(name)) for name in names]
        modules = [vars(module) for module in named if isinstance(module, ModuleType)]
        return parts + named + [module.get(name) for module in modules for name in names]
    if isinstance(x, ModuleType) or (isinstance(x, type) and _is_library(x)):
        return ()
    bound = [x.__func__] if isinstance(x, MethodType) else []
    return [getattr(x, "__self__", None), type(x), *bound, *getattr(x, "__dict__", {}).values()]


def _is_library(x: Any) -> bool:
    package = str(x.__module__).partition(".")[0]
    return package in ("micrograd_bp", "numpy") or package in sys.stdlib_module_names


def _global_names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _global_names(each))]


def _state(generator: Any) -> object:
    if isinstance(generator, random.SystemRandom):
        return None  # it has none; the two traces will differ
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return _frozen(generator.get_state(legacy=False))
    return _frozen(getattr(generator, "bit_generator", generator).state)


def _frozen(state: Any) -> object:
    if isinstance(state, dict):
        return [_frozen(part) for part in state.values()]
    return state.tobytes() if isinstance(state, np.ndarray) else state
