"""The flat IR: a list of instructions, each of which refers to earlier ones by number."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

# (op, operands, detail). A "const" has its number as text, so that equal instructions compare
# equal even for NaN and differ for -0.0. A "load" has a buffer's name and an index.
Instruction: TypeAlias = tuple[str, tuple[int, ...], Any]


@dataclass(repr=False)
class Program:
    code: list[Instruction] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = []
        for i, (op, operands, detail) in enumerate(self.code):
            shown = "{}[{}]".format(*detail) if op == "load" else detail
            words = [op, *(f"v{operand}" for operand in operands), *[shown] * (shown is not None)]
            lines.append(f"v{i} = {' '.join(map(str, words))}")
        return "\n".join([*lines, "return " + " ".join(f"v{i}" for i in self.outputs)])
