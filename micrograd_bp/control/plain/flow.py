"""`Flow`: the way that one call of a function takes through its `if`s and loops."""

import itertools
from collections.abc import Callable, Collection, Iterator
from functools import partial, reduce
from operator import or_
from typing import Any

from micrograd_bp.control import journal
from micrograd_bp.control.plain import errors
from micrograd_bp.control.plain.branching import branch, negated, truth
from micrograd_bp.control.plain.forms import Unsure
from micrograd_bp.control.plain.holders import Record
from micrograd_bp.control.plain.keeping import Keeper
from micrograd_bp.control.plain.rows import Rows, length_of, rows_of
from micrograd_bp.control.plain.watches import records, watched
from micrograd_bp.engine import scope
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line, withdraw
from micrograd_bp.engine.spans import gap

LONG = 100  # steps
HEAVY = 3000  # instructions, if the loop were unrolled
_WARM_UP = 8, 400  # steps and instructions of a `while` on a plain condition
_ATTEMPTS = 3  # the first steps may give the variables their forms
_UNKNOWN = "its number of steps is not known while compiling"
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
        message = "on this way the function returns None, and on others numbers, but compiled code"
        tracer().require(
            result.is_bound, TraceError, f"{message} cannot give both ({users_line()})"
        )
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
        _Loop(self, step, None, body, dead, roots).run()
        self._settle()
        return self._end()

    def go_over(self, items: Any, body: Any, dead: Collection[str] = ()) -> Scalar:
        rows, roots = rows_of(items), {"body": body, "flow": self}
        if rows is None:
            self._go_through(items, body, dead, roots)
            return self._end()
        del items  # `rows` must be the only holder here

        def step(k: Scalar) -> None:
            body(rows.at(k))
            self.continued = False

        _Loop(self, step, rows, body, dead, roots | {"items": rows}).run()
        return self._end()

    def _go_through(self, items: Any, body: Any, dead: Collection[str], roots: Any) -> None:
        for item in items:
            self.go_on(lambda item=item: body(item), dead, roots | {"item": item})  # type: ignore[misc]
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


class _Loop:
    """It goes step by step as Python does, until the rest can be kept. A `while` has no rows."""

    def __init__(
        self,
        flow: Flow,
        step: Callable[[Scalar], None],
        rows: Rows | None,
        body: Any,
        dead: Collection[str],
        roots: dict[str, object],
    ) -> None:
        self.flow, self.step, self.rows, self.dead, self.roots = flow, step, rows, dead, roots
        code = getattr(body, "__code__", None)
        self.place = f"{code.co_filename}, line {code.co_firstlineno}" if code else users_line()
        self.journal = journal.current()
        self.obstacle = self.journal.banned.get(self.place, "")
        self.attempts = _ATTEMPTS * bool(self.obstacle)
        self.forced = 0

    def run(self) -> None:
        trace, flow = scope.tracer(), self.flow
        began = cost = 0 if trace is None else trace.size
        for k in itertools.count():
            has_left, count = flow.has_left(), self.rows and self.rows.count
            rest = count - k if k and count is not None else count
            if has_left is True or (type(rest) is int and rest <= 0):
                return
            if trace is None:
                self.step(k)
                continue
            is_forced = isinstance(rest, Traced) or (rest is None and has_left is not False)
            work = trace.size - cost, trace.size - began
            if is_forced or self._is_worth_keeping(k, rest, has_left, *work):
                if self._keep(k, rest, is_forced):
                    return
            elif self.obstacle and type(rest) is int and k > _ATTEMPTS:
                self._require_room(work[1] * rest // k)
            if isinstance(rest, Traced):
                flow.ended = flow.ended | (rest <= 0)
            cost = trace.size
            try:
                flow.go_on(partial(self.step, k), self.dead, self.roots)
            except TraceError as error:
                if not is_forced:
                    raise
                withdraw(error)
                self._refuse(_UNKNOWN)

    def _is_worth_keeping(self, k: int, rest: Any, has_left: Scalar, last: int, total: int) -> bool:
        if self.attempts >= _ATTEMPTS or (k and not last) or (rest is not None and rest < 3):
            return False
        if self.rows is None or rest is None:
            return k >= _WARM_UP[0] and total >= _WARM_UP[1]
        least = LONG // 3 if records().watches else LONG  # in a body, each step costs more
        is_long = rest >= least and (k or self.place not in records().quiet)
        return (
            is_long or has_left is not False or last * rest >= HEAVY
        ) and not self.rows.is_weights

    def _keep(self, k: int, rest: Scalar, is_forced: bool) -> bool:
        flow, rows, conversions = self.flow, self.rows, records().conversions

        lengths = list(map(length_of, rows.sequences() if rows else ()))

        def step(i: Scalar) -> Scalar:
            flow.resume()
            self.step(i + k if k else i)
            now = map(length_of, rows.sequences() if rows else ())
            if any(a is not b and gap(a, b) != 0 for a, b in zip(lengths, now)):
                refuse("it changes the length of what it goes over")
            return flow.has_left()

        may_lose = self.forced == _ATTEMPTS - 1
        verdict = watched(
            self.roots,
            self.dead,
            lambda watch: Keeper(watch, step, rest, flow.has_left()).attempt(
                not is_forced, may_lose
            ),
        )
        has_converted = records().conversions > conversions
        if not is_forced and (verdict.has_traced_the_plain or verdict.is_spoilt or has_converted):
            self.journal.suspects[self.place] = None
        for each, count in verdict.growth:
            each.grow(count)
        if verdict.is_kept:
            self.journal.loops[self.place] = "is kept" + f", after {k} unrolled step(s)" * bool(k)
        elif verdict.obstacle:
            self.obstacle, self.attempts = verdict.obstacle, self.attempts + 1
            self.forced += is_forced
            self.journal.loops[self.place] = f"is unrolled: {self.obstacle}"
        else:
            records().quiet.add(self.place)
            self.attempts += bool(k)
        if self.forced == _ATTEMPTS and not verdict.is_kept:
            self._refuse(_UNKNOWN)
        if verdict.is_spoilt:
            records().is_spoilt = True
            refuse("a loop changes an object of a library, which cannot be put back", self.place)
        return verdict.is_kept

    def _require_room(self, count: int) -> None:
        self.journal.loops[self.place] = f"is unrolled: {self.obstacle}"
        if not tracer().has_room(count):
            self.journal.is_too_long = True
            self._refuse("it is too long")

    def _refuse(self, reason: str) -> None:
        refuse(
            f"{errors.quoted(self.place)} cannot be unrolled, as {reason}. Nor can it stay a loop: "
            f"{self.obstacle}",
            self.place,
        )
