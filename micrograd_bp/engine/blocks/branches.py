"""The branch: one of two bodies runs, and the other contributes nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from micrograd_bp.engine.blocks.block import (
    Block,
    Body,
    Gradient,
    Parts,
    Result,
    Tangents,
    tracer,
)
from micrograd_bp.engine.blocks.linear import arrived, gathered, is_partial, marked
from micrograd_bp.engine.blocks.modes import pull_through, push_through
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import data_of


def branch(condition: Scalar, side: Callable[[bool], Sequence[Scalar]]) -> list[Scalar]:
    """`side(True)` or `side(False)`, whose results must have the same extents."""
    yes, no = (tracer().body(lambda taken=taken: side(taken), []) for taken in (True, False))
    return either(condition, yes, no)


def either(condition: Scalar, yes: Body, no: Body) -> list[Scalar]:
    return Branch(yes, no)(condition, *yes.captured, *no.captured)


class Branch(Block):
    """Operands are the condition, and what each body captured."""

    name = "cond"

    def __init__(self, yes: Body, no: Body) -> None:
        self.bodies, self.detail = {True: yes, False: no}, (yes.program, no.program)
        middle = 1 + len(yes.captured)
        self.spans = {True: slice(1, middle), False: slice(middle, None)}
        # What both sides read gets one gradient, so that an array of them can stay in place.
        firsts: dict[int, int] = {}
        captured = enumerate([*yes.captured, *no.captured], 1)
        self.owners = [0, *(firsts.setdefault(id(x), k) for k, x in captured)]

    def results(self, hub: Scalar) -> list[Scalar]:
        pairs = enumerate(zip(*(body.are_values for body in self.bodies.values())))
        return [Result(k)(hub if any(pair) else data_of(hub)) for k, pair in pairs]

    def pull(
        self,
        inputs: Sequence[Scalar],
        hub: Scalar,
        gradients: dict[int, Gradient],
        wanted: Sequence[bool],
    ) -> list[Gradient]:
        seeds = {k: gathered(gradient) for k, gradient in gradients.items()}

        def side(taken: bool) -> tuple[Sequence[Scalar], dict[Any, Gradient]]:
            span = self.spans[taken]
            found = pull_through(self.bodies[taken], inputs[span], seeds, wanted[span])
            return (), dict(zip(self.owners[span], found))

        _, found = _with_gradients(inputs[0], side)
        return [found.get(k) for k in range(len(inputs))]

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        seeds = [{j: gathered(tangent) for j, tangent in each.items()} for each in tangents]

        def side(taken: bool) -> tuple[Sequence[Scalar], dict[Any, Gradient]]:
            span = self.spans[taken]
            outputs, pushed = push_through(self.bodies[taken], inputs[span], seeds[span])
            return outputs, {(k, j): t for k, each in enumerate(pushed) for j, t in each.items()}

        results, found = _with_gradients(inputs[0], side)
        tracer().supersede(data_of(hub), dict(enumerate(map(data_of, results))))
        pushed: list[Tangents] = [{} for _ in results]
        for (k, j), tangent in found.items():
            pushed[k][j] = tangent
        return pushed


def _with_gradients(
    condition: Scalar, side: Callable[[bool], tuple[Sequence[Scalar], dict[Any, Gradient]]]
) -> tuple[list[Scalar], dict[Any, Gradient]]:
    """A branch whose sides also give gradients. Where only one has a key, the other has nothing."""
    forms: list[dict[Any, tuple[int, bool]]] = []

    def flat(taken: bool) -> list[Scalar]:
        outputs, found = side(taken)
        found = {key: gradient for key, gradient in found.items() if gradient is not None}
        forms.append(
            {k: (g.extent if isinstance(g, Parts) else 0, is_partial(g)) for k, g in found.items()}
        )
        return [*outputs, *map(marked, found.values())]

    bodies = {taken: tracer().body(lambda taken=taken: flat(taken), []) for taken in (True, False)}
    every = forms[0] | forms[1]

    def padded(taken: bool) -> list[Scalar]:
        outputs, own = bodies[taken](*bodies[taken].captured), forms[not taken]
        count = len(outputs) - len(own)
        found = dict(zip(own, outputs[count:]))
        return [
            *outputs[:count],
            *(found[k] if k in found else marked(None, every[k][0]) for k in every),
        ]

    results = branch(condition, padded)
    count = len(results) - len(every)
    lacks = {key: any(own.get(key, (0, True))[1] for own in forms) for key in every}
    return results[:count], {k: arrived(x, lacks[k]) for k, x in zip(every, results[count:])}
