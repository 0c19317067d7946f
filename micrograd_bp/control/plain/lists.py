"""`TracedList`: a list in one array, so that a loop can append to it and index it at no cost."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from micrograd_bp.arrays import protocols
from micrograd_bp.arrays.whole.array import Storage, TracedArray, is_large, lifted
from micrograd_bp.arrays.whole.loops import as_array, flat
from micrograd_bp.arrays.whole.loops import joined as end_to_end
from micrograd_bp.control.plain import aliases, forms
from micrograd_bp.control.plain.forms import (
    Array,
    Container,
    Form,
    Gone,
    Number,
    Same,
    joined_or_none,
)
from micrograd_bp.control.plain.holders import Record
from micrograd_bp.control.plain.references import make_list
from micrograd_bp.control.plain.watches import outside, records
from micrograd_bp.engine import Value, frames, ops
from micrograd_bp.engine.blocks.block import extent_of, tracer
from micrograd_bp.engine.blocks.linear import Pack, pack
from micrograd_bp.engine.op import Listed, Operand, Scalar, Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line
from micrograd_bp.engine.spans import gap, span_of
from micrograd_bp.engine.value import data_of

MAX_KEPT = 2**14  # the last items of a list whose length has no bound
_NO_BOUND = 2**26  # numbers
_PLAIN = {float, int, np.float64}


@dataclass(frozen=True)
class Listing(Form):
    """Of a list with so many items of one form."""

    item: Form
    length: int

    def __str__(self) -> str:
        return f"a list of {self.length}"

    @property
    def kinds(self) -> list[forms.Kind]:
        return [(self.length * _width(self.item), any(flag for _, flag in self.item.kinds))]

    def parts(self) -> tuple[Form, ...]:
        return (self.item,)

    def join(self, other: "Listing") -> "Listing | None":
        item = joined_or_none(self.item, other.item)
        widths = set(map(_width, (self.item, other.item, item)))
        is_alike = self.length == other.length and len(widths) == 1
        return Listing(item, self.length) if is_alike else None

    def absorb(self, other: Form) -> "Listing | None":
        if type(other) is not Container or other.kind is not list or not other.items:
            return None
        items = [_item_form(x.x) if type(x) is Same else x for x in other.items]
        return self.join(Listing(reduce(joined_or_none, items), len(items)))

    def pieces(self, x: Any) -> list[Scalar]:
        rows = (x if type(x) is TracedList else TracedList.of(x, self.item, is_twin=False)).rows
        return Number(float, False, self.kinds[0][1]).pieces(flat(rows[: self.length]))

    def numbers(self, x: Any) -> list[Scalar]:
        return [number for item in x for number in _numbers(self.item, item)]

    def build(self, given: Iterator[Scalar]) -> "TracedList":
        rows = TracedArray.of(next(given), (self.length, _width(self.item)))
        return TracedList(self.item, rows, self.length)

    def sources(self, x: Any) -> list[list[Any]]:
        return [[x], [x.rows.storage] if type(x) is TracedList else _writable(self.item, x)]


def _width(form: Form) -> int:
    return sum(extent or 1 for extent, _ in form.kinds) or 1


def _numbers(form: Form, x: Any) -> list[Scalar]:
    return form.numbers(x) or [0]


def _writable(form: Form, items: Iterable[Any]) -> list[Any]:
    return [] if type(form) is Number else [y for x in items for y in chain(*form.sources(x))]


def _listing(x: Any, least: int) -> Listing | None:
    if type(x) is TracedList:
        return Listing(x.form, x.length) if type(x.length) is int and x.length else None
    if type(x) is not list or len(x) < least:
        return None
    item = _common_form(x)
    return None if any(type(part) is Gone for part in item.walk()) else Listing(item, len(x))


def _item_form(x: Any) -> Form:
    return _listing(x, 1) or forms.opened(x, _item_form)


def _common_form(items: Sequence[Any]) -> Form:
    kinds = dict(zip(map(type, items), items))
    if int in kinds:  # the largest says whether they all stay exact
        kinds[int] = max((x for x in items if type(x) is int), key=abs)
    return reduce(
        joined_or_none, map(_item_form, kinds.values() if _PLAIN.issuperset(kinds) else items)
    )


forms.long_list = partial(_listing, least=100)


class TracedList(Record, Listed, Sequence[Any]):
    """Each item is a row. If the length has no bound, the rows are a ring with the last items."""

    def __init__(self, form: Form, rows: Any, length: Scalar, owner: Any = None) -> None:
        self.form, self.rows, self.length, self.owner = form, rows, length, owner
        self.most: float = length  # that the length can be
        self.is_ring = False

    @classmethod
    def of(cls, items: Sequence[Any], form: Form | None = None, is_twin: bool = True) -> Any:
        if not items:
            return cls(Same(None), lifted(np.zeros((1, 1))), 0)
        form = form or _common_form(items)
        if any(type(x) is Same and type(x.x) in (int, np.int64) for x in form.walk()):
            refuse("a list that is traced cannot hold integers beyond 2**52")
        for gone in (x for x in form.walk() if isinstance(x, Gone)):
            refuse(f"a list that is traced needs items of one form: {gone.cause}")
        is_flat = type(form) is Number
        numbers = list(items) if is_flat else [y for x in items for y in _numbers(form, x)]
        if _PLAIN.issuperset(map(type, numbers)) or not any(
            isinstance(x, Operand) for x in numbers
        ):
            node = tracer().table(np.array(numbers, float))
        else:
            node = tracer().packed(numbers)
        made = cls(form, TracedArray.of(node, (len(items), _width(form))), len(items))
        if is_twin:
            made._link(_writable(form, items))
        return made

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list if frames.is_users(sys._getframe(1), "") else TracedList

    def _link(self, sources: list[Any]) -> None:
        """The same thing twice makes the list its own twin."""
        storage, twins = self.rows.storage, [y.thing for x in sources for y in aliases.twins_of(x)]
        is_repeated = len(set(map(id, sources))) < len(sources)
        aliases.link(storage, [*sources, *twins, *[storage] * is_repeated])

    def _position(self, index: Any) -> Scalar:
        i, n = data_of(index), self.length
        if not isinstance(i, Traced) and type(n) is int:
            return range(n)[i] % len(self.rows)
        span = span_of(i)
        if span and span.terms is not None and not span.low < 0 <= span.high:
            i = i + n if span.low < 0 else i
        else:
            i = ops.where(i < 0, i + n, i).retyped(False, is_whole=getattr(i, "is_whole", False))
        ends = span_of(i), span_of(n - i - 1)
        if not all(x and x.terms is not None and x.low >= 0 for x in ends):
            message = f"list index out of range ({users_line()})"
            tracer().require((i >= 0) & (i < n), IndexError, message)
        if self.is_ring:
            message = (
                f"of a list that grows in a `while`, compiled code keeps only the last "
                f"{len(self.rows):,} items: add up as you go ({users_line()})"
            )
            tracer().require(n - i <= len(self.rows), TraceError, message)
        return self._wrapped(i)

    def _wrapped(self, i: Scalar) -> Scalar:
        return i % len(self.rows) if self.is_ring or type(i) is int else i

    def part(self, index: Any) -> Any:
        """An item that is a list or an array of floats, as a view. Otherwise None."""
        form = self.form
        if type(form) is Listing:
            rows = self.rows[self._position(index)].reshape(form.length, -1)
            return TracedList(form.item, rows, form.length, self)
        if type(form) is Array and form.number.kind is float and all(form.shape):
            self._widen(replace(form, number=replace(form.number, is_value=True)))
            return self.rows[self._position(index)].reshape(form.shape)
        return None

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._sliced(index)
        row, start, pieces = self.rows[self._position(index)], 0, []
        for extent, _ in self.form.kinds:
            pieces.append(flat(row[start : start + extent]) if extent else row[start])
            start += extent or 1
        item = self.form.build(iter(pieces))
        if type(item) is forms.Unsure:
            message = f"an item that is still None is read from a list ({users_line()})"
            tracer().require(item.is_bound, TraceError, message)
            item = item.value
            if isinstance(item, Operand | tuple):
                self.form.noted(item)
        for own in _writable(self.form, [item]):
            storage = self.rows.storage
            aliases.copy_of(own, [storage, *(twin.thing for twin in aliases.twins_of(storage))])
        return item

    def _sliced(self, part: slice) -> Any:
        ends = data_of(part.start), data_of(part.stop)
        if part.step is None and any(isinstance(x, Traced) for x in ends):
            return list(self._window(*ends))
        if type(self.length) is not int:
            refuse("a list whose length is not known while compiling cannot be sliced")
        positions = range(len(self))[part]
        if not is_large(len(positions)):
            return [self[i] for i in positions]
        made = TracedList(self.form, self.rows[: len(self)][part].copy(), len(positions))
        if type(self.form) is not Number:
            made._link([self.rows.storage])
        return made

    def _window(self, start: Scalar, stop: Scalar) -> Iterator[Any]:
        width, ends = gap(start, stop), (span_of(start), span_of(self.length - stop))
        if width is None or not all(x and x.terms is not None and x.low >= 0 for x in ends):
            refuse(
                "a slice with traced ends must have a fixed length, and be sure to stay in range"
            )
        return (self[start + k] for k in range(width))

    def __setitem__(self, index: Any, item: Any) -> None:
        if isinstance(index, slice):
            refuse("a list that is traced cannot take a slice")
        aliases.before_write(self)
        if self.owner:
            aliases.before_write(self.rows)
        self._store(self._position(index), item)

    def _store(self, position: Scalar, item: Any) -> None:
        own = _item_form(item)
        is_first = not self.most and self.form == Same(None)
        self._widen(own if is_first else joined_or_none(self.form, own))
        pieces = self.form.pieces(item) or [0]
        twin = records().twins.get(id(self.rows.storage))
        if len(pieces) == 1 and not extent_of(pieces[0]):
            self.rows[position, 0] = pieces[0]
        else:
            nodes = list(map(as_array, pieces)) if any(map(extent_of, pieces)) else [pack(pieces)]
            self.rows[position] = TracedArray.of(end_to_end(nodes) if nodes[1:] else nodes[0])
        if twin:
            twin.refresh()
        self._link(_writable(self.form, [item]))

    def _widen(self, form: Form) -> None:
        if form == self.form:
            return
        if self.owner:
            self.owner._widen(replace(self.owner.form, item=form))
            self.form = form
        else:
            outside([self], lambda box: box[0]._recast(form))

    def _recast(self, form: Form) -> None:
        if self.form == Same(None):
            self.rows = _blank(len(self.rows), _width(form))
        elif _width(form) != _width(self.form):
            refuse(f"a list that is traced cannot hold both {self.form} and another form")
        self.form = form

    def append(self, item: Any) -> None:
        aliases.before_write(self, keeps_size=False)
        self.grow(1)
        self._store(self._wrapped(self.length), item)
        self.length = self.length + 1

    def grow(self, count: float) -> None:
        """Note that it may get so many more items. In a body, that waits for the body's count."""
        for watch in records().watches[-1:]:
            if watch.knows(self):
                watch.growth[id(self)] = self, watch.growth.get(id(self), (0, 0))[1] + count
                return
        self.reserve(count)
        self.most += count

    def has_room(self, count: float) -> bool:
        return self.is_ring or self.most + count <= len(self.rows)

    def reserve(self, count: float) -> None:
        if not self.has_room(count):
            size, width = self.rows.shape
            self.is_ring = (self.most + count) * width > _NO_BOUND
            wanted = self.most + MAX_KEPT if self.is_ring else max(self.most + count, 2 * size)
            old, self.rows = self.rows, _blank(int(max(wanted, size)), width)
            self.rows[:size] = old
            if twin := records().twins.pop(id(old.storage), None):
                twin.follow(self.rows)

    def extend(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.append(item)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def pop(self, *index: Any) -> Any:
        if index:
            return self._as_a_list("pop", *index)
        aliases.before_write(self, keeps_size=False)
        item, self.length = self[-1], self.length - 1
        return item

    def reverse(self) -> None:
        aliases.before_write(self)
        self.rows[: len(self)] = self.rows[: len(self)][::-1]

    def __getattr__(self, name: str) -> Any:
        if name not in ("clear", "insert", "remove", "sort"):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        return partial(self._as_a_list, name)

    def _as_a_list(self, method: str, *args: Any, **options: Any) -> Any:
        aliases.before_write(self, keeps_size=False)
        items = list(self)
        result, self.length = getattr(items, method)(*args, **options), 0
        self.extend(items)
        return result

    def __len__(self) -> int:
        if type(self.length) is not int:
            refuse("this needs the length of a list, which is not known while compiling")
        return self.length

    def __iter__(self) -> Iterator[Any]:
        if type(self.form) is Number and type(self.length) is int and not self.is_ring:
            return (self.form.build(iter([x])) for x in self.rows[: len(self), 0])
        return map(self.__getitem__, range(len(self)))

    def copy(self) -> Any:
        return self[:]

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "TracedList":
        return TracedList(self.form, self.rows[: len(self) or 1].copy(), len(self))

    def __add__(self, other: Any) -> Any:
        return [*self, *other] if isinstance(other, list | TracedList) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return [*other, *self] if isinstance(other, list) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __repr__(self) -> str:
        return "<traced list>"

    def unlisted(self, axes: tuple[type, ...] = (list, tuple, np.ndarray)) -> Any:
        shape = _shape(self.form, axes) if list in axes and len(self) else None
        if shape is None:
            return list(self)
        kinds = {part.kind for part in self.form.walk() if type(part) is Number}
        storage = Storage(flat(self.rows[: len(self)]), kinds == {bool}, kinds == {int})
        array = TracedArray(storage, (len(self), *shape))
        return array if is_large(array.size) or storage.is_whole else array.elements()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.unlisted(), dtype)


