"""Backpropagation that you can read, see and check: `import micrograd_bp as mg`."""

import importlib
from typing import TYPE_CHECKING

from micrograd_bp import delta_rule, nn, optim
from micrograd_bp.calculus import (
    grad,
    gradcheck,
    hessian,
    hvp,
    jacobian,
    jvp,
    primitive,
    value_and_grad,
    vjp,
)
from micrograd_bp.control import cond, scan, while_loop
from micrograd_bp.engine import Value, dot, logsumexp, softmax, topological_order
from micrograd_bp.engine.ops import (
    atan,
    cos,
    erf,
    exp,
    log,
    log1p,
    maximum,
    minimum,
    relu,
    sigmoid,
    sin,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)
from micrograd_bp.training import History, fit

if TYPE_CHECKING:
    from micrograd_bp.checking import check_backprop, check_engine, compare, compare_gradients
    from micrograd_bp.compiler import TraceError, jit, vmap
    from micrograd_bp.explaining import exercise, explain
    from micrograd_bp.viz import draw, draw_network, plot_boundary, replay
else:  # these parts load on first use, which keeps the import quick
    _PARTS = {
        **dict.fromkeys(("check_backprop", "check_engine"), "checking"),
        **dict.fromkeys(("compare", "compare_gradients"), "checking"),
        **dict.fromkeys(("exercise", "explain"), "explaining"),
        **dict.fromkeys(("TraceError", "jit", "vmap"), "compiler"),
        **dict.fromkeys(("draw", "draw_network", "plot_boundary", "replay"), "viz"),
    }

    def __getattr__(name: str) -> object:
        if name not in _PARTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_PARTS[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "History",
    "TraceError",
    "Value",
    "atan",
    "check_backprop",
    "check_engine",
    "compare",
    "compare_gradients",
    "cond",
    "cos",
    "delta_rule",
    "dot",
    "draw",
    "draw_network",
    "erf",
    "exercise",
    "exp",
    "explain",
    "fit",
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "log",
    "log1p",
    "logsumexp",
    "maximum",
    "minimum",
    "nn",
    "optim",
    "plot_boundary",
    "primitive",
    "relu",
    "replay",
    "scan",
    "sigmoid",
    "sin",
    "softmax",
    "softplus",
    "sqrt",
    "tan",
    "tanh",
    "topological_order",
    "value_and_grad",
    "vjp",
    "vmap",
    "where",
    "while_loop",
]
