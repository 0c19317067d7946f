"""`Value`: a number that remembers how it was computed."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from micrograd_bp.engine import ops, scope
from micrograd_bp.engine.op import (
    Op,
    Operand,
    Scalar,
    as_number,
    by_numpy,
    compare,
    is_nan,
    is_number,
    is_numpy,
)
from micrograd_bp.engine.refusals import refuse, refuse_nan_in_pandas
from micrograd_bp.engine.sweep import sort_results, sweep

# A leaf's rule computes nothing, and only says what kind of leaf it is.
INPUT, PARAMETER, CONSTANT = (
    Op(role, "", float, tuple) for role in ("input", "parameter", "constant")
)
# Zero, but this very object, so that a picture can tell "not computed" from a true 0.
NO_GRADIENT = float("0")
_blank = object.__new__


def _unary(op: Op) -> Callable[[Value], Value]:
    return lambda self: record(op, (self,), (self._number,), self._is_numpy)


def _binary(op: Op, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Any:
        if not isinstance(other, Value):
            if type(other) is not float and type(other) is not int and not is_number(other):
                return by_numpy(op.name, self, other, reflected)
            other = constant(other)
        is_numpy = self._is_numpy or other._is_numpy
        if reflected:
            return record(op, (other, self), (other._number, self._number), is_numpy)
        return record(op, (self, other), (self._number, other._number), is_numpy)

    return method


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[[Value, object], Any]:
    return lambda self, other: compare(test, self.data, data_of(other), (self, other))


def _flat(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *digits: function(self.data, *digits)


class Value(Operand):
    """A node of the graph: a float, its gradient, and the op and operands that made it.

    >>> x = Value(3.0, label="x")
    >>> (x * x + 1).backward()
    >>> x
    Value(label='x', data=3.0, grad=6.0)

    Three modules add to this class: `arrays.protocols` what NumPy looks for, `copying` how it
    is pickled, and `compiler.tracing.outside` what `data`, `grad` and `backward` do in a trace.
    """

    __slots__ = (
        "_born",
        "_gradient",
        "_inputs",
        "_is_numpy",
        "_number",
        "_operands",
        "_rule",
        "label",
    )
    rank = 2

    _rule: Op
    _operands: tuple[Value, ...]
    _inputs: tuple[float, ...]  # the operands' numbers when the op ran; leaves change later
    _born: int  # so that a call of `grad` or `jit` can tell its own Values from older ones
    _is_numpy: bool | None  # it stands for a NumPy float, as an array's element does

    def __init__(self, data: float, label: str = "") -> None:
        if not isinstance(label, str):
            raise TypeError(
                f"label must be text, got {type(label).__name__}; "
                "to define an op of your own, use mg.primitive"
            )
        self._number: float = data if type(data) is float else as_number(data)
        self._gradient = NO_GRADIENT
        self.label = label
        self._rule = INPUT
        self._operands = self._inputs = ()
        self._born, self._is_numpy = scope.clock, False

    def backward(self) -> None:
        """Set `.grad` to ∂self/∂node throughout the graph. Leaves add to what they had."""
        order = sort_results([self])
        gradients = sweep(order, {self: 1.0})
        for node in order:
            node._gradient = gradients.pop(node, NO_GRADIENT)
        for node, gradient in gradients.items():
            node._gradient = node._gradient + gradient

    def detach(self) -> Value:
        """A new leaf with the same number, through which no gradient flows back."""
        return Value(self.data, self.label)

    @property
    def data(self) -> float:
        return self._number

    @data.setter
    def data(self, number: float) -> None:
        self._number = number if type(number) is float else as_number(number)

    @property
    def grad(self) -> float:
        return self._gradient

    @grad.setter
    def grad(self, number: float) -> None:
        self._gradient = as_number(number)

    @property
    def op(self) -> Op | None:
        """The record in the op table that made this node; None for a leaf."""
        return self._rule if self._operands else None

    @property
    def operands(self) -> tuple[Value, ...]:
        return self._operands

    _prev = operands  # these two are the names that micrograd's graph drawers read

    @property
    def _op(self) -> str:
        return self._rule.symbol

    __add__, __radd__ = _binary(ops.add), _binary(ops.add, reflected=True)
    __sub__, __rsub__ = _binary(ops.subtract), _binary(ops.subtract, reflected=True)
    __mul__, __rmul__ = _binary(ops.multiply), _binary(ops.multiply, reflected=True)
    __truediv__, __rtruediv__ = _binary(ops.divide), _binary(ops.divide, reflected=True)
    __mod__, __rmod__ = _binary(ops.remainder), _binary(ops.remainder, reflected=True)
    __floordiv__ = _binary(ops.floor_divide)
    __rfloordiv__ = _binary(ops.floor_divide, reflected=True)
    _power, _fixed_power = _binary(ops.power), _binary(ops.fixed_power)
    __rpow__ = _binary(ops.power, reflected=True)
    __neg__, __pos__, __abs__ = _unary(ops.negative), _unary(ops.identity), _unary(ops.absolute)

    def __pow__(self, exponent: Any) -> Value:
        return (self._power if isinstance(exponent, Value) else self._fixed_power)(exponent)

    exp, log, log1p = _unary(ops.exp), _unary(ops.log), _unary(ops.log1p)
    sin, cos, tan, atan = _unary(ops.sin), _unary(ops.cos), _unary(ops.tan), _unary(ops.atan)
    sqrt, erf, tanh = _unary(ops.sqrt), _unary(ops.erf), _unary(ops.tanh)
    sigmoid, relu, softplus = _unary(ops.sigmoid), _unary(ops.relu), _unary(ops.softplus)

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = object.__hash__

    __bool__, __int__, __round__ = _flat(bool), _flat(int), _flat(round)
    __floor__, __ceil__, __trunc__ = _flat(math.floor), _flat(math.ceil), _flat(math.trunc)

    def __float__(self) -> NoReturn:
        float(self.data)  # a traced number has its own, more fitting, refusal
        refuse(
            "turning a Value into a number would cut it off from its gradient: use mg.exp and the "
            "like in place of math's functions, and keep Values in arrays of dtype=object. If "
            "you do want the bare number, it is .data, and jit or vmap give it with detach=True"
        )

    __index__ = __float__

    def __format__(self, spec: str) -> str:
        return format(self._number, spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = f"label={self.label!r}, " if self.label else ""
        return f"Value({label}data={self._number!r}, grad={self._gradient!r})"

    @staticmethod
    def apply(op: Op, operands: Sequence[Scalar]) -> Value:
        if len(operands) == 1:
            return record(op, (operands[0],), (operands[0]._number,))
        nodes = tuple([x if isinstance(x, Value) else constant(x) for x in operands])
        return record(op, nodes, tuple([node._number for node in nodes]))


def record(
    op: Op, operands: tuple[Value, ...], inputs: tuple[float, ...], is_numpy: bool | None = None
) -> Value:
    """Run an op on `inputs`, the operands' numbers, and keep what the sweep will need."""
    node: Value
    if scope.tracers and (tracer := scope.tracer()):  # under jit, numbers are symbols
        node, operands, inputs = tracer.start(op, operands, inputs, is_numpy)
    else:
        node = _blank(Value)
        node._number = op.evaluate(inputs, is_numpy)
    node._gradient = NO_GRADIENT
    node.label = ""
    node._rule = op
    node._operands = operands
    node._inputs = inputs
    node._born = scope.clock
    node._is_numpy = is_numpy
    return node


def constant(number: Scalar) -> Value:
    node = _blank(Value)
    is_python = type(number) is float or type(number) is int
    node._number = float(number) if is_python else as_number(number)
    node._gradient = NO_GRADIENT
    node.label = ""
    node._rule = CONSTANT
    node._operands = node._inputs = ()
    node._born = scope.clock
    node._is_numpy = not is_python and is_numpy(number)
    if type(number) is not int and is_nan(node._number):
        refuse_nan_in_pandas()
    return node


def leaf(number: Scalar, role: Op, label: str = "") -> Value:
    node = Value(number, label)
    node._rule = role
    return node


def data_of(x: Scalar) -> Scalar:
    return x.data if isinstance(x, Value) else x
