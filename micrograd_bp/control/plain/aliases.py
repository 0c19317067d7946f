"""Things that may or may not be one and the same.

After `a = b if c else d`, compiled code has a copy where Python has `b` itself, or `d`. The copy is
then a twin of each. Whichever of two twins is written to stays right, and the other is lost.
"""

import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from micrograd_bp.arrays.whole.array import Storage
from micrograd_bp.control.plain.holders import (
    Lost,
    contents,
    doubt_identity,
    has_identity,
    is_holder,
    is_record,
    keyed,
    put,
    root_of,
)
from micrograd_bp.control.plain.references import promote
from micrograd_bp.control.plain.watches import records
from micrograd_bp.engine import scope
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Listed, Operand
from micrograd_bp.engine.refusals import refuse, users_line

_DOUBT = "since {}, two names may or may not be one list, array or object"
_MANY = 20  # twins
_REMEDY = "make a copy there"


class Twin(scope.Opaque):
    def __init__(self, thing: Any) -> None:
        self.twins: dict[Twin, None] = {}
        self.born, self.place = scope.tick(), users_line()
        self.is_written = False
        self.follow(thing)
        tracer().last_checks.append(self.verify)

    def follow(self, thing: Any) -> None:
        self.thing = root_of(thing)
        records().twins[id(self.thing)] = self
        self.refresh()

    def refresh(self) -> None:
        self.seen = self._fingerprint()

    def _fingerprint(self) -> Any:
        """It must keep no array or list alive."""
        if isinstance(self.thing, Listed) or not is_holder(self.thing):
            return self.thing.tobytes() if isinstance(self.thing, np.ndarray) else None
        thing = self.thing
        held = thing.written() or [thing.node] if type(thing) is Storage else contents(thing)
        is_number = {k: isinstance(x, Operand | float | int) for k, x in keyed(held).items()}
        return [(k, (id(held[k]), held[k]) if flag else None) for k, flag in is_number.items()]

    def is_plain_array(self) -> bool:
        """One that nothing else holds is let go, as it need not be replaced."""
        if type(self.thing) is not np.ndarray or is_holder(self.thing):
            return False
        records().twins.pop(id(self.thing))
        array, self.thing = weakref.ref(self.thing), None
        self.thing = [] if array() is None else array()
        records().twins[id(self.thing)], self.is_written = self, self.is_written or array() is None
        return array() is not None

    def verify(self) -> None:
        """A library may have written to it, unseen."""
        if self.twins and not self.is_written and self.seen != self._fingerprint():
            refuse(f"{_DOUBT.format('this line')}, and one is written to: {_REMEDY}", self.place)


def _twin(thing: Any) -> Twin:
    return records().twins.get(id(root_of(thing))) or Twin(thing)


def twins_of(thing: Any) -> list[Twin]:
    twin = records().twins.get(id(root_of(thing)))
    return list(twin.twins) if twin else []


def link(thing: Any, others: Iterable[Any]) -> None:
    for other in others:
        a, b = _twin(thing), _twin(other)
        if b not in a.twins:
            a.twins[b] = b.twins[a] = None
            records().links.append((id(a.thing), id(b.thing)))
            for each in (a, b):
                if each.is_written or len(each.twins) == 1:
                    each.is_written = False
                    each.refresh()


def copy_of(made: Any, sources: Iterable[Any]) -> None:
    """Link a thing that a form has built to those that it may stand for."""
    link(made, sources)
    if (
        twins_of(made)
        and is_record(made)
        and not isinstance(made, Listed)
        and has_identity(type(made))
    ):
        doubt_identity(made, Lost(f"{_DOUBT.format(users_line())}, so they cannot be compared"))


def before_write(thing: Any, keeps_size: bool = True) -> None:
    if not scope.tracer():
        return
    if tracer().attempt:
        tracer().attempt.forbid("writes to an object, a list or an array")
    if id(root_of(thing)) in records().made:
        refuse("this array has integers on one way and floats on another: begin with floats")
    twin = records().twins.get(id(root_of(thing)))
    if twin is None or not twin.twins:
        return
    doubt, twin.is_written = _DOUBT.format(twin.place), True
    if not keeps_size:
        refuse(f"{doubt}, and one of them grows or shrinks: {_REMEDY}")
    if sum(other.is_plain_array() for other in twin.twins) > _MANY and tracer().can_unroll:
        refuse("it writes into the arrays of a list")
    for other in list(twin.twins):
        _lose(other, Lost(f"{doubt}, and the other has been written to: {_REMEDY}"))


def _lose(twin: Twin, lost: Lost) -> None:
    twin.is_written = True
    if twin.is_plain_array():
        promote([twin.thing])
    thing = twin.thing
    holder = root_of(thing.rows) if isinstance(thing, Listed) else thing  # type: ignore[attr-defined]
    for key, x in keyed(contents(holder)).items():
        if not isinstance(x, Lost):
            put(holder, key, lost)
