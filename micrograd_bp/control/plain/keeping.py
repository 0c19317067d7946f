"""Tracing the body of a Python loop once, for all the steps that are left."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from micrograd_bp.control.plain import sums
from micrograd_bp.control.plain.branching import negated
from micrograd_bp.control.plain.carrying import Carried
from micrograd_bp.control.plain.forms import Choice, Gone, Maybe, Number, Unsure
from micrograd_bp.control.plain.holders import UNBOUND
from micrograd_bp.control.plain.watches import Changes, Slot, Watch, records
from micrograd_bp.engine import Value, calls
from micrograd_bp.engine.blocks.block import NUMBER, tracer
from micrograd_bp.engine.blocks.loops import Outcome, Scalars, loop
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import TraceError, refuse, users_line
from micrograd_bp.engine.spans import Span, Term, gap, span_of

_GUESS = 2**32  # of an integer in the state. One that can double in a step may become inexact
_MAX_TRACES = 30


@dataclass
class Verdict:
    is_kept: bool = False
    obstacle: str = ""  # without one, it was not worth keeping
    is_spoilt: bool = False  # something could not be put back
    has_traced_the_plain: bool = False
    growth: list[tuple[Any, float]] = field(default_factory=list)


class _Wider(Exception):
    """The step has shown something new about the state, so it must be traced again."""


class Keeper:
    """`step(k)` runs one step, and says whether the loop was left. `count` may be None."""

    def __init__(
        self, watch: Watch, step: Callable[[Scalar], Scalar], count: Scalar, has_left: Scalar
    ) -> None:
        self.watch, self.step, self.count, self.has_left = watch, step, count, has_left
        self.carried = Carried(watch)
        self.strides: dict[Slot, int] = {}  # of integers that grow by the same at each step
        self.is_while = count is None or has_left is not False
        span = span_of(count)
        self.limit = max(span.high, 1) if span and span.is_sure else None
        self.is_entered = has_left is False and (count is None or type(count) is int)
        self.first: list[Scalar] = []  # the state
        self.offsets: dict[int, int] = {}  # of its arrays that are filled in turn
        self.last = Carried(watch)  # how things are related after a step, whatever they were before
        self.surely_bound: set[Slot] = set()  # after a step

    def attempt(self, is_optional: bool, may_lose: bool) -> Verdict:
        watch, trace, could_unroll = self.watch, tracer(), tracer().can_unroll
        try:
            watch.require_all_seen()
            if is_optional and not self._probe():
                return Verdict(is_spoilt=bool(watch.snapshot.changed()))
            trace.can_unroll = could_unroll or is_optional
            return self._keep(is_optional, may_lose)
        except Exception as error:
            if isinstance(error, RecursionError) or records().is_spoilt:
                raise
            is_ours = isinstance(error, TraceError)
            cause = str(error) if is_ours else f"{calls.describe(error)} ({users_line(error)})"
            watch.discard()
            return Verdict(obstacle=cause, is_spoilt=bool(watch.snapshot.changed()))
        finally:
            trace.can_unroll = could_unroll

    def _probe(self) -> bool:
        """Run the first step as Python would, to see whether it does anything traced, and what."""
        watch, carried = self.watch, self.carried
        watch.is_probing = True
        with tracer().draft():
            has_left = watch.run(lambda: self.step(0))
            cost = tracer().size - watch.size
            is_worth_it = has_left is not True and cost > 0
            if has_left is False and self.has_left is False and type(self.count) is int:
                is_worth_it &= cost * self.count > self._worth_packing()
            if is_worth_it:
                self.is_while |= has_left is not False
                self._guess(carried.alive(watch.changes()))
        watch.is_probing = False
        watch.discard()
        return is_worth_it

    def _guess(self, changes: Changes) -> None:
        """The state, from what the first step changed. Which items change may differ by step."""
        watch, carried = self.watch, self.carried
        own = {
            k: x for k, x in changes.items() if not isinstance(watch.holder(k), list | np.ndarray)
        }
        for slot, x in () if self.is_while else own.items():
            is_counting = _is_integer(start := watch.start(slot)) and _is_integer(x)
            if is_counting and (stride := gap(start, x)) is not None:
                self.strides[slot] = stride
        carried.add({slot: x for slot, x in own.items() if slot not in self.strides}, {})
        watch.as_it_was(lambda: carried.widen(own))
        carried.make_room(self.limit or math.inf)

    def _worth_packing(self) -> int:
        """The instructions from which on it pays, with a separate Value for each step in reach.

        Unrolled, a Jacobian's zeros and a model's matrix products stay in sight.
        """
        least = 0
        for key, held in self.watch.before.items():
            if type(held) is list and len(held) >= self.count and isinstance(held[-1], Value):
                is_given = (
                    held[-1]._born < tracer().began or type(self.watch.holders[key][1]) is not list
                )
                least = max(least, 50_000 if is_given else 3000)
        return least

    def _keep(self, is_optional: bool, may_lose: bool) -> Verdict:
        watch, carried = self.watch, self.carried
        for _ in range(_MAX_TRACES):
            carried.widen({})
            self._require_forms(may_lose)
            carried.relate({})
            self.first = carried.pieces({})
            kinds = [(NUMBER, False)] * (1 + self.is_while) + carried.kinds
            try:
                body = tracer().body(lambda *xs: self._body(is_optional, *xs), kinds)
                break
            except _Wider:
                watch.discard()
        else:
            refuse("the form of its variables does not settle")
        growth, last = carried.make_room(self.limit or math.inf), self._emit(body)
        built = (self.last if self.is_entered else carried).build(last)
        for slot, x in built.items():
            if (
                type(x) is Unsure
                and x.nothing is UNBOUND
                and self.is_entered
                and slot in self.surely_bound
            ):
                built[slot] = x.value
        for slot, stride in self.strides.items():
            built[slot] = watch.start(slot) + stride * self.count
        watch.put(built | watch.dead)
        parts = [part for form in carried.forms.values() for part in form.walk()]
        is_suspect = any(
            type(x) in (Gone, Maybe, Choice)
            or (type(x) is Number and (x.narrowest or not x.is_value))
            for x in parts
        )
        return Verdict(True, has_traced_the_plain=is_suspect, growth=growth)

    def _require_forms(self, may_lose: bool) -> None:
        for slot, form in self.carried.forms.items():
            for part in (
                () if may_lose or getattr(form, "nothing", None) is UNBOUND else form.walk()
            ):
                if type(part) is Gone and part.is_new:
                    refuse(f"`{self.watch.name(slot)}` changes its form: {part.cause}")

    def _body(self, is_optional: bool, counter: Scalar, *inputs: Scalar) -> list[Scalar]:
        watch, carried, links = self.watch, self.carried, len(records().links)
        i, given = counter.retyped(False, is_whole=True), list(inputs[self.is_while :])
        i.span = Span.linear(0, Term(i, self.limit, 1)) if self.limit else None
        for k, x in enumerate(self.first):
            if is_optional and span_of(x) and isinstance(given[k], Traced):
                given[k] = given[k].retyped(False, is_whole=True)
                given[k].span = Span(-_GUESS, _GUESS)
        starts = {slot: watch.start(slot) + stride * i for slot, stride in self.strides.items()}
        watch.put(carried.build(given) | starts | watch.dead)
        has_left = watch.run(lambda: self.step(i))
        if is_optional:
            watch.require_no_refusal()
        changes = carried.alive(watch.changes())
        if self._has_learnt(has_left, starts, changes, links):
            raise _Wider
        ends = carried.pieces(changes)
        for start, end in zip(given, ends):
            if span_of(start) and (span := span_of(end)) and span.size >= 2 * _GUESS:
                refuse("an integer may grow past 2**52, beyond which it would not be exact")
        self.last.forms = carried.forms
        self.last.relate(changes)
        self.surely_bound = {
            k for k, x in changes.items() if x is not UNBOUND and type(x) is not Unsure
        }
        watch.undo()
        watch.require_all_seen()
        if self.is_while:
            return [negated(has_left) & (self.count is None or i + 1 < self.count), *ends]
        fills = {k: sums.filled_in_turn(i, *pair) for k, pair in enumerate(zip(given, ends))}
        self.offsets = {k: fill[0] for k, fill in fills.items() if fill}
        return ends + [fill[1] for fill in fills.values() if fill]

    def _has_learnt(self, has_left: Scalar, starts: Changes, changes: Changes, links: int) -> bool:
        watch, carried = self.watch, self.carried
        news = [has_left is not False and not self.is_while]
        self.is_while |= news[0]
        for slot, start in starts.items():
            end = changes.setdefault(slot, watch.start(slot))
            if self.is_while or not _is_integer(end) or gap(start, end) != self.strides[slot]:
                del self.strides[slot]
        rest = {slot: x for slot, x in changes.items() if slot not in self.strides}
        news += [carried.add(rest, {}), watch.as_it_was(lambda: carried.widen(changes))]
        news += [carried.widen(changes)]
        news += [any(news) or carried.relate(changes)]
        return any(news) or any(watch.known.issuperset(pair) for pair in records().links[links:])

    def _emit(self, body: Any) -> list[Scalar]:
        count, first, n = self.count, self.first, self.is_while + len(self.first)
        is_fixed = type(count) is int and not self.is_while
        if is_fixed and (last := sums.side_by_side(body, count, first, self.offsets)) is not None:
            return last
        options = {"is_while": True} if self.is_while else {"limit": self.limit}
        if self.is_while:
            first, count = [negated(self.has_left) & (count is None or count > 0), *first], 0.0
        elif not is_fixed:
            count = count * (count > 0)

        def step(i: Scalar, state: Scalars, _: Scalars) -> Outcome:
            return body(i, *state, *body.captured)[:n], (), ()

        return list(loop(step, count, first, **options)[0][self.is_while :])


def _is_integer(x: Any) -> bool:
    return type(x) is int or (isinstance(x, Traced) and x.is_whole)
