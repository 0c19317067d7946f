"""What a branch or a loop has changed, as the nodes that go through it."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from types import CellType
from typing import Any

from micrograd_bp.control.plain import aliases
from micrograd_bp.control.plain.forms import Form, Gone, Kind, Maybe, Same, joined, joined_or_none
from micrograd_bp.control.plain.holders import UNBOUND
from micrograd_bp.control.plain.lists import trace_list
from micrograd_bp.control.plain.watches import Changes, Slot, Watch, outside, records
from micrograd_bp.engine import scope
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse

RESULT: Slot = 0, "result"  # of an expression


class Carried:
    """A form for each slot, and which of the things in them may be twins."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self.since = watch, scope.tick()
        self.forms: dict[Slot, Form] = {}
        self.pairs: set[tuple[Any, Any]] = set()  # of positions
        self.outer: dict[tuple[Any, int], Any] = {}  # by a position and its own identity

    def alive(self, changes: Changes) -> Changes:
        return {slot: x for slot, x in changes.items() if slot not in self.watch.dead}

    def new_keys(self, changes: Changes) -> list[Slot]:
        """In the order of each dict."""
        new = [slot for slot in changes if slot != RESULT and self.watch.start(slot) is UNBOUND]
        return sorted((x for x in new if isinstance(self.watch.holder(x), dict)), key=itemgetter(0))

    def values(self, changes: Changes) -> Iterable[tuple[Slot, Form, Any]]:
        for slot, form in self.forms.items():
            yield slot, form, changes[slot] if slot in changes else self.watch.start(slot)

    def widen(self, changes: Changes) -> bool:
        """Whether the forms had to change, to hold these too.

        What is rebound may also have been written to or lost since. So call this first with all
        things as they were, and then as they are.
        """
        old = dict(self.forms)
        for slot, _, x in list(self.values(changes)):
            is_variable = slot != RESULT and type(self.watch.holder(slot)) is CellType
            join = joined_or_none if is_variable else joined
            self.forms[slot] = self._fitted(slot, join(self.forms[slot], Same(x)))
        return old != self.forms

    def add(self, changes: Changes, first: Changes) -> bool:
        """Whether there are new slots. Each begins as it is in `first`."""
        new = [slot for slot in self.alive(changes) if slot not in self.forms]
        for slot in new:
            self.forms[slot] = Same(first[slot] if slot in first else self.watch.start(slot))
        return bool(new)

    def _fitted(self, slot: Slot, form: Form) -> Form:
        """Only a variable can be unsure whether it is there."""
        if type(form) is not Maybe or slot == RESULT or slot[1] == "_mg_result":
            return form
        holder, name = self.watch.holder(slot), self.watch.name(slot)
        if type(holder) is list:
            trace_list([holder])
        if isinstance(holder, list | dict):
            refuse(f"`{name}` would be there on only some of the ways")
        cause = f"`{name}` is set on only some of the ways here: give it a value first"
        return form if type(holder) is CellType else Gone(cause, is_new=False)

    @property
    def kinds(self) -> list[Kind]:
        return [kind for form in self.forms.values() for kind in form.kinds]

    def pieces(self, changes: Changes) -> list[Scalar]:
        return [piece for _, form, x in self.values(changes) for piece in form.pieces(x)]

    def _sources(self, changes: Changes) -> dict[Any, list[Any]]:
        return {
            (slot, k): things
            for slot, form, x in self.values(changes)
            for k, things in enumerate(form.sources(x))
        }

    def relate(self, changes: Changes) -> bool:
        """Whether these show a new way for things to be one and the same."""
        count, owners = len(self.pairs) + len(self.outer), dict[int, list[Any]]()
        sources = self._sources(changes)
        for position, things in sources.items():
            for x in things:
                owners.setdefault(id(x), []).append(position)
        for position, things in sources.items():
            twins = [twin for x in things for twin in aliases.twins_of(x)]
            for x in things:
                others = list(owners[id(x)])
                others.remove(position)
                self.pairs.update((position, other) for other in others)
            self.pairs.update(
                (position, x) for twin in twins for x in owners.get(id(twin.thing), ())
            )
            old = [x.thing for x in twins if x.born < self.since or self.watch.has(x.thing)]
            self.outer |= {(position, id(x)): x for x in (*filter(self.watch.has, things), *old)}
        return len(self.pairs) + len(self.outer) > count

    def build(self, pieces: Sequence[Scalar]) -> Changes:
        given = iter(pieces)
        built = {slot: form.build(given) for slot, form in self.forms.items()}
        if self.pairs or self.outer:
            own = self._sources(built)
            for a, b in self.pairs:
                for thing in own.get(a, ()):
                    aliases.copy_of(thing, own.get(b, ()))
            for (position, _), x in self.outer.items():
                for thing in own.get(position, ()):
                    aliases.copy_of(thing, [x])
        return built

    def make_room(self, times: float) -> list[tuple[Any, float]]:
        """In the lists that the body appends to. Returns how much each may grow."""
        growth = [(each, count * times) for each, count in self.watch.growth.values()]
        for each, count in growth:
            is_outermost = not any(watch.knows(each) for watch in records().watches[:-1])
            if is_outermost and not each.has_room(count):
                outside([each], lambda box, count=count: box[0].reserve(count))  # type: ignore[misc]
        return growth
