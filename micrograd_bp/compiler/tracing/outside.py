"""Values in a trace. Importing this gives `Value` the `data`, `grad` and `backward` below."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from micrograd_bp.engine import Value, copying, frames, scope
from micrograd_bp.engine.blocks.block import Parts, extent_of
from micrograd_bp.engine.guarded import settled
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.sweep import topological_order

_FOR_THE_USER = os.path.join(frames.FOLDER, "control", "plain")  # which does their lookups


class TracedValue(Value):
    """Where plain Python has a float, which a set or a dict would find by its number."""

    __slots__ = ()
    _number: Any

    def __init__(self, number: Any, label: str = "") -> None:
        super().__init__(number, label)

    def __hash__(self) -> int:
        caller = sys._getframe(1).f_code.co_filename
        if not caller.startswith(frames.FOLDER) or caller.startswith(_FOR_THE_USER):
            refuse(
                "the function looks up an argument in a set or a dict, but its number is not "
                "known while compiling: list it in static_argnums, or index a list or an array"
            )
        return id(self) >> 4


class Datum(TracedValue):
    """A model's input or target. Eagerly it is a float, so the user's `isinstance` must agree."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        caller = sys._getframe(1)
        if frames.package_running(caller) == "abc":  # asking for `numbers.Real`, say
            caller = sys._getframe(2)
        return float if frames.is_users(caller, "") else Datum


def _data(self: Value) -> Any:
    """A Value from outside is a parameter, which compiled code reads at each call."""
    trace: Any = scope.tracers and scope.tracer()
    return trace.read(self) if trace and self._born < trace.began else self._number


def _own_only(method: Callable[..., Any], action: str) -> Callable[..., Any]:
    def checked(self: Value, *number: Any) -> Any:
        if scope.tracers and (trace := scope.tracer()):
            trace.claim(self, action)  # type: ignore[attr-defined]
        return method(self, *number)

    return checked


def _in_a_trace(backward: Callable[[Value], None]) -> Callable[[Value], None]:
    @wraps(backward)
    def traced(self: Value) -> None:
        trace: Any = scope.tracers and scope.tracer()
        if not trace:
            return backward(self)
        trace.settle()
        nodes = topological_order(self)
        for node in nodes:
            trace.claim(node, "call backward() through")
            if extent_of(node) and not node._operands:
                node._gradient = Parts(extent_of(node))  # type: ignore[assignment]
        backward(self)
        for node in nodes:
            node._gradient = settled(node._gradient)

    return traced


for _kind in (TracedValue, Datum):
    copying.register(_kind)
_plain_data, _plain_grad = vars(Value)["data"], vars(Value)["grad"]
for _name, _replacement in {
    "data": property(_data, _own_only(_plain_data.fset, "set .data of")),
    "grad": property(
        _own_only(_plain_grad.fget, "read .grad of"), _own_only(_plain_grad.fset, "set .grad of")
    ),
    "backward": _in_a_trace(Value.backward),
}.items():
    setattr(Value, _name, _replacement)
