"""Putting back what a function changed, and not what other threads changed meanwhile."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from micrograd_bp.compiler.tracing.surroundings.places import Place
from micrograd_bp.compiler.tracing.surroundings.snapshot import Snapshot


class Undo:
    """Make it before `work` first runs, and call it afterwards."""

    def __init__(self, before: Snapshot, work: Callable[[], object]) -> None:
        self.before, self.work, self.start = before, work, time.perf_counter()

    def own_changes(self, places: Sequence[Place]) -> list[Place]:
        return [place for place in places if (name := place.change()) and name not in self._busy]

    @cached_property
    def _busy(self) -> set[str | None]:
        """What changes while the function does not run is another thread's."""
        if threading.active_count() == 1:
            return set()
        seconds, idle = time.perf_counter() - self.start, Snapshot(self.before.roots)
        time.sleep(max(seconds, 0.005))
        return {place.change() for place in (*idle.places, *idle.generators)}

    def __call__(self, may_rerun: bool = True) -> list[Place]:
        """So is a change that the function does not make again from the same start."""
        changed = self.own_changes([*self.before.places, *self.before.generators])
        if not (changed and may_rerun and threading.active_count() > 1):
            return _restored(changed)
        now, names = Snapshot(self.before.roots), {place.change() for place in changed}
        _restored(changed)
        with suppress(Exception):
            self.work()
        own = [place for place in changed if place.change()]
        others = names.difference(place.change() for place in own)
        self._busy.update(others)
        _restored(own)
        _restored([place for place in (*now.places, *now.generators) if place.change() in others])
        return own


def _restored(places: list[Place]) -> list[Place]:
    for place in places:
        place.restore()
    return places
