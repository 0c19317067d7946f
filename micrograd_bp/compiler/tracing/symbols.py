"""`Symbol`: a stand-in for a number. Arithmetic on it writes instructions."""

import math
import numbers
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from micrograd_bp.arrays import protocols
from micrograd_bp.arrays.value_array import is_condition
from micrograd_bp.compiler.ir.builder import Builder, Region
from micrograd_bp.compiler.ir.program import REGIONS, Check, Position, result_extents
from micrograd_bp.compiler.tracing import integers
from micrograd_bp.compiler.tracing.expansion import EXPANSIONS
from micrograd_bp.engine import Op, frames, handlers, ops, scope
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import Window
from micrograd_bp.engine.guarded import MARKS, Guarded
from micrograd_bp.engine.op import (
    EITHER,
    Operand,
    Scalar,
    Traced,
    as_number,
    by_numpy,
    is_number,
    is_numpy,
)
from micrograd_bp.engine.refusals import refuse, users_line
from micrograd_bp.engine.spans import Span

MAX_INSTRUCTIONS = 1_000_000
_SHOWN = re.compile(r"(?:Value\(data=)?<traced v(\d+)(:[^>]*)?>(?:, grad=0.0\))?")


class Recorder(Builder):
    """A builder that takes symbols and numbers, and gives symbols."""

    def __init__(self) -> None:
        super().__init__()
        self.size = 0
        self.can_unroll = False  # inside a loop of the user's that need not be kept
        self.attempt: Any = None  # the statement of a `try` that is under way
        self.extents: dict[int, list[int]] = {}  # of each region's results

    def emit(
        self,
        op: str,
        operands: Sequence[Scalar] = (),
        detail: Any = None,
        home: Region | None = None,
    ) -> "Symbol":
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            self.require_room(0)
        return Symbol(self, self.append(op, tuple(map(self.number, operands)), detail, home))

    def symbol(self, extent: int, is_integer: bool = False, home: Region | None = None) -> "Symbol":
        """A new input."""
        return Symbol(self, self.input(extent, is_integer, home))

    def number(self, x: Scalar) -> int:
        """The instruction that holds a symbol or a constant."""
        if type(x) is not Symbol:
            return self.constant(x if type(x) is float else as_number(x))
        if x.recorder is not self or not self.homes[x.index].is_open:
            refuse(
                "a traced number was kept, and used outside its own trace, loop or branch",
                is_compiling=True,
            )
        return x.index

    def result(self, hub: "Symbol", position: int) -> "Symbol":
        op, _, detail = self.code[hub.index]
        if op not in REGIONS:
            return hub
        if hub.index not in self.extents:
            self.extents[hub.index] = result_extents(op, detail)
        detail = Position(position, self.extents[hub.index][position])
        return self.emit("result", [hub], detail, self.homes[hub.index])

    def element(self, array: "Symbol", position: int) -> "Symbol":
        """It belongs where the array does, so it can be kept for as long."""
        return self.emit("read", [array], Window(position, (), NUMBER), self.homes[array.index])

    def require(self, condition: Scalar, error: Callable[[str], Exception], message: str) -> None:
        """The message gets the first number in it that is traced."""
        handlers.require_unawaited(getattr(error, "kind", error))
        message, shown = message.replace("{", "{{").replace("}", "}}"), 0.0
        for found in list(_SHOWN.finditer(message))[:1]:
            if self.homes[int(found[1])].is_open:
                shown, spec = Symbol(self, int(found[1])), (found[2] or "").replace("d", ".0f")  # type: ignore[assignment]
                message = message.replace(found[0], f"{{0{spec}}}")
        condition = ops.where(self.attempt.is_over, 1.0, condition) if self.attempt else condition
        self.emit("require", [condition, shown], Check(error, message))

    def has_room(self, count: int) -> bool:
        return self.size + count <= MAX_INSTRUCTIONS

    def require_room(self, count: int) -> None:
        if not self.has_room(count):
            refuse(
                f"the trace has passed its limit of {MAX_INSTRUCTIONS:,} instructions, as some "
                "loops are unrolled and some NumPy functions take an array element by element: "
                "loop over a range or an array, or use mg.scan, mg.vmap or whole arrays",
                is_compiling=True,
            )


def _operator(name: str, reflected: bool = False) -> Callable[["Symbol", Any], Any]:
    is_comparison = name in ("less", "less_equal", "equal", "not_equal")

    def method(self: "Symbol", other: Any) -> Any:
        if type(other) is float:
            if other == 1.0 and name == "multiply" and not (self.is_condition or self.is_whole):
                return self  # most of a sweep: the partials of +
            as_numpy = self._is_numpy
        elif type(other) is Symbol or is_number(other):
            as_numpy = self._is_numpy or is_numpy(other)
            if self.is_condition and is_condition(other) and not is_comparison:
                if name == "add" and as_numpy == EITHER:
                    refuse("+ counts Python's conditions but not NumPy's, and these may be either")
                if name == "add" and as_numpy and not _is_counted(self, other, name):
                    return self | other
                if name == "multiply" and as_numpy:
                    return self & other
                _is_counted(self, other, name)
        else:
            return by_numpy(name, self, other, reflected)
        operands = (other, self) if reflected else (self, other)
        if name == "divide" and getattr(scope.this_thread.call, "needs_watch", False):
            handlers.honour(name, operands, as_numpy)
        result = self.recorder.emit(name, operands)
        result._is_numpy, result.is_condition = as_numpy, is_comparison
        if name in integers.OPERATORS and integers.is_integer(self) and integers.is_integer(other):
            integers.keep_whole(result, name, *operands)
        return result

    return method


