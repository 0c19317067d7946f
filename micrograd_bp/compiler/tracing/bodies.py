"""A function as it was traced: its program, and the graph of Values that lay over it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from micrograd_bp.compiler.ir.builder import Region
from micrograd_bp.compiler.ir.program import extent_of
from micrograd_bp.compiler.tracing.outside import TracedValue
from micrograd_bp.compiler.tracing.symbols import Recorder, Symbol
from micrograd_bp.engine import Op, Value, scope
from micrograd_bp.engine.blocks.linear import element
from micrograd_bp.engine.op import Scalar, as_number
from micrograd_bp.engine.scope import Opaque
from micrograd_bp.engine.sweep import sort_results
from micrograd_bp.engine.value import CONSTANT, constant, data_of

Number: TypeAlias = int | float  # an instruction of the program, or a constant


class Source(NamedTuple):
    """The input that a leaf stood for, or one element of it."""

    input: int
    position: int | None = None


Link: TypeAlias = int | Source | None  # an earlier node, an input, or nothing that has a gradient


class _Node(NamedTuple):
    rule: Op
    operands: tuple[Link, ...]
    inputs: tuple[Number, ...]
    number: Number


class Body(Opaque):
    """`sources` are the leaves that stand for inputs. Without them, it keeps no graph."""

    def __init__(
        self,
        recorder: Recorder,
        region: Region,
        outputs: Sequence[Scalar],
        sources: Mapping[Value, Source] | None,
        since: int,
    ) -> None:
        roots = [x for x in outputs if isinstance(x, Value)] if sources is not None else []
        order, links = sort_results(roots, since), dict[Value, Link](sources or {})
        order = [node for node in order if node not in links]
        self.captured: list[Scalar] = []
        for x in (*(x for node in order for x in node._operands), *roots) if region.depth else ():
            if x._born < since and x._rule is not CONSTANT and x not in links:
                links[x] = Source(len(region.inputs) + len(self.captured))
                self.captured.append(x)
        links.update({node: k for k, node in enumerate(order)})
        numbers = [data_of(x) for x in outputs]
        kept = list(map(recorder.number, numbers))
        seen: list[Scalar] = [x for node in order for x in (*node._inputs, node._number)]
        kept += [x.index for x in seen if type(x) is Symbol]
        whole, captured = recorder.program(
            region, kept, [recorder.number(x.data) for x in self.captured]
        )
        self.captured += [Symbol(recorder, i) for i in captured[len(self.captured) :]]
        self.program = replace(whole, outputs=whole.outputs[: len(outputs)])
        moved = dict(zip(kept, whole.outputs))

        def number(x: Scalar) -> Number:
            return moved[x.index] if type(x) is Symbol else as_number(x)

        self.nodes = [
            _Node(
                x._rule,
                tuple(map(links.get, x._operands)),
                tuple(map(number, x._inputs)),
                number(x._number),
            )
            for x in order
        ]
        self.links = [links.get(x) if isinstance(x, Value) else None for x in outputs]
        self.extents = [extent_of(whole.code[i]) for i in self.program.outputs]
        self.are_values = [isinstance(x, Value) for x in outputs]
        self.kinds = [
            (x._is_numpy, x.is_condition, x.is_whole) if type(x) is Symbol else () for x in numbers
        ]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"captured": [None] * len(self.captured)}

    def reads(self, inputs: range) -> bool:
        """Whether the outputs have a gradient by any of these inputs."""
        links = (*self.links, *(link for node in self.nodes for link in node.operands))
        return any(type(link) is Source and link.input in inputs for link in links)

    def __call__(self, *inputs: Scalar) -> list[Scalar]:
        recorder: Any = scope.tracer()
        program, symbols = self.program, dict(enumerate(map(data_of, inputs)))
        recorder.require_room(len(program.code))
        recorder.size += len(program.code)
        moved = list(map(recorder.number, symbols.values()))
        for op, operands, detail in program.code[program.inputs :]:
            given = tuple([moved[i] for i in operands])
            moved.append(
                recorder.constant(float(detail))
                if op == "const"
                else recorder.append(op, given, detail)
            )
        copies: list[Value] = []
        elements: dict[Source, Value] = {}

        def number(x: Number) -> Scalar:
            if type(x) is int and x not in symbols:
                symbols[x] = Symbol(recorder, moved[x])
            return symbols[x] if type(x) is int else x

        def linked(link: Link, x: Scalar) -> Value:
            if not isinstance(link, Source):
                return constant(x) if link is None else copies[link]
            given = inputs[link.input]
            if not isinstance(given, Value) or link.position is None:
                return given if isinstance(given, Value) else constant(x)
            if link not in elements:
                elements[link] = element(given, link.position)
                elements[link]._number = x
            return elements[link]

        outputs = [
            Symbol(recorder, moved[i]).retyped(*kind or [False])
            for i, kind in zip(program.outputs, self.kinds)
        ]
        if not any(isinstance(x, Value) for x in inputs):
            return outputs
        for node in self.nodes:
            copy = TracedValue(number(node.number))
            copy._rule, copy._inputs = node.rule, tuple(map(number, node.inputs))
            copy._operands = tuple(map(linked, node.operands, copy._inputs))
            copies.append(copy)
        return [
            linked(link, x) if is_value else x
            for link, x, is_value in zip(self.links, outputs, self.are_values)
        ]
