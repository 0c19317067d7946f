"""Tracing one sample's way through a model, in time that goes by its units, not its weights."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from micrograd_bp.compiler.ir import Instruction
from micrograd_bp.compiler.surroundings import Snapshot, identities, trace_purely
from micrograd_bp.compiler.symbols import Symbol
from micrograd_bp.compiler.tracing import Trace, TracedValue
from micrograd_bp.engine import Op, Value, copying, frames, scope
from micrograd_bp.engine.guarded import settled
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.sweep import sort_results, sweep
from micrograd_bp.engine.value import constant, data_of, record

MAX_MATRICES = 64  # each costs code; any further dot products are scalar ops

# In the graph, a matrix's units hang on one node, which hangs on the inputs. So the sort puts
# that node's turn after all the δs are known, and its "partials" are their product with Wᵀ.
_INPUTS = Op("inputs", "inputs", lambda *_: 0.0, lambda *passed_back: passed_back)
_UNIT = Op("unit", "unit", lambda _: 0.0, lambda _: (None,))


@dataclass(frozen=True)
class Dimensions:
    inputs: int
    units: int
    has_bias: bool


@dataclass(frozen=True)
class Network:
    """All that the code depends on. Matrix 0 is the weights used singly, as its biases."""

    code: tuple[Instruction, ...]
    outputs: tuple[int, ...]
    matrices: tuple[Dimensions, ...]
    row_sizes: tuple[int, ...]  # of X, and of T or else the predictions


@dataclass(eq=False)
class Matrix:
    inputs: tuple[Scalar, ...]
    has_bias: bool
    node: Value
    packed: Symbol
    product: Symbol
    units: list[Value] = field(default_factory=list)
    weights: list[Value] = field(default_factory=list)  # unit by unit, each with its bias last


class _Datum(TracedValue):
    """An input or a target. Eagerly it is a float, so the user's `isinstance` must say the same."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        caller = sys._getframe(1)
        if frames.package_running(caller) == "abc":  # asking for `numbers.Real`, say
            caller = sys._getframe(2)
        return float if frames.is_users(caller, "") else _Datum


copying.register(_Datum)


