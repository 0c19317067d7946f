"""The loop. It stands behind `scan`, `while_loop`, `vmap` and arithmetic on whole arrays.

Each step gets its number, the state, and its share of some arrays. It gives the next state,
things to stack and things to add up. Without a state, the steps can run in any order.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from micrograd_bp.engine.blocks.block import (
    NUMBER,
    Block,
    Body,
    Gradient,
    Result,
    Tangents,
    extent_of,
    tracer,
)
from micrograd_bp.engine.blocks.linear import (
    arrived,
    gathered,
    is_partial,
    marked,
)
from micrograd_bp.engine.blocks.modes import pull_through, push_through
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import Value, data_of

Scalars: TypeAlias = Sequence[Scalar]
Shared: TypeAlias = tuple[Scalar, int]  # an array, and the extent of one step's share of it
Outcome: TypeAlias = tuple[Scalars, Scalars, Scalars]  # state, stacks and sums
Keyed: TypeAlias = dict[Any, Gradient]

MAX_TAPE = 2**30  # bytes, for all the `while` loops of a call
TAPE_IS_FULL = (
    f"the derivative of a while loop keeps the state of every step, and these have passed the "
    f"limit of {MAX_TAPE // 2**30} GiB: see that the loop's condition turns false"
)


class Steps(NamedTuple):
    """Operands are the count, the state, the shared-out arrays, and what the body captured."""

    states: int
    shares: tuple[int, ...]  # their extents
    stacks: int
    limit: int | None  # of the count
    is_reversed: bool = False
    is_while: bool = False  # it ends as soon as the first state is false
    has_lanes: bool = False  # the compiler's choice: steps run side by side


def loop(
    step: Callable[[Scalar, Scalars, Scalars], Outcome],
    count: Scalar,
    state: Scalars = (),
    xs: Sequence[Shared] = (),
    **options: Any,
) -> Outcome:
    """The final state, the stacks and the sums. `options` are fields of `Steps`."""
    n, stacked = len(state), 0

    def flat(i: Scalar, *inputs: Scalar) -> list[Scalar]:
        """The pullback will need each step's state, and the number of steps of a `while`."""
        nonlocal stacked
        following, stacks, sums = step(i, inputs[:n], inputs[n:])
        stacked = len(stacks) + n
        return [*following, *stacks, *inputs[:n], *sums, *[1.0] * options.get("is_while", False)]

    kinds = [(extent_of(x), isinstance(x, Value)) for x in state]
    kinds += [(extent, isinstance(x, Value)) for x, extent in xs]
    body = tracer().body(flat, [(NUMBER, False), *kinds], is_parallel=not n)
    options.setdefault("limit", count if type(count) is int else None)
    steps = Steps(n, tuple(extent for _, extent in xs), stacked, **options)
    results = Loop(body, steps)(count, *state, *(x for x, _ in xs), *body.captured)
    return results[:n], results[n:stacked], results[n + stacked : len(results) - steps.is_while]


