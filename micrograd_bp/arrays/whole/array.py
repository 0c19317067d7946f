"""`TracedArray`: a shape and strides on one node of the graph.

What has no loop here is done on the elements, as for a small array. So that both ways see each
other's writes, views share a `Storage`, which has the node, the elements, or both.
"""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import as_strided

from micrograd_bp.arrays.conversion import as_floats, holds_operands, plain
from micrograd_bp.arrays.value_array import MaskArray, ValueArray, adopted, is_traced_mask
from micrograd_bp.engine import Value, frames, scope
from micrograd_bp.engine.blocks.block import NUMBER, extent_of, tracer
from micrograd_bp.engine.blocks.linear import Read, element
from micrograd_bp.engine.blocks.loops import loop
from micrograd_bp.engine.op import Scalar, Traced, Whole, as_numpy
from micrograd_bp.engine.value import CONSTANT, data_of

LARGE = 100  # elements
STALE = "an array was written to while its part was in use: write a[i].copy()"


def is_large(size: int) -> bool:
    return size >= LARGE


class Storage:
    def __init__(self, node: Scalar, is_boolean: bool, is_whole: bool = False) -> None:
        self.is_whole = is_whole  # it stands for integers
        self.node, self.size, self.is_boolean = node, extent_of(node), is_boolean
        self.elements: dict[int, Scalar] = {}  # as the node has them
        self.objects: Any = None  # all of them, which may have been written to since
        self.is_locked = False
        self.squares: tuple[Scalar, Any] = None, None  # a node of norms, and how to square it

    def element(self, position: int) -> Scalar:
        if self.objects is not None:
            return self.objects[position]
        if position not in self.elements:
            node = self.node
            if not issubclass(type(node), Value | Traced):  # it is lost, and so is each element
                return node
            x = element(data_of(node) if self.is_boolean else node, position)
            if isinstance(x, Value):  # as if it had been made with the array
                x._born = node._born
                if node._rule is CONSTANT:
                    x._rule, x._operands, x._inputs = CONSTANT, (), ()
            self.elements[position] = self.typed(x)
        return self.elements[position]

    def alike(self, node: Scalar) -> "Storage":
        return Storage(node, self.is_boolean, self.is_whole)

    def typed(self, x: Scalar) -> Scalar:
        """An element that has just been read."""
        if self.is_boolean:
            return data_of(x).retyped(True, True).listed()
        return data_of(x).retyped(True, is_whole=True) if self.is_whole else adopted(x)

    def opened(self) -> Any:
        if self.objects is None:
            tracer().require_room(self.size)
            self.objects = np.fromiter(map(self.element, range(self.size)), object, self.size)
            self.objects.flags.writeable = not self.is_locked
        return self.objects

    def written(self) -> list[Scalar] | None:
        """The elements, if they are no longer the node's."""
        now = [] if self.objects is None else self.objects.tolist()
        is_same = all(map(operator.is_, now, map(self.elements.get, range(len(now)))))
        return None if is_same else now

    def whole(self) -> Scalar:
        return self.node if (elements := self.written()) is None else tracer().packed(elements)

    def settle(self) -> None:
        """Let the node have what was written to the elements."""
        if (elements := self.written()) is not None:
            self.node, self.elements = self.whole(), dict(enumerate(elements))

    def replace(self, node: Scalar) -> None:
        self.node, self.elements, objects, self.objects = node, {}, self.objects, None
        if objects is not None:
            objects[:] = list(map(self.element, range(self.size)))
            self.objects = objects

    def watch(self) -> tuple[Callable[[], bool], Callable[[], None]]:
        """Whether it is still as it is now, and a way to make it so again."""
        node, elements, written = self.node, dict(self.elements), self.written()

        def is_same() -> bool:
            now = self.written()
            is_alike = (now is None) == (written is None) and all(
                map(operator.is_, now or (), written or ())
            )
            return self.node is node and is_alike

        def restore() -> None:
            self.node, self.elements = node, elements
            if self.objects is not None:
                objects, self.objects = self.objects, None
                objects[:] = written or list(map(self.element, range(self.size)))
                self.objects = objects

        return is_same, restore