class NetworkTrace(Trace):
    def __init__(self, model: object, needs_watch: bool) -> None:
        super().__init__(model, needs_watch)
        self.matrices: dict[Any, Matrix] = {}
        self.latest: Matrix | None = None
        self.is_training = False
        self.substitutes: dict[Any, Any] = {}  # for a weight, a function that gives its stand-in

    def row(self, buffer: str, size: int) -> list[Value]:
        return [self.argument(self.load(buffer, i), _Datum) for i in range(size)]

    def substituted(self, x: Scalar) -> Scalar:
        if not isinstance(x, Value) or x not in self.substitutes:
            return x
        stand_in = self.substitutes.pop(x)()
        self.substitutes[x] = lambda: stand_in
        return stand_in

    def start(self, op: Op, operands: Any, inputs: Any, is_numpy: bool | None) -> Any:
        if self.substitutes:
            operands = tuple(map(self.substituted, given := operands))
            inputs = [x if a is b else a._number for a, b, x in zip(operands, given, inputs)]
        return super().start(op, operands, inputs, is_numpy)

    def read(self, values: Sequence[Value], numbers: Sequence[Scalar]) -> tuple[Scalar, ...]:
        if len(values) == 1 and values[0] in self.substitutes:  # its `.data`
            return (self.substituted(values[0])._number,)
        return super().read(values, numbers)

    def are_weights(self, numbers: Sequence[Scalar]) -> bool:
        try:
            return bool(max([number._epoch for number in numbers]) < self.epoch)
        except AttributeError:
            return False

    def dot(self, xs: Sequence[Scalar], ys: Sequence[Scalar], bias: Scalar) -> Value | None:
        if scope.this_thread.call is not self.call:  # mg.grad needs the real operands
            return None
        if self.substitutes:
            xs, ys = ([self.substituted(x) for x in each] for each in (xs, ys))
            bias = self.substituted(bias)
        weights, inputs = (xs, ys) if self.are_weights(xs) else (ys, xs)
        has_bias = self.are_weights([bias])
        if weights is ys and not self.are_weights(ys):
            return None
        matrix = self.matrix_on(tuple(inputs), has_bias)
        if matrix is None:
            return None
        unit = record(_UNIT, (matrix.node,), (0.0,))
        unit._number = self.emit("pick", (matrix.product,), len(matrix.units))  # type: ignore[assignment]
        matrix.units.append(unit)
        matrix.weights += weights
        if has_bias:
            matrix.weights.append(bias)
        return unit if has_bias or bias is None else unit + bias

    def matrix_on(self, inputs: tuple[Scalar, ...], has_bias: bool) -> Matrix | None:
        if self.latest and self.latest.inputs is inputs and self.latest.has_bias == has_bias:
            return self.latest
        key = has_bias, *map(id, inputs)
        if key not in self.matrices:
            if len(self.matrices) == MAX_MATRICES or self.are_weights(inputs):
                return None
            node = Value.apply(_INPUTS, inputs)
            packed = self.emit("pack", node._inputs)
            self.matrices[key] = Matrix(
                inputs, has_bias, node, packed, self.emit("product", (packed,))
            )
        self.latest = self.matrices[key]
        return self.latest

    def admit(self, gradients: dict[Value, Scalar]) -> dict[Value, Scalar]:
        refuse("the model or the loss calls backward()")

    def read_progress(self, name: str) -> None:
        if self.is_training:
            refuse(f"the model or the loss reads the optimizer's `{name}`, which each step changes")

    def backward(self, loss: Scalar, seed: Scalar) -> tuple[list[Symbol], dict[Value, Scalar]]:
        """The ordinary sweep. Returns each matrix's inputs and δs, and all other gradients."""
        loss = loss if isinstance(loss, Value) else constant(loss)
        matrices = {matrix.node: (k, matrix) for k, matrix in enumerate(self.matrices.values(), 1)}
        gradients: dict[Value, Scalar] = {loss: seed} | dict.fromkeys(matrices, 1.0)

        def deltas(matrix: Matrix) -> Symbol:
            return self.pack_gradients(matrix.units, gradients)

        def inputs_of(node: Value) -> Sequence[Scalar]:
            if node not in matrices:
                return node._inputs
            k, matrix = matrices[node]
            back = self.emit("product", (deltas(matrix),), (len(matrix.inputs), k, True))
            return [
                self.emit("pick", (back,), p) if x._operands or x._epoch < self.epoch else None
                for p, x in enumerate(node._operands)
            ]

        sweep(sort_results([loss], since=self.epoch), gradients, inputs_of)
        return [x for m in self.matrices.values() for x in (m.packed, deltas(m))], gradients

    def pack_gradients(self, nodes: Iterable[Value], gradients: dict[Value, Scalar]) -> Symbol:
        return self.emit("pack", [settled(gradients.get(node, 0.0)) for node in nodes], "whole")

    def network(self, outputs: Sequence[Scalar], *row_sizes: int) -> Network:
        dimensions = [Dimensions(0, len(self.parameters), True)]
        for k, matrix in enumerate(self.matrices.values(), 1):
            dimensions.append(Dimensions(len(matrix.inputs), len(matrix.units), matrix.has_bias))
            detail = len(matrix.units), k, False  # the units are known only now
            self.code[matrix.product.index] = "product", (matrix.packed.index,), detail
        program = self.finish([data_of(output) for output in outputs])
        return Network(tuple(program.code), tuple(program.outputs), tuple(dimensions), row_sizes)

    def weights(self) -> list[Value]:
        """Every use of a weight, matrix by matrix. A shared weight is here more than once."""
        weights = list(self.parameters)
        for matrix in self.matrices.values():
            weights += matrix.weights
        return weights


@dataclass(frozen=True)
class TracedNetwork:
    network: Network
    weights: list[Value] = field(compare=False)  # each use of one
    identities: bytes


def trace_network(
    run: Callable[[NetworkTrace], Network], roots: Mapping[str, object]
) -> tuple[TracedNetwork, Snapshot]:
    def once(needs_watch: bool) -> TracedNetwork:
        trace = NetworkTrace(roots["model"], needs_watch)
        network, weights = trace.run(lambda: run(trace)), trace.weights()
        return TracedNetwork(network, weights, identities(weights))

    return trace_purely(once, roots, has_fallback=True)
