"""Compiled code, kept for as long as the surroundings that it was traced in still hold."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from micrograd_bp.compiler.tracing.surroundings.snapshot import Snapshot
from micrograd_bp.engine import frames
from micrograd_bp.engine.scope import Opaque, Result

WARN_AFTER = 8  # traces that one name has caused
MAX_FOR_A_MODEL = 6


class Variants(Opaque):
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.entries: dict[Hashable, tuple[Any, Snapshot]] = {}
        self.shortcuts: dict[Hashable, tuple[Any, Callable[[], bool]]] = {}  # by quicker keys
        self.causes: Counter[str] = Counter()

    def get(
        self, key: Hashable, make: Callable[[], tuple[Result, Snapshot]], warns: bool = True
    ) -> Result:
        value: Result
        if entry := self.entries.get(key):
            value, snapshot = entry
            if snapshot.holds():
                return value
            self.shortcuts.clear()
            if (name := snapshot.change()) is None:  # other objects, but equal numbers
                self.entries[key] = value, Snapshot(snapshot.roots)
                return value
            self.causes[name] += warns
            if warns and self.causes[name] == WARN_AFTER:
                frames.warn_caller(
                    f"the function keeps recompiling because `{name}` keeps changing: pass it as "
                    "an argument, make it a Value, or keep it out of the function's reach",
                    UserWarning,
                )
        self.entries[key] = value, _ = make()
        for oldest in list(self.entries)[: -self.limit]:
            self.entries.pop(oldest, None)
            self.shortcuts.clear()
        return value

    def add_shortcut(self, shortcut: Hashable, key: Hashable) -> None:
        if entry := self.entries.get(key):
            self.shortcuts[shortcut] = entry[0], entry[1].holds

    def __reduce__(self) -> tuple[Any, ...]:
        return Variants, (self.limit,)


def variants_of(model: object) -> Variants:
    """They refer to the model, so only the model can hold them without keeping it alive."""
    attributes = model.__dict__
    if "_mg_variants" not in attributes:
        attributes["_mg_variants"] = Variants(MAX_FOR_A_MODEL)
    return attributes["_mg_variants"]  # type: ignore[no-any-return]
