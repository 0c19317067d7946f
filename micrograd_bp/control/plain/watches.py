"""Seeing what the body of a loop or a branch changes, and putting that back."""

import operator
from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from types import FunctionType
from typing import Any, TypeAlias

from micrograd_bp.arrays.whole.array import Storage, TracedArray
from micrograd_bp.control.plain.holders import (
    ATOMS,
    UNBOUND,
    contents,
    is_holder,
    keyed,
    put,
    root_of,
)
from micrograd_bp.engine import calls, scope
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Operand
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.scope import Result

Slot: TypeAlias = tuple[int, Hashable]  # the identity of a holder, and a key
Changes: TypeAlias = dict[Slot, Any]


class Records:
    """What one trace remembers."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []  # the outermost first
        self.twins: dict[int, Any] = {}  # see `aliases`
        self.links: list[tuple[int, int]] = []
        self.quiet: set[str] = set()  # loops that were found to do nothing traced
        self.made: dict[int, tuple[Any, Any]] = {}  # numbers and tuples, each with its form
        self.conversions = 0
        self.is_spoilt = False  # so no loop may be tried another way


def records() -> Records:
    trace = tracer()
    trace.records = trace.records or Records()
    return trace.records  # type: ignore[no-any-return]


class _Again(BaseException):
    """Something must first be done outside. The user's `except Exception` lets this through."""


