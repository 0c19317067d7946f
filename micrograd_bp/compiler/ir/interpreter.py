"""What a program means. The passes and the native code are tested against this."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd_bp.compiler.ir.program import Program, result_extents
from micrograd_bp.engine import OPS
from micrograd_bp.engine.blocks.block import ANY_LENGTH
from micrograd_bp.engine.guarded import MARKS
from micrograd_bp.engine.op import quietly

ARITHMETIC: dict[str, Callable[..., Any]] = {
    **OPS,
    **MARKS,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "and": lambda a, b: bool(a and b),
    "or": lambda a, b: bool(a or b),
}


def interpret(program: Program, inputs: Sequence[Any]) -> list[Any]:
    """The outputs, from floats and flat arrays."""
    values = list(inputs)
    with quietly():
        for op, operands, detail in program.code[program.inputs :]:
            given = [values[i] for i in operands]
            if op in ARITHMETIC:
                values.append(float(ARITHMETIC[op](*given)))
            else:
                values.append(_OTHERS[op](detail, *given))
    return [values[i] for i in program.outputs]


def _start(window: Any, indices: Sequence[float]) -> int:
    return int(window.offset + sum(map(operator.mul, window.strides, indices)))


def _run(array: Any, start: int, extent: int) -> Any:
    if extent == ANY_LENGTH:
        return array[start:]
    return array[start : start + extent] if extent else float(array[start])


def _scattered(extent: int, positions: Any, numbers: Any) -> Any:
    array = np.full(extent, -0.0)
    array[positions] = numbers
    return array


def _write(window: Any, array: Any, x: Any, *indices: float) -> Any:
    array = np.array(array, float)
    array[_start(window, indices) + np.arange(np.size(x))] = x
    return array


def _index(check: Any, x: float) -> float:
    _require(check, -check.length <= x < check.length and x == int(x), x)
    return float(x % check.length)


def _require(check: Any, condition: float, x: float) -> None:
    if not condition:
        raise check.error(check.message.format(x))


def _product(detail: Any, a: Any, b: Any, count: float = 0, chosen: Any = None) -> Any:
    rows, depth, columns, left, right, out, extent, over = (
        detail._replace(**{detail.over: int(count)}) if detail.over else detail
    )
    i, k, j = np.ogrid[:rows, :depth, :columns]
    row, term = i, k
    if chosen is not None:  # the rows of the left matrix, by number
        row, term = (
            chosen.astype(int)[x] if over == name else x for name, x in (("rows", i), ("depth", k))
        )
    x, y = a[row * left.down + term * left.across], b[k * right.down + j * right.across]
    skipped = (left.skips & (x == 0) & np.signbit(x)) | (right.skips & (y == 0) & np.signbit(y))
    sums = np.where(skipped, -0.0, x * y + 0.0).sum(axis=1, keepdims=True, initial=-0.0)
    extent = rows * out.down if extent == ANY_LENGTH else extent
    return _scattered(extent, i * out.down + j * out.across, sums)


def _loop(detail: Any, count: float, *operands: Any) -> list[Any]:
    steps, body = detail
    n, first_sum = steps.states, steps.states + steps.stacks
    state, arrays, captured = operands[:n], operands[n:], operands[n + len(steps.shares) :]
    extents = result_extents("loop", detail)[first_sum:]
    stacks: list[list[Any]] = [[] for _ in range(steps.stacks)]
    sums = [np.full(extent, -0.0) if extent else -0.0 for extent in extents]
    order = slice(None, None, -1 if steps.is_reversed else 1)
    for i in itertools.count() if steps.is_while else range(int(count))[order]:
        if steps.is_while and not state[0]:
            break
        shares = [_run(a, i * (m or 1), m) for a, m in zip(arrays, steps.shares)]
        outputs = interpret(body, [float(i), *state, *shares, *captured])
        state, sums = tuple(outputs[:n]), list(map(operator.add, sums, outputs[first_sum:]))
        for stack, x in zip(stacks, outputs[n:]):
            stack.append(x)
    return [*state, *(np.ravel(stack[order]) for stack in stacks), *sums]


def _cond(bodies: Any, condition: float, *captured: Any) -> list[Any]:
    yes, no = bodies
    if condition:
        return interpret(yes, captured[: yes.inputs])
    return interpret(no, captured[yes.inputs :])


_OTHERS: dict[str, Callable[..., Any]] = {
    "const": float,
    "table": lambda table: table.numbers,
    "fma": lambda _, a, b, c: a * b + c,
    "index": _index,
    "require": _require,
    "read": lambda window, array, *indices: _run(array, _start(window, indices), window.extent),
    "write": _write,
    "place": lambda window, x, *indices: _scattered(
        window.extent, _start(window, indices) + np.arange(np.size(x)), x
    ),
    "pack": lambda packing, *xs: _scattered(
        packing.extent, list(packing.positions or range(len(xs))), xs
    ),
    "merge": lambda _, first, *rest: sum(rest, first),
    "product": _product,
    "lapack": lambda routine, *arrays: routine(*arrays),
    "loop": _loop,
    "cond": _cond,
    "result": lambda result, results: results[result.position],
    "same": lambda *_: None,
}
