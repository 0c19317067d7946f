"""What a loop carries or a branch returns: nests that must keep their form."""

from typing import Any

import numpy as np

from micrograd_bp.arrays import pieces
from micrograd_bp.arrays.nests import Branch, Flat, Leaf, Nest, Static, leaves
from micrograd_bp.engine import Value
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import data_of

_WIDER = [bool, np.bool_, int, float, np.float64]


class State(Flat):
    """Lists stay lists here, and integers stay integers."""

    sequences = ()

    def __init__(self, x: object, name: str) -> None:
        super().__init__(x, name, keep=(type(None), str))

    def _layout(self, x: Any, name: str) -> Nest:
        if x is None:
            return Static(x)
        if type(x) is int or isinstance(x, np.integer):
            self.arrays.append(np.array(x, object))
            return Leaf((), int)
        return super()._layout(x, name)

    def operands(self, nest: Nest) -> list[Scalar]:
        """The pieces, for a nest that is at least as wide. Only its floats have gradients."""
        found = []
        for leaf, array in zip(leaves(nest), self.arrays):
            for x in pieces.of_array(array):
                if isinstance(x, int | np.integer) and abs(int(x)) > 2**52:
                    raise OverflowError(f"{x} is beyond 2**52, so it would not stay exact")
                is_float = leaf.kind in (float, np.float64)
                found.append((x if isinstance(x, Value) else Value(x)) if is_float else data_of(x))
        return found


def widest(first: Nest, second: Nest, name: str, complaint: str) -> Nest:
    """The layout that can hold both, which may differ only in their kinds of number."""
    if isinstance(first, Leaf) and isinstance(second, Leaf):
        if (first.shape, first.labels) == (second.shape, second.labels):
            return first._replace(kind=max(first.kind, second.kind, key=_WIDER.index))
    elif isinstance(first, Branch) and isinstance(second, Branch):
        if first.kind is second.kind and _names(first) == _names(second):
            parts = [
                widest(a, b, f"{name}[{key!r}]", complaint)
                for key, a, b in zip(_names(first), first.parts, second.parts)
            ]
            return first._replace(parts=tuple(parts))
    elif type(first) is type(second) and first == second:
        return first
    return refuse(complaint.format(name, _described(first), _described(second)))


def in_order(x: Any, nest: Nest) -> Any:
    """With each dict's keys in the nest's order, if they are the same keys."""
    if not isinstance(nest, Branch) or type(x) is not nest.kind:
        return x
    if isinstance(x, dict) and x.keys() == set(nest.keys):
        return nest.assemble([in_order(x[key], part) for key, part in zip(nest.keys, nest.parts)])
    if isinstance(x, list | tuple) and len(x) == len(nest.parts):
        return nest.assemble(list(map(in_order, x, nest.parts)))
    return x


def _names(nest: Branch) -> tuple[Any, ...]:
    return nest.keys or tuple(range(len(nest.parts)))


def _described(nest: Nest) -> str:
    if isinstance(nest, Branch):
        return f"a {nest.kind.__name__} " + (
            f"with {list(nest.keys)}" if nest.keys else f"of {len(nest.parts)}"
        )
    if isinstance(nest, Leaf):
        return (
            f"{'a table' if nest.labels else 'an array'} of shape {nest.shape}"
            if nest.shape
            else "a number"
        )
    return repr(nest.value)


def truth(condition: Any, name: str) -> Scalar:
    """A bool, or a traced one."""
    flat = State(condition, name)
    if not isinstance(flat.nest, Leaf) or flat.nest.size != 1:
        refuse(
            f"{name} must be one truth value, but it is {_described(flat.nest)}: use np.any or np.all"
        )
    number = data_of(flat.numbers()[0])
    return number != 0.0 if isinstance(number, Traced) else bool(number)
