"""The form that can hold what a variable has on either side of a branch, or at any step of a loop.

A form takes a thing apart into nodes of the trace, and builds one like it from such nodes.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

import numpy as np

from micrograd_bp.arrays import layouts
from micrograd_bp.arrays.conversion import plain
from micrograd_bp.arrays.nests import key_of
from micrograd_bp.arrays.value_array import MaskArray, ValueArray, retyped, wrap, wrap_mask
from micrograd_bp.arrays.whole.array import Storage, TracedArray, is_large
from micrograd_bp.arrays.whole.loops import flat, is_boolean
from micrograd_bp.control.plain.holders import (
    UNBOUND,
    Lost,
    contents,
    is_record,
    original,
    put,
    root_of,
)
from micrograd_bp.control.plain.watches import records
from micrograd_bp.engine import Value
from micrograd_bp.engine.blocks.block import NUMBER, extent_of
from micrograd_bp.engine.blocks.linear import Pack
from micrograd_bp.engine.op import EITHER, Listed, Scalar, Traced, is_numpy
from micrograd_bp.engine.scope import Opaque
from micrograd_bp.engine.spans import EXACT
from micrograd_bp.engine.value import constant, data_of

Kind: TypeAlias = tuple[int, bool]  # a node's extent, and whether it is a Value
_FEW_OPTIONS = 16
_WIDER = [bool, int, float]
_NONE_OR_UNBOUND = "what may be None, or have no value at all, is used"


class Unsure(Lost):
    """What a variable holds if `is_bound` turns out true. Otherwise it is None, or has no value."""

    __slots__ = ("is_bound", "nothing", "value")

    def __init__(self, is_bound: Scalar, value: Any, nothing: Any) -> None:
        super().__init__(
            "this variable is set on only some of the ways here: give it a value first"
        )
        self.is_bound, self.value, self.nothing = is_bound, value, nothing


class OneOf(Lost):
    """One of a few names, such as the states of a machine. It can only be compared."""

    __slots__ = ("options", "position")
    __hash__ = Lost.refuse

    def __init__(self, options: tuple[Any, ...], position: Scalar) -> None:
        super().__init__(f"what may be any of {options!r:.60} can only be compared")
        self.options, self.position = options, position

    def is_any(self, test: Callable[[Any], Any]) -> Scalar:
        tests = [(self.position == k) & test(option) for k, option in enumerate(self.options)]
        return reduce(or_, tests)

    def __eq__(self, other: object) -> Scalar:
        return self.is_any(lambda option: other == option)

    def __ne__(self, other: object) -> Scalar:
        return (self == other) ^ True


class Form(Opaque):
    """This one has no nodes."""

    kinds: Any = ()

    def pieces(self, x: Any) -> list[Scalar]:
        return []

    def numbers(self, x: Any) -> list[Scalar]:
        """The pieces, with each array taken apart."""
        return self.pieces(x)

    def build(self, given: Iterator[Scalar]) -> Any:
        raise NotImplementedError

    def sources(self, x: Any) -> list[list[Any]]:
        """For each thing that `build` makes anew and that can be written to, what it stands for."""
        return []

    def join(self, other: Any) -> "Form | None":
        """With a form of the same class."""
        return None

    def absorb(self, other: "Form") -> "Form | None":
        """With a form of another class."""
        return None

    def parts(self) -> tuple["Form", ...]:
        return ()

    def walk(self) -> Iterator["Form"]:
        yield self
        for part in self.parts():
            yield from part.walk()

    def noted(self, made: Any) -> Any:
        """It is not the very object that Python would have, which `is` must know."""
        records().made[id(made)] = made, self
        return made

    def blank(self) -> list[Scalar]:
        """Pieces that nothing will read."""
        nodes = [
            (Pack(extent, [])()[0] if extent else 0, is_value) for extent, is_value in self.kinds
        ]
        return [constant(x) if is_value else x for x, is_value in nodes]


class Same(Form):
    """This very thing."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, x: Any) -> None:
        self.x = x

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and (self.x is other.x or key_of(self.x) == key_of(other.x))

    def __str__(self) -> str:
        return (
            f"{self.x!r:.30}" if type(self.x) in (str, type(None)) else f"a {type(self.x).__name__}"
        )

    def build(self, given: Iterator[Scalar]) -> Any:
        return self.x


