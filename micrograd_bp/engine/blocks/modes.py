"""Reverse and forward mode over a sorted graph, on its numbers or as more graph."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from micrograd_bp.engine import kinks, ops, scope
from micrograd_bp.engine.blocks.block import Block, Body, Element, Gradient, Parts, Result, Tangents
from micrograd_bp.engine.blocks.linear import entry
from micrograd_bp.engine.op import Op, Scalar
from micrograd_bp.engine.sweep import sort_results, sweep
from micrograd_bp.engine.value import CONSTANT, Value, record


class Graph:
    """The nodes between some inputs and some outputs. With `as_graph`, derivatives are Values."""

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Scalar],
        order: list[Value],
        as_graph: bool,
    ) -> None:
        self.inputs, self.outputs, self.order, self.as_graph = inputs, outputs, order, as_graph
        if as_graph:
            kinks.smooth_squares(order)
        self.blocks = [node._rule for node in order if type(node._rule) is not Op]
        if as_graph or self.blocks:  # worth leaving out what no input reaches
            self.reached, self.order = set(inputs), []
            for node in order:
                if node not in self.reached and not self.reached.isdisjoint(node._operands):
                    self.reached.add(node)
                    self.order.append(node)
            self.blocks = [node._rule for node in self.order if isinstance(node._rule, Block)]

    def pull(self, seeds: Iterable[tuple[int, Gradient]], has_hubs: bool = True) -> list[Gradient]:
        """The gradient of each input, from those of the outputs at some positions."""

        def partials_of(node: Value) -> Sequence[Scalar]:
            inputs, hub = self._inputs_and_hub(node)
            if not isinstance(node._rule, Block):
                return node._rule.partials(*inputs)
            wanted = [operand in self.reached for operand in node._operands]
            return node._rule.partials(*inputs, hub=hub if has_hubs else None, wanted=wanted)

        gradients: dict[Value, Gradient] = {}
        for position, seed in seeds:
            if isinstance(output := self.outputs[position], Value) and seed is not None:
                seed = seed.copy() if isinstance(seed, Parts) else seed
                gradients[output] = gradients[output] + seed if output in gradients else seed
        sweep(self.order, gradients, partials_of if self.as_graph or self.blocks else None)
        return list(map(gradients.get, self.inputs))

    def push(
        self,
        seeds: Iterable[Tangents],
        push_block: Callable[..., Any] | None = None,
        is_sparse: bool = False,
    ) -> list[Tangents]:
        """Carry all the directions at once; each node keeps only those that reach it."""
        users = (self.outputs, *(node._operands for node in self.order)) if is_sparse else ()
        uses = Counter(id(x) for each in users for x in each)
        tangents: dict[Value, Any] = {x: seed for x, seed in zip(self.inputs, seeds) if seed}
        for node in self.order:
            if tangents.keys().isdisjoint(node._operands):
                continue
            if type(node._rule) is not Op and isinstance(node._rule, Block | Result):
                given = [tangents.get(operand, {}) for operand in node._operands]
                if found := self._push_block(node, given, push_block):
                    tangents[node] = found
                continue
            sums: Tangents = {}
            partials = node._rule.partials(*(_as_values(node) if self.as_graph else node._inputs))
            for operand, partial in zip(node._operands, partials):
                if partial is None or operand not in tangents:
                    continue
                terms = tangents[operand]
                if uses and type(partial) is float:
                    if not partial:
                        continue
                    if partial == 1.0 and uses[id(operand)] == 1 and len(terms) > len(sums):
                        sums, terms = terms, sums  # or a long sum would copy them for each term
                for j, tangent in terms.items():
                    sums[j] = sums[j] + tangent * partial if j in sums else tangent * partial
            tangents[node] = sums
        return [tangents.get(x, {}) if isinstance(x, Value) else {} for x in self.outputs]

    def _push_block(self, node: Value, given: list[Any], push: Callable[..., Any] | None) -> Any:
        rule = node._rule
        if not any(given):
            return None
        if isinstance(rule, Element):
            found = ((j, entry(tangent, rule.position)) for j, tangent in given[0].items())
            return {j: tangent for j, tangent in found if tangent is not None}
        if isinstance(rule, Block):
            return (push or type(rule).push)(rule, *self._inputs_and_hub(node), given)
        return given[0][rule.position]  # type: ignore[attr-defined]

    def _inputs_and_hub(self, node: Value) -> tuple[Sequence[Scalar], Scalar]:
        return (_as_values(node), node) if self.as_graph else (node._inputs, node._number)


def pull_through(
    body: Callable[..., list[Scalar]],
    inputs: Sequence[Scalar],
    gradients: dict[int, Gradient],
    wanted: Sequence[bool],
) -> list[Gradient]:
    """Run a body again, and sweep back through it."""
    found = iter(graph_of(body, inputs, wanted).pull(gradients.items()))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def push_through(
    body: Body, inputs: Sequence[Scalar], tangents: Sequence[Tangents]
) -> tuple[Sequence[Scalar], list[Tangents]]:
    """A body's outputs, and their tangents."""
    graph = graph_of(body, inputs, list(map(bool, tangents)))
    pushed = graph.push(filter(None, tangents))
    outputs = graph.outputs
    if not graph.as_graph:
        outputs = [x._number if isinstance(x, Value) else x for x in outputs]
    return outputs, pushed


def graph_of(
    body: Callable[..., list[Scalar]], inputs: Sequence[Scalar], active: Sequence[bool]
) -> Graph:
    since = scope.tick()
    stand_ins = [fresh(x) if is_active else x for x, is_active in zip(inputs, active)]
    outputs = body(*stand_ins)
    order = sort_results([x for x in outputs if isinstance(x, Value)], since)
    sources = [x for x, is_active in zip(stand_ins, active) if is_active]
    return Graph(sources, outputs, order, any(isinstance(x, Value) for x in inputs))


def fresh(number: Scalar) -> Value:
    """A node of its own, to differentiate by."""
    if not isinstance(number, Value):
        return Value(number)
    return type(number)(number.data) if number._rule is CONSTANT else ops.identity(number)


def _as_values(node: Value) -> tuple[Scalar, ...]:
    """A node's operands, for partials that are graph too, at the numbers that the op saw."""
    return tuple(
        [
            number
            if operand._rule is CONSTANT
            else operand
            if operand.data is number
            else record(ops.identity, (operand,), (number,))
            for operand, number in zip(node._operands, node._inputs)
        ]
    )
