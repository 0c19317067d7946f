"""The link from a compiled result to the outside Values that it depends on.

The numbers come from compiled code. The graph behind them is built only when something asks
for it, from the trace and the numbers of that call, so later changes cannot reach it.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import Any

from micrograd_bp.arrays.nests import Flat, Leaf, Nest, unflatten
from micrograd_bp.arrays.value_array import adopted
from micrograd_bp.compiler.ir import Program
from micrograd_bp.compiler.passes import interpret
from micrograd_bp.compiler.symbols import Symbol
from micrograd_bp.engine import Value, ops
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.paths import from_outside
from micrograd_bp.engine.sweep import sort_results
from micrograd_bp.engine.value import constant

KEPT_IN_RESULTS = (type(None), str, int, Enum)


class Graph:
    """The nodes that one call made on the way to its outputs."""

    def __init__(self, outputs: Sequence[Scalar], epoch: int) -> None:
        roots = [x for x in outputs if isinstance(x, Value)]
        self.outputs, self.order = outputs, sort_results(roots, since=epoch)
        self.outside = set(from_outside(roots, self.order, epoch))

    def copy(self, number: Callable[[Scalar], float], kept: set[Value]) -> list[Any]:
        """The outputs of a copy with these numbers. Any leaf not `kept` is a constant."""
        copies: dict[Value, Value] = {}

        def copy_of(node: Value, x: Scalar) -> Value:
            return copies[node] if node in copies else node if node in kept else constant(number(x))

        for node in self.order:
            copy = copies[node] = Value(number(node._number), node.label)
            copy._rule, copy._inputs = node._rule, tuple(map(number, node._inputs))
            copy._operands = tuple(map(copy_of, node._operands, node._inputs))
            copy._is_numpy = node._is_numpy
        return [copy_of(x, x._number) if isinstance(x, Value) else number(x) for x in self.outputs]


class Replay:
    """One call, or one row of one, that compiled code has made."""

    def __init__(self, graph: Graph, program: Program, buffers: Mapping[str, Any]) -> None:
        self.graph, self.program, self.buffers = graph, program, buffers

    @cached_property
    def outputs(self) -> list[Value]:
        numbers = interpret(self.program, self.buffers)
        outputs = self.graph.copy(
            lambda x: numbers[x.index] if type(x) is Symbol else x, self.graph.outside
        )
        return [x if isinstance(x, Value) else constant(x) for x in outputs]


class _Operands(Sequence[Value]):
    """Stands for a tuple of one node, which does not exist until it is looked at."""

    __slots__ = ("position", "replay")

    def __init__(self, replay: Replay, position: int) -> None:
        self.replay, self.position = replay, position

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: Any) -> Any:
        return (self.replay.outputs[self.position],)[index]


def linked(result: Any, nest: Nest, replays: Sequence[Replay], has_rows: bool) -> Any:
    """The result of compiled code, with a Value for each number."""
    arrays, start = iter(Flat(result, "the result", KEPT_IN_RESULTS, is_result=True).arrays), 0

    def link(leaf: Leaf) -> Any:
        nonlocal start
        positions, array = range(start, start := start + leaf.size), next(arrays)
        layout = Leaf(array.shape, leaf.kind) if has_rows else leaf
        numbers = array.ravel().tolist()
        if not leaf.is_boolean:
            operands = (_Operands(replay, position) for replay in replays for position in positions)
            numbers = list(map(_node, numbers, operands))
        return layout.build(numbers, adopted)

    return nest.fill(link)


def _node(number: float, operands: Any) -> Value:
    node = Value(number)
    node._rule, node._operands, node._inputs = ops.alias, operands, (number,)
    return node


def detached(result: Any, epoch: int, arguments: Sequence[Scalar]) -> Any:
    """The result of Python code, cut off from all older Values but the arguments."""
    flat = Flat(result, "the result", KEPT_IN_RESULTS, is_result=True)
    kept = {x for x in arguments if isinstance(x, Value)}
    outputs = Graph(flat.numbers(), epoch).copy(lambda x: x, kept)
    return unflatten(flat.nest, outputs)