class Watch:
    """Of all that some functions and objects can reach. `dead` variables need not be kept."""

    def __init__(self, roots: dict[str, object], dead: Collection[str]) -> None:
        self.snapshot = tracer().snapshot(roots)
        arrays = [x for _, x in self.snapshot.objects.values() if type(x) is TracedArray]
        if written := [x.storage for x in arrays if x.storage.written()]:
            for storage in written:
                storage.settle()
            vars(self.snapshot).clear()
            self.snapshot = tracer().snapshot(roots)
        self.holders: dict[int, tuple[str, Any]] = {}
        self.known: set[int] = set()
        for name, x in self.snapshot.objects.values():
            self.known.add(id(root := root_of(x)))
            if type(x) is FunctionType:
                cells = zip(x.__code__.co_freevars, x.__closure__ or ())
                self.holders |= {id(cell): (variable, cell) for variable, cell in cells}
            elif is_holder(root):
                self.holders.setdefault(id(root), (name, root))
        blocks = [x for x in roots.values() if type(x) is FunctionType]
        named = (pair for x in blocks for pair in zip(x.__code__.co_freevars, x.__closure__ or ()))
        self.dead: Changes = {(id(cell), 0): UNBOUND for name, cell in named if name in dead}
        self.before = {key: contents(holder) for key, (_, holder) in self.holders.items()}
        self.marks = [(call, len(call.refusals), len(call.seen)) for call in _calls()]
        self.size, self.forget_bodies = tracer().size, tracer().undoing()
        self.is_probing = False  # a step runs on plain numbers, only to see what it does
        self.growth: dict[int, tuple[Any, float]] = {}  # of traced lists, at most
        self.request: tuple[Callable[[list[Any]], object], list[Any]] | None = None

    def knows(self, x: object) -> bool:
        return id(root_of(x)) in self.known

    def has(self, x: object) -> bool:
        """Whether it was there before, even under an attribute that no code in reach names."""
        return self.knows(x) or id(root_of(x)) in self._behind

    @cached_property
    def _behind(self) -> set[int]:
        todo, found = [keyed(held).values() for held in self.before.values()], set()
        for parts in todo:
            for x in () if ATOMS.issuperset(map(type, parts)) else map(root_of, parts):
                if id(x) not in found and id(x) not in self.holders and not isinstance(x, Operand):
                    found.add(id(x))
                    if isinstance(x, tuple) or (is_holder(x) and type(x) is not Storage):
                        todo.append(x if isinstance(x, tuple) else keyed(contents(x)).values())  # type: ignore[arg-type]
        return found

    def holder(self, slot: Slot) -> Any:
        return self.holders[slot[0]][1]

    def name(self, slot: Slot) -> str:
        name, holder = self.holders[slot[0]]
        if isinstance(holder, list | dict):
            return f"{name}[{slot[1]!r}]"
        return f"{name}.{slot[1]}" if type(slot[1]) is str else name

    def start(self, slot: Slot) -> Any:
        held, key = self.before[slot[0]], slot[1]
        if type(held) is dict:
            return held.get(key, UNBOUND)
        return held[key] if key < len(held) else UNBOUND  # type: ignore[operator]

    def run(self, work: Callable[[], Result]) -> Result:
        """No `except` of the user's can hide a refusal, or a request."""
        call, *since = self.marks[0]
        try:
            result = work()
        except Exception as error:
            calls.judge(call, error, (since[0], since[1]))
            raise
        finally:
            if any(watch.request for watch in records().watches):
                raise _Again
        calls.judge(call, None, (since[0], since[1]))
        return result

    def require_no_refusal(self) -> None:
        """Not even one that a library has caught, and made something else of."""
        call, count, _ = self.marks[0]
        for refusal in call.refusals[count:][-1:]:
            raise refusal

    def changes(self) -> Changes:
        """What the slots that have changed hold now."""
        found: Changes = {}
        for key, before in self.before.items():
            now = contents(self.holders[key][1])
            items = (before.values(), now.values()) if type(now) is dict else (before, now)
            if (
                len(before) != len(now)
                or not all(map(operator.is_, *items))
                or (type(now) is dict and before.keys() != now.keys())
            ):
                old, new = keyed(before), keyed(now)
                pairs = ((k, old.get(k, UNBOUND), new.get(k, UNBOUND)) for k in old | new)
                found |= {(key, k): b for k, a, b in pairs if a is not b}
        return found

    def put(self, changes: Changes) -> None:
        twins = [records().twins.get(key) for key in {key for key, _ in changes}]
        for twin in filter(None, twins):
            twin.verify()
        for slot, x in changes.items():
            put(self.holder(slot), slot[1], x)
        for twin in filter(None, twins):
            twin.refresh()

    def undo(self) -> None:
        for key, (_, holder) in self.holders.items():
            if type(holder) is Storage and holder.written():  # perhaps in a body that has ended
                holder.replace(self.before[key][0])
        self.put({slot: self.start(slot) for slot in self.changes()})

    def as_it_was(self, work: Callable[[], Result]) -> Result:
        changes = self.changes()
        self.undo()
        result = work()
        self.put(changes)
        return result

    def require_all_seen(self) -> None:
        """Call after `undo`."""
        for source in self.snapshot.drawn():
            refuse(f"it draws from `{source}`")
        for name in self.snapshot.changed():
            refuse(f"it changes `{name}`, which compiled code cannot do")

    def discard(self) -> None:
        """As if nothing had been traced since the watch began."""
        self.forget_bodies()
        self.restore()

    def restore(self) -> None:
        """As if no Python had run since then."""
        self.undo()
        for place in (*self.snapshot.places, *self.snapshot.generators):
            if place.change():
                place.restore()
        for call, refusals, seen in self.marks:
            del call.refusals[refusals:], call.seen[seen:]
        self.growth = {}


def _calls() -> list[scope.Call]:
    found = [scope.this_thread.call]
    while found[-1] and found[-1].outer:
        found.append(found[-1].outer)
    return found  # type: ignore[return-value]


def watched(
    roots: dict[str, object], dead: Collection[str], work: Callable[[Watch], Result]
) -> Result:
    """Run `work`, and again whenever it has asked for something to be done outside first."""
    watches = records().watches
    while True:
        watches.append(watch := Watch(roots, dead))
        try:
            return work(watch)
        except _Again:
            if not watch.request:
                raise
            watch.discard()
            action, box = watch.request
        finally:
            watches.pop()
            vars(watch.snapshot).clear()  # it has cycles, and what it holds must be able to die
            vars(watch).clear()
        action(box)


def outside(box: list[Any], action: Callable[[list[Any]], object]) -> None:
    """Do something to the thing in a box, where no body that can reach it is being traced."""
    if scope.tracer():
        records().conversions += 1
        for watch in records().watches:
            if watch.knows(box[0]):
                watch.request = action, [box.pop()]
                raise _Again
    action(box)
