"""The blocks that only move numbers about, and gradients in a form that they can move."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from micrograd_bp.engine import guarded
from micrograd_bp.engine.blocks.block import (
    NUMBER,
    Block,
    Element,
    Gradient,
    Parts,
    Tangents,
    extent_of,
)
from micrograd_bp.engine.op import Scalar


class Window(NamedTuple):
    """A spot in an array: offset + Σ index·stride."""

    offset: int
    strides: tuple[int, ...]
    extent: int  # of the result


class Packing(NamedTuple):
    extent: int
    positions: tuple[int, ...] | None  # of the operands, unless they fill the array in order


class _Linear(Block):
    """Linear in its first operand; any others are indices."""

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        return [{j: self.moved(tangent, inputs[1:]) for j, tangent in tangents[0].items()}]

    def moved(self, gradient: Gradient, indices: Sequence[Scalar]) -> Gradient:
        (result,) = self(marked(gradient), *indices)
        return arrived(result, isinstance(self, Place) or is_partial(gradient))


class Read(_Linear):
    """A number, or a run of them by reference. Operands: the array and the indices."""

    name = "read"

    def __init__(self, offset: int, strides: Sequence[int] = (), extent: int = NUMBER) -> None:
        self.detail = Window(offset, tuple(strides), extent)

    def pull(
        self, inputs: Sequence[Scalar], hub: Scalar, gradients: dict[int, Gradient], _: object
    ) -> list[Gradient]:
        place = Place(self.detail.offset, self.detail.strides, extent_of(inputs[0]))
        return [place.moved(gradients[0], inputs[1:]), *[None] * len(inputs[1:])]


class Place(_Linear):
    """An array that holds a number or a run of them, and nothing (−0.0) elsewhere."""

    name = "place"

    def __init__(self, offset: int, strides: Sequence[int], extent: int) -> None:
        self.detail = Window(offset, tuple(strides), extent)

    def pull(
        self, inputs: Sequence[Scalar], hub: Scalar, gradients: dict[int, Gradient], _: object
    ) -> list[Gradient]:
        read = Read(self.detail.offset, self.detail.strides, extent_of(inputs[0]))
        return [read.moved(gradients[0], inputs[1:]), *[None] * len(inputs[1:])]


class Write(Block):
    """An array with a number or a run of them replaced. Operands: those two, and the indices."""

    name = "write"

    def __init__(self, offset: int, strides: Sequence[int], extent: int) -> None:
        self.detail = Window(offset, tuple(strides), extent)

    def pull(
        self, inputs: Sequence[Scalar], hub: Scalar, gradients: dict[int, Gradient], _: object
    ) -> list[Gradient]:
        whole, (_, x, *indices) = gathered(gradients[0]), inputs
        read = Read(self.detail.offset, self.detail.strides, extent_of(x))
        own = read.moved(whole, indices)
        return [self.moved(whole, None, x, indices), own, *[None] * len(indices)]

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        (old, new, *_), (_, x, *indices) = tangents, inputs
        return [{j: self.moved(old.get(j), new.get(j), x, indices) for j in old | new}]

    def moved(self, old: Gradient, new: Gradient, x: Scalar, indices: Sequence[Scalar]) -> Gradient:
        (result,) = self(marked(old, self.detail.extent), marked(new, extent_of(x)), *indices)
        return arrived(result, is_partial(old) or is_partial(new))


class Pack(Block):
    """Numbers as an array."""

    name = "pack"

    def __init__(self, extent: int, positions: Sequence[int] | None = None) -> None:
        self.positions = range(extent) if positions is None else positions
        is_full = len(self.positions) == extent > 0
        self.detail = Packing(extent, None if is_full else tuple(self.positions))

    def pull(
        self,
        inputs: Sequence[Scalar],
        hub: Scalar,
        gradients: dict[int, Gradient],
        wanted: Sequence[bool],
    ) -> list[Gradient]:
        return [entry(gradients[0], k) if w else None for k, w in zip(self.positions, wanted)]

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        packed: dict[int, Parts] = {}
        for k, by_direction in zip(self.positions, tangents):
            for j, tangent in by_direction.items():
                packed.setdefault(j, Parts(self.detail.extent)).entries[k] = tangent
        return [packed]


class Merge(Block):
    """The sum of arrays. Compiled code adds a placed number where it belongs, and no more."""

    name = "merge"

    def __init__(self, extent: int) -> None:
        self.detail = extent

    def pull(
        self, inputs: Sequence[Scalar], hub: Scalar, gradients: dict[int, Gradient], _: object
    ) -> list[Gradient]:
        whole = gathered(gradients[0])
        return [whole.copy() for _ in inputs]

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        sums: dict[int, Parts] = {}
        for by_direction in tangents:
            for j, tangent in by_direction.items():
                sums[j] = sums.get(j, Parts(self.detail)) + tangent
        return [sums]


def entry_at(array: Scalar, position: Scalar) -> Scalar:
    return Read(0, [1])(array, position)[0]


def pack(numbers: Sequence[Scalar]) -> Scalar:
    return Pack(len(numbers))(*numbers)[0]


def merge(arrays: Sequence[Scalar]) -> Scalar:
    return arrays[0] if len(arrays) == 1 else Merge(extent_of(arrays[0]))(*arrays)[0]


def element(array: Scalar, position: int) -> Scalar:
    return Element(position, extent_of(array))(array)


def is_partial(gradient: Gradient) -> bool:
    """Whether it, or some entry of it, may turn out to be nothing."""
    if not isinstance(gradient, Parts):
        return gradient is None or isinstance(gradient, guarded.Guarded)
    entries = gradient.entries.values()
    is_covered = len(entries) == gradient.extent and not any(map(is_partial, entries))
    return not is_covered and all(may_lack for _, may_lack in gradient.wholes)


def marked(gradient: Gradient, extent: int = NUMBER) -> Scalar:
    """A gradient as a number or an array, with −0.0 for nothing. `extent` is that of None."""
    if gradient is None and extent != NUMBER:
        gradient = Parts(extent)
    if not isinstance(gradient, Parts):
        return guarded.marked(gradient)
    arrays, positions = [array for array, _ in gradient.wholes], sorted(gradient.entries)
    if positions or not arrays:
        numbers = [guarded.marked(gradient.entries[k]) for k in positions]
        arrays += Pack(gradient.extent, positions)(*numbers)
    return merge(arrays)


def arrived(x: Scalar, may_lack: bool) -> Gradient:
    """The inverse of `marked`."""
    extent = extent_of(x)
    return Parts(extent, wholes=[(x, may_lack)]) if extent else guarded.unmarked(x, may_lack)


def gathered(gradient: Gradient) -> Gradient:
    """A copy whose parts have been added up, for reading many times."""
    is_array = isinstance(gradient, Parts)
    return arrived(marked(gradient), is_partial(gradient)) if is_array else gradient


def entry(gradient: Parts, position: int) -> Gradient:
    if len(gradient.wholes) > 1:
        gradient.wholes = gathered(Parts(gradient.extent, wholes=gradient.wholes)).wholes
    shares = [arrived(element(array, position), may_lack) for array, may_lack in gradient.wholes]
    shares = [share for share in (*shares, gradient.entries.get(position)) if share is not None]
    return reduce(add, shares) if shares else None
