"""Arguments and results as a flat list of arrays and a layout, and back again."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from itertools import islice
from numbers import Number
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from micrograd_bp.arrays.conversion import (
    as_floats,
    holds_operands,
    is_pandas,
    plain,
    require_ordinary,
)
from micrograd_bp.arrays.labelled import has_labels, labelled, unlabelled
from micrograd_bp.arrays.layouts import is_row_major
from micrograd_bp.arrays.scientific.sparse import Sparse, is_sparse
from micrograd_bp.arrays.value_array import (
    ValueArray,
    as_array,
    each,
    is_traced_mask,
    wrap_mask,
)
from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.engine.op import Listed, Operand, Scalar, Traced, as_number, is_numpy
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.value import Value

Shape: TypeAlias = tuple[int, ...]
Nest: TypeAlias = "Leaf | Static | Branch"
_PLAIN = frozenset([float, int])
KEPT_IN_RESULTS = (type(None), str, int, Enum)
SETTINGS: tuple[Any, ...] = (type(None), str, bool, Enum, Callable)


class Labels:
    """The axes of a pandas object, as part of a key."""

    def __init__(self, axes: Sequence[Any]) -> None:
        self.axes, self.is_mixed = axes, False  # of boolean columns and numbers

    def __hash__(self) -> int:
        return len(self.axes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels) or self.is_mixed != other.is_mixed:
            return False
        return all(a.equals(b) for a, b in zip(self.axes, other.axes))


class Leaf(NamedTuple):
    """A number or an array. Its kind is float, bool, np.float64 or np.bool_; in a trace, or int."""

    shape: Shape
    kind: type = np.float64
    labels: Labels | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_boolean(self) -> bool:
        return self.kind in (bool, np.bool_)

    def fill(self, make: Callable[["Leaf"], Any]) -> Any:
        return make(self)

    def of_floats(self) -> "Leaf":
        return self._replace(kind=np.float64 if issubclass(self.kind, np.generic) else float)

    def build(self, numbers: Sequence[Scalar], element: Any = ValueArray.element) -> Any:
        """The number or array itself, from floats, Values or traced numbers."""
        if not self.shape:
            (x,) = numbers
            if self.kind is float:
                return x
            if self.kind is not np.float64:
                return x if isinstance(x, Operand) else self.kind(x)
            return element(x)
        dtype = float if _PLAIN.issuperset(map(type, numbers)) else object
        array = np.fromiter(numbers, dtype, len(numbers)).reshape(self.shape)
        return self.labelled(wrap_mask(array) if self.is_boolean else as_array(array, element))

    def plain(self, numbers: Any) -> Any:
        """Likewise, from a float or an array of them."""
        if not self.shape:
            return self.build([numbers])
        array = numbers.reshape(self.shape)
        return self.labelled(
            array.astype(self.kind) if self.is_boolean or self.kind is int else array
        )

    def labelled(self, array: Any) -> Any:
        if self.labels and self.labels.is_mixed:
            refuse("a DataFrame's boolean columns would become numbers: pass them separately")
        return labelled(array, self.labels.axes) if self.labels else array


class Static:
    """Something that is no number, and is handed on as it is."""

    def __init__(self, value: object) -> None:
        self.value, self.key = value, key_of(value)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self.key == other.key

    def fill(self, make: Callable[[Leaf], Any]) -> Any:
        return self.value


def key_of(x: Any) -> object:
    """Equal for things that no program can tell apart: 1 is not 1.0, nor 0.0 the same as -0.0."""
    if type(x) in (int, str, bytes, bool, range):
        return type(x), x
    if isinstance(x, float | complex | np.generic):
        return type(x), np.asarray(x).tobytes()
    if isinstance(x, tuple | frozenset):
        return type(x), *map(key_of, x)
    if isinstance(x, MethodType):
        return id(x.__func__), id(x.__self__)
    if getattr(getattr(type(x), "__dataclass_params__", None), "frozen", False):
        return type(x), *(key_of(getattr(x, field.name)) for field in dataclasses.fields(x))
    return id(x)


class Branch(NamedTuple):
    """A container: its type, its keys or fields, and the layout of each part."""

    kind: Any
    keys: tuple[Any, ...]
    parts: tuple[Nest, ...]
    factory: Any = None  # of a defaultdict

    def fill(self, make: Callable[[Leaf], Any]) -> Any:
        """One like the original, in which `make` gives each number or array in turn."""
        return self.assemble([part.fill(make) for part in self.parts])

    def assemble(self, parts: list[Any]) -> Any:
        if self.kind is Sparse:
            return self.keys[0].filled(*parts)
        if issubclass(self.kind, list | tuple):
            return getattr(self.kind, "_make", self.kind)(parts)
        made = self.kind.__new__(self.kind)  # a gradient need not pass the constructor's checks
        if issubclass(self.kind, dict):
            made.update(dict(zip(self.keys, parts)))
            if self.factory:
                made.default_factory = self.factory
            return made
        for key, part in zip(self.keys, parts):
            object.__setattr__(made, key, part)
        return made


class Flat:
    """The arrays in a structure, in order, and its layout. Only arrays of Values hold objects.

    Inside containers, things of the types `keep` are static. A rectangular list of numbers is
    one array, and so is such a tuple unless it is part of a result.
    """

    sequences: tuple[type, ...] = (list, tuple)

    def __init__(
        self,
        x: object,
        name: str,
        keep: tuple[Any, ...] = SETTINGS,
        is_result: bool = False,
        keeps_integers: Callable[[int], bool] | None = None,
    ) -> None:
        self.keep, self.keeps_integers = keep, keeps_integers  # in arrays of some sizes
        self.is_result = is_result
        if is_result:
            self.sequences = (list,)
        self.arrays: list[NDArray[Any]] = []
        self.has_lists = False  # that became arrays
        self.ragged = ""  # the name of a list of rows that did not
        self.nest = self._layout(x, name)
        self.is_row_major = True
        for array in self.arrays:
            self.is_row_major &= array.ndim < 2 or is_row_major(array)

    @staticmethod
    def is_static(x: object, kinds: tuple[Any, ...]) -> bool:
        return isinstance(x, kinds) and not dataclasses.is_dataclass(type(x))

    @property
    def holds_operands(self) -> bool:
        return any(array.dtype.hasobject for array in self.arrays)

    def numbers(self) -> list[Scalar]:
        return [x for array in self.arrays for x in array.ravel().tolist()]

    def _layout(self, x: Any, name: str) -> Nest:
        kind = type(x)  # the usual cases come first, by a short way
        if isinstance(x, Listed):
            return self._layout(x.unlisted(self.sequences), name)
        if kind is TracedArray:
            self.arrays.append(x)
            is_whole = x.is_whole and self.keeps_integers and self.is_result
            return Leaf(x.shape, np.bool_ if x.is_boolean else int if is_whole else np.float64)
        is_integer = kind is np.ndarray and x.ndim and x.dtype.kind in "iu" and x.dtype != np.uint64
        if is_integer and self.keeps_integers and self.keeps_integers(x.size):
            if self.is_result:  # compiled code checks an argument itself
                _require_exact(x, name)
            self.arrays.append(x.astype(np.int64, copy=False))
            return Leaf(x.shape, int if self.is_result else np.float64)
        if isinstance(x, Traced) and x.is_whole:
            self.arrays.append(plain(x))
            return Leaf((), int)
        if kind is int or (kind is np.ndarray and x.dtype in (np.int64, np.uint64)):
            _require_exact(x, name)
        if kind is np.ndarray and x.dtype.kind in "fiu":
            self.arrays.append(x.astype(np.float64, copy=False))
            return Leaf(x.shape)
        if kind is float or kind is int or isinstance(x, Value):
            self.arrays.append(np.array(x, np.float64) if kind in _PLAIN else plain(x))
            return Leaf((), float if kind in _PLAIN or not x._is_numpy else np.float64)
        if kind in self.sequences and _PLAIN.issuperset(map(type, x)):
            self.has_lists = True
            return self._layout(np.array(x, np.float64), name)
        if kind in self.sequences and self._holds_numbers_only(x):
            if _is_rectangular(x):
                self.has_lists = True
                return self._leaf(x, name)
            self.ragged = name
        if kind is Sparse or is_sparse(x):
            x = Sparse.of(x)
            return Branch(Sparse, (x.pattern,), (self._layout(x.data, name),))
        items = items_of(x, name)
        if items is None:
            return self._leaf(x, name)
        parts = [
            Static(part)
            if self.is_static(part, self.keep)
            else self._layout(part, f"{name}[{key!r}]")
            for key, part in items.items()
        ]
        keys = () if isinstance(x, list | tuple) else tuple(items)
        factory = x.default_factory if isinstance(x, defaultdict) else None
        return Branch(kind, keys, tuple(parts), factory)

    def _holds_numbers_only(self, items: Sequence[Any]) -> bool:
        kinds = set(map(type, items))
        if not all(_is_number(kind) for kind in kinds.difference(self.sequences)):
            return False
        rows = (x for x in items if type(x) in self.sequences)
        return kinds.isdisjoint(self.sequences) or all(map(self._holds_numbers_only, rows))

    def _leaf(self, x: Any, name: str) -> Leaf:
        labels = Labels(x.axes) if has_labels(x) else None
        if labels and x.ndim == 2 and is_pandas(x):
            labels.is_mixed = len({dtype.kind == "b" for dtype in x.dtypes}) > 1
        require_ordinary(x := unlabelled(x))
        if type(x) is TracedArray:
            return self._layout(x, name)._replace(labels=labels)  # type: ignore[union-attr, call-arg, return-value]
        array = plain(x, name)
        is_boolean = array.dtype == bool or is_traced_mask(x) or is_traced_mask(array)
        if holds_operands(array):
            self.arrays.append(each(lambda x: x if isinstance(x, Operand) else as_number(x), array))
        else:
            self.arrays.append(as_floats(array, name))
        kinds = (np.float64, np.bool_) if array.ndim or is_numpy(x) else (float, bool)
        return Leaf(array.shape, kinds[is_boolean], labels)


def _require_exact(integers: Any, name: str) -> None:
    large = [integers] if type(integers) is int else integers[abs(integers) > 2**53].tolist()
    if any(float(n) != n for n in large):
        refuse(f"{name} has integers that float64 cannot hold: subtract an offset, or make floats")


def _is_number(kind: type) -> bool:
    return issubclass(kind, (Operand, Number, np.bool_)) and not issubclass(kind, Enum)


def _is_rectangular(rows: Sequence[Any]) -> bool:
    level = [rows]
    while level:
        if len({len(row) if isinstance(row, list | tuple) else None for row in level}) > 1:
            return False
        if not isinstance(level[0], list | tuple):
            break
        level = [x for row in level for x in row]
    return True


def items_of(x: Any, name: str) -> dict[Any, Any] | None:
    """The parts of a container, by key, index or field. None for anything else."""
    if isinstance(x, list | tuple | dict) and any(k[0] != "_" for k in getattr(x, "__dict__", ())):
        refuse(f"{name} has attributes besides its items: pass a dataclass or a plain container")
    if isinstance(x, list | tuple):
        return dict(enumerate(x))
    if isinstance(x, dict | SimpleNamespace):
        return x if isinstance(x, dict) else vars(x)
    if isinstance(x, type) or not dataclasses.is_dataclass(x):
        return None
    items = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    for extra in getattr(x, "__dict__", {}).keys() - items.keys():
        if not isinstance(getattr(type(x), extra, None), cached_property):
            refuse(f"{name}.{extra} is not a field of its dataclass: make it one, or a property")
    return items


def leaves(nest: Nest) -> list[Leaf]:
    if isinstance(nest, Branch):
        return [leaf for part in nest.parts for leaf in leaves(part)]
    return [nest] if isinstance(nest, Leaf) else []


def statics(nest: Nest) -> tuple[Any, ...]:
    """What a layout holds besides numbers: things kept as they are, keys, and classes."""
    if isinstance(nest, Branch):
        return nest.kind, nest.keys, nest.factory, *map(statics, nest.parts)
    return (nest.value,) if isinstance(nest, Static) else ()


def entry_names(nest: Nest, name: str) -> list[str]:
    """A name for each number, such as `params['W'][0, 1]`."""
    if isinstance(nest, Branch):
        pairs = zip(nest.keys or range(len(nest.parts)), nest.parts)
        return [each for key, part in pairs for each in entry_names(part, f"{name}[{key!r}]")]
    indexes = np.ndindex(nest.shape) if isinstance(nest, Leaf) else ()
    return [f"{name}{list(index) or ''}" for index in indexes]


def take(items: Iterator[Any], leaf: Leaf) -> list[Any]:
    return list(islice(items, leaf.size))


def unflatten(nest: Nest, numbers: Sequence[Scalar]) -> Any:
    items = iter(numbers)
    return nest.fill(lambda leaf: leaf.build(take(items, leaf)))


def note_ragged(error: Exception, flats: Sequence[Flat]) -> None:
    for flat in flats:
        if flat.ragged:
            error.add_note(f"{flat.ragged} is ragged, so it was passed as a list of arrays")
