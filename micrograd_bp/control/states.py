"""What a loop carries or a branch returns: nests that must keep their form."""

from typing import Any

import numpy as np

from micrograd_bp.arrays import pieces
from micrograd_bp.arrays.labelled import has_labels
from micrograd_bp.arrays.nests import Branch, Flat, Leaf, Nest, Static, items_of, leaves
from micrograd_bp.engine import Value
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import data_of

_WIDER = [bool, np.bool_, int, float, np.float64]


class State(Flat):
    """Lists stay lists here, and integers stay integers."""

    sequences = ()

    def __init__(self, x: object, name: str, is_result: bool = False) -> None:
        super().__init__(x, name, (type(None), str), is_result, bool if is_result else None)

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
    one, other = _described(first), _described(second)
    return refuse(complaint.format(name, one, "one with other labels" if one == other else other))


def copied(x: Any, like: "Nest | None" = None) -> Any:
    """What compiled code would hand on: new containers and arrays, and those of floats.

    A dict has its keys in the order of `like`, if they are the same keys.
    """
    items = items_of(x, "the state")
    if items is None:
        if isinstance(x, np.ndarray) and x.dtype.kind in "iu":
            return x.astype(float)
        return x.copy() if isinstance(x, np.ndarray) or has_labels(x) else x
    models = dict(zip(_names(like), like.parts)) if isinstance(like, Branch) else {}
    keys = tuple(models if models.keys() == items.keys() else items)
    parts = [copied(items[key], models.get(key)) for key in keys]
    return Branch(type(x), keys, (), getattr(x, "default_factory", None)).assemble(parts)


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
    if type(condition) in (bool, np.bool_):
        return bool(condition)
    flat = State(condition, name)
    if condition is None:
        refuse(f"{name} is None: is a `return` missing?")
    if not isinstance(flat.nest, Leaf) or flat.nest.size != 1:
        refuse(f"{name} must be one truth value, not {_described(flat.nest)}: use np.any or np.all")
    number = data_of(flat.numbers()[0])
    holds = number != 0.0
    return holds if isinstance(holds, Traced) else bool(holds)
