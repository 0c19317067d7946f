"""The Values that a trace reads from outside, as arrays that its program takes.

Dot products of weights with the same inputs become one product with a matrix, so the trace goes
by a model's units and not by its weights. All other Values share one more array.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from micrograd_bp.compiler.codegen.tiles import stride_for
from micrograd_bp.compiler.ir.builder import Region
from micrograd_bp.compiler.ir.program import Input
from micrograd_bp.compiler.runtime import native
from micrograd_bp.compiler.tracing.bodies import Source
from micrograd_bp.compiler.tracing.outside import TracedValue
from micrograd_bp.compiler.tracing.surroundings import identities
from micrograd_bp.compiler.tracing.symbols import Recorder, Symbol
from micrograd_bp.engine import Value, scope
from micrograd_bp.engine.blocks.block import NUMBER, Result, tracer
from micrograd_bp.engine.blocks.linear import Place, element, entry_at, merge, pack
from micrograd_bp.engine.blocks.loops import loop
from micrograd_bp.engine.blocks.product import Contraction, Matrix, Product
from micrograd_bp.engine.op import Floats, Scalar
from micrograd_bp.engine.store import Store


@dataclass(eq=False)
class Array:
    values: list[Value]
    positions: Any  # of each
    extent: int


@dataclass(eq=False)
class _Layer:
    """A product that may still gain units."""

    inputs: tuple[Scalar, ...]
    packed: Scalar
    node: Value
    weights: list[Value] = field(default_factory=list)  # unit by unit
    units: list[Value] = field(default_factory=list)


class Parameters:
    def __init__(self, recorder: Recorder, began: int) -> None:
        self.recorder, self.began = recorder, began
        self.singles: dict[Value, Symbol] = {}
        self.matrices: dict[tuple[int, bytes], tuple[Value, Array]] = {}
        self.users: dict[tuple[int, bytes], set[Region]] = {}  # of each matrix
        self.growing: dict[Any, _Layer] = {}

    def read(self, value: Value) -> Symbol:
        if value not in self.singles:
            if not self.singles:
                self.array = self.recorder.symbol(1, home=self.recorder.regions[0])
            self.singles[value] = self.recorder.element(self.array, len(self.singles))
        return self.singles[value]

    def are_outside(self, numbers: Sequence[Scalar]) -> bool:
        try:
            return bool(numbers[0]._born < self.began > max([x._born for x in numbers]))
        except AttributeError:
            return False

    def dot(self, xs: tuple[Scalar, ...], ys: tuple[Scalar, ...]) -> Value | None:
        """One more unit of a layer, if just one side is all weights."""
        sides = self.are_outside(xs), self.are_outside(ys)
        if sides[0] == sides[1]:
            return None
        weights, inputs = (xs, ys) if sides[0] else (ys, xs)
        key = self.recorder.regions[-1], scope.this_thread.call, identities(list(inputs))
        if key not in self.growing:
            packed, product = pack(inputs), self.recorder.emit("merge", (), 1)  # until it is known
            self.growing[key] = _Layer(inputs, packed, TracedValue(product))
        layer = self.growing[key]
        layer.node._operands = (layer.node,)  # likewise
        layer.weights += weights
        layer.units.append(element(layer.node, len(layer.units)))
        return layer.units[-1]

    def settle(self, region: Region | None = None) -> None:
        """Let no layer grow any further, or none of one region."""
        recorder = self.recorder
        for key in [key for key in self.growing if region in (None, key[0])]:
            layer = self.growing.pop(key)
            depth, units = len(layer.inputs), len(layer.units)
            weights, array = self._matrix(layer.weights, depth, units, key[0])
            right = Matrix(array.extent // depth, 1)
            detail = Contraction(1, depth, units, Matrix(depth, 1), right, Matrix(units, 1), units)
            packed = layer.packed if isinstance(layer.packed, Value) else TracedValue(layer.packed)
            node, symbols = layer.node, (packed._number, weights._number)
            symbol: Any = node._number
            recorder.code[symbol.index] = "product", tuple(x.index for x in symbols), detail  # type: ignore[attr-defined]
            hub = TracedValue(symbol)
            hub._rule, hub._operands, hub._inputs = Product(detail), (packed, weights), symbols
            node._rule, node._operands, node._inputs = Result(0), (hub,), (symbol,)
            hub._born = node._born
            for unit in layer.units:
                unit._rule.extent = units  # type: ignore[attr-defined]

    def undoing(self) -> Callable[[], None]:
        """A way to forget the matrices of bodies that are traced from now on, and then dropped."""
        known, regions = set(self.matrices), list(self.recorder.regions)

        def undo() -> None:
            for key in self.matrices.keys() - known:
                if any(region in self.users[key] for region in regions):
                    continue
                symbol: Any = self.matrices.pop(key)[0]._number
                self.recorder.regions[0].inputs.remove(symbol.index)

        return undo

    def _matrix(
        self, weights: list[Value], depth: int, units: int, user: Region
    ) -> tuple[Value, Array]:
        """It lies [from][to], with rows of whole vectors."""
        key = depth, identities(weights)
        self.users.setdefault(key, set()).add(user)
        if key not in self.matrices:
            stride = stride_for(units, native.host_width()) if units > 1 else 1
            positions = np.add.outer(np.arange(units), np.arange(depth) * stride).ravel()
            node = TracedValue(self.recorder.symbol(depth * stride, home=self.recorder.regions[0]))
            node._born = self.began
            self.matrices[key] = node, Array(weights, positions, depth * stride)
        return self.matrices[key]

    def finish(self) -> tuple[list[Array], dict[Value, Source]]:
        """The arrays, which become the last inputs, and the leaves that stand for them."""
        self.settle()
        inputs, sources = self.recorder.regions[0].inputs, {}
        found = [(node._number, array) for node, array in self.matrices.values()]
        if self.singles:
            count = len(self.singles)
            self.recorder.code[self.array.index] = "input", (), Input(count)
            found.append((self.array, Array(list(self.singles), np.arange(count), count)))  # type: ignore[arg-type]
        inputs[len(inputs) - len(found) :] = [symbol.index for symbol, _ in found]  # type: ignore[attr-defined]
        for k, (node, _) in enumerate(self.matrices.values(), len(inputs) - len(found)):
            sources[node] = Source(k)
        sources.update({x: Source(len(inputs) - 1, k) for k, x in enumerate(self.singles)})
        return [array for _, array in found], sources

    def values(self) -> list[Value]:
        self.settle()
        return [*(x for _, array in self.matrices.values() for x in array.values), *self.singles]

    def is_matrix(self, node: Value) -> bool:
        return any(node is matrix for matrix, _ in self.matrices.values())


class Layout:
    """One place for each Value, however many of a trace's arrays it is in."""

    def __init__(self, wanted: list[Array]) -> None:
        self.wanted, self.arrays, known = wanted, list[Array](), set[Value]()
        strays: dict[Value, None] = {}
        for array in wanted:
            own = set(array.values)
            if len(own) == len(array.values) and known.isdisjoint(own):
                self.arrays.append(array)
                known |= own
            else:
                strays.update(dict.fromkeys(array.values))
        if rest := [x for x in strays if x not in known]:
            self.arrays.append(Array(rest, np.arange(len(rest)), len(rest)))
        *self.starts, self.size = accumulate(
            (-(-a.extent // 8) * 8 for a in self.arrays), initial=0
        )
        self.values = [x for array in self.arrays for x in array.values]
        slots = [array.positions + start for array, start in zip(self.arrays, self.starts)]
        self.slots = np.concatenate(slots) if slots else np.zeros(0, int)
        self._store: Store | None = None
        self._views: tuple[Any, list[Floats]] = None, []

    def spread(self, arrays: Sequence[Scalar]) -> list[Scalar]:
        """In a trace, the arrays that were wanted, from those that there are."""
        own = dict(zip(self.arrays, arrays))
        whole = merge([Place(s, (), self.size + 1)(x)[0] for s, x in zip(self.starts, arrays)])
        slot_of = dict(zip(self.values, self.slots.tolist()))

        def gathered(array: Array) -> Scalar:
            table = np.full(array.extent, self.size)  # padding has a gradient, but of no weight
            table[array.positions] = [slot_of[x] for x in array.values]
            xs = [(tracer().table(table), NUMBER)]
            _, ys, _ = loop(lambda i, _, ks: ((), [entry_at(whole, *ks)], ()), array.extent, xs=xs)
            return ys[0]

        return [own[array] if array in own else gathered(array) for array in self.wanted]

    @property
    def store(self) -> Store:
        if self._store is None:
            self._store = Store(self.values, self.slots, self.size, insists=len(self.arrays) > 1)
        return self._store

    def split(self, flat: Floats) -> list[Floats]:
        return [flat[start : start + a.extent] for start, a in zip(self.starts, self.arrays)]

    def current(self) -> list[Floats]:
        """The arrays, with the numbers that the Values have now."""
        flat, views = (self._store or self.store).current(), self._views
        if views[0] is not flat:
            views = self._views = flat, self.split(flat)
        return views[1]