class Loop(Block):
    name = "loop"

    def __init__(self, body: Body, steps: Steps) -> None:
        self.body, self.steps, self.detail = body, steps, (steps, body.program)
        self.first_sum = steps.states + steps.stacks
        self.first_captured = 1 + steps.states + len(steps.shares)

    def results(self, hub: Scalar) -> list[Scalar]:
        if self.steps.limit is None and tracer().attempt:
            tracer().attempt.forbid("has a loop that may not end")
        flags, n = self.body.are_values, self.steps.states
        flags = flags[self.first_sum - n : self.first_sum] + flags[n:]  # a state is as it started
        return [Result(k)(hub if is_value else data_of(hub)) for k, is_value in enumerate(flags)]

    def pull(
        self, inputs: Scalars, hub: Scalar, gradients: Keyed, wanted: Sequence[bool]
    ) -> list[Gradient]:
        """Another loop, in the other direction, that repeats each step and sweeps back."""
        steps, n, extents = self.steps, self.steps.states, self.body.extents
        results = self(*inputs) if hub is None else self.results(hub)
        tapes = zip(results[self.first_sum - n :], map(extent_of, inputs[1 : 1 + n]))
        xs = [*tapes, *zip(inputs[1 + n :], steps.shares)]
        captured, wanted = inputs[self.first_captured :], [False, *[True] * n, *wanted[1 + n :]]
        of_sums = {k: gathered(g) for k, g in gradients.items() if k >= self.first_sum}

        def step(i: Scalar, _: Scalars, shares: Scalars, carried: Keyed, along: Keyed) -> Any:
            seeds = carried | along | of_sums
            found = pull_through(self.body, [i, *shares, *captured], seeds, wanted)
            following = dict(enumerate(found[1 : 1 + n]))
            rest = list(enumerate(found))[1 + n :]
            stacked, summed = dict(rest[: len(steps.shares)]), dict(rest[len(steps.shares) :])
            return ((), (), ()), following, stacked, summed

        _, first, stacked, summed = _carrying(
            step,
            results[-1] if steps.is_while else inputs[0],
            (),
            xs,
            {k: g for k, g in gradients.items() if k < n},
            {k: (g, extents[k]) for k, g in gradients.items() if n <= k < self.first_sum},
            {k: extents[k] for k in range(n) if self.body.are_values[k]},
            as_graph=any(isinstance(x, Value) for x in inputs),
            limit=steps.limit,
            is_reversed=bool(n) and not steps.is_reversed,
        )
        found = {1 + k: gradient for k, gradient in first.items()} | stacked | summed
        return [found.get(k) for k in range(len(inputs))]

    def push(self, inputs: Scalars, hub: Scalar, tangents: Sequence[Tangents]) -> list[Tangents]:
        """The same loop with the tangents beside its numbers, which makes this one needless."""
        results, found = self.pushed(inputs, tangents)
        tracer().supersede(data_of(hub), dict(enumerate(map(data_of, results))))
        return found

    def pushed(
        self, inputs: Scalars, tangents: Sequence[Tangents]
    ) -> tuple[Scalars, list[Tangents]]:
        steps, n, first_sum = self.steps, self.steps.states, self.first_sum
        captured = inputs[self.first_captured :]
        fixed = [{j: gathered(t) for j, t in ts.items()} for ts in tangents[self.first_captured :]]

        def step(i: Scalar, state: Scalars, shares: Scalars, carried: Keyed, along: Keyed) -> Any:
            if steps.is_while:  # the limit of reverse mode, so that the mode makes no difference
                tracer().require(i < MAX_TAPE // (8 * n), MemoryError, TAPE_IS_FULL)
            seeds = [{}, *_grouped(carried | along, self.first_captured - 1), *fixed]
            outputs, pushed = push_through(self.body, [i, *state, *shares, *captured], seeds)
            spans = range(n), range(n, first_sum), range(first_sum, len(outputs))
            outcome = [[outputs[k] for k in span] for span in spans]
            return outcome, *(_keyed(pushed, span) for span in spans)

        along = _keyed(tangents[1:], range(n, self.first_captured - 1))
        outcome, last, stacked, summed = _carrying(
            step,
            inputs[0],
            inputs[1 : 1 + n],
            list(zip(inputs[1 + n :], steps.shares)),
            _keyed(tangents[1:], range(n)),
            {key: (tangent, steps.shares[key[0] - n]) for key, tangent in along.items()},
            {(k, j): self.body.extents[k] for k in range(n) for each in tangents for j in each},
            as_graph=any(isinstance(x, Value) for x in inputs),
            limit=steps.limit,
            is_reversed=steps.is_reversed,
            is_while=steps.is_while,
        )
        results = [x for part in outcome for x in part]
        return results, _grouped(last | stacked | summed, len(results))


def _keyed(tangents: Sequence[Tangents], span: range) -> Keyed:
    return {(k, j): tangent for k in span for j, tangent in tangents[k].items()}


def _grouped(keyed: Keyed, count: int) -> list[Tangents]:
    groups: list[Tangents] = [{} for _ in range(count)]
    for (k, j), tangent in keyed.items():
        groups[k][j] = tangent
    return groups


class _Widened(Exception):
    """A step has left a gradient in a form that its successor was not traced for."""


def _carrying(
    step: Callable[..., Any],
    count: Scalar,
    state: Scalars,
    xs: Sequence[Shared],
    carried: Keyed,
    along: dict[Any, tuple[Gradient, int]],
    possible: dict[Any, int],
    as_graph: bool,
    **options: Any,
) -> tuple[Outcome, Keyed, Keyed, Keyed]:
    """A loop that also carries, shares out, stacks and adds up gradients, each under its key.

    Which of the `possible` ones it must carry, and which of those may be nothing, shows only when
    the step is traced; so it may be traced again.
    """
    forms = {key: (_extent(g), is_partial(g)) for key, g in carried.items()}
    lacks = {key: is_partial(gradient) for key, (gradient, _) in along.items()}
    shared = [*xs, *((marked(gradient), extent) for gradient, extent in along.values())]
    made: list[Keyed] = []

    def flat(i: Scalar, inputs: Scalars, shares: Scalars) -> Outcome:
        given = {key: arrived(x, form[1]) for (key, form), x in zip(forms.items(), inputs[n:])}
        own = {key: arrived(x, lacks[key]) for key, x in zip(along, shares[len(xs) :])}
        outcome, *found = step(i, inputs[:n], shares[: len(xs)], given, own)
        made[:] = [{key: g for key, g in each.items() if g is not None} for each in found]
        wider = {key: (_extent(g), True) for key, g in made[0].items() if key not in forms}
        for key, (extent, may_lack) in forms.items():
            if not may_lack and is_partial(made[0].get(key)):
                wider[key] = extent, True
        if wider:
            forms.update(wider)
            raise _Widened
        following = [_carried(made[0].get(key), *form) for key, form in forms.items()]
        stacks, sums = (map(marked, each.values()) for each in made[1:])
        return [*outcome[0], *following], [*outcome[1], *stacks], [*outcome[2], *sums]

    n = len(state)
    for attempt in itertools.count():
        if attempt == 3:  # a gradient that spreads slowly would take an attempt for each state
            forms.update({key: (extent, True) for key, extent in possible.items()})
        start = [*state, *(_carried(carried.get(key), *form) for key, form in forms.items())]
        if as_graph:
            start = [x if isinstance(x, Value) else Value(x) for x in start]
        try:
            last, stacks, sums = loop(flat, count, start, shared, **options)
            break
        except _Widened:
            continue
    ends = len(stacks) - len(made[1]), len(sums) - len(made[2])
    may_be_empty = options["limit"] is None
    return (
        (last[:n], stacks[: ends[0]], sums[: ends[1]]),
        {key: arrived(x, form[1]) for (key, form), x in zip(forms.items(), last[n:])},
        {key: arrived(x, is_partial(g)) for (key, g), x in zip(made[1].items(), stacks[ends[0] :])},
        {
            key: arrived(x, may_be_empty or is_partial(g))
            for (key, g), x in zip(made[2].items(), sums[ends[1] :])
        },
    )


def _carried(gradient: Gradient, extent: int, may_lack: bool) -> Scalar:
    """Marking would lengthen the chain from step to step, so it is left out where it can be."""
    return marked(gradient, extent) if extent or may_lack else gradient


def _extent(gradient: Gradient) -> int:
    return getattr(gradient, "extent", NUMBER)