protocols.take_over(TracedList)


def _shape(form: Form, axes: tuple[type, ...]) -> tuple[int, ...] | None:
    if type(form) is Number:
        return ()
    if type(form) is Array:
        return form.shape if np.ndarray in axes else None
    is_axis = type(form) is Listing or (type(form) is Container and form.kind in axes)
    inner = {_shape(part, axes) for part in form.parts()} if is_axis else {None}
    if len(inner) != 1 or (shape := inner.pop()) is None:
        return None
    return form.length if type(form) is Listing else len(form.parts()), *shape


def _blank(rows: int, width: int) -> TracedArray:
    return TracedArray.of(Pack(rows * width, [])()[0], (rows, width))


def trace_list(box: list[Any]) -> None:
    """Put a TracedList wherever the list in a box is held."""
    outside(box, partial(make_list, make=TracedList.of))


def has_weights_in_rows(items: Any) -> bool:
    """Unrolled, their dot products would be one product with a matrix."""
    first = items[0] if len(items) else None
    parts = vars(first).values() if hasattr(first, "__dict__") else [first]
    rows = [x for x in parts if type(x) is not TracedArray and isinstance(x, list | np.ndarray)]
    return any(isinstance(x, Value) and x._born < tracer().began for row in rows for x in row[:1])
