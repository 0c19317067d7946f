"""What a `for` goes over, if any of its items can be had by number."""

import itertools
import operator
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from micrograd_bp.arrays.conversion import is_pandas
from micrograd_bp.arrays.value_array import MaskArray, ValueArray
from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.control.plain import subscripts
from micrograd_bp.control.plain.holders import Record
from micrograd_bp.control.plain.lists import TracedList, has_weights_in_rows
from micrograd_bp.control.plain.selections import Selection
from micrograd_bp.engine import ops
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Operand, Scalar, Traced
from micrograd_bp.engine.refusals import refuse, users_line
from micrograd_bp.engine.spans import Span, gap, span_of
from micrograd_bp.engine.value import data_of

_SEQUENCES = (list, tuple, TracedList, np.ndarray, ValueArray, MaskArray, TracedArray)


class Rows(Record):
    """`count` is an integer, a traced one, or None for no end."""

    count: Scalar

    def at(self, k: Scalar) -> Any:
        raise NotImplementedError

    def sequences(self) -> list[Any]:
        return []

    def __iter__(self) -> Iterator[Any]:
        for k in itertools.count():
            if isinstance(count := self.count, Traced):
                refuse("only `for` and a comprehension can go over a traced number of items")
            if count is not None and k >= count:
                return
            yield self.at(k)

    @property
    def is_weights(self) -> bool:
        return any(type(x) in (list, tuple) and has_weights_in_rows(x) for x in self.sequences())


class Range(Rows):
    def __init__(self, start: Scalar, step: Scalar, count: Scalar) -> None:
        self.start, self.step, self.count = start, step, count

    def at(self, k: Scalar) -> Scalar:
        moved = k if type(self.step) is int and self.step == 1 else self.step * k
        return moved if type(self.start) is int and not self.start else self.start + moved


class Items(Rows):
    def __init__(self, sequence: Any) -> None:
        self.sequence = sequence
        self.show()

    @property
    def count(self) -> Scalar:
        return length_of(self.sequence)

    def at(self, k: Scalar) -> Any:
        return subscripts.read(self.sequence, k)

    def sequences(self) -> list[Any]:
        return [self.sequence]


class Zip(Rows):
    def __init__(self, parts: list[Rows]) -> None:
        self.parts = parts

    @property
    def count(self) -> Scalar:
        counts = [count for part in self.parts if (count := part.count) is not None]
        return reduce(_least, counts) if counts else None

    def at(self, k: Scalar) -> Any:
        return tuple([part.at(k) for part in self.parts])

    def sequences(self) -> list[Any]:
        return [x for part in self.parts for x in part.sequences()]


class Reversed(Rows):
    def __init__(self, rows: Rows) -> None:
        self.rows, self.count = rows, rows.count

    def at(self, k: Scalar) -> Any:
        return self.rows.at(self.count - 1 - k)

    def sequences(self) -> list[Any]:
        return self.rows.sequences()


def _least(a: Scalar, b: Scalar) -> Scalar:
    if (more := gap(a, b)) is not None:
        return a if more >= 0 else b
    return ops.minimum(a, b).retyped(False, is_whole=True)


def length_of(x: Any) -> Scalar:
    if type(x) is Range:
        return x.count * (x.count > 0)
    return x.length if type(x) is TracedList else x.shape[0] if type(x) is Selection else len(x)