def _division(position: int, reflected: bool = False) -> Callable[["Symbol", Any], Any]:
    op = (ops.floor_divide, ops.remainder)[position]

    def method(self: "Symbol", other: Any) -> Any:
        if not is_number(other):
            return by_numpy(op.name, self, other, reflected)
        operands = (other, self) if reflected else (self, other)
        as_numpy, is_whole = any(map(is_numpy, operands)), all(map(integers.is_integer, operands))
        if getattr(scope.this_thread.call, "needs_watch", False):
            handlers.honour(op.name, operands, as_numpy)
        result = integers.divided(*operands)[position] if is_whole else op(*operands)
        return result.retyped(as_numpy, is_whole=is_whole)

    return method


def _rounding(op: Op) -> Callable[["Symbol"], "Symbol"]:
    def method(self: "Symbol") -> "Symbol":
        if not integers.is_integer(self):
            message = f"cannot convert NaN or infinity to an integer ({users_line()})"
            self.recorder.require(abs(self) < math.inf, ValueError, message)
        result: Symbol = self if integers.is_integer(self) else op(self)
        return result.retyped(False, is_whole=True)

    return method


def _is_counted(a: "Symbol", b: Scalar, name: str) -> bool:
    """In a plain array of objects, NumPy does not know that its elements are booleans."""
    if not (a.is_listed and getattr(b, "is_listed", True)) or name == "multiply":
        return False
    caller = sys._getframe(2)
    is_sum = caller.f_code.co_name in ("_sum", "_mean", "_wrapreduction")
    if not (is_sum and frames.package_running(caller) == "numpy"):
        refuse("np.array cannot make a mask of traced conditions: use np.stack")
    return True


def _logical(name: str) -> Callable[["Symbol", Any], Any]:
    def method(self: "Symbol", other: Any) -> Any:
        if not (type(other) is Symbol or is_number(other) or isinstance(other, Operand)):
            return by_numpy(f"bitwise_{name}", self, other, False)
        if name == "and" and self.is_whole and type(other) is int and not other & (other + 1):
            return self % (other + 1)
        if not (self.is_condition and is_condition(other)):
            refuse("&, | and ^ work on conditions only, since arguments are floats: write k != 0")
        as_numpy = self._is_numpy or is_numpy(other)
        if type(other) is Symbol or name == "xor":
            result = self.recorder.emit("not_equal" if name == "xor" else name, (self, other))
        elif bool(other) == (name == "and"):
            result = self
        else:
            return np.bool_(other) if as_numpy else other
        return result.retyped(as_numpy, is_condition=True)

    return method


