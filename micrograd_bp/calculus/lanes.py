"""Forward mode through long loops, with a vector lane for each of a few inputs, and no tape.

Here a missing tangent is a zero. At worst that meets an infinite slope, so the result is exact
wherever it is finite.
"""

from collections.abc import Sequence

from micrograd_bp.engine.blocks.block import ANY_LENGTH, NUMBER, Block, Tangents, extent_of, tracer
from micrograd_bp.engine.blocks.linear import Read, arrived, marked, pack
from micrograd_bp.engine.blocks.loops import Loop, Outcome, Scalars, loop
from micrograd_bp.engine.blocks.modes import Graph
from micrograd_bp.engine.blocks.product import Product
from micrograd_bp.engine.guarded import settled
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import data_of

FEW = 8  # directions: each gets its own code, or its own lane
LONG = 32  # steps


def pays(graph: Graph) -> bool:
    """With few inputs, and most of the work in loops that go step by step on single numbers."""
    if len(graph.inputs) > FEW or any(map(extent_of, [*graph.inputs, *graph.outputs])):
        return False
    if ANY_LENGTH in map(extent_of, graph.order):  # a tape that grows cannot leave its lane
        return False
    loops = [block for block in graph.blocks if isinstance(block, Loop)]
    chains = [x for x in loops if x.steps.states]
    if tracer().is_parallel and not any(x.steps.is_while for x in chains):
        return False
    longest = max((x.steps.limit or 3 * LONG for x in chains), default=0)

    def is_light(x: Loop) -> bool:
        if x.steps.states:
            is_plain = x.body.program.ops.isdisjoint(["product", "lapack"])
            return is_plain and not any(x.body.extents[: x.steps.states])
        return (x.steps.limit or 0) <= 4 * longest and "loop" not in x.body.program.ops

    has_products = any(isinstance(block, Product) for block in graph.blocks)
    return longest >= LONG and not has_products and all(map(is_light, loops))


def push(
    block: Block, inputs: Scalars, hub: Scalar, tangents: Sequence[Tangents]
) -> list[Tangents]:
    n = block.steps.states if isinstance(block, Loop) else 0
    if n and not any(each and extent_of(x) for x, each in zip(inputs, tangents)):
        directions = sorted({j for each in tangents for j in each})
        tangents = [
            {j: settled(each.get(j, 0.0)) for j in directions} if each or 0 < k <= n else {}
            for k, each in enumerate(tangents)
        ]
        if isinstance(block, Loop) and len(directions) > 1 and not tracer().is_parallel:
            return _side_by_side(block, inputs, hub, tangents, directions)
    return block.push(inputs, hub, tangents)


def _side_by_side(
    block: Loop, inputs: Scalars, hub: Scalar, tangents: Sequence[Tangents], directions: list[int]
) -> list[Tangents]:
    """A loop over the directions. The numbers are the same in all, so they stay scalars."""
    extents, stacks = block.body.extents, range(block.steps.states, block.first_sum)
    kept = [k for k in range(len(extents)) if block.steps.limit or k not in stacks]
    active = [k for k, each in enumerate(tangents) if each]
    moving: list[int] = []

    def direction(_: Scalar, __: Scalars, seeds: Scalars) -> Outcome:
        given = {k: {0: seed} for k, seed in zip(active, seeds)}
        results, pushed = block.pushed(inputs, [given.get(k, {}) for k in range(len(inputs))])
        moving.extend(k for k in kept if pushed[k])
        return (), [*(results[k] for k in kept), *(marked(pushed[k][0]) for k in moving)], ()

    def part(k: int, stack: Scalar, lane: int) -> Scalar:
        size = extent_of(stack) // len(directions)
        return Read(lane * size, (), size if extents[k] or k in stacks else NUMBER)(stack)[0]

    xs = [(pack(list(tangents[k].values())), NUMBER) for k in active]
    _, found, _ = loop(direction, len(directions), xs=xs)
    tracer().supersede(data_of(hub), {k: data_of(part(k, x, 0)) for k, x in zip(kept, found)})
    pushed: list[Tangents] = [{} for _ in extents]
    for k, stack in zip(moving, found[len(kept) :]):
        pushed[k] = {j: arrived(part(k, stack, lane), False) for lane, j in enumerate(directions)}
    return pushed
