"""A program: instructions, each of which refers to earlier ones by number.

| op | operands | detail |
| --- | --- | --- |
| `input` | | `Input`. The inputs come first |
| `const`, `table` | | the number as text, which tells −0.0 from 0.0; a `Table` |
| `add`, `exp`, `less`, … | numbers | |
| `index` | a number | a `Check`, with the length that it must fall within |
| `require` | a condition, a number to show | a `Check` |
| `read`, `write`, `place`, `pack`, `merge`, `product` | as for the engine's blocks | |
| `lapack` | the arrays that it starts with | a `Routine` |
| `loop` | count, state, shares, captured | `Steps` and the body |
| `cond` | condition, what each body captures | the two bodies |
| `result` | a `loop` or `cond` | its position and extent |
| `same` | a `loop` or `cond`, substitutes | the positions of the results that they stand for |

A body is a program too. It is closed: all that it reads from around it is among its inputs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.engine.blocks.block import ANY_LENGTH, NUMBER

Instruction: TypeAlias = tuple[str, tuple[int, ...], Any]
CHECKS = frozenset(["index", "require"])
REGIONS = frozenset(["loop", "cond"])
CONDITIONS = frozenset(["less", "less_equal", "equal", "not_equal", "and", "or", "is_nothing"])
_ARRAYS = frozenset(["input", "table", "read", "write", "place", "pack", "product", "result"])
_ARRAYS |= {"lapack"}
# All others take numbers, give one, and do nothing else.
STRUCTURAL = _ARRAYS | CHECKS | REGIONS | {"const", "merge", "same"}


class Input(NamedTuple):
    extent: int
    is_integer: bool = False


class Position(NamedTuple):
    position: int
    extent: int


class Check(NamedTuple):
    error: Callable[[str], Exception]
    message: str  # with {} for the number at fault
    length: int = 0


class Table(NamedTuple):
    data: bytes
    is_integer: bool

    @classmethod
    def of(cls, numbers: Any, is_integer: bool = False) -> "Table":
        return cls(np.asarray(numbers, np.int64 if is_integer else float).tobytes(), is_integer)

    @property
    def extent(self) -> int:
        return len(self.data) // 8

    @property
    def numbers(self) -> NDArray[Any]:
        return np.frombuffer(self.data, np.int64 if self.is_integer else float)


def extent_of(instruction: Instruction) -> int:
    op, _, detail = instruction
    extent: int = detail.extent if op in _ARRAYS else detail if op == "merge" else NUMBER
    return extent


def is_free(instruction: Instruction) -> bool:
    """Whether it computes nothing, and so is repeated wherever it is needed."""
    op, operands, _ = instruction
    return op in ("const", "table") or (op == "read" and len(operands) == 1)


def bodies_of(instruction: Instruction) -> Sequence["Program"]:
    op, _, detail = instruction
    return detail[1:] if op == "loop" else detail if op == "cond" else ()


def may_fail(instruction: Instruction) -> bool:
    """Then it must run, even if nothing uses it."""
    return instruction[0] in CHECKS or any(body.ops & CHECKS for body in bodies_of(instruction))


def result_extents(op: str, detail: Any) -> list[int]:
    body = detail[op == "loop"]
    extents = [extent_of(body.code[i]) for i in body.outputs]
    if op == "loop":
        steps = detail[0]
        for k in range(steps.states, steps.states + steps.stacks):
            extents[k] = ANY_LENGTH if steps.limit is None else steps.limit * (extents[k] or 1)
    return extents


@dataclass(frozen=True, repr=False)
class Program:
    inputs: int
    code: tuple[Instruction, ...]
    outputs: tuple[int, ...]

    @cached_property
    def _hash(self) -> int:
        return hash((self.code, self.outputs))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.inputs, self.code, self.outputs)

    @cached_property
    def ops(self) -> frozenset[str]:
        """Those of the bodies too."""
        own = frozenset([instruction[0] for instruction in self.code])
        nested = (body.ops for each in self.code for body in bodies_of(each))
        return own.union(*nested) if own & REGIONS else own

    def walk(self) -> Iterator[Instruction]:
        """Every instruction, those of the bodies too."""
        for instruction in self.code:
            yield instruction
            for body in bodies_of(instruction):
                yield from body.walk()

    def __repr__(self) -> str:
        return "\n".join(_lines(self, "vabcdefghijklmnopqrstu"))


def _lines(program: Program, letters: str) -> Iterator[str]:
    letter = letters[0]
    for i, instruction in enumerate(program.code):
        op, operands, detail = instruction
        words = [op, *(f"{letter}{j}" for j in operands), *_detail_words(op, detail)]
        yield f"{letter}{i}{_type(instruction)} = {' '.join(words)}"
        for body in bodies_of(instruction):
            yield from ("    " + line for line in _lines(body, letters[1:] + letter))
    yield " ".join(["return", *(f"{letter}{i}" for i in program.outputs)])


def _type(instruction: Instruction) -> str:
    """Nothing is said of a number."""
    op, _, detail = instruction
    if extent := extent_of(instruction):
        kind = "int" if getattr(detail, "is_integer", False) else "float"
        return f": {kind}[{'' if extent == ANY_LENGTH else extent}]"
    return ": bool" if op in CONDITIONS else ": int" if op == "index" else ""


def _detail_words(op: str, detail: Any) -> list[str]:
    if op == "loop":
        steps = detail[0]
        counts = {"states": steps.states, "shares": len(steps.shares), "stacks": steps.stacks}
        flags = {"reversed": steps.is_reversed, "while": steps.is_while, "lanes": steps.has_lanes}
        return [f"{k}={n}" for k, n in counts.items() if n] + [k for k in flags if flags[k]]
    if op in ("read", "write", "place"):
        return [f"at={detail.offset}", *(f"stride={stride}" for stride in detail.strides)]
    if op == "product":
        sizes = ["n" if detail.over == k else getattr(detail, k) for k in ("rows", "depth")]
        return ["{}×{}×{}".format(*sizes, detail.columns)]
    if op == "lapack":
        return [detail.name]
    if op == "index":
        return [f"length={detail.length}"]
    return [detail] if op == "const" else [f"#{detail.position}"] if op == "result" else []
