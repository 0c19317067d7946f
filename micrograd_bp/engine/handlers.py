"""The user's `try` statements.

Python raises on a division by zero where Values give inf. That difference is harmless unless
an `except` is waiting for the error.
"""

import gc
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from types import FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from micrograd_bp.engine import bytecode, frames, scope
from micrograd_bp.engine.refusals import refuse

_MAY_RAISE = {"divide": operator.truediv, "pow": operator.pow}  # on Python's floats
_MAY_RAISE |= {"remainder": operator.mod, "floor_divide": operator.floordiv}
_OPERATORS = (".handlers", ".op", ".value", ".trace", ".symbols", ".substitutes")  # they pass it on
_WRAPPERS = (partial, MethodType, staticmethod, classmethod, property)
_DEPTH, _WIDTH = 3, 32


def honour(op_name: str, inputs: Sequence[Any], is_numpy: bool) -> None:
    """Raise what the operator would on plain numbers, if the function would catch that."""
    if is_numpy:
        return require_quiet_numpy()
    if op_name not in _MAY_RAISE or (op_name != "pow" and type(inputs[1]) is float and inputs[1]):
        return None
    modules = (frame.f_globals.get("__name__", "") for frame in frames.stack())
    if frames.package_of(next(m for m in modules if not m.endswith(_OPERATORS))) == frames.OURS:
        return None  # in a partial, say
    if all(type(x) is float for x in inputs):
        try:
            _MAY_RAISE[op_name](*inputs)
        except ArithmeticError as error:
            if is_awaited(type(error)):
                raise
    elif is_awaited(ZeroDivisionError, *[OverflowError] * (op_name == "pow")):
        refuse(
            "a `try` could catch an error of this / or **, but compiled code gives inf or NaN "
            "and raises nothing: test the operands with mg.where, or catch less"
        )


def honour_math(function: Callable[..., float], inputs: Sequence[Any]) -> None:
    """Likewise for one of `math`'s functions."""
    if any(hasattr(x, "retyped") for x in inputs):
        for error in (ValueError, OverflowError):
            require_unawaited(error)
        return
    try:
        function(*inputs)
    except (ArithmeticError, ValueError) as error:
        if is_awaited(type(error)):
            raise


def require_unawaited(error: Any) -> None:
    """For an error that compiled code may raise: by then, the `except` is gone."""
    call = scope.this_thread.call
    if call and call.needs_watch and is_awaited(error):
        refuse(f"a `try` could catch this {error.__name__}, but compiled code cannot: use `if`")


def require_quiet_numpy() -> None:
    call = scope.this_thread.call
    if (
        call
        and call.needs_watch
        and "raise" in np.geterr().values()
        and is_awaited(FloatingPointError)
    ):
        refuse(
            "a `try` waits for np.errstate to raise, but Values give inf or NaN: use np.isfinite"
        )


def is_awaited(*errors: type) -> bool:
    return catcher(*errors) is not None


def catcher(*errors: type) -> FrameType | None:
    """The user's frame, inside the calls in progress, that would catch one of these here."""
    call = scope.this_thread.call
    frame: Any = sys._getframe()
    while call and (frame := frame.f_back):
        if frame.f_globals.get("__name__") == "micrograd_bp.engine.calls":
            call = call.outer
        elif frame.f_code.co_exceptiontable and frames.is_users(frame, call.home):
            for name in bytecode.caught_at(frame.f_code, frame.f_lasti):
                first, *rest = name.split(".")
                caught = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}[first]
                for attribute in rest:
                    caught = getattr(caught, attribute)
                if any(issubclass(error, caught) for error in errors):
                    return frame  # type: ignore[no-any-return]
    return None


def needs_watch(function: object) -> bool:
    """Whether the function, or user code that it can call, must run under a trace function."""
    home, todo, seen = frames.home_of(function), [(function, 0)], set()
    for x, depth in todo:  # a function is seldom more than a few steps deep in data
        if id(x) in seen or depth > _DEPTH:
            continue
        seen.add(id(x))
        if type(x) is not FunctionType or frames.is_library(x.__module__, home):
            todo += [(part, 0 if callable(part) else depth + 1) for part in _parts(x, home)]
            continue
        if (code := bytecode.summary(x.__code__)).needs_watch:
            return True
        parts = [*map(x.__globals__.get, code.globals), x.__defaults__, x.__kwdefaults__]
        todo += [
            (part, 0)
            for part in (*parts, *gc.get_referents(*x.__closure__ or ()))
            if part is not None
        ]
    return False


def _parts(x: Any, home: str) -> list[Any]:
    if isinstance(x, _WRAPPERS):
        parts = gc.get_referents(x)
    elif isinstance(x, (list, tuple, dict)):
        items = x.values() if isinstance(x, dict) else x
        parts = [*islice(items, _WIDTH), *filter(callable, islice(items, _WIDTH, None))]
    elif type(x) is SimpleNamespace or not frames.is_library(_module_of(x), home):
        parts = list(getattr(x, "__dict__", {}).values())
        parts += x.__bases__ if isinstance(x, type) else [type(x)]
    else:
        parts = [frames.wrapped(x)]
    return [part for part in parts if part is not None and type(part) is not float]


def _module_of(x: object) -> object:
    if isinstance(x, ModuleType):
        return x.__name__
    return (x if isinstance(x, (type, FunctionType)) else type(x)).__module__
