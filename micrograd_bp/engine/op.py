"""What an op is, and what happens when one is called on numbers, Values or arrays."""

import math
import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.engine import frames, handlers, scope
from micrograd_bp.engine.refusals import COMPLEX, refuse, refuse_nan_in_comparison
from micrograd_bp.engine.spans import Span

# A float, a Value or a traced number: formulas are written once and run on all three.
Scalar: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float64]
_REAL = (int, float, np.bool_, numbers.Real, Decimal)
EITHER: Any = 2  # in `_is_numpy`: NumPy's float on one way, and Python's on another
_is_quiet = ContextVar("is_quiet", default=False)


class Operand:
    """Something that takes over an op applied to it. Of several, the highest rank does."""

    __slots__ = ()
    rank = 0

    @staticmethod
    def apply(op: "Op", operands: Sequence[Scalar]) -> Scalar:
        raise NotImplementedError


class Traced(Operand):
    """A number that will be known only when compiled code runs."""

    __slots__ = ()
    rank = 1
    is_condition: bool
    is_whole: bool  # it stands for an int
    span: Span | None  # of that int
    _is_numpy: bool

    def retyped(
        self, is_numpy: bool, is_condition: bool = False, is_whole: bool = False
    ) -> "Traced":
        """The same number, standing for a float, a bool or an int, or NumPy's kind of one."""
        raise NotImplementedError

    def listed(self) -> "Traced":
        """This condition, marked as one that an array of objects holds."""
        raise NotImplementedError

    def unless(self, slope: Scalar) -> Scalar:
        """A partial that counts only where this condition turns out false."""
        raise NotImplementedError


class Whole:
    """An array that a trace keeps in one piece, with no object for each element."""

    __slots__ = ()
    shape: tuple[int, ...]
    max: Callable[[], Scalar]

    @property
    def is_boolean(self) -> bool:
        raise NotImplementedError

    @property
    def is_whole(self) -> bool:
        """Whether it stands for an array of integers."""
        raise NotImplementedError


class Listed:
    """A list that a trace keeps in one piece."""

    def unlisted(self, axes: tuple[type, ...] = (list, tuple, np.ndarray)) -> Any:
        """An array, if it is numbers in containers of these types; otherwise a list."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Op:
    """One record of the table. Call it on numbers, Values, or arrays of either."""

    name: str
    symbol: str
    forward: Callable[..., float]
    partials: Callable[..., Sequence[Scalar]]
    ieee: Callable[..., float] | None = None  # stands in for `forward` where Python raises
    over_arrays: ClassVar[Callable[..., Any]]  # set by the `arrays` package

    def __call__(self, *operands: Scalar) -> Scalar:
        for operand in operands:
            if type(operand) is not float:
                break
        else:
            return self.evaluate(operands)
        if len(operands) == 1 and isinstance(operand, Operand):
            return operand.apply(self, operands)
        leader = None
        for operand in operands:
            if isinstance(operand, Operand):
                if leader is None or operand.rank > leader.rank:
                    leader = operand
            elif hasattr(operand, "__len__") and not isinstance(operand, str | bytes):
                return Op.over_arrays(self, *operands)
        if leader is None:
            return self.evaluate([as_number(operand) for operand in operands])
        return leader.apply(self, operands)

    def evaluate(self, inputs: Sequence[float], is_numpy: bool | None = None) -> float:
        """The result for plain floats: inf or nan, with a warning, outside the domain.

        An operator says with `is_numpy` whose floats it stands for; only those can raise.
        """
        try:
            result = self.forward(*inputs)
            if result - result == 0.0:
                return result
        except (ArithmeticError, ValueError):
            if self.ieee is None:
                raise
            with np.errstate(all="ignore"):
                result = float(self.ieee(*inputs))
        if is_numpy is not None:
            handlers.honour(self.name, inputs, is_numpy)
        is_news = math.isnan(result) and not any(map(math.isnan, inputs))
        if (is_news or all(map(math.isfinite, inputs))) and not _is_quiet.get():
            shown = ", ".join(map(repr, inputs[:6])) + ", ..." * (len(inputs) > 6)
            frames.warn_caller(f"{self.name}({shown}) gives {result}")
        return result

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def as_number(number: object) -> Scalar:
    """A Python float, from any real number. Traced numbers pass."""
    if isinstance(number, _REAL):
        return float(number)
    if isinstance(number, np.ndarray) and number.ndim == 0:
        return as_number(number.item())
    if isinstance(number, Traced):
        return number
    if isinstance(number, complex | np.complexfloating) and scope.this_thread.call:
        refuse(f"this {COMPLEX}: compute the two parts separately")
    if getattr(type(number), "rank", 0) > 2:  # above a Value, it has its own refusal
        float(number)  # type: ignore[arg-type]
    raise TypeError(f"expected a real number, got {type(number).__name__}: {number!r:.60}")


def is_number(x: object) -> bool:
    """Whether `as_number` takes it."""
    if type(x) is np.ndarray and not x.ndim:
        x = x.item()
    return isinstance(x, (Traced, *_REAL))


def is_nan(x: object) -> bool:
    return type(x) is float and x != x


def by_numpy(name: str, number: Operand, other: Any, reflected: bool) -> Any:
    """An operator between one of our numbers and an array is NumPy's function of that name."""
    if isinstance(other, complex):
        as_number(other)
    if isinstance(other, Operand) or getattr(other, "__array_ufunc__", None) is None:
        return NotImplemented
    return getattr(np, name)(*((other, number) if reflected else (number, other)))


def is_numpy(number: object) -> bool:
    """Whether a number is NumPy's, or stands for one. Its comparisons give NumPy's booleans."""
    return getattr(number, "_is_numpy", False) or isinstance(number, np.generic | np.ndarray)


def as_numpy(condition: Any) -> Any:
    """NumPy's booleans differ from Python's: `~` negates them, and `+` is `or`."""
    if isinstance(condition, Traced):
        return condition.retyped(is_numpy=True, is_condition=True)
    return np.bool_(condition) if type(condition) is bool else condition


def compare(test: Callable[[Any, Any], Any], a: Any, b: Any, operands: tuple[Any, Any]) -> Any:
    """What a comparison of these numbers gives on the floats that its operands stand for."""
    if test not in (operator.eq, operator.ne) and (is_nan(a) or is_nan(b)):
        refuse_nan_in_comparison()
    result, kind = test(a, b), is_numpy(operands[0]) or is_numpy(operands[1])
    if kind == EITHER and isinstance(result, Traced):
        return result.retyped(EITHER, is_condition=True)
    return as_numpy(result) if kind else result


@contextmanager
def quietly() -> Iterator[None]:
    """For going over numbers again: whatever was outside a domain has warned already."""
    token = _is_quiet.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _is_quiet.reset(token)
