"""What a block is, and how the ordinary sweep gets through one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

from micrograd_bp.engine import scope
from micrograd_bp.engine.op import Op, Scalar
from micrograd_bp.engine.value import Value, record

# Arrays are flat, and a node can stand for a whole one. Its extent is its length.
NUMBER, ANY_LENGTH = 0, -1
Gradient: TypeAlias = Any  # a Scalar, a Guarded one, Parts of an array, or None for nothing
Tangents: TypeAlias = dict[Any, Gradient]  # by direction


class Body(Protocol):
    """A function as it was traced. A call repeats it on other inputs, without its Python."""

    program: Any
    captured: list[Scalar]  # what it read from around it: these are its last inputs
    extents: list[int]  # of the outputs
    are_values: list[bool]

    def __call__(self, *inputs: Scalar) -> list[Scalar]: ...


def extent_of(x: Scalar) -> int:
    return getattr(x._number if isinstance(x, Value) else x, "extent", NUMBER)


def tracer() -> scope.Tracer:
    found = scope.tracer()
    assert found is not None
    return found


class Rule(Op):
    """An op with attributes of its own."""

    __setattr__ = object.__setattr__

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __deepcopy__(self, memo: object) -> "Rule":
        return self


class Block(Rule):
    """In a graph, a hub hangs on the operands, and each result hangs on the hub."""

    name = symbol = "block"
    detail: Any = None  # of its instruction

    def __init__(self) -> None:
        pass

    def __call__(self, *operands: Scalar) -> list[Scalar]:
        return self.results(self.hub(operands))

    def hub(self, operands: Sequence[Scalar]) -> Scalar:
        has_values = any(isinstance(x, Value) for x in operands)
        return Value.apply(self, operands) if has_values else self.evaluate(operands)

    def evaluate(self, inputs: Sequence[Scalar], is_numpy: bool | None = None) -> Scalar:
        return tracer().emit(self.name, inputs, self.detail)

    def results(self, hub: Scalar) -> list[Scalar]:
        return [Result(0)(hub)]

    def pull(
        self,
        inputs: Sequence[Scalar],
        hub: Scalar,
        gradients: dict[int, Gradient],
        wanted: Sequence[bool],
    ) -> list[Gradient]:
        """The gradient of each wanted operand, from those of the results that have one.

        `hub` is a Value if the gradients must be a graph, and None if it is not at hand.
        """
        raise NotImplementedError

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        """The tangents of each result, from those of the operands."""
        raise NotImplementedError

    def partials(
        self, *inputs: Scalar, hub: Scalar = None, wanted: Sequence[bool] | None = None
    ) -> list[Any]:
        """The sweep multiplies the hub's gradient by each, which gives that operand's share."""
        every = [True] * len(inputs)
        return [lambda gradients: self.pull(inputs, hub, gradients, wanted or every)] * len(inputs)


class Parts:
    """The gradient of an array or a hub, as it gathers: single entries, and whole arrays."""

    def __init__(
        self,
        extent: int,
        entries: dict[int, Gradient] | None = None,
        wholes: Sequence[tuple[Scalar, bool]] = (),
    ) -> None:
        self.extent, self.entries = extent, dict(entries or {})
        self.wholes = list(wholes)  # each with whether some of its entries may be nothing
        self._shares: Iterator[Gradient] | None = None

    def __add__(self, other: "Parts") -> "Parts":
        """In place, since nothing else refers to a sum under way."""
        for k, gradient in other.entries.items():
            self.entries[k] = self.entries[k] + gradient if k in self.entries else gradient
        self.wholes += other.wholes
        return self

    def __mul__(self, partial: float | Callable[[Any], list[Gradient]]) -> Gradient:
        if isinstance(partial, Result):
            return NotImplemented
        if not callable(partial):  # the 1.0 of an identity
            return self.copy()
        self._shares = self._shares or iter(partial(self.entries))
        return next(self._shares)

    def copy(self) -> "Parts":
        return Parts(self.extent, self.entries, self.wholes)


class Result(Rule):
    """One result of a hub. It is its own partial, which files a gradient under its position."""

    name = symbol = "result"
    __array_ufunc__ = None

    def __init__(self, position: int, extent: int = NUMBER) -> None:
        self.position, self.extent = position, extent

    def __call__(self, whole: Scalar) -> Scalar:
        if isinstance(whole, Value):
            return record(self, (whole,), (whole._number,))
        return self.evaluate([whole])

    def of(self, hub: Value, number: float) -> Value:
        """Outside a trace, where the number has been computed already."""
        node = Value(number)
        node._rule, node._operands, node._inputs = self, (hub,), (hub._number,)
        return node

    def evaluate(self, inputs: Sequence[Scalar], is_numpy: bool | None = None) -> Scalar:
        return tracer().result(inputs[0], self.position)

    def partials(self, _: Scalar) -> tuple["Result"]:
        return (self,)

    def __rmul__(self, gradient: Gradient) -> Parts:
        return Parts(self.extent, {self.position: gradient})


class Element(Result):
    """One number of an array, at a position that is known."""

    name = symbol = "element"

    def evaluate(self, inputs: Sequence[Scalar], is_numpy: bool | None = None) -> Scalar:
        return tracer().element(inputs[0], self.position)
