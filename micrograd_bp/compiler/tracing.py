"""Running Python once, with symbols in `.data`."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from micrograd_bp.compiler.symbols import REMEDIES, Builder, Symbol
from micrograd_bp.engine import Op, Value, calls, copying, frames, handlers, scope
from micrograd_bp.engine.guarded import settled
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.scope import Result


class TracedValue(Value):
    """Where plain Python has a float, which a set or a dict would find by its number."""

    __slots__ = ()

    def __hash__(self) -> int:
        if not sys._getframe(1).f_code.co_filename.startswith(frames.FOLDER):
            refuse(
                "the function looks up an argument in a set or a dict, but its number is not "
                f"known while compiling. List it in static_argnums. {REMEDIES}"
            )
        return id(self) >> 4


copying.register(TracedValue)


class Trace(Builder):
    """Every Value made before the trace is a parameter, which compiled code reads at each call."""

    def __init__(self, function: object, needs_watch: bool) -> None:
        super().__init__()
        self.parameters: dict[Value, Symbol] = {}
        self.call = scope.Call(function, needs_watch)
        self.epoch = self.call.epoch

    def run(self, work: Callable[[], Result]) -> Result:
        """Trace what this thread does."""
        thread = threading.get_ident()
        try:
            scope.tracers[thread] = self
            return calls.run(self.call, work)
        finally:
            del scope.tracers[thread]
            self.is_open = False

    def argument(self, symbol: Symbol, kind: type[Value] = TracedValue) -> Value:
        self.call.arguments.append(node := kind(symbol))  # type: ignore[arg-type]
        return node

    def start(self, op: Op, operands: Any, inputs: Any, is_numpy: bool | None) -> Any:
        """A node with its number, and its operands and inputs as the trace sees them."""
        inputs = self.read(operands, inputs)
        if self.call.needs_watch and is_numpy is not None:
            handlers.honour(op.name, inputs, is_numpy)
        number = op(*inputs)
        node = object.__new__(TracedValue if type(number) is Symbol else Value)
        node._number = number
        return node, operands, inputs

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
            refuse(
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

    def has_met_nan(self) -> bool:
        return "nan" in self.constants

    def read_progress(self, name: str) -> None:
        """An optimizer's steps and state are surroundings like any other, except in training."""
