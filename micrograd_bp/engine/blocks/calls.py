"""A call of compiled code among Values: one block, whose derivatives are compiled code too."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.engine.blocks.block import NUMBER, Block, Gradient, Result, Rule, Tangents
from micrograd_bp.engine.blocks.linear import arrived, marked
from micrograd_bp.engine.blocks.modes import pull_through, push_through
from micrograd_bp.engine.guarded import unmarked
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import Value, data_of

_NOTHING = np.array(-0.0).view(np.int64)


class Given(NamedTuple):
    """One input or output: a float or a flat array, and the Values at some of its positions."""

    numbers: Any
    values: Sequence[Value] = ()
    positions: Any = ()

    @classmethod
    def of(cls, items: Sequence[Scalar], is_number: bool = False) -> "Given":
        numbers = np.array([data_of(x) for x in items], float)
        positions = [k for k, x in enumerate(items) if isinstance(x, Value)]
        return cls(
            numbers.item() if is_number else numbers, [items[k] for k in positions], positions
        )

    def items(self) -> list[Scalar]:
        return list(self.values) or np.ravel(self.numbers).tolist()  # as outputs are all or none


def linked(function: Any, inputs: Sequence[Given], outputs: Sequence[Any]) -> list[Given]:
    """The numbers that a `compiler.functions.Function` has computed, as Values."""
    call, hub = Call(function, inputs, list(map(np.size, outputs))), Value(0.0)
    hub._rule, hub._operands = call, tuple([x for each in inputs for x in each.values])
    numbers = [np.ravel(x.numbers)[x.positions] for x in inputs if x.values]
    hub._inputs = tuple(np.concatenate(numbers).tolist())
    if function.body.extents == [NUMBER]:
        hub._rule, hub._number = _Single(call), outputs[0]
        return [Given(outputs[0], [hub])]

    return [
        Given(x, [Result(k).of(hub, y) for k, y in enumerate(np.ravel(x).tolist(), start)])
        for x, start in zip(outputs, call.starts)
    ]


class Call(Block):
    """It keeps the numbers of its call, since the caller may change its arrays afterwards."""

    def __init__(self, function: Any, inputs: Sequence[Given], sizes: Sequence[int]) -> None:
        self.function, self.sizes, self.starts = function, sizes, list(accumulate(sizes, initial=0))
        self.inputs = [
            Given(
                x.numbers if type(x.numbers) is float else x.numbers.copy(),
                (),
                x.positions if x.values else (),
            )
            for x in inputs
        ]
        ends = list(accumulate((len(x.values) for x in inputs), initial=0))
        self.spans = list(map(slice, ends, ends[1:]))  # of each input's Values among the operands

    name = symbol = property(lambda self: self.function.name)

    def _given(self, operands: Sequence[Scalar], as_graph: bool) -> list[Given]:
        if not as_graph:
            return self.inputs
        pairs = zip(self.inputs, (operands[span] for span in self.spans))
        kept = [
            (x, [(v, k) for v, k in zip(own, x.positions) if isinstance(v, Value)])
            for x, own in pairs
        ]
        return [Given(x.numbers, [v for v, _ in own], [k for _, k in own]) for x, own in kept]

    def pull(
        self,
        inputs: Sequence[Scalar],
        hub: Scalar,
        gradients: dict[int, Gradient],
        wanted: Sequence[bool],
    ) -> list[Gradient]:
        body, as_graph, seeds = self.function.body, isinstance(hub, Value), dict[int, Any]()
        for position, gradient in gradients.items():
            k = bisect_right(self.starts, position) - 1
            seeds.setdefault(k, {})[position - self.starts[k]] = gradient
        forms = tuple((k, len(seeds[k]) < self.sizes[k]) for k in sorted(seeds))
        active = tuple(any(wanted[span]) for span in self.spans)
        n, extents = len(active), self.function.extents

        def pullback(*xs: Scalar) -> list[Scalar]:
            given = {k: arrived(x, may_lack) for (k, may_lack), x in zip(forms, xs[n:])}
            found = pull_through(body, xs[:n], given, active)
            return [marked(found[k], extents[k]) for k in range(n) if active[k]]

        more = [body.extents[k] for k, _ in forms]
        given = [_scattered(seeds[k], self.sizes[k], body.extents[k]) for k, _ in forms]
        is_linked = as_graph or any(x.values for x in given)
        function = self.function.derivative(("pull", forms, active), pullback, more, is_linked)
        sizes = [np.size(x.numbers) for x, is_active in zip(self.inputs, active) if is_active]
        found = iter(function([*self._given(inputs, as_graph), *given], sizes))
        return [
            share
            for x, is_active in zip(self.inputs, active)
            for share in (
                _shares(next(found), x.positions) if is_active else [None] * len(x.positions)
            )
        ]

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        body, as_graph = self.function.body, isinstance(hub, Value)
        active = [k for k, span in enumerate(self.spans) if any(tangents[span])]
        n, extents = len(self.spans), self.function.extents

        def pushforward(*xs: Scalar) -> list[Scalar]:
            given = {k: {0: arrived(x, True)} for k, x in zip(active, xs[n:])}
            _, found = push_through(body, xs[:n], [given.get(k, {}) for k in range(n)])
            return [marked(each.get(0), extent) for each, extent in zip(found, body.extents)]

        more = [extents[k] for k in active]
        is_linked = as_graph or any(isinstance(x, Value) for t in tangents for x in t.values())
        function = self.function.derivative(("push", *active), pushforward, more, is_linked)
        seeds: dict[int, dict[int, dict[int, Gradient]]] = {}
        for k in active:
            for position, each in zip(self.inputs[k].positions, tangents[self.spans[k]]):
                for j, tangent in each.items():
                    seeds.setdefault(j, {}).setdefault(k, {})[position] = tangent
        pushed: list[Tangents] = [{} for _ in range(self.starts[-1])]
        for j, own in seeds.items():
            given = [
                _scattered(own.get(k, {}), np.size(self.inputs[k].numbers), extents[k])
                for k in active
            ]
            outputs = function([*self._given(inputs, as_graph), *given], self.sizes)
            shares = (share for x in outputs for share in _shares(x, slice(None)))
            for each, share in zip(pushed, shares):
                if share is not None:
                    each[j] = share
        return pushed


class _Single(Rule):
    """With one result it is an op like any other, which can be drawn and explained."""

    name = symbol = property(lambda self: self.call.name)

    def __init__(self, call: Call) -> None:
        self.call = call

    def partials(self, *inputs: Scalar) -> list[Gradient]:
        hub = next((x for x in inputs if isinstance(x, Value)), None)
        return self.call.pull(inputs, hub, {0: 1.0}, [True] * len(inputs))


def _scattered(gradients: dict[int, Gradient], size: int, extent: int) -> Given:
    numbers = np.full(size, -0.0)
    numbers[list(gradients)] = np.array(list(map(data_of, gradients.values())), float) + 0.0
    values = {k: x for k, x in gradients.items() if isinstance(x, Value)}
    return Given(numbers if extent else numbers.item(), list(values.values()), list(values))


def _shares(gradient: Given, positions: Any) -> list[Gradient]:
    if gradient.values:
        return [unmarked(x, True) for x in np.fromiter(gradient.values, object)[positions]]
    numbers = np.ravel(gradient.numbers)[positions]
    shares = numbers.astype(object)
    shares[numbers.view(np.int64) == _NOTHING] = None
    return list(shares)
