"""Comprehensions, and `sum`, `min` and `max` over many items: each is a loop with a sink."""

import builtins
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

Producer: TypeAlias = Callable[[Callable[[Any], None]], object]


def each(items: Any, step: Callable[[Any], object]) -> None:
    Flow().go_over(items, step)


class _List(Record):
    def __init__(self) -> None:
        self.items: Any = []
        self.show()

    def __call__(self, item: Any) -> None:
        self.items.append(item)


class _Sum(Record):
    def __init__(self, start: Any) -> None:
        self.total = start

    def __call__(self, item: Any) -> None:
        self.total = self.total + item


class _Best(Record):
    """The first of the best, as in Python."""

    def __init__(self, is_better: Callable[[Any, Any], Any], key: Any = None) -> None:
        self.is_better, self.key = is_better, key
        self.item: Any = 0
        self.score: Any = 0
        self.has_any: Any = False

    def __call__(self, item: Any) -> None:
        score = self.key(item) if self.key else item
        wins = self.has_any is False or negated(self.has_any) | truth(
            self.is_better(score, self.score)
        )
        self.item, self.has_any = selected(wins, item, self.item), True
        self.score = selected(wins, score, self.score) if self.key else self.item

    def result(self, name: str, default: dict[str, Any]) -> Any:
        if default:
            return selected(self.has_any, self.item, default["default"])
        if isinstance(self.has_any, Traced):
            tracer().require(self.has_any, ValueError, f"{name}() of no items")
        return self.item if self.has_any is not False else getattr(builtins, name)(())


def listed(produce: Producer) -> Any:
    produce(sink := _List())
    return sink.items


def reduced(function: Any, produce: Producer) -> Any:
    if function is builtins.sum:
        produce(total := _Sum(0))
        return total.total
    if function is builtins.min or function is builtins.max:
        produce(best := _Best(operator.lt if function is builtins.min else operator.gt))
        return best.result(function.__name__, {})
    return callee(function)(iter(listed(produce)))


def _feed(items: Any, sink: Callable[[Any], None]) -> None:
    if type(items) in (TracedArray, TracedList) or isinstance(items, Rows):
        Flow().go_over(items, sink)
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
    best = _Best(operator.lt if function is builtins.min else operator.gt, key and callee(key))
    _feed(items if items[1:] else items[0], best)
    return best.result(function.__name__, default)


def is_any(items: Any, wanted: bool = True) -> Any:
    """Whether any item has this truth. It stops at the first that is known to."""
    found: Any = False
    for item in items:
        holds = truth(item) if wanted else negated(item)
        if (found := found | holds) is True:
            break
    return found
