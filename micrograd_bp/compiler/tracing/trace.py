"""Running Python once, with symbols in `.data`."""

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.arrays.protocols import allow_traced_indices
from micrograd_bp.arrays.whole.indexing import compactly
from micrograd_bp.compiler.ir import dependence
from micrograd_bp.compiler.ir.builder import Region
from micrograd_bp.compiler.ir.fusion import Fuser
from micrograd_bp.compiler.ir.passes import simplified
from micrograd_bp.compiler.ir.program import Check, Input, Table
from micrograd_bp.compiler.tracing.bodies import Body, Source
from micrograd_bp.compiler.tracing.outside import TracedValue
from micrograd_bp.compiler.tracing.parameters import Layout, Parameters
from micrograd_bp.compiler.tracing.surroundings import Snapshot, identities, repeatable
from micrograd_bp.compiler.tracing.symbols import Recorder, Symbol
from micrograd_bp.engine import Op, Value, calls, handlers, ops, scope
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse, users_line
from micrograd_bp.engine.scope import Result
from micrograd_bp.engine.sweep import sort_results
from micrograd_bp.engine.value import CONSTANT, constant, data_of


class Traced(NamedTuple):
    """The body's last inputs are the layout's arrays."""

    body: Body
    layout: Layout
    notes: Any  # the caller's, which two traces must agree on too

    def __eq__(self, other: Any) -> bool:
        keys = [(x.body.program, identities(x.layout.values), x.notes) for x in (self, other)]
        return keys[0] == keys[1]

    def __ne__(self, other: object) -> bool:
        return not self == other