def rows_of(x: Any) -> Rows | None:
    if isinstance(x, Rows):
        return x
    if type(x) is range:
        return Range(x.start, x.step, max(0, -((x.start - x.stop) // x.step)))
    if type(x) in _SEQUENCES and getattr(x, "shape", None) != ():
        return Items(x)
    return Items(list(x)) if is_pandas(x) and x.ndim == 1 else None


def range_of(*ends: Any) -> Any:
    if not any(isinstance(x, Operand) for x in ends) or len(ends) > 3:
        return range(*ends)
    start, stop, step = map(_whole, (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3])
    if type(step) is not int or not step:
        tracer().require(step != 0, ValueError, "range() arg 3 must not be zero")
    if type(step) is int and (width := gap(start, stop)) is not None:
        return Range(start, step, len(range(0, width, step)))
    if type(step) is int and abs(step) == 1:
        return Range(start, step, _distance(start, stop) if step > 0 else _distance(stop, start))
    return Range(start, step, -((start - stop) // step))


def _distance(start: Scalar, stop: Scalar) -> Scalar:
    """With the bound that a `max` or a `min` gives it, as from `max(0, i - 3)` to `i`."""
    count, low, high = stop - start, span_of(start), span_of(stop)
    if low and high and count.span:
        ways = [b.minus(a) for a in (low, *low.below) for b in (high, *high.above)]
        best = min((way for way in ways if way.is_sure), key=lambda way: way.high, default=None)
        if best and not (count.span.is_sure and count.span.high <= best.high):
            count.span = Span(count.span.low, best.high, is_sure=True)
    return count


def _whole(x: Any) -> Scalar:
    """An integer that is an argument of a compiled function is held as a float."""
    x = data_of(x)
    if not issubclass(type(x), Traced):
        return operator.index(x)
    if not (x.is_whole or x.is_condition):
        message = f"{x} cannot be interpreted as an integer ({users_line()})"
        tracer().require((ops.floor(x) == x) & (abs(x) < np.inf), TypeError, message)
    return x.retyped(False, is_whole=True)


def _arange(*ends: Any, **options: Any) -> Any:
    is_traced = any(getattr(x, "is_whole", False) for x in ends)
    is_whole = all(isinstance(x, int | np.integer) or getattr(x, "is_whole", False) for x in ends)
    if options or not is_whole:
        return np.arange(*ends, **options)
    rows: Any = range_of(*ends) if is_traced else rows_of(range(*ends))
    start = rows.start
    start = start.retyped(True, is_whole=True) if isinstance(start, Traced) else np.int64(start)
    return Range(start, rows.step, rows.count)


def _count(start: Any = 0, step: Any = 1) -> Any:
    is_whole = all(type(x) is int or getattr(x, "is_whole", False) for x in (start, step))
    return Range(start, step, None) if is_whole else _Own(itertools.count(start, step))


class _Own:
    """An iterator that nothing else can reach, so that a loop may take more of it than Python."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self.iterator = iterator

    def __iter__(self) -> Iterator[Any]:
        return self.iterator


def _own(iterator: Iterator[Any], *sources: Any) -> Any:
    return iterator if any(isinstance(x, Iterator) for x in sources) else _Own(iterator)


def _zip(*parts: Any, strict: bool = False) -> Any:
    found = [rows for rows in map(rows_of, parts) if rows]
    if len(found) < len(parts) or not found or (strict and len({x.count for x in found}) > 1):
        return _own(zip(*map(followed, parts), strict=strict), *parts)
    return Zip(found)


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    rows = rows_of(iterable)
    return (
        Zip([Range(_whole(start), 1, None), rows])
        if rows
        else _own(enumerate(iterable, start), iterable)
    )


def _reversed(sequence: Any) -> Any:
    rows = None if type(sequence) is Zip or is_pandas(sequence) else rows_of(sequence)
    return Reversed(rows) if rows else reversed(sequence)


def _combining(function: Any, *args: Any, **options: Any) -> _Own:
    return _Own(function(*args, **options))


HEADERS = {
    id(zip): _zip,
    id(enumerate): _enumerate,
    id(reversed): _reversed,
    id(itertools.count): _count,
    id(np.arange): _arange,
    **{id(f): partial(_combining, f) for f in (itertools.product, itertools.combinations)},
}


def followed(x: Any) -> Any:
    """Python's own iterator would hold on to an array that the loop goes on to replace."""
    return Items(x) if type(x) is np.ndarray and x.ndim else x
