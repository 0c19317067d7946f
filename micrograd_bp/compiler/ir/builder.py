"""Writing a program. While it is written, a body may simply refer to what stands around it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from micrograd_bp.compiler.ir.program import (
    CHECKS,
    REGIONS,
    Input,
    Instruction,
    Position,
    Program,
    extent_of,
    is_free,
    may_fail,
    result_extents,
)


@dataclass(eq=False, slots=True)
class Region:
    depth: int
    inputs: list[int] = field(default_factory=list)
    members: list[int] = field(default_factory=list)
    roots: list[int] = field(default_factory=list)  # kept even if unused
    is_open: bool = True


class Builder:
    def __init__(self) -> None:
        self.code: list[Instruction] = []
        self.homes: list[Region] = []  # of each instruction
        self.regions = [Region(0)]
        self.constants: dict[str, int] = {}

    def append(
        self, op: str, operands: tuple[int, ...], detail: Any = None, home: Region | None = None
    ) -> int:
        index, home = len(self.code), home or self.regions[-1]
        self.code.append((op, operands, detail))
        self.homes.append(home)
        (home.inputs if op == "input" else home.members).append(index)
        if op in CHECKS or op == "same" or (op in REGIONS and may_fail(self.code[index])):
            home.roots.append(index)
        return index

    def input(self, extent: int, is_integer: bool = False, home: Region | None = None) -> int:
        return self.append("input", (), Input(extent, is_integer), home)

    def constant(self, number: float) -> int:
        text = repr(float(number))
        if text not in self.constants:
            self.constants[text] = self.append("const", (), text, self.regions[0])
        return self.constants[text]

    def extent(self, value: int) -> int:
        return extent_of(self.code[value])

    def positions(self, hub: int) -> list[Position]:
        op, _, detail = self.code[hub]
        return [Position(*each) for each in enumerate(result_extents(op, detail))]

    def open(self) -> Region:
        self.regions.append(Region(len(self.regions)))
        return self.regions[-1]

    def close(self) -> Region:
        region = self.regions.pop()
        region.is_open = False
        return region

    def is_copied(self, value: int) -> bool:
        """Whether a body gets its own copy of this instruction, in place of an input."""
        return is_free(self.code[value])

    def program(
        self, region: Region, outputs: Sequence[int], captured: Iterable[int] = ()
    ) -> tuple[Program, list[int]]:
        """What the outputs need of a region, and what it captures: `captured`, and any more."""
        code, homes, needed = self.code, self.homes, {*outputs, *region.roots}
        for i in reversed(region.members):
            if i in needed:
                needed.update(code[i][1])
        captured, copies = list(captured), set[int]()
        outer = [i for i in needed if homes[i] is not region] if region.depth else []
        for i in outer:
            if self.is_copied(i) and i not in copies:
                copies.add(i)
                outer += code[i][1]
        captured += sorted(set(outer).difference(copies, captured))
        inputs = [*region.inputs, *captured]
        rest = [*sorted(copies), *(i for i in region.members if i in needed)]
        moved = {old: new for new, old in enumerate([*inputs, *rest])}
        body: list[Instruction] = [
            code[i] if homes[i] is region else ("input", (), Input(self.extent(i))) for i in inputs
        ]
        for i in rest:
            op, operands, detail = code[i]
            body.append((op, tuple([moved[j] for j in operands]), detail))
        return Program(len(inputs), tuple(body), tuple([moved[i] for i in outputs])), captured