class TracedArray(NDArrayOperatorsMixin, Whole):
    """`protocols` adds indexing, NumPy's hooks and its methods.

    A part at traced indices has them in `shifts`, each with its step.
    """

    __slots__ = ("offset", "shape", "shifts", "steps", "storage")
    __array_ufunc__: Any
    dtype = np.dtype(object)  # as for a small one

    def __init__(
        self,
        storage: Storage,
        shape: tuple[int, ...],
        steps: Any = None,
        offset: int = 0,
        shifts: tuple[tuple[Scalar, int], ...] = (),
    ) -> None:
        self.storage, self.shape, self.offset, self.shifts = storage, shape, offset, shifts
        self.steps: tuple[int, ...] = _row_major(shape) if steps is None else steps

    @classmethod
    def of(cls, node: Scalar, shape: tuple[int, ...] | None = None) -> "TracedArray":
        return cls(Storage(node, False), (extent_of(node),) if shape is None else shape)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To `isinstance` it is an array, but not in a library, whose C code would ask again."""
        caller = sys._getframe(1)
        is_ours = frames.package_running(caller) == frames.OURS
        is_ours |= "numpy.polynomial" in str(caller.f_globals.get("__name__"))  # it decides a shape
        home = getattr(scope.this_thread.call, "home", "")
        return np.ndarray if is_ours or frames.is_users(caller, home) else TracedArray

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_boolean(self) -> bool:
        return self.storage.is_boolean

    @property
    def is_whole(self) -> bool:
        return self.storage.is_whole

    @property
    def is_dense(self) -> bool:
        return all(
            a == b or n == 1 for a, b, n in zip(self.steps, _row_major(self.shape), self.shape)
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1:
            return map(self.number, self.positions().tolist())
        return (self[i] for i in range(len(self)))  # type: ignore[index]

    def number(self, position: int) -> Scalar:
        """An element as the user gets it."""
        x = (
            self.storage.typed(self.run(position))
            if self.shifts
            else self.storage.element(position)
        )
        return as_numpy(x) if self.is_boolean else x

    def run(self, position: int, extent: int = NUMBER) -> Scalar:
        read = Read(position, [step for _, step in self.shifts], extent)
        return read(self.storage.whole(), *(index for index, _ in self.shifts))[0]

    def row(self, i: Scalar) -> "TracedArray":
        """At the counter of a loop over the first axis."""
        shifts = *self.shifts, (i, self.steps[0])
        return TracedArray(self.storage, self.shape[1:], self.steps[1:], self.offset, shifts)

    def fixed(self) -> "TracedArray":
        """Its numbers as they are now, at known positions."""
        return TracedArray(self.storage.alike(self._copy()), self.shape) if self.shifts else self

    def _copy(self) -> Scalar:
        if self.is_dense:
            return self.run(self.offset, self.size if self.shape else NUMBER)
        return loop(lambda i, *_: ((), [self.row(i)._copy()], ()), len(self))[1][0]

    def _over(self, flat: Any) -> Any:
        strides = [step * flat.itemsize for step in self.steps]
        return as_strided(flat[self.offset :], self.shape, strides, writeable=flat.flags.writeable)

    def positions(self) -> Any:
        """Where each element is in the storage."""
        grids = np.indices(self.shape, sparse=True)
        return np.broadcast_to(self.offset + sum(map(operator.mul, grids, self.steps)), self.shape)

    def viewed(self, make: Callable[[Any], Any]) -> Any:
        """What NumPy makes of such an array, if that is a view or several, and otherwise None."""
        model = np.empty(self.storage.size, np.int8)  # never touched
        return self._adopted(make(self._over(model)), model)

    def _adopted(self, view: Any, model: Any) -> Any:
        if isinstance(view, list | tuple):
            parts = [self._adopted(part, model) for part in view]
            return None if any(part is None for part in parts) else type(view)(parts)
        if not view.size:
            return np.empty(view.shape, bool if self.is_boolean else float)
        if not isinstance(view, np.ndarray) or not np.may_share_memory(view, model):
            return None
        offset = view.ctypes.data - model.ctypes.data
        if not view.ndim:
            return self.number(offset)
        return TracedArray(self.storage, view.shape, view.strides, offset, self.shifts)

    def elements(self) -> Any:
        """A copy as a small array would be."""
        tracer().require_room(self.size)
        fixed = self.fixed()
        items = map(fixed.storage.element, fixed.positions().ravel().tolist())
        array = np.fromiter(items, object, self.size).reshape(self.shape)
        return array.view(MaskArray if self.is_boolean else ValueArray)

    def opened(self) -> Any:
        """A view as a small array would be."""
        storage = self.storage
        if self.shifts or (storage.objects is None and storage.size > max(10_000, 10 * self.size)):
            copy = np.array(self.elements())
            copy.flags.writeable = False
            tracer().require_for_life(copy, storage.watch()[0], STALE)
            return copy.view(MaskArray if self.is_boolean else ValueArray)
        return self._over(storage.opened()).view(MaskArray if self.is_boolean else ValueArray)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.elements() if copy else self.opened()
        return np.asarray(array.view(np.ndarray), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        return getattr(self.opened(), name)

    def __bool__(self) -> bool:
        return bool(self.elements() if self.size == 1 else np.empty(2))

    def __float__(self) -> float:
        return float(self.number(self.offset))

    def __contains__(self, x: object) -> bool:
        return bool(np.any(self == x))

    def __deepcopy__(self, memo: object = None) -> Any:
        return np.copy(self)

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


def around(node: Scalar, shape: tuple[int, ...], is_boolean: bool = False) -> Any:
    """A new result: a number, a small array or a large one."""
    if not extent_of(node):
        x = as_numpy(data_of(node) != 0) if is_boolean else ValueArray.element(node)
        return (
            np.array([x], object).reshape(shape).view(MaskArray if is_boolean else ValueArray)
            if shape
            else x
        )
    array = TracedArray(Storage(node, is_boolean), shape)
    return array if is_large(array.size) else array.elements()[()]


def lifted(x: Any) -> Any:
    """Any array that is not empty, with its numbers at known positions."""
    if type(x) is TracedArray:
        return x.fixed()
    array = plain(x)
    is_index = array.dtype.kind in "iu" and abs(array).max() <= 2**53
    if holds_operands(array):
        node = tracer().packed(array.ravel().tolist())
    else:
        node = tracer().table((array.astype(np.int64) if is_index else as_floats(array)).ravel())
    is_boolean = array.dtype == bool or is_traced_mask(x)
    return TracedArray(Storage(node, is_boolean, is_index), array.shape)
