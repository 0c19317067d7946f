"""Comprehensions, and `sum`, `min` and `max` over many items: each is a loop with a sink."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.control.plain.branching import negated, selected, truth
from micrograd_bp.control.plain.flow import Flow
from micrograd_bp.control.plain.holders import Record
from micrograd_bp.control.plain.lists import TracedList
from micrograd_bp.control.plain.rows import Rows
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.op import Traced
from micrograd_bp.engine.spans import span_of

Producer: TypeAlias = Callable[[Callable[[Any], None]], object]


def each(sink: Any, items: Any, step: Callable[[Any], object]) -> None:
    def until_found(item: Any) -> None:
        step(item)
        flow.broke = sink.is_found

    flow = Flow()
    flow.go_over(items, until_found if type(sink) is _Search else step, reaches=[step, sink])


class _Search(Record):
    """For `any` and `all`, which stop at the first item that has this truth."""

    def __init__(self, wanted: bool) -> None:
        self.wanted = wanted
        self.is_found: Any = False

    def __call__(self, item: Any) -> None:
        self.is_found = self.is_found | (truth(item) if self.wanted else negated(item))

    def result(self) -> Any:
        return self.is_found if self.wanted else negated(self.is_found)


class _List(Record):
    def __init__(self) -> None:
        self.items: Any = []
        self.show()

    def __call__(self, item: Any) -> None:
        self.items.append(item)


class _Sum(Record):
    def __init__(self, start: Any = 0) -> None:
        self.total = start

    def __call__(self, item: Any) -> None:
        self.total = self.total + item


class _Best(Record):
    """The first of the best, as in Python."""

    def __init__(self, function: Any, key: Any) -> None:
        self.function, self.key = function, key and callee(key)
        self.is_better = operator.lt if function is min else operator.gt
        self.item: Any = 0
        self.score: Any = 0
        self.has_any: Any = False

    def __call__(self, item: Any) -> None:
        score = self.key(item) if self.key else item
        wins = self.has_any is False or negated(self.has_any) | truth(
            self.is_better(score, self.score)
        )
        best = selected(wins, item, self.item)
        if self.has_any is True and not self.key and getattr(best, "span", None):
            side = "above" if self.is_better is operator.lt else "below"
            best.span = best.span._replace(**{side: (span_of(item), span_of(self.item))})
        self.item, self.has_any = best, True
        self.score = selected(wins, score, self.score) if self.key else self.item

    def result(self, default: dict[str, Any]) -> Any:
        if default:
            return selected(self.has_any, self.item, default["default"])
        if isinstance(self.has_any, Traced):
            tracer().require(self.has_any, ValueError, f"{self.function.__name__}() of no items")
        return self.item if self.has_any is not False else self.function(())


def listed(produce: Producer) -> Any:
    produce(sink := _List())
    return sink.items


def reduced(function: Any, produce: Producer, /, *more: Any, **options: Any) -> Any:
    """`function(generator, ...)`, where its name is that of one of the built-in reductions."""
    if function is sum:
        produce(sink := _Sum(*more, **options))
        return sink.total
    if (function is any or function is all) and not (more or options):
        produce(search := _Search(function is any))
        return search.result()
    if (function is min or function is max) and not more and options.keys() <= {"key", "default"}:
        produce(best := _Best(function, options.pop("key", None)))
        return best.result(options)
    return callee(function)(iter(listed(produce)), *more, **options)


def _feed(items: Any, sink: Callable[[Any], None]) -> None:
    if type(items) in (TracedArray, TracedList) or isinstance(items, Rows):
        each(sink, items, sink)
    else:
        for item in items:
            sink(item)


def total(items: Any, /, start: Any = 0) -> Any:
    if type(items) not in (TracedArray, TracedList) and not isinstance(items, Rows):
        return sum(items, start)
    _feed(items, sink := _Sum(start))
    return sink.total


def extreme(function: Any, *items: Any, key: Any = None, **default: Any) -> Any:
    if not items or default.keys() - {"default"} or (default and items[1:]):
        return function(*items, **default)  # for Python's error
    best = _Best(function, key)
    _feed(items if items[1:] else items[0], best)
    return best.result(default)


def any_or_all(function: Any, items: Any) -> Any:
    search = _Search(function is any)
    each(search, items, search)
    return search.result()
