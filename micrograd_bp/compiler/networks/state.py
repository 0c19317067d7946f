"""What a forward pass writes into its modules. A trace must not leave its symbols there."""

from collections.abc import Sequence
from typing import Any

from micrograd_bp.engine import Value
from micrograd_bp.engine.value import PARAMETER


class ModuleState:
    """A copy of the modules' attributes, and of the lists and dicts among them."""

    def __init__(self, objects: Sequence[object]) -> None:
        modules = [x for x in objects if hasattr(type(x), "parameters") and hasattr(x, "__dict__")]
        held = [part for module in modules for part in (vars(module), *vars(module).values())]
        self.saved = [(x, x.copy()) for x in held if type(x) in (dict, list) and not _is_weights(x)]

    def changes(self) -> list[tuple[Any, Any]]:
        return [(now, before) for now, before in self.saved if _ids(now) != _ids(before)]

    def advance_counters(self) -> bool:
        """Move each number that has changed far on, past the end of any warm-up."""
        moved = False
        for now, before in self.changes():
            for key, number in list(now.items() if isinstance(now, dict) else enumerate(now)):
                start = before.get(key) if isinstance(now, dict) else before[key : key + 1]
                if type(number) in (int, float) and start not in (number, [number]):
                    is_falling = isinstance(start, int | float) and number < start
                    now[key], moved = number + (-1 if is_falling else 1) * 10**12, True
        return moved

    def restore(self) -> None:
        for now, before in self.changes():
            now.clear()
            (now.update if isinstance(now, dict) else now.extend)(before)


def _is_weights(items: Any) -> bool:
    return (
        type(items) is list
        and bool(items)
        and isinstance(items[0], Value)
        and items[0]._rule is PARAMETER
    )


def _ids(items: Any) -> list[int]:
    return list(map(id, items.values() if isinstance(items, dict) else items))
