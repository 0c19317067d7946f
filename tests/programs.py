"""Seeded random functions over the elementary ops, which also run on mpmath's numbers."""

import random

from helpers import arity, reference
from micrograd_bp.engine import OPS, special

_DOMAINS = dict.fromkeys(["sqrt", "cbrt", "log", "log2", "log10", "log1p", "acosh", "pow"], 2.5)
_DOMAINS |= dict.fromkeys(
    ["divide", "softmax", "floor_divide", "remainder", "fmod"], 2.5
) | dict.fromkeys(["asin", "acos", "atanh", "tan"], 0)
_OPS = [op for op in OPS.values() if op.name not in [*special.FIXED, "xlogy", "xlog1py"]]


def random_function(seed, n_inputs=3, length=8, n_outputs=1, exact=False, tame=True):
    """With `tame`, operands are squashed to where their op is defined and moderate."""
    rng = random.Random(seed)
    lines = []
    for count in range(n_inputs, n_inputs + length):
        op = rng.choice(_OPS)
        operands = [count - 1, *(rng.randrange(count) for _ in range(arity(op) - 1))]
        rng.shuffle(operands)
        lines.append((op, operands, rng.uniform(-2, 2)))

    def function(x):
        values = list(x)
        for op, operands, constant in lines:
            operands = [values[i] for i in operands]
            if tame and op.name in _DOMAINS:
                operands = [v / (1 + v * v) + _DOMAINS[op.name] for v in operands]
            if tame and op.name in ("floor_divide", "remainder", "fmod"):
                operands[0] = operands[0] * 1.7  # x % x is on a jump
            if op.name == "where":
                operands[0] = operands[0] > constant
            result = (reference(op) if exact else op)(*operands)
            if tame:
                result = result / (1 + result * result) + constant * values[len(values) % n_inputs]
            values.append(result)
        return values[-1] if n_outputs == 1 else values[-n_outputs:]

    return function