@dataclass(frozen=True)
class Gone(Form):
    """Nothing can hold both."""

    cause: str = field(compare=False)
    is_new: bool = field(default=True, compare=False)  # or else it was lost already

    def build(self, given: Iterator[Scalar]) -> Lost:
        return Lost(self.cause)


@dataclass(frozen=True)
class Number(Form):
    """Or a node that stands for a flat array."""

    kind: type
    is_numpy: Any  # or EITHER
    is_value: bool
    extent: int = NUMBER
    narrowest: type | None = None  # if at times it is of a narrower kind

    def __str__(self) -> str:
        return "a number"

    @property
    def kinds(self) -> list[Kind]:
        return [(self.extent, self.is_value)]

    def join(self, other: "Number") -> "Number":
        kinds = {self.kind, other.kind, self.narrowest, other.narrowest}
        *narrower, kind = (kind for kind in _WIDER if kind in kinds)
        is_numpy = self.is_numpy if self.is_numpy == other.is_numpy else EITHER
        is_value = self.is_value or other.is_value
        return Number(kind, is_numpy, is_value, self.extent, next(iter(narrower), None))

    def pieces(self, x: Any) -> list[Scalar]:
        if self.is_value:
            return [x if isinstance(x, Value) else constant(x)]
        x = data_of(x)
        return [x if isinstance(x, Traced) else float(x) if self.kind is float else int(x)]

    def build(self, given: Iterator[Scalar]) -> Any:
        x = next(given)
        if self.is_value:
            x = x if isinstance(x, Value) else constant(x)
            return x if self.extent else self.noted(retyped(x, self.is_numpy))
        if not isinstance(x := data_of(x), Traced):
            return np.dtype(self.kind).type(x) if self.is_numpy else self.kind(x)
        return self.noted(x.retyped(self.is_numpy, self.kind is bool, self.kind is int))


@dataclass(frozen=True)
class Choice(Form):
    """Among a few strings or members of enums."""

    options: tuple[Any, ...]
    kinds = ((NUMBER, False),)

    def __str__(self) -> str:
        return " or ".join(map(repr, self.options))

    def join(self, other: "Choice") -> "Choice | None":
        options = tuple({key_of(x): x for x in (*self.options, *other.options)}.values())
        return Choice(options) if len(options) <= _FEW_OPTIONS else None

    def pieces(self, x: Any) -> list[Scalar]:
        positions = {key_of(option): k for k, option in enumerate(self.options)}
        if type(x) is not OneOf:
            return [positions[key_of(x)]]
        return [
            sum((x.position == k) * float(positions[key_of(y)]) for k, y in enumerate(x.options))
        ]

    def build(self, given: Iterator[Scalar]) -> Any:
        position = data_of(next(given))
        is_known = len(self.options) == 1 or not isinstance(position, Traced)
        return (
            self.options[len(self.options) > 1 and int(position)]
            if is_known
            else OneOf(self.options, position)
        )


@dataclass(frozen=True)
class Array(Form):
    shape: tuple[int, ...]
    number: Number
    is_one_piece: bool

    def __str__(self) -> str:
        return f"an array of {'booleans of ' * (self.number.kind is bool)}shape {self.shape}"

    @property
    def kinds(self) -> list[Kind]:
        size, is_value = math.prod(self.shape), self.number.is_value
        return [(size, is_value)] if self.is_one_piece else [(NUMBER, is_value)] * size

    def join(self, other: "Array") -> "Array | None":
        if self.shape != other.shape or (self.number.kind is bool) != (other.number.kind is bool):
            return None
        number = self.number.join(other.number)
        return Array(self.shape, number, self.is_one_piece or other.is_one_piece)

    def parts(self) -> tuple[Form, ...]:
        return (self.number,)

    def pieces(self, x: Any) -> list[Scalar]:
        layouts.note([x])
        if not self.is_one_piece:
            return self.numbers(x)
        return self.number.pieces(flat(x))

    def numbers(self, x: Any) -> list[Scalar]:
        items = plain(x.elements() if type(x) is TracedArray else x).ravel().tolist()
        return [y for x in items for y in self.number.pieces(x)]

    def build(self, given: Iterator[Scalar]) -> Any:
        kind, size = self.number.kind, math.prod(self.shape)
        if self.is_one_piece:
            (node,) = self.number.pieces(next(given))
            made = TracedArray(Storage(node, kind is bool, kind is int), self.shape)
        else:
            items = np.fromiter((self.number.build(given) for _ in range(size)), object, size)
            made = (wrap_mask if kind is bool else wrap)(items.reshape(self.shape))
        if self.number.narrowest:  # what a write would do is not known
            self.number.noted(root_of(made))
        return made

    def sources(self, x: Any) -> list[list[Any]]:
        return [[root_of(x)]]


