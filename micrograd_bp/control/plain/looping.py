"""Running a loop of the user's: step by step as Python does, until the rest can be kept."""

import itertools
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NoReturn

from micrograd_bp.control import journal
from micrograd_bp.control.plain import errors
from micrograd_bp.control.plain.keeping import Keeper, Verdict
from micrograd_bp.control.plain.rows import Rows, length_of
from micrograd_bp.control.plain.watches import Watch, records, watched
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line, withdraw
from micrograd_bp.engine.spans import gap

LONG = 100  # steps
HEAVY = 3000  # instructions, if the loop were unrolled
_WARM_UP = 8, 400  # steps and instructions of a `while` on a plain condition
_ATTEMPTS = 3  # the first steps may give the variables their forms
_UNKNOWN = "its number of steps is not known while compiling"


class Looper:
    """A `while` has no rows. A loop is forced if its end is traced: then it cannot be unrolled."""

    def __init__(
        self,
        flow: Any,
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
        self.attempts, self.forced_attempts = _ATTEMPTS * bool(self.obstacle), 0

    def run(self) -> None:
        trace, flow = tracer(), self.flow
        began = last_began = trace.size
        for k in itertools.count():
            has_left, count = flow.has_left(), self.rows.count if self.rows else None
            rest: Any = count - k if k and count is not None else count
            if has_left is True or (type(rest) is int and rest <= 0):
                return
            is_forced = isinstance(rest, Traced) or (rest is None and has_left is not False)
            last, total = trace.size - last_began, trace.size - began
            if is_forced or self._is_worth_trying(k, rest, has_left is not False, last, total):
                if self._keep(k, rest, is_forced):
                    return
            elif self.obstacle and type(rest) is int and k > _ATTEMPTS:
                self._require_room(total * rest // k)
            last_began = trace.size
            self._unroll(k, rest, is_forced)

    def _unroll(self, k: int, rest: Scalar, is_forced: bool) -> None:
        if is_forced and rest is not None:
            self.flow.ended = self.flow.ended | (rest <= 0)
        try:
            self.flow.go_on(partial(self.step, k), self.dead, self.roots)
        except TraceError as error:
            if not is_forced:
                raise
            withdraw(error)
            self._refuse(_UNKNOWN)

    def _is_worth_trying(self, k: int, rest: Any, may_end: bool, last: int, total: int) -> bool:
        """`last` and `total` are the instructions of the latest step, and of all so far."""
        if self.attempts >= _ATTEMPTS or (k and not last) or (rest is not None and rest < 3):
            return False
        if self.rows is None or rest is None:
            return k >= _WARM_UP[0] and total >= _WARM_UP[1]
        least = LONG // 3 if records().watches else LONG  # in a body, each step costs more
        is_long = rest >= least and (k or self.place not in records().quiet)
        return (is_long or may_end or last * rest >= HEAVY) and not self.rows.is_weights

    def _keep(self, k: int, rest: Scalar, is_forced: bool) -> bool:
        conversions, lengths = records().conversions, self._lengths()

        def step(i: Scalar) -> Scalar:
            self.flow.resume()
            self.step(i + k if k else i)
            if any(a is not b and gap(a, b) != 0 for a, b in zip(lengths, self._lengths())):
                refuse("it changes the length of what it goes over")
            return self.flow.has_left()

        def attempt(watch: Watch) -> Verdict:
            is_last = self.forced_attempts == _ATTEMPTS - 1
            return Keeper(watch, step, rest, self.flow.has_left()).attempt(not is_forced, is_last)

        verdict = watched(self.roots, self.dead, attempt)
        has_converted = records().conversions > conversions
        if not is_forced and (verdict.has_traced_the_plain or verdict.is_spoilt or has_converted):
            self.journal.suspects[self.place] = None
        if verdict.is_spoilt:
            records().is_spoilt = True
            refuse("a loop changes an object of a library, which cannot be put back", self.place)
        for each, count in verdict.growth:
            each.grow(count)
        self._note(verdict, k, is_forced)
        return verdict.is_kept

    def _lengths(self) -> list[Scalar]:
        return list(map(length_of, self.rows.sequences() if self.rows else ()))

    def _note(self, verdict: Verdict, k: int, is_forced: bool) -> None:
        if verdict.is_kept:
            self.journal.loops[self.place] = "is kept" + f", after {k} unrolled step(s)" * bool(k)
        elif verdict.obstacle:
            self.obstacle, self.attempts = verdict.obstacle, self.attempts + 1
            self.journal.loops[self.place] = f"is unrolled: {self.obstacle}"
            self.forced_attempts += is_forced
            if self.forced_attempts == _ATTEMPTS:
                self._refuse(_UNKNOWN)
        else:
            records().quiet.add(self.place)
            self.attempts += bool(k)

    def _require_room(self, count: int) -> None:
        self.journal.loops[self.place] = f"is unrolled: {self.obstacle}"
        if not tracer().has_room(count):
            self.journal.is_too_long = True
            self._refuse("it is too long")

    def _refuse(self, reason: str) -> NoReturn:
        cause = f"{errors.quoted(self.place)} cannot be unrolled, as {reason}"
        refuse(f"{cause}. Nor can it stay a loop: {self.obstacle}", self.place)
