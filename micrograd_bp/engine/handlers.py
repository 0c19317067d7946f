"""The user's `try` statements.

Python raises on a division by zero where Values give inf. That difference is harmless unless
an `except` is waiting for the error.
"""

import operator
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from micrograd_bp.engine import bytecode, frames, scope
from micrograd_bp.engine.refusals import refuse

_MAY_RAISE = {"divide": operator.truediv, "pow": operator.pow}  # on Python's floats
_OPERATORS = (".handlers", ".op", ".value", ".tracing", ".symbols")  # which pass an operator on


def honour(op_name: str, inputs: Sequence[Any], is_numpy: bool) -> None:
    """Raise what the operator would on plain numbers, if the function would catch that."""
    if is_numpy:
        return require_quiet_numpy()
    if op_name not in _MAY_RAISE or (
        op_name == "divide" and type(inputs[1]) is float and inputs[1]
    ):
        return None
    modules = (frame.f_globals.get("__name__", "") for frame in frames.stack())
    if frames.package_of(next(m for m in modules if not m.endswith(_OPERATORS))) == frames.OURS:
        return None  # in a partial, say
    if all(type(x) is float for x in inputs):
        try:
            _MAY_RAISE[op_name](*inputs)
        except ArithmeticError as error:
            if _is_awaited(type(error)):
                raise
    elif _is_awaited(ZeroDivisionError, *[OverflowError] * (op_name == "pow")):
        refuse(
            "a `try` could catch an error of this / or **, but compiled code gives inf or NaN "
            "and raises nothing: test the operands with mg.where, or catch less"
        )


def require_quiet_numpy() -> None:
    call = scope.this_thread.call
    if (
        call
        and call.can_catch
        and "raise" in np.geterr().values()
        and _is_awaited(FloatingPointError)
    ):
        refuse(
            "a `try` waits for np.errstate to raise, but Values give inf or NaN: use np.isfinite"
        )


def _is_awaited(*errors: type) -> bool:
    """Whether the user's code, inside the calls in progress, would catch one of these here."""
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
                    return True
    return False


def can_catch(function: object, home: str) -> bool:
    """Whether the function, or user code that it can call, has an `except`."""
    todo, seen = [function], set()
    for x in todo:
        if x is None or id(x) in seen:
            continue
        seen.add(id(x))
        if type(x) is partial:
            todo += x.func, *x.args
        elif type(x) is MethodType:
            todo += x.__func__, x.__self__
        elif frames.is_library(_module_of(x), home):
            todo.append(frames.wrapped(x))
        elif isinstance(x, FunctionType):
            if (code := bytecode.summary(x.__code__)).has_except:
                return True
            todo += map(x.__globals__.get, code.globals)
            for cell in x.__closure__ or ():
                with suppress(ValueError):  # a variable that has no value yet
                    todo.append(cell.cell_contents)
        else:  # a module, a class or an object of the user's
            todo += getattr(x, "__dict__", {}).values()
            todo += x.__bases__ if isinstance(x, type) else [type(x)]
    return False


def _module_of(x: object) -> object:
    if isinstance(x, ModuleType):
        return x.__name__
    return (x if isinstance(x, type | FunctionType) else type(x)).__module__
