"""The ops that are neither one machine instruction nor a function of the C library."""

from functools import reduce
from typing import Any

from micrograd_bp.compiler.ir import Program
from micrograd_bp.compiler.symbols import Builder, Symbol, fma
from micrograd_bp.engine import ops
from micrograd_bp.engine.op import Scalar


def _sigmoid(x: Symbol) -> Scalar:
    small = ops.exp(-abs(x))  # shared with σ(−x), as is the division
    large = 1.0 / (1.0 + small)
    return ops.where(x >= 0.0, large, small * large)


def _relu(x: Symbol) -> Scalar:
    return ops.where(x <= 0.0, 0.0, x)


def _dot(*terms: Scalar) -> Scalar:
    n = len(terms) // 2
    total = terms[0] * terms[n]
    for x, y in zip(terms[1:n], terms[n + 1 :]):
        total = fma(x, y, total)
    return total + terms[-1] if len(terms) % 2 else total


_EXPANSIONS: dict[str, Any] = {
    "identity": lambda x: x,
    "dot": _dot,
    "sigmoid": _sigmoid,
    "softplus": lambda x: _relu(x) + ops.log1p(ops.exp(-abs(x))),
    "softmax": ops.softmax_share.forward,
    "sign": lambda x: ops.where(x > 0.0, 1.0, ops.where(x < 0.0, -1.0, x)),
    "relu": _relu,
    "maximum": lambda a, b: ops.where((a >= b) | (a != a), a, b),
    "minimum": lambda a, b: ops.where((a <= b) | (a != a), a, b),
    "max": lambda *xs: reduce(_EXPANSIONS["maximum"], xs),
    "min": lambda *xs: reduce(_EXPANSIONS["minimum"], xs),
}


def expand(program: Program) -> Program:
    if not any(op in _EXPANSIONS for op, _, _ in program.code):
        return program
    builder = Builder()
    symbols: list[Symbol] = []
    for op, operands, detail in program.code:
        inputs = [symbols[i] for i in operands]
        symbols.append(
            _EXPANSIONS[op](*inputs) if op in _EXPANSIONS else builder.emit(op, inputs, detail)
        )
    return builder.finish([symbols[i] for i in program.outputs])
