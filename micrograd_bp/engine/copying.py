"""Pickling and copying graphs of any depth.

`pickle` and `deepcopy` recurse into operands. So a node hands them its not yet copied
ancestors first, as a flat list in topological order: by its own turn, every operand is in
the copier's memo, and nodes that are copied together stay shared.
"""

import copyreg
import threading
import weakref
from typing import Any, NoReturn

from micrograd_bp.engine import kinks, ops, scope, special  # noqa: F401, as it adds to the table
from micrograd_bp.engine.guarded import MARKS
from micrograd_bp.engine.op import Op
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.store import StoredValue
from micrograd_bp.engine.value import CONSTANT, INPUT, NO_GRADIENT, PARAMETER, Value

_BUILT_IN = {op.name: op for op in (*ops.OPS.values(), INPUT, PARAMETER, CONSTANT)}
_BUILT_IN |= {"fixed_power": ops.fixed_power, "alias": ops.alias, "root": kinks.root, **MARKS}
NAMES = {op: name for name, op in _BUILT_IN.items()}
_this_thread = threading.local()


class _Copy:
    """The nodes that one copier has met. Only its memo keeps this alive."""

    def __init__(self) -> None:
        self.met: set[Value] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


class _Original:
    """Inside a derivative a copy is the same variable, as a float's copy is the same number."""

    def __init__(self, node: Value) -> None:
        self.node = node

    def __deepcopy__(self, memo: object) -> "_Original":
        return self

    def __reduce__(self) -> NoReturn:
        refuse("pickling a Value inside a derivative would cut it off from its gradient")


def _copy_in_progress(node: Value) -> _Copy:
    copy: _Copy | None = getattr(_this_thread, "copy", lambda: None)()
    if copy is None or node in copy.met:  # no copier asks twice, so this is another one
        copy = _Copy()
        _this_thread.copy = weakref.ref(copy)
    return copy


def _unmet_ancestors(node: Value, met: set[Value]) -> list[Value]:
    order, seen = [], {node}
    stack = [(node, iter(node._operands))]
    while stack:
        for operand in stack[-1][1]:
            if operand._operands and operand not in met and operand not in seen:
                seen.add(operand)
                stack.append((operand, iter(operand._operands)))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def _reduce_value(node: Value) -> tuple[Any, ...]:
    if (call := scope.this_thread.call) and call.carries_gradient(node):
        return getattr, (_Original(node), "node")
    first = None
    if node._operands:
        copy = _copy_in_progress(node)
        first = copy, _unmet_ancestors(node, copy.met)
        copy.met.add(node)
    gradient = None if node._gradient is NO_GRADIENT else node._gradient
    fields = node._rule, node._operands, tuple(node._inputs), node.data, gradient, node.label
    return _rebuild, (first, Value if type(node) is StoredValue else type(node), *fields)


def _rebuild(_first: object, kind: type[Value], *fields: Any) -> Value:
    node = object.__new__(kind)
    node._rule, node._operands, node._inputs, node._number, gradient, node.label = fields
    node._gradient = NO_GRADIENT if gradient is None else gradient
    node._born, node._is_numpy = scope.clock, False
    return node


def _reduce_op(op: Op) -> tuple[Any, ...]:
    if op in NAMES:
        return _built_in, (NAMES[op],)
    return Op, (op.name, op.symbol, op.forward, op.partials)


def _built_in(name: str) -> Op:
    return _BUILT_IN[name]


def register(kind: type[Value]) -> None:
    copyreg.pickle(kind, _reduce_value)
    copyreg.pickle(Op, _reduce_op)
