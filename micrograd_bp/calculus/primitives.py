"""`primitive`: an op of the user's own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from micrograd_bp.engine import Op, Value, calls, scope
from micrograd_bp.engine.op import Operand, Scalar, as_number
from micrograd_bp.engine.refusals import refuse, users_line, withdraw


def primitive(name: str, forward: Callable[..., Scalar], *partials: Callable[..., Scalar]) -> Op:
    """A new op, from its function and one partial derivative per operand.

    >>> cube = primitive("cube", lambda x: x**3, lambda x: 3 * x**2)

    Each partial takes all the operands. Written with arithmetic and the supported functions of
    mg, NumPy and SciPy, they also serve higher derivatives and the compiler.
    """
    if not (isinstance(name, str) and partials and all(map(callable, (forward, *partials)))):
        raise TypeError("call primitive(name, function, one partial derivative per operand)")
    return Op(
        name, name, partial(_result, name, forward, len(partials)), partial(_slopes, name, partials)
    )


def _refuse(name: str, error: Exception) -> NoReturn:
    causes = [x for x in (error, error.__cause__) if isinstance(x, TypeError)]
    for cause in causes:
        withdraw(cause)
    cannot, still = (
        ("be compiled", "It still works eagerly, without jit or vmap")
        if scope.tracer()
        else ("have a second derivative", "Its first derivative still works")
    )
    refuse(
        f"the primitive {name!r} cannot {cannot}, since its function or a partial is not made of "
        f"the supported NumPy, SciPy and math functions. {still}",
        users_line(error),
    )


def _result(name: str, forward: Callable[..., Scalar], arity: int, *operands: Scalar) -> Scalar:
    if len(operands) != arity:
        raise TypeError(f"{name} has {arity} partial(s), but got {len(operands)} operand(s)")
    return _call(name, forward, operands)


def _slopes(
    name: str, partials: Sequence[Callable[..., Scalar]], *operands: Scalar
) -> list[Scalar]:
    return [_call(name, function, operands) for function in partials]


def _call(name: str, function: Callable[..., Scalar], operands: Sequence[Scalar]) -> Scalar:
    """NumPy's floats give inf and nan where Python's raise or turn complex."""
    numbers = [np.float64(x) if type(x) is float else x for x in operands]
    is_plain = not any(isinstance(x, Operand) for x in numbers)
    try:
        with np.errstate(all="ignore"):
            result = (function if is_plain else calls.callee(function))(*numbers)
    except Exception as error:
        if is_plain or not calls.is_due_to_values(error):
            raise
        _refuse(name, error)
    if not isinstance(result, Value):
        return as_number(result)
    if not any(isinstance(x, Value) for x in operands):
        raise TypeError("a primitive cannot close over a Value: pass it as an operand")
    return result