class Trace(Recorder):
    """Every Value made before the trace is a parameter, which compiled code reads at each call."""

    def __init__(self, function: object = None, needs_watch: bool = False) -> None:
        super().__init__()
        self.call = scope.Call(function, needs_watch)
        self.began = self.call.began
        self.parameters = Parameters(self, self.began)
        self.sources: dict[Value, Source] = {}
        self.is_parallel = False  # inside a loop whose steps may get the vector lanes
        self.frozen_progress = ""  # why it must not read an optimizer's steps or state
        self.has_nan = False
        self.substitutes: dict[Value, Callable[[], Value]] = {}  # for some Values from outside
        self.drafts: list[Draft] = []  # that are open
        self.packs: dict[bytes, tuple[Scalar, list[Scalar]]] = {}
        self.records: Any = None  # those of `control`
        self.last_checks: list[Callable[[], None]] = []
        self.faults: list[tuple[str, str]] = []  # what they found, and where

    def run(self, work: Callable[[], Result]) -> Result:
        """Trace what this thread does."""
        thread = threading.get_ident()
        try:
            scope.tracers[thread] = self
            allow_traced_indices()
            return calls.run(self.call, work)
        finally:
            del scope.tracers[thread]
            self.regions[0].is_open = False
            allow_traced_indices()

    def argument(
        self, input: Symbol, position: int | None = None, kind: type[Value] = TracedValue
    ) -> Value:
        """A leaf for the latest input, or for one element of it."""
        node = kind(input if position is None else self.element(input, position))  # type: ignore[arg-type]
        self.sources[node] = Source(len(self.regions[0].inputs) - 1, position)
        self.call.arguments.append(node)
        return node

    def finish(self, outputs: Sequence[Scalar], keeps_graph: bool | None) -> tuple[Body, Layout]:
        """With None, the graph is kept if there are parameters for it to lead to."""
        for check in self.last_checks:
            check()
        if self.faults:
            refuse(*self.faults[0])
        for output in outputs:
            data_of(output)  # it may be one more parameter
        arrays, sources = self.parameters.finish()
        keeps_graph = bool(arrays) if keeps_graph is None else keeps_graph
        leaves = self.sources | sources if keeps_graph else None
        return Body(self, self.regions[0], outputs, leaves, self.began), Layout(arrays)

    def start(self, op: Op, operands: Any, inputs: Any, is_numpy: bool | None) -> Any:
        """A node with its number, and its operands and inputs as the trace sees them."""
        if self.substitutes:
            operands, given = tuple(map(self.substituted, operands)), operands
            inputs = [x if a is b else a._number for a, b, x in zip(operands, given, inputs)]
        began, read = self.began, self.parameters.read
        inputs = tuple([x if v._born >= began else read(v) for v, x in zip(operands, inputs)])
        if self.call.needs_watch and is_numpy is not None:
            handlers.honour(op.name, inputs, is_numpy)
        number = op(*inputs) if type(op) is Op else op.evaluate(inputs)
        node = object.__new__(TracedValue if type(number) is Symbol else Value)
        node._number = number
        return node, operands, inputs

    def substituted(self, x: Value) -> Value:
        if x not in self.substitutes:
            return x
        stand_in = self.substitutes.pop(x)()
        self.substitutes[x] = lambda: stand_in
        return stand_in

    def read(self, value: Value) -> Scalar:
        """The number of a Value from outside."""
        return (
            self.substituted(value)._number
            if value in self.substitutes
            else self.parameters.read(value)
        )

    def claim(self, value: Value, action: str) -> None:
        if value._born < self.began or self.parameters.is_matrix(value):
            refuse(
                f"a compiled function cannot {action} a Value from outside it: return "
                "derivatives with mg.grad, or train with mg.fit"
            )
        if self.records and self.records.watches and "data" not in action:
            refuse(f"a loop or a branch on traced numbers cannot {action} a Value: use mg.grad")
        if self.drafts and value._born < self.drafts[-1].since and not action.startswith("read"):
            refuse(f"the body of a loop or a branch cannot {action} a Value from outside it")

    def dot(self, xs: Any, ys: Any, bias: Scalar) -> Value | None:
        unit = None if self.substitutes else self.parameters.dot(xs, ys)
        return unit if unit is None or bias is None else unit + bias

    def settle(self) -> None:
        self.parameters.settle()

    def has_met_nan(self) -> bool:
        return self.has_nan or "nan" in self.constants

    def read_progress(self, name: str) -> None:
        """An optimizer's steps and state are surroundings like any other, except in training."""
        if self.frozen_progress:
            refuse(self.frozen_progress.format(name))

    def table(self, numbers: Any) -> Symbol:
        is_integer = numbers.dtype.kind == "i"
        self.has_nan |= not is_integer and bool(np.isnan(numbers).any())
        return self.emit("table", (), Table.of(numbers, is_integer), self.regions[0])

    def is_copied(self, value: int) -> bool:
        return self.code[value][0] in ("const", "table")

    def index(self, x: Scalar, length: int, axis: int) -> Symbol:
        handlers.require_unawaited(IndexError)
        line = users_line().replace("{", "{{").replace("}", "}}")
        message = f"index {{:.17g}} is out of bounds for axis {axis} with size {length} ({line})"
        x = ops.where(self.attempt.is_over, 0.0, x) if self.attempt else x
        return self.emit("index", [x], Check(IndexError, message, length))

    def require_for_life(self, thing: object, holds: Callable[[], bool], message: str) -> None:
        """Refuse the trace unless a fact still holds when the thing dies, or the trace ends."""
        faults, fault = self.faults, (message, users_line())
        check = weakref.finalize(thing, lambda: None if holds() else faults.append(fault))
        self.last_checks.append(check)

    def supersede(self, hub: Symbol, results: dict[int, Symbol]) -> None:
        """Say that some results of a loop or a branch have been computed again."""
        if self.homes[hub.index] is self.regions[-1]:
            self.emit("same", [hub, *results.values()], tuple(results))

    def packed(self, numbers: list[Scalar]) -> Scalar:
        """An array of them, made as far out as they exist: in a loop it would be made anew, and
        its gradient be taken apart, at every step."""
        values = [x for x in numbers if isinstance(x, Value)]
        born = max([self.began, *(x._born for x in values)])
        depths = [self.homes[x.index].depth for x in map(data_of, numbers) if type(x) is Symbol]
        depth = max([*depths, sum(draft.since <= born for draft in self.drafts)])
        if depth >= len(self.drafts) or self.substitutes:
            return compactly(numbers)
        if (key := identities(numbers)) not in self.packs:
            inner, self.regions, now = self.regions, self.regions[: depth + 1], scope.tick()
            try:
                is_constant = all(x._rule is CONSTANT for x in values)
                node = compactly(list(map(data_of, numbers)) if is_constant else numbers)
            finally:
                self.regions = inner
            node = constant(node) if values and is_constant else node
            for each in {node, *sort_results([node], now)} if values else ():
                each._born = max([born, *(draft.since for draft in self.drafts[:depth])])
            self.packs[key] = node, numbers
        return self.packs[key][0]

    def undoing(self) -> Callable[[], None]:
        """A way to forget the bodies that are traced from now on."""
        size, forget_matrices = self.size, self.parameters.undoing()

        def undo() -> None:
            self.size = size
            forget_matrices()

        return undo

    def draft(self, is_parallel: bool = False) -> "Draft":
        return Draft(self, is_parallel)

    def body(
        self,
        function: Callable[..., Sequence[Scalar]],
        kinds: Iterable[tuple[int, bool]],
        is_parallel: bool = False,
    ) -> Body:
        """Trace a function on inputs that each have an extent, and may be a Value."""
        with Draft(self, is_parallel) as draft:
            inputs = [
                TracedValue(self.symbol(n)) if is_value else self.symbol(n) for n, is_value in kinds
            ]
            return draft.body(function(*inputs), inputs)

    def reached_by(self, body: Body) -> list[frozenset[int]]:
        """For a body of one array. It comes with what it captures, which may be known."""
        closed, wanted = Fuser(), [self.number(data_of(x)) for x in body.captured]
        first = closed.input(inputs_of(body)[0].extent)
        behind = set(todo := list(wanted))
        for i in todo:
            todo += (new := set(self.code[i][1]) - behind)
            behind |= new
        moved: Any = {i: closed.input(self.extent(i)) for i in behind if self.code[i][0] == "input"}
        closed.bring(self.code, list(wanted), moved)
        outputs = closed.inline(body.program, [first, *(moved[i] for i in wanted)])
        return dependence.reached_by(simplified(closed.program(closed.close(), outputs)[0]))

    def snapshot(self, roots: dict[str, object]) -> Snapshot:
        return Snapshot(roots, is_brief=True)

    def unchanging(self, work: Callable[[], Result], roots: dict[str, object]) -> Result:
        return repeatable(work, roots)


