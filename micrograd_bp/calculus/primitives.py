"""`primitive`: an op of the user's own."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from micrograd_bp.engine import Op, Value
from micrograd_bp.engine.op import Scalar, as_number


def primitive(name: str, forward: Callable[..., Scalar], *partials: Callable[..., Scalar]) -> Op:
    """A new op, from its function and one partial derivative per operand.

    >>> cube = primitive("cube", lambda x: x**3, lambda x: 3 * x**2)

    Each partial takes all the operands. Written with arithmetic and mg's or NumPy's functions,
    they also serve higher derivatives and the compiler.
    """
    if not (isinstance(name, str) and partials and all(map(callable, (forward, *partials)))):
        raise TypeError("call primitive(name, function, one partial derivative per operand)")
    return Op(
        name, name, partial(_result, name, forward, len(partials)), partial(_slopes, partials)
    )


def _result(name: str, forward: Callable[..., Scalar], arity: int, *operands: Scalar) -> Scalar:
    if len(operands) != arity:
        raise TypeError(f"{name} has {arity} partial(s), but got {len(operands)} operand(s)")
    return _call(forward, operands)


def _slopes(partials: Sequence[Callable[..., Scalar]], *operands: Scalar) -> list[Scalar]:
    return [_call(function, operands) for function in partials]


def _call(function: Callable[..., Scalar], operands: Sequence[Scalar]) -> Scalar:
    """NumPy's floats give inf and nan where Python's raise or turn complex."""
    with np.errstate(all="ignore"):
        result = function(*(np.float64(x) if type(x) is float else x for x in operands))
    if not isinstance(result, Value):
        return as_number(result)
    if not any(isinstance(x, Value) for x in operands):
        raise TypeError("a primitive cannot close over a Value: pass it as an operand")
    return result
