"""What `dependence` knows of a number: its value, or the entries of an input that it depends on.

None is for a number that depends on none of them, but could be any.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from micrograd_bp.compiler.ir.program import Table

Known: TypeAlias = float | frozenset[int] | None


class Array:
    """Some entries, and what the rest are. A write hands the entries on to the new array, and
    leaves the old one a way to get them back; so it costs no more than it writes."""

    each: "Array | None" = None  # what any step gave, in a stack of unknown length

    def __init__(self, entries: dict[int, Known], extent: int, rest: Known = -0.0) -> None:
        self._entries, self.extent, self.rest = entries, extent, rest
        self._heir: Array | None = None  # then `_entries` are those that differ from its

    @property
    def entries(self) -> dict[int, Known]:
        chain = [self]
        while chain[-1]._heir:
            chain.append(chain[-1]._heir)
        if len(chain) ** 2 > 64 + len(chain[-1]._entries):  # or they would go to and fro
            changes = (array._entries.items() for array in reversed(chain))
            self._entries, self._heir = dict(itertools.chain(*changes)), None
            return self._entries
        for heir, array in zip(chain[::-1], chain[-2::-1]):
            heir._hand_to(array, array._entries)
        return self._entries

    def _hand_to(self, other: "Array", changes: dict[int, Known]) -> None:
        entries = self._entries
        self._entries, self._heir = {k: entries.get(k, self.rest) for k in changes}, other
        entries.update(changes)
        other._entries, other._heir = entries, None

    def updated(self, changes: dict[int, Known]) -> "Array":
        result = Array(self.entries, self.extent, self.rest)
        self._hand_to(result, changes)
        return result

    def at(self, position: int) -> Known:
        return (self.entries if self._heir else self._entries).get(position, self.rest)

    def listed(self) -> list[Known]:
        return list(map(self.at, range(self.extent)))

    @cached_property
    def anywhere(self) -> Known:
        return union([self.rest, *self.entries.values()])


class Part(Array):
    """A part of an array, which is copied only if all of it is needed."""

    def __init__(self, source: Array, start: int, extent: int) -> None:
        self.source, self.start = source, start
        self.extent, self.rest, self._heir = extent, source.rest, None

    @cached_property
    def _entries(self) -> dict[int, Known]:  # type: ignore[override]
        return dict(enumerate(self.listed()))

    def at(self, position: int) -> Known:
        return self.source.at(self.start + position)


class Constants(Array):
    def __init__(self, table: Table) -> None:
        self.numbers, self.extent, self.rest, self._heir = table.numbers, table.extent, 0.0, None

    @cached_property
    def _entries(self) -> dict[int, Known]:  # type: ignore[override]
        spots = np.flatnonzero(self.numbers.view(np.int64))
        return dict(zip(spots.tolist(), (self.numbers[spots] * 1.0).tolist()))

    def at(self, position: int) -> Known:
        return float(self.numbers[position]) if 0 <= position < self.extent else None


def union(xs: Iterable[Known]) -> Known:
    sets = [x for x in xs if type(x) is frozenset]
    if len(sets) > 2:
        sets = list({id(x): x for x in sets}.values())
    return sets[0].union(*sets[1:]) if sets[1:] else sets[0] if sets else None


def is_nothing(x: Known) -> bool:
    return x == 0.0 and math.copysign(1.0, x) < 0


def total(terms: Sequence[Known]) -> Known:
    terms = [x for x in terms if not is_nothing(x)] or [-0.0]
    known = [x for x in terms if isinstance(x, float)]
    return sum(known, -0.0) if len(known) == len(terms) else union(terms)


def _is_same(a: Known, b: Known) -> bool:
    return a is b or (repr(a) == repr(b) if type(a) is float else a == b)


def _changes(a: Array, b: Array) -> dict[int, Known]:
    """The entries of a that differ from b's. If writes lead from one to the other, they say so."""
    _, found, array = b.entries, dict[int, Known](), a
    while array._heir:
        found |= {k: x for k, x in array._entries.items() if k not in found}
        array = array._heir
    if array is not b:
        found = {k: a.at(k) for k in [*a.entries, *b.entries]}
    return {k: x for k, x in found.items() if not _is_same(x, b.at(k))}


def either(a: Any, b: Any) -> Any:
    if not isinstance(a, Array):
        return a if _is_same(a, b) else union([a, b])
    changes = {k: union([x, b.at(k)]) for k, x in _changes(a, b).items()}
    if _is_same(a.rest, b.rest):
        return b.updated(changes)
    return Array(b.entries | changes, a.extent, union([a.rest, b.rest]))


def differs(a: Any, b: Any) -> bool:
    if isinstance(a, Array):
        return bool(_changes(a, b)) or not _is_same(a.rest, b.rest)
    return not _is_same(a, b)
