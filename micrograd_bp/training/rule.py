"""An optimizer's update, traced once as a function of one weight."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from micrograd_bp.arrays.value_array import throughout
from micrograd_bp.compiler.tracing.bodies import Body
from micrograd_bp.compiler.tracing.surroundings import trace_purely
from micrograd_bp.compiler.tracing.trace import Trace, traced
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.op import Op, Operand, Scalar
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.optim import Optimizer

_ELEMENTWISE = (np.where, np.clip, np.nan_to_num, np.select, np.isclose, np.copy)


def trace_rule(optimizer: Optimizer) -> Body:
    """From the gradient, lr, step, weight and state to the next weight and state."""
    for name in ("step", "zero_grad"):
        if getattr(getattr(optimizer, name), "__func__", None) is not getattr(Optimizer, name):
            cause = f"{type(optimizer).__name__} has its own {name}(); only update() compiles"
            refuse(cause, is_compiling=True)
    size = 1 + len(optimizer.state)

    def run(trace: Trace) -> tuple[list[Scalar], None]:
        trace.frozen_progress = (
            "the optimizer reads its `{}`, which each step changes: use update()'s arguments"
        )
        optimizer.lr  # noqa: B018  (as a property, it may depend on the step)
        gradient, lr, step, *own = (trace.symbol(NUMBER) for _ in range(3 + size))
        weight, *state = map(_EachWeight, own)
        results = optimizer.update(weight, _EachWeight(gradient), state, lr, step)
        if trace.parameters.singles or len(results) != size:
            refuse("update() must return the weight and its state, and read no Value")
        return [_one(result) for result in results], None

    once = partial(traced, run, optimizer, False)
    return trace_purely(once, {"optimizer": optimizer}, has_fallback=True)[0].body


class _EachWeight(NDArrayOperatorsMixin, Operand):
    """`step` gives `update` arrays of all weights, and compiled code one weight at a time.

    This stands for such an array, and allows only what treats each element on its own.
    """

    rank = 3

    def __init__(self, number: Scalar) -> None:
        self.number = (
            number.retyped(True, number.is_condition) if hasattr(number, "retyped") else number
        )

    @staticmethod
    def apply(op: Op, operands: Sequence[Scalar]) -> Scalar:
        return _EachWeight(op(*map(_one, operands)))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if method != "__call__" or ufunc.signature or options or isinstance(out, np.ndarray):
            self.refuse()
        result = _EachWeight(ufunc(*map(_one, inputs)))
        if out is not None:
            out.number, result = result.number, out
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.zeros_like, np.ones_like) and len(args) == 1 and not options:
            return _EachWeight(function(0.0)[()])
        if function not in _ELEMENTWISE or (function is np.where and len(args) == 1):
            self.refuse()
        return _EachWeight(function(*throughout(_one, args), **throughout(_one, options)))

    def copy(self) -> "_EachWeight":
        return _EachWeight(self.number)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse("update() depends on more than one weight's own numbers, lr and step")

    __array__ = __bool__ = __float__ = __getitem__ = __iter__ = refuse
    shape = size = ndim = dtype = property(refuse)


def _one(x: Any) -> Scalar:
    if isinstance(x, _EachWeight):
        return x.number
    if isinstance(x, list | tuple) or np.ndim(x):
        _EachWeight(0.0).refuse()
    return x
