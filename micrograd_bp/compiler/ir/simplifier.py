"""A builder that computes each thing once, as far out as it can, and drops what changes nothing."""

import math
from collections.abc import Sequence
from typing import Any

from micrograd_bp.compiler.ir.builder import Builder, Region
from micrograd_bp.compiler.ir.interpreter import ARITHMETIC
from micrograd_bp.compiler.ir.program import (
    CHECKS,
    REGIONS,
    Instruction,
    Table,
    is_free,
    may_fail,
    result_extents,
)
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import Packing, Window
from micrograd_bp.engine.blocks.product import Contraction
from micrograd_bp.engine.op import quietly

_COMMUTATIVE = {"add", "multiply", "equal", "not_equal", "and", "or"}
_WITH_RULES = {"read", "write", "place", "pack", "merge", "product", "index", "require"}


class Simplifier(Builder):
    """Only identities that hold for every double: x·0 and x + 0 are not among them."""

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[Instruction, int] = {}
        self.numbers: dict[int, float] = {}  # of the constants
        self.repeats: dict[int, int] = {}  # for an array that is one thing over and over, that
        self.overwritten: set[int] = set()
        self.floor = 0  # the depth of the innermost branch, which no work may leave

    def constant(self, number: float) -> int:
        index = super().constant(number)
        self.numbers[index] = float(number)
        return index

    def add(self, op: str, operands: tuple[int, ...] = (), detail: Any = None) -> int:
        if op == "const":
            return self.constant(float(detail))
        instruction = op, operands, detail
        index = self.known.get(instruction)
        if index is None and op in _COMMUTATIVE:  # sorting operands would make like code unlike
            index = self.known.get((op, operands[::-1], None))
        if index is None or not self.homes[index].is_open:
            if detail is None:
                index = self._of_numbers(op, operands)
            elif op in _WITH_RULES:
                index = getattr(self, f"_{op}")(detail, *operands)
            else:
                index = None
            if index is None:
                home = self._home(instruction) if len(self.regions) > 1 else None
                index = self.append(op, operands, detail, home)
            if op != "place" or len(operands) == 1:  # used twice, it would take a whole array
                self.known[instruction] = index
        return index

    def _home(self, instruction: Instruction) -> Region:
        op, operands, _ = instruction
        if _must_stay(instruction):
            return self.regions[-1]
        floor = 0 if is_free(instruction) or op == "result" else self.floor
        return self.regions[max(floor, *(self.homes[i].depth for i in operands), 0)]

    def read(self, array: int, offset: int, extent: int = NUMBER) -> int:
        return self.add("read", (array,), Window(offset, (), extent))

    def pack(self, numbers: Sequence[int]) -> int:
        return self.add("pack", tuple(numbers), Packing(len(numbers), None))

    def _of_numbers(self, op: str, operands: tuple[int, ...]) -> int | None:
        inner, inners, _ = self.code[operands[0]]
        if inner == "negative" and op in ("negative", "abs"):
            return inners[0] if op == "negative" else self.add("abs", inners)
        if inner == "mark":
            if op in ("unmark", "is_nothing"):
                return inners[op == "is_nothing"]
            second, others, _ = self.code[operands[-1]]
            if op == "add" and second == "mark" and others[1] == inners[1]:
                return self.add("mark", (self.add("add", (inners[0], others[0])), inners[1]))
        if self.numbers.keys().isdisjoint(operands):
            return None
        numbers = [self.numbers.get(i) for i in operands]
        if op == "where" and numbers[0] is not None:
            return operands[1 if numbers[0] else 2]
        if None not in numbers and op in ARITHMETIC:
            with quietly():
                return self.constant(ARITHMETIC[op](*numbers))
        for number, other in zip(numbers, operands[::-1]):
            if op == "multiply" and number in (1, -1):
                return other if number == 1 else self.add("negative", (other,))
            if op in ("and", "or") and number is not None:
                return other if bool(number) == (op == "and") else self.constant(number)
            if op == "add" and repr(number) == "-0.0":
                return other
        if op == "subtract" and repr(numbers[1]) == "0.0":
            return operands[0]
        if op == "divide" and (d := numbers[1]) and math.frexp(d)[0] == 0.5 and d > 1e-300:
            return self.add("multiply", (operands[0], self.constant(1 / d)))  # a power of two
        return None

    def _index(self, check: Any, x: int) -> int | None:
        number = self.numbers.get(x, math.nan)
        is_valid = -check.length <= number < check.length and number % 1 == 0
        return self.constant(number % check.length) if is_valid else None

    def _require(self, _: object, condition: int, shown: int) -> int | None:
        return condition if self.numbers.get(condition) else None

    def _settled(self, window: Window, indices: Sequence[int]) -> tuple[Window, list[int]]:
        """With the indices that are constant moved into the offset."""
        pairs = list(zip(indices, window.strides))
        offset = window.offset + sum(int(self.numbers.get(i, 0)) * stride for i, stride in pairs)
        rest = [(i, stride) for i, stride in pairs if i not in self.numbers and stride]
        return Window(offset, tuple(s for _, s in rest), window.extent), [i for i, _ in rest]

    def _read(self, window: Window, array: int, *given: int) -> int | None:
        (op, operands, detail), extent = self.code[array], window.extent
        settled, indices = self._settled(window, given) if given else (window, [])
        if op == "read" and len(operands) == 1:  # of a view
            both = settled._replace(offset=settled.offset + detail.offset)
            return self.add("read", (*operands, *indices), both)
        if settled != window:
            return self.add("read", (array, *indices), settled)
        if not indices and (window.offset, extent) == (0, self.extent(array)):
            return array
        if op == "write" and (operands[2:], detail.strides) == (given, window.strides):
            gap, written = window.offset - detail.offset, self.extent(operands[1])
            if (gap, extent) == (0, written):
                return operands[1]
            if given and not -(extent or 1) < gap < (written or 1):
                return self.add("read", (operands[0], *given), window)
        if extent == NUMBER and array in self.repeats and not self.extent(self.repeats[array]):
            return self.repeats[array]
        if indices or extent != NUMBER:
            return None
        if op == "table":
            return self.constant(detail.numbers[window.offset])
        if op == "pack" and detail.positions is None:
            return operands[window.offset]
        if op == "pack":
            found = dict(zip(detail.positions, operands))
            return found.get(window.offset, self.constant(-0.0))
        return None

    def _write(self, window: Window, array: int, x: int, *given: int) -> int | None:
        settled, indices = self._settled(window, given)
        if settled != window:
            return self.add("write", (array, x, *indices), settled)
        self.overwritten.add(array)
        return x if self.extent(x) == window.extent else None

    def is_copied(self, value: int) -> bool:
        """A body that read an old number itself would keep the array from being overwritten."""
        arrays = self.code[value][1]
        return is_free(self.code[value]) and not any(
            x in self.overwritten or self.code[x][0] == "write" for x in arrays
        )

    def _place(self, window: Window, x: int, *given: int) -> int | None:
        settled, indices = self._settled(window, given)
        if settled != window:
            return self.add("place", (x, *indices), settled)
        return x if self.extent(x) == window.extent else None

    def _pack(self, packing: Packing, *numbers: int) -> int | None:
        if packing.positions is not None:
            return None
        if self.numbers.keys() >= set(numbers):
            return self.add("table", (), Table.of([self.numbers[i] for i in numbers]))
        found = self.elements(numbers)
        if found and found[1] == list(range(found[1][0], found[1][0] + len(numbers))):
            return self.read(found[0], found[1][0], len(numbers))
        return None

    def elements(self, numbers: Sequence[int]) -> tuple[int, list[int]] | None:
        """The array that all these are read from, and their positions."""
        source = self.code[numbers[0]][1]
        reads = [self.code[i] for i in numbers]
        if len(source) == 1 and all(op == "read" and a == source for op, a, _ in reads):
            return source[0], [window.offset for _, _, window in reads]
        return None

    def _merge(self, extent: int, *arrays: int) -> int | None:
        kept = tuple(i for i in arrays if self.code[i][:2] != ("pack", ())) or arrays[:1]
        spots: dict[Any, int] = {}  # numbers that go to the same place are added up first
        for k, i in enumerate(kept):
            op, operands, window = self.code[i]
            is_number = op == "place" and not self.extent(operands[0])
            spot = (operands[1:], window) if is_number and self.homes[i] is self.regions[-1] else k
            if spot in spots:
                total = self.add("add", (self.code[spots[spot]][1][0], operands[0]))
                i = self.add("place", (total, *operands[1:]), window)
            spots[spot] = i
        kept = tuple(spots.values())
        return (
            kept[0]
            if len(kept) == 1
            else self.add("merge", kept, extent)
            if kept != arrays
            else None
        )

    def _product(self, detail: Contraction, a: int, b: int, *more: int) -> int | None:
        """Matrix times vector becomes vector times matrix, so that there is one such case."""
        rows, depth, columns, left, right, out, extent, _ = detail
        if columns > 1 or rows == 1 or depth == 1 or more:
            return None
        return self.add(
            "product", (b, a), Contraction(1, depth, rows, right.T, left.T, out.T, extent)
        )


def _must_stay(instruction: Instruction) -> bool:
    """What can fail or never end, and sums of arrays: those cost only what they add, in place."""
    op, _, detail = instruction
    if op in REGIONS:
        arrays = result_extents(op, detail)
        if op == "loop":
            arrays = [detail[0].is_while, *arrays[detail[0].states + detail[0].stacks :]]
        return may_fail(instruction) or any(arrays)
    return (
        op in CHECKS or op in ("place", "merge") or (op == "pack" and detail.positions is not None)
    )
