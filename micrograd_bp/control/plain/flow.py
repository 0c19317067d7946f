"""`Flow`: the way that one call of a function takes through its `if`s and loops."""

from collections.abc import Callable, Collection, Iterator
from functools import partial, reduce
from operator import or_
from typing import Any

from micrograd_bp.control.plain.branching import branch, negated, truth
from micrograd_bp.control.plain.forms import Unsure
from micrograd_bp.control.plain.holders import Record
from micrograd_bp.control.plain.looping import Looper
from micrograd_bp.control.plain.rows import rows_of
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line

_SOMETIMES_NONE = "the function returns None for these numbers, which compiled code cannot do"
_EXITS = ("continued", "broke", "ended", "returned")


class Flow(Record):
    """Each exit is a flag, which may be traced. While one is set, statements are skipped."""

    _mg_result: Any  # if there is one, and it is not None

    def __init__(self) -> None:
        self.continued = self.broke = self.ended = self.returned = False

    def leave(self, exit: str) -> None:
        setattr(self, exit, True)

    def give(self, result: Any) -> None:
        self.returned = True
        if result is not None:
            self._mg_result = result

    def resume(self) -> None:
        self.continued = self.broke = self.ended = self.returned = False
        vars(self).pop("_mg_result", None)

    def finish(self) -> Any:
        result = vars(self).pop("_mg_result", None)
        if type(result) is not Unsure:
            return result
        tracer().require(result.is_bound, TraceError, f"{_SOMETIMES_NONE} ({users_line()})")
        return result.value

    def has_left(self) -> Scalar:
        return reduce(or_, [self.continued, self.broke, self.ended, self.returned])

    def _settle(self) -> None:
        """Call where it is known to have left."""
        exits = [name for name in _EXITS if getattr(self, name) is not False]
        if len(exits) == 1:
            self.leave(exits[0])

    def when(self, condition: Scalar, yes: Any, no: Any, dead: Collection[str]) -> None:
        if not isinstance(condition := truth(condition), Traced):
            (yes if condition else no or _nothing)()
        else:
            branch(condition, yes, no or _nothing, {"if": yes, "else": no, "flow": self}, dead)

    def go_on(self, rest: Callable[[], Any], dead: Collection[str], roots: Any = None) -> None:
        def resumed() -> None:
            self.resume()
            rest()

        if (has_left := self.has_left()) is False:
            rest()
        elif has_left is not True:
            branch(has_left, self._settle, resumed, roots or {"rest": rest, "flow": self}, dead)

    def repeat(self, test: Callable[[], Scalar], body: Any, dead: Collection[str]) -> Scalar:
        roots = {"test": test, "body": body, "flow": self}

        def ask() -> None:
            self.ended = negated(test())

        def step(_: Scalar) -> None:
            body()
            self.continued = False
            self.go_on(ask, (), roots)

        ask()
        Looper(self, step, None, body, dead, roots).run()
        self._settle()
        return self._end()

    def go_over(
        self, items: Any, body: Any, dead: Collection[str] = (), reaches: Any = ()
    ) -> Scalar:
        """If the body is our own, it `reaches` the user's, and that is first."""
        own = reaches[0] if reaches else body
        rows, roots = rows_of(items), {"body": own, "flow": self, "sink": tuple(reaches)}
        if rows is None:
            self._go_through(items, body, dead, roots)
            return self._end()
        del items  # `rows` must be the only holder here

        def step(k: Scalar) -> None:
            body(rows.at(k))
            self.continued = False

        Looper(self, step, rows, own, dead, roots | {"items": rows}).run()
        return self._end()

    def _go_through(self, items: Any, body: Any, dead: Collection[str], roots: Any) -> None:
        for item in items:
            self.go_on(partial(body, item), dead, roots | {"item": item})
            self.continued = False
            if (has_left := self.has_left()) is True:
                break
            if has_left is not False and isinstance(items, Iterator):
                refuse("a loop over an iterator cannot end on a traced condition: make it a list")

    def _end(self) -> Scalar:
        is_complete = negated(self.broke | self.returned)
        self.broke = self.ended = False
        return is_complete


def _nothing() -> None:
    pass