class Symbol(Traced):
    """It stands for a float, an int or a condition, Python's or NumPy's; or for a flat array."""

    __slots__ = ("_is_numpy", "index", "is_condition", "is_listed", "is_whole", "recorder", "span")

    def __init__(self, recorder: Recorder, index: int) -> None:
        self.recorder, self.index, self.span = recorder, index, None
        self._is_numpy = self.is_condition = self.is_listed = self.is_whole = False

    @property
    def extent(self) -> int:
        return self.recorder.extent(self.index)

    def retyped(
        self, is_numpy: bool, is_condition: bool = False, is_whole: bool = False
    ) -> "Symbol":
        symbol = Symbol(self.recorder, self.index)
        symbol._is_numpy, symbol.is_condition, symbol.is_whole = is_numpy, is_condition, is_whole
        symbol.span = self.span if is_whole else None
        return symbol

    def listed(self) -> "Symbol":
        self.is_listed = True
        return self

    @property
    def __array_struct__(self) -> NoReturn:
        """NumPy looks for this on each thing that it is about to put into an array."""
        self.listed()
        raise AttributeError("__array_struct__")

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _division(0), _division(0, reflected=True)
    __mod__, __rmod__ = _division(1), _division(1, reflected=True)
    __floor__, __ceil__, __trunc__ = map(_rounding, (ops.floor, ops.ceil, ops.trunc))
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __and__ = __rand__ = _logical("and")
    __or__ = __ror__ = _logical("or")
    __xor__ = __rxor__ = _logical("xor")

    def __pow__(self, exponent: Scalar) -> Scalar:
        return self._raised(self, exponent)

    def __rpow__(self, base: Scalar) -> Scalar:
        return self._raised(base, self)

    def _raised(self, base: Scalar, exponent: Scalar) -> Scalar:
        as_numpy = is_numpy(base) or is_numpy(exponent)
        if getattr(scope.this_thread.call, "needs_watch", False):
            handlers.honour("pow", (base, exponent), as_numpy)
        result = ops.power(base, exponent)
        if type(result) is Symbol:
            result = result.retyped(as_numpy)
            if integers.is_integer(base) and integers.is_integer(exponent):
                integers.raised(result, base, exponent)
        return result

    def __round__(self, digits: int | None = None) -> Scalar:
        return _rounding(ops.rint)(self) if digits is None else integers.rounded(self, digits)

    def __lshift__(self, bits: Any) -> Scalar:
        return integers.shifted(self, bits, is_up=True)

    def __rshift__(self, bits: Any) -> Scalar:
        return integers.shifted(self, bits, is_up=False)

    def __pos__(self) -> "Symbol":
        return self

    def __neg__(self) -> Scalar:
        if self.is_whole:
            return 0 - self
        return self.recorder.emit("negative", (self,)).retyped(self._is_numpy)

    def __abs__(self) -> "Symbol":
        is_mask = self.is_condition and self._is_numpy
        result = self.recorder.emit("abs", (self,)).retyped(self._is_numpy, is_mask, self.is_whole)
        result.span = self.span and Span(0, self.span.size)
        return result

    def __invert__(self) -> Scalar:
        if not (self.is_condition and (self._is_numpy or self.is_listed)):
            refuse("~ does not negate a number or one of Python's conditions: write `x == 0`")
        return (self == 0.0).retyped(is_numpy=True, is_condition=True)

    def __bool__(self) -> NoReturn:
        refuse(
            "the function branches on an argument or a parameter, whose number is not known while "
            "compiling, in a library or in code whose source could not be rewritten. Use "
            "mg.where, mg.cond, mg.scan or mg.while_loop"
        )

    def __float__(self, *_: object) -> NoReturn:
        refuse(
            "the function needs the plain number of an argument or a parameter, which is not "
            "known while compiling: as a shape, a key, np.unique, a library and code without "
            "source do. List a count in jit's static_argnums, or use mg's functions, mg.scan, "
            "mg.while_loop and mg.cond"
        )

    __index__ = __hash__ = __float__

    def __deepcopy__(self, memo: object) -> "Symbol":
        return self

    def __format__(self, spec: str) -> str:
        """Unrolled, this might be a plain number, and its text a key."""
        if scope.tracer() and (self.is_whole or self.recorder.can_unroll) and frames.keeps_text():
            refuse("the function makes text of a number that is not known while compiling")
        return f"<traced v{self.index}{':' * bool(spec)}{spec or ':d' * self.is_whole}>"

    def __repr__(self) -> str:
        return format(self)

    def unless(self, slope: Scalar) -> Guarded:
        return Guarded(self, slope)

    @staticmethod
    def apply(op: Op, operands: Sequence[Scalar]) -> Scalar:
        if op is ops.identity or op is ops.alias:
            return operands[0].retyped(False)
        if (ops.OPS.get(op.name) or MARKS.get(op.name)) is not op and op is not ops.fixed_power:
            return op.forward(*operands)  # a primitive, which is made of other ops
        if op.name == "pow":
            return _power(*(x if type(x) is Symbol else as_number(x) for x in operands))
        if op.name not in EXPANSIONS and op is not ops.dot:
            return emit(op.name, *operands)
        recorder = next(x for x in operands if type(x) is Symbol).recorder
        size = recorder.size + 1 + len(operands) // 4  # as the user would count
        plain = [x.retyped(False) if type(x) is Symbol else as_number(x) for x in operands]
        result = EXPANSIONS[op.name](*plain) if op is not ops.dot else _dot(*plain)
        recorder.size = size
        return result


protocols.take_over(Symbol)
numbers.Number.register(Symbol)  # for np.isscalar


def emit(op: str, *operands: Scalar) -> Symbol:
    """An instruction, written into the program of the symbols among its operands."""
    return next(x for x in operands if type(x) is Symbol).recorder.emit(op, operands)


def fma(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """a·b + c, rounded once where the processor can."""
    return emit("fma", a, b, c) if Symbol in (type(a), type(b), type(c)) else a * b + c


def _dot(*terms: Scalar) -> Scalar:
    n = len(terms) // 2
    total = terms[0] * terms[n]
    for x, y in zip(terms[1:n], terms[n + 1 :]):
        total = fma(x, y, total)
    return total + terms[-1] if len(terms) % 2 else total


def _power(x: Scalar, p: Scalar) -> Scalar:
    if type(p) is not float or p not in (-3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 4):
        return emit("pow", x, p)
    if abs(p) == 0.5:
        root = ops.where(x == -math.inf, math.inf, abs(ops.sqrt(x)))  # as C's pow has it
        return root if p > 0 else ops.divide(1.0, root)
    return math.prod([x if p > 0 else ops.divide(1.0, x)] * int(abs(p)), start=1.0)
