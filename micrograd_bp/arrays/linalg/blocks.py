"""A function of whole matrices as one block, from how to compute it and how to pull back."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.arrays.any_array import data, has_ours, has_values, real
from micrograd_bp.arrays.conversion import plain
from micrograd_bp.arrays.value_array import adopted, wrap
from micrograd_bp.arrays.whole.array import around
from micrograd_bp.arrays.whole.loops import flat, joined, run
from micrograd_bp.engine import Value, guarded, scope
from micrograd_bp.engine.blocks.block import Block, Gradient, Result, Tangents
from micrograd_bp.engine.blocks.linear import arrived, gathered, is_partial, marked, pack
from micrograd_bp.engine.blocks.modes import graph_of
from micrograd_bp.engine.op import Scalar, quietly


class Factorisation(NamedTuple):
    """`pull` takes the operands, the results and the results' gradients, all as arrays. A second
    operand is a right-hand side, each column of which is a problem of its own."""

    name: str
    forward: Callable[..., Sequence[Any]]
    pull: Callable[..., Sequence[Any]]

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        if not any(map(has_values, arrays)):
            with quietly():
                return self.forward(*map(real, arrays))
        block = (_InTrace if scope.tracer() else _AmongValues)(self, arrays)
        return block.outputs(block.hub(block.operands(arrays)))


class _Matrices(Block):
    def __init__(self, rule: Factorisation, arrays: Sequence[Any]) -> None:
        self.rule, self.name, self.symbol = rule, rule.name, rule.name
        self.given = [x.shape for x in arrays]
        self.shapes: list[tuple[int, ...]] = []  # of the results, once they are computed

    def operands(self, arrays: Sequence[Any]) -> list[Scalar]:
        raise NotImplementedError

    def arrays(self, nodes: Sequence[Scalar], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
        """The inverse of `operands`."""
        raise NotImplementedError

    def outputs(self, hub: Scalar) -> list[Any]:
        raise NotImplementedError

    def computed(self, inputs: Sequence[Scalar]) -> Sequence[Any]:
        results = self.rule(*self.arrays(inputs, self.given))
        self.shapes = list(map(np.shape, results))
        return results

    def pulled(
        self, inputs: Sequence[Scalar], hub: Scalar, gradients: list[Any], may_lack: bool
    ) -> list[Any]:
        """In these gradients −0.0 is nothing. Where all that a problem gave is unused, it adds
        nothing, not even a NaN."""
        arrays = self.arrays(inputs, self.given)
        outputs = self.rule(*arrays) if hub is None else self.outputs(hub)
        if may_lack:
            lacking = [guarded.is_nothing(data(x)) != 0 for x in gradients]
            is_idle = np.all(np.stack([np.all(x) for x in lacking]))
            skipped = [is_idle, np.all(lacking[0], axis=0)] if arrays[1:] else [is_idle]
            outputs = [np.where(skipped[1], 0.0, outputs[0])] if arrays[1:] else outputs
        with quietly():
            found = self.rule.pull(*arrays, *outputs, *gradients)
        return list(map(guarded.mark, found, skipped)) if may_lack else list(found)

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        """The pullback is linear in the gradients, so its own pullback pushes forward."""
        n, zeros = len(inputs), self.zeros()

        def pullback(*xs: Scalar) -> list[Scalar]:
            return self.operands(self.pulled(xs[:n], xs[n], self.seeds(xs[n + 1 :]), False))

        graph = graph_of(pullback, [*inputs, hub, *zeros], [False] * (n + 1) + [True] * len(zeros))
        pushed: list[Tangents] = [{} for _ in zeros]
        for j in dict.fromkeys(j for each in tangents for j in each):
            found = graph.pull([(k, each.get(j)) for k, each in enumerate(tangents)])
            for each, tangent in zip(pushed, found):
                if tangent is not None:
                    each[j] = gathered(tangent)
        return pushed

    def zeros(self) -> list[Scalar]:
        """One for each of the block's own results."""
        raise NotImplementedError

    def seeds(self, nodes: Sequence[Scalar]) -> list[Any]:
        """Gradients of those, as arrays."""
        raise NotImplementedError

    @property
    def starts(self) -> list[int]:
        return list(accumulate(map(math.prod, self.shapes), initial=0))


class _AmongValues(_Matrices):
    """Each number is an operand or a result."""

    def operands(self, arrays: Sequence[Any]) -> list[Scalar]:
        return [x for array in arrays for x in plain(array).ravel().tolist()]

    def arrays(self, nodes: Sequence[Scalar], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
        numbers = real(np.fromiter(nodes, object if has_ours(tuple(nodes)) else float, len(nodes)))
        ends = accumulate(map(math.prod, shapes))
        return [numbers[end - math.prod(n) : end].reshape(n)[()] for end, n in zip(ends, shapes)]

    def evaluate(self, inputs: Sequence[Scalar], is_numpy: bool | None = None) -> float:
        self.numbers = self.operands(self.computed(inputs))
        return 0.0

    def outputs(self, hub: Scalar) -> list[Any]:
        if not isinstance(hub, Value):
            return self.arrays(self.numbers, self.shapes)
        nodes = (Result(k).of(hub, x) for k, x in enumerate(self.numbers))
        return self.seeds(list(wrap(np.fromiter(nodes, object, len(self.numbers)), adopted)))

    def zeros(self) -> list[Scalar]:
        return [0.0] * len(self.numbers)

    def seeds(self, nodes: Sequence[Scalar]) -> list[Any]:
        return self.arrays(nodes, self.shapes)

    def pull(
        self, inputs: Sequence[Scalar], hub: Scalar, gradients: dict[int, Gradient], _: object
    ) -> list[Gradient]:
        may_lack = len(gradients) < len(self.numbers)
        given = [gradients.get(k) for k in range(len(self.numbers))]
        seeds = self.seeds(list(map(guarded.marked, given)) if may_lack else given)
        found = self.operands(self.pulled(inputs, 0.0 if hub is None else hub, seeds, may_lack))
        return [guarded.unmarked(x, True) for x in found] if may_lack else found


class _InTrace(_Matrices):
    """Each operand is a flat array, and one more holds all the results."""

    def operands(self, arrays: Sequence[Any]) -> list[Scalar]:
        return list(map(flat, arrays))

    def arrays(self, nodes: Sequence[Scalar], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
        return list(map(around, nodes, shapes))

    def evaluate(self, inputs: Sequence[Scalar], is_numpy: bool | None = None) -> Scalar:
        first, *rest = self.operands(self.computed(inputs))
        return joined([first, *rest]) if rest else first

    def outputs(self, hub: Scalar) -> list[Any]:
        return self.seeds(self.results(hub))

    def zeros(self) -> list[Scalar]:
        return [pack([0.0] * self.starts[-1])]

    def seeds(self, nodes: Sequence[Scalar]) -> list[Any]:
        spans = zip(self.starts, map(math.prod, self.shapes))
        return self.arrays([run(nodes[0], *span) for span in spans], self.shapes)

    def pull(
        self, inputs: Sequence[Scalar], hub: Scalar, gradients: dict[int, Gradient], _: object
    ) -> list[Gradient]:
        may_lack = is_partial(gradients[0])
        found = self.pulled(inputs, hub, self.seeds([marked(gradients[0])]), may_lack)
        return [arrived(x, may_lack) for x in self.operands(found)]