@dataclass(frozen=True)
class Container(Form):
    """A tuple, a list, a dict, or an object of the user's."""

    kind: Any
    keys: tuple[Any, ...]
    items: tuple[Form, ...]

    def __str__(self) -> str:
        size = (
            f"of {len(self.keys)}"
            if issubclass(self.kind, list | tuple)
            else f"with {list(self.keys)}"
        )
        return f"a {self.kind.__name__} {size}"

    @property
    def kinds(self) -> list[Kind]:
        return [kind for item in self.items for kind in item.kinds]

    def parts(self) -> tuple[Form, ...]:
        return self.items

    def join(self, other: "Container") -> "Container | None":
        theirs = dict(zip(other.keys, other.items))
        is_reordered = self.kind is dict and self.keys != other.keys
        if self.kind is not other.kind or set(self.keys) != theirs.keys() or is_reordered:
            return None
        return replace(
            self, items=tuple(map(joined, self.items, map(theirs.__getitem__, self.keys)))
        )

    def _each(self, method: str, x: Any) -> list[Any]:
        held: Any = x if isinstance(x, list | tuple | Listed) else contents(x)
        return [y for k, item in zip(self.keys, self.items) for y in getattr(item, method)(held[k])]

    def pieces(self, x: Any) -> list[Scalar]:
        return self._each("pieces", x)

    def numbers(self, x: Any) -> list[Scalar]:
        return self._each("numbers", x)

    def sources(self, x: Any) -> list[list[Any]]:
        return [[x]] * (not issubclass(self.kind, tuple)) + self._each("sources", x)

    def build(self, given: Iterator[Scalar]) -> Any:
        items = [item.build(given) for item in self.items]
        if issubclass(self.kind, list | tuple):
            made = getattr(self.kind, "_make", self.kind)(items)
            return self.noted(made) if isinstance(made, tuple) else made
        made = self.kind.__new__(self.kind)
        for key, item in zip(self.keys, items):
            put(made, key, item)
        return made


@dataclass(frozen=True)
class Maybe(Form):
    """Something or nothing, and a flag that says which."""

    inner: Form
    nothing: Any = UNBOUND

    def __str__(self) -> str:
        return str(self.inner)

    @property
    def kinds(self) -> list[Kind]:
        return [(NUMBER, False), *self.inner.kinds]

    def parts(self) -> tuple[Form, ...]:
        return (self.inner,)

    def pieces(self, x: Any) -> list[Scalar]:
        if x is self.nothing:
            return [0, *self.inner.blank()]
        flag, x = (x.is_bound, x.value) if type(x) is Unsure else (1, x)
        return [flag, *self.inner.pieces(x)]

    def numbers(self, x: Any) -> list[Scalar]:
        size = sum(extent or 1 for extent, _ in self.inner.kinds)
        return [0] * (1 + size) if x is self.nothing else [1, *self.inner.numbers(x)]

    def build(self, given: Iterator[Scalar]) -> Unsure:
        flag = Number(bool, False, False).build(given)
        return Unsure(flag, self.inner.build(given), self.nothing)

    def sources(self, x: Any) -> list[list[Any]]:
        if x is self.nothing:
            return [[] for _ in self.inner.sources(self.inner.build(iter(self.inner.blank())))]
        return self.inner.sources(x.value if type(x) is Unsure else x)


# Long lists have a form of their own, which `lists` adds here.
long_list: Callable[[Any], Form | None] = lambda x: None  # noqa: E731