class Draft:
    """A body that is being written, in one `with` or several."""

    def __init__(self, trace: Trace, is_parallel: bool) -> None:
        self.trace, self.is_parallel = trace, is_parallel or trace.is_parallel
        self.region, self.since = Region(len(trace.regions)), scope.tick()

    def __enter__(self) -> "Draft":
        trace, self.region.is_open = self.trace, True
        trace.regions.append(self.region)
        trace.drafts.append(self)
        trace.is_parallel, self.was_parallel = self.is_parallel, trace.is_parallel
        return self

    def __exit__(self, *_: object) -> None:
        trace = self.trace
        trace.parameters.settle(self.region)
        trace.close()
        trace.drafts.pop()
        trace.is_parallel = self.was_parallel

    def body(self, outputs: Sequence[Scalar], inputs: Sequence[Scalar] = ()) -> Body:
        self.trace.parameters.settle(self.region)
        sources = {x: Source(k) for k, x in enumerate(inputs) if isinstance(x, Value)}
        return Body(self.trace, self.region, outputs, sources, self.since)


def traced(
    function: Callable[[Trace], tuple[Sequence[Scalar], Any]],
    owner: object,
    keeps_graph: bool | None,
    needs_watch: bool,
) -> Traced:
    """Of a function that makes its inputs, calls `owner`, and returns the outputs and notes."""
    trace = Trace(owner, needs_watch)

    def work() -> tuple[Body, Layout, Any]:
        outputs, notes = function(trace)
        return *trace.finish(outputs, keeps_graph), notes

    body, layout, notes = trace.run(work)
    if layout.arrays != layout.wanted:
        raw, n = body, body.program.inputs - len(layout.wanted)
        inputs = [*inputs_of(raw)[:n], *(Input(array.extent) for array in layout.arrays)]
        body = derived(
            lambda *xs: raw(*xs[:n], *layout.spread(xs[n:])), inputs, keeps_graph is not False
        )
    return Traced(body, layout, notes)


def derived(
    function: Callable[..., Sequence[Scalar]], inputs: Sequence[Input], as_graph: bool
) -> Body:
    """The trace of a function of our own, which is made of bodies that are traced already."""
    trace = Trace()

    def work() -> Body:
        given = [
            trace.argument(x) if as_graph else x for x in (trace.symbol(*each) for each in inputs)
        ]
        return trace.finish(function(*given), as_graph)[0]

    return scope.without_collector(lambda: trace.run(work))


def inputs_of(body: Body) -> list[Input]:
    return [detail for _, _, detail in body.program.code[: body.program.inputs]]
