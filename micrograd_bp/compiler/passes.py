"""Passes from a program to a shorter one that gives exactly the same numbers."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

from micrograd_bp.compiler.expansion import expand
from micrograd_bp.compiler.ir import Instruction, Program
from micrograd_bp.engine import OPS
from micrograd_bp.engine.op import quietly

_COMMUTATIVE = {"add", "multiply", "equal", "not_equal", "and", "or"}
_CONDITIONS: dict[str, Callable[..., bool]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "and": lambda a, b: bool(a and b),
    "or": lambda a, b: bool(a or b),
}


def interpret(program: Program, buffers: Mapping[str, Sequence[float]]) -> list[float]:
    """The number of each instruction of a trace."""
    numbers: list[float] = []
    with quietly():
        for op, operands, detail in program.code:
            if op in ("const", "load"):
                numbers.append(float(detail if op == "const" else buffers[detail[0]][detail[1]]))
            else:
                numbers.append(_evaluate(op, [numbers[i] for i in operands]))
    return numbers


def _evaluate(op: str, numbers: Sequence[float | None]) -> float:
    return float((_CONDITIONS.get(op) or OPS[op])(*numbers))


def optimise(program: Program) -> Program:
    return prune(simplify(expand(program)))


def simplify(program: Program) -> Program:
    """Fold constants, drop what changes nothing, and compute each subexpression once."""
    simplifier = _Simplifier()
    moved: list[int] = []
    for op, operands, detail in program.code:
        moved.append(simplifier.add(op, tuple([moved[i] for i in operands]), detail))
    return Program(simplifier.code, [moved[i] for i in program.outputs])


def prune(program: Program) -> Program:
    """Remove the instructions that no output needs."""
    needed = set(program.outputs)
    for i in reversed(range(len(program.code))):
        if i in needed:
            needed.update(program.code[i][1])
    moved = {old: new for new, old in enumerate(sorted(needed))}
    kept = (program.code[i] for i in moved)
    code = [(op, tuple([moved[i] for i in operands]), detail) for op, operands, detail in kept]
    return Program(code, [moved[i] for i in program.outputs])


class _Simplifier:
    def __init__(self) -> None:
        self.code: list[Instruction] = []
        self.known: dict[Instruction, int] = {}
        self.constants: dict[int, float] = {}

    def add(self, op: str, operands: tuple[int, ...], detail: object = None) -> int:
        instruction = op, operands, detail
        index = self.known.get(instruction)
        if index is None and op in _COMMUTATIVE:  # sorting operands would make like code unlike
            index = self.known.get((op, operands[::-1], None))
        if index is None:
            index = self.shortcut(op, operands)
            if index is None:
                index = len(self.code)
                self.code.append(instruction)
                if op == "const":
                    self.constants[index] = float(str(detail))
            self.known[instruction] = index
        return index

    def constant(self, number: float) -> int:
        return self.add("const", (), repr(float(number)))

    def shortcut(self, op: str, operands: tuple[int, ...]) -> int | None:
        """Only identities that hold for every double: x·0 and x + 0 are not among them."""
        if op in ("negative", "abs") and self.code[operands[0]][0] == "negative":
            inner = self.code[operands[0]][1]
            return inner[0] if op == "negative" else self.add("abs", inner)
        if self.constants.keys().isdisjoint(operands):
            return None
        numbers = [self.constants.get(i) for i in operands]
        if op == "where" and numbers[0] is not None:
            return operands[1 if numbers[0] else 2]
        if None not in numbers and (op in OPS or op in _CONDITIONS):
            with quietly():
                return self.constant(_evaluate(op, numbers))
        if op == "multiply":
            for number, other in zip(numbers, operands[::-1]):
                if number in (1, -1):
                    return other if number == 1 else self.add("negative", (other,))
        if op == "subtract" and repr(numbers[1]) == "0.0":
            return operands[0]
        if op == "divide" and (d := numbers[1]) and math.frexp(d)[0] == 0.5 and d > 1e-300:
            return self.add("multiply", (operands[0], self.constant(1 / d)))  # a power of two
        return None
