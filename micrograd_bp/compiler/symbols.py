"""`Symbol`: a stand-in for a number. Arithmetic on it writes instructions."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from micrograd_bp.compiler.ir import Instruction, Program, TraceError
from micrograd_bp.engine import Op, arrays, ops
from micrograd_bp.engine.guarded import Guarded
from micrograd_bp.engine.op import Scalar, Traced, as_number

MAX_INSTRUCTIONS = 1_000_000
REMEDIES = (
    "To choose between results use mg.where (or mg.maximum, mg.minimum), and pass a number that "
    "changes as an argument"
)


class Builder:
    """A program being written."""

    def __init__(self) -> None:
        self.code: list[Instruction] = []
        self.constants: dict[str, int] = {}
        self.size, self.is_open = 0, True

    def emit(self, op: str, operands: Sequence[Scalar] = (), detail: Any = None) -> "Symbol":
        self.code.append((op, tuple(map(self.number, operands)), detail))
        self.size += 1 + len(operands) // 4  # a long dot product will be many instructions
        if self.size > MAX_INSTRUCTIONS:
            refuse_size()
        return Symbol(self, len(self.code) - 1)

    def load(self, buffer: str, index: int) -> "Symbol":
        return self.emit("load", (), (buffer, index))

    def number(self, x: Scalar) -> int:
        """The instruction that holds a symbol or a constant."""
        if type(x) is Symbol:
            if x.builder is not self or not self.is_open:
                raise TraceError("a traced number was kept, and used outside its own trace")
            return x.index
        text = repr(x if type(x) is float else as_number(x))
        if text not in self.constants:
            self.constants[text] = self.emit("const", (), text).index
        return self.constants[text]

    def finish(self, outputs: Sequence[Scalar]) -> Program:
        return Program(self.code, [self.number(x) for x in outputs])


def refuse_size() -> NoReturn:
    raise TraceError(
        f"the trace has passed its limit of {MAX_INSTRUCTIONS:,} instructions, as every loop is "
        "unrolled: compile one step or one row, and loop in Python or with mg.vmap"
    )


def _operator(name: str, reflected: bool = False) -> Callable[["Symbol", Any], Any]:
    def method(self: "Symbol", other: Any) -> Any:
        if type(other) is not Symbol:
            try:
                other = as_number(other)
            except TypeError:
                return NotImplemented
            if other == 1.0 and name == "multiply":  # most of a sweep: the partials of +
                return self
        return self.builder.emit(name, (other, self) if reflected else (self, other))

    return method


class Symbol(Traced):
    """Conditions are symbols too, and count as 1.0 or 0.0 as Python's do."""

    __slots__ = ("builder", "index")

    def __init__(self, builder: Builder, index: int) -> None:
        self.builder, self.index = builder, index

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __array_ufunc__, __array_function__ = arrays.array_ufunc, arrays.array_function

    def __pow__(self, exponent: Scalar) -> Scalar:
        return ops.power(self, exponent)

    def __rpow__(self, base: Scalar) -> Scalar:
        return ops.power(base, self)

    def __neg__(self) -> "Symbol":
        return self.builder.emit("negative", (self,))

    def __abs__(self) -> "Symbol":
        return self.builder.emit("abs", (self,))

    def __and__(self, other: Scalar) -> Scalar:
        if isinstance(other, Symbol):
            return self.builder.emit("and", (self, other))
        return self if as_number(other) else False

    def __or__(self, other: Scalar) -> Scalar:
        if isinstance(other, Symbol):
            return self.builder.emit("or", (self, other))
        return True if as_number(other) else self

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> NoReturn:
        raise TraceError("~ does not negate one of Python's conditions: write `condition == 0`")

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "the function branches (if, while, and, or, max, min) on an argument or a parameter, "
            f"whose number is not known while compiling. {REMEDIES}"
        )

    def __float__(self, *_: object) -> NoReturn:
        raise TraceError(
            "the function needs the plain number of an argument or a parameter, which is not "
            "known while compiling. Use mg's functions in place of math's, arrays of dtype=object, "
            f"and for an index a one-hot input or jit's static_argnums. {REMEDIES}"
        )

    __index__ = __round__ = __hash__ = __mod__ = __floordiv__ = __float__

    def __deepcopy__(self, memo: object) -> "Symbol":
        return self

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced v{self.index}>"

    def unless(self, slope: Scalar) -> Guarded:
        return Guarded(self, slope)

    @staticmethod
    def apply(op: Op, operands: Sequence[Scalar]) -> Scalar:
        if ops.OPS.get(op.name) is not op and op is not ops.fixed_power:
            return op.forward(*operands)  # a primitive, which is made of other ops
        if op.name == "pow":
            return _power(*(x if type(x) is Symbol else as_number(x) for x in operands))
        return emit(op.name, *operands)


def emit(op: str, *operands: Scalar) -> Symbol:
    """An instruction, written into the program of the symbols among its operands."""
    return next(x for x in operands if type(x) is Symbol).builder.emit(op, operands)


def fma(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """a·b + c, rounded once where the processor can."""
    return emit("fma", a, b, c) if Symbol in (type(a), type(b), type(c)) else a * b + c


def _power(x: Scalar, p: Scalar) -> Scalar:
    if type(p) is not float or p not in (-3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 4):
        return emit("pow", x, p)
    if abs(p) == 0.5:
        root = ops.where(x == -math.inf, math.inf, abs(ops.sqrt(x)))  # as C's pow has it
        return root if p > 0 else 1.0 / root
    return math.prod([x if p > 0 else 1.0 / x] * int(abs(p)), start=1.0)