def opened(x: Any, inner: Callable[[Any], Form] = Same) -> Form:
    """A form for things like x. `inner` gives the forms of its parts."""
    kind = type(x)
    if kind is OneOf or kind is str or isinstance(x, Enum):
        return Choice(x.options if kind is OneOf else (x,))
    if isinstance(x, Lost):
        return Maybe(deep(x.value), x.nothing) if kind is Unsure else Gone(x.cause, is_new=False)
    narrowest = getattr(records().made.get(id(root_of(x)), (0, 0))[1], "narrowest", None)
    if isinstance(x, Value):
        return Number(float, x._is_numpy or False, True, extent_of(x), narrowest)
    if isinstance(x, Traced):
        own = bool if x.is_condition else int if x.is_whole else float
        return Number(own, x._is_numpy, False, extent_of(x), narrowest)
    if kind in (bool, float) or isinstance(x, np.bool_ | np.floating):
        return Number(bool if kind in (bool, np.bool_) else float, is_numpy(x), False)
    if (kind is int or isinstance(x, np.integer)) and abs(int(x)) <= EXACT:
        return Number(int, is_numpy(x), False)
    if kind in (np.ndarray, ValueArray, MaskArray, TracedArray) and x.ndim:
        return _array(x, narrowest)
    if found := long_list(x):
        return found
    if kind in (list, tuple, dict) or hasattr(kind, "_make") or is_record(x):
        held = x if isinstance(x, list | tuple) else contents(x)
        keys = tuple(held if type(held) is dict else range(len(held)))
        return Container(original(kind), keys, tuple(inner(held[key]) for key in keys))
    return Same(x)


def _array(x: Any, narrowest: type | None) -> Form:
    if type(x) is TracedArray:
        items, is_whole = x.storage.written() or [x.storage.node], x.storage.is_whole
    elif x.dtype.kind in "fiubO":
        items, is_whole = (
            plain(x).ravel().tolist() if x.dtype == object else [],
            x.dtype.kind in "iu",
        )
    else:
        return Same(x)
    for odd in (y for y in items if not isinstance(y, Value | Traced | float | int | np.generic)):
        return opened(odd) if isinstance(odd, Lost) else Same(x)
    kind = bool if is_boolean(x) else int if is_whole else float
    has_values = kind is float and any(isinstance(y, Value) for y in items)
    is_one_piece = bool(x.size) and (type(x) is TracedArray or is_large(x.size) or is_whole)
    return Array(x.shape, Number(kind, True, has_values, NUMBER, narrowest), is_one_piece)


def deep(x: Any) -> Form:
    """With no part that is a traced number, or that can be written to."""
    return opened(x, deep)


def joined(a: Form, b: Form) -> Form:
    if a == b:
        return a
    if Same(UNBOUND) in (a, b):
        (other,) = (x for x in (a, b) if x != Same(UNBOUND))
        other = deep(other.x) if type(other) is Same else other
        if type(other) is Maybe and other.nothing is None:
            return Gone(_NONE_OR_UNBOUND)
        return other if type(other) in (Maybe, Gone) else Maybe(other)
    if Maybe in (type(a), type(b)):
        a, b = (deep(x.x) if type(x) is Same else x for x in (a, b))
    a, b = (opened(x.x) if type(x) is Same else x for x in (a, b))
    for gone in (x for x in (a, b) if type(x) is Gone):
        return gone
    for maybe in (x for x in (a, b) if type(x) is Maybe):
        if any(getattr(x, "nothing", maybe.nothing) is not maybe.nothing for x in (a, b)):
            return Gone(_NONE_OR_UNBOUND)
        inners = [getattr(x, "inner", x) for x in (a, b) if x != Same(maybe.nothing)]
        return replace(maybe, inner=reduce(joined, inners))
    found = a.join(b) if type(a) is type(b) else a.absorb(b) or b.absorb(a)
    return found or Gone(f"what may be {a} or {b} is used, but compiled code must know which")


def joined_or_none(a: Form, b: Form) -> Form:
    """Where None may hold the place."""
    others = [x for x in (a, b) if x != Same(None)]
    if len(others) != 1 or others[0] == Same(UNBOUND) or type(others[0]) is Maybe:
        return joined(a, b)
    other = deep(others[0].x) if type(others[0]) is Same else others[0]
    return joined(a, b) if type(other) in (Maybe, Gone) else Maybe(other, None)
