"""`jvp` and `vjp`: the Jacobian times a vector, in one sweep and without the Jacobian."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from micrograd_bp.arrays import pieces
from micrograd_bp.arrays.nests import Branch, Flat, Leaf, Nest, Static
from micrograd_bp.arrays.whole.loops import flat
from micrograd_bp.calculus.jacobians import settled_like, tangents_of
from micrograd_bp.calculus.recording import RESULT, Recording
from micrograd_bp.engine import Value
from micrograd_bp.engine.blocks.block import Gradient, extent_of
from micrograd_bp.engine.blocks.linear import arrived
from micrograd_bp.engine.blocks.modes import Graph
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse
from micrograd_bp.engine.scope import without_collector
from micrograd_bp.engine.value import CONSTANT


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and its rate of change as they move along `tangents`."""
    if not all(isinstance(x, tuple | list) for x in (primals, tangents)):
        raise TypeError(
            "jvp takes a tuple of arguments and a tuple of tangents: jvp(f, (x,), (v,))"
        )
    if len(primals) != len(tangents):
        raise ValueError(f"jvp got {len(primals)} argument(s), but {len(tangents)} tangent(s)")
    return without_collector(
        lambda: pushed(Recording(f, primals, {}, range(len(primals))), tangents)
    )


def pushed(call: Recording, tangents: Sequence[Any]) -> tuple[Any, Any]:
    seeds = [
        seed
        for (i, argument), tangent in zip(call.flats.items(), tangents)
        for seed in _seeds(
            Flat(tangent, f"tangent {i}"), argument.nest, call.columns[i], call.inputs
        )
    ]
    found = tangents_of(_graph(call, seeds), seeds)
    return call.result(), _laid_out(call, call.nest, call.rows, found, call.outputs)


def vjp(f: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*primals)`, and a function from a gradient of that to those of the arguments."""
    call = without_collector(lambda: Recording(f, primals, {}, range(len(primals))))

    def pull(gradient: Any) -> tuple[Any, ...]:
        given = Flat(gradient, "the gradient", RESULT, is_result=True)
        seeds = _seeds(given, call.nest, call.rows, call.outputs)
        found = without_collector(lambda: _graph(call, seeds).pull(enumerate(seeds)))
        return tuple(
            _laid_out(call, argument.nest, call.columns[i], found, call.inputs)
            for i, argument in call.flats.items()
        )

    return call.result(), pull


def _parts(nest: Branch) -> dict[Any, Nest]:
    keys = nest.keys or getattr(nest.kind, "_fields", None) or range(len(nest.parts))
    return dict(zip(keys, nest.parts))


def _outline(nest: Nest) -> Any:
    if isinstance(nest, Branch):
        return {key: _outline(part) for key, part in _parts(nest).items()}
    return None if isinstance(nest, Static) else nest.shape


def _matched(nest: Nest, like: Nest, arrays: Iterator[Any]) -> list[Any]:
    """A vector's arrays, in the order of what it is for. Names count where both have them."""
    if isinstance(nest, Branch) and isinstance(like, Branch) and len(nest.parts) == len(like.parts):
        own, others = _parts(nest), _parts(like)
        if issubclass(nest.kind, list | tuple) and 0 in (*own, *others) and not like.keys:
            own = dict(zip(others, nest.parts))
        if own.keys() == others.keys():
            found = {key: _matched(part, others[key], arrays) for key, part in own.items()}
            return [array for key in others for array in found[key]]
    if (
        isinstance(nest, Leaf)
        and _outline(like) == dict.fromkeys(range(nest.size), ())
        and len(nest.shape) == 1
    ):
        return list(next(arrays)[:, None])  # a tuple of numbers, which has become an array
    if _outline(nest) != _outline(like):
        raise ValueError(f"expected a vector of shape {_outline(like)}, got {_outline(nest)}")
    if isinstance(nest, Leaf) and isinstance(like, Leaf):
        if nest.labels and like.labels and nest.labels != like.labels:
            refuse("the vector's labels differ from those of what it is for: take .reindex_like")
        return [next(arrays)]
    return []


def _seeds(
    given: Flat, like: Nest, spans: Sequence[slice], nodes: Sequence[Scalar]
) -> list[Gradient]:
    seeds = []
    for array, span in zip(_matched(given.nest, like, iter(given.arrays)), spans):
        is_whole = any(map(extent_of, nodes[span]))
        for x in [flat(array)] if is_whole else pieces.numbers(array):
            x = x.data if isinstance(x, Value) and x._rule is CONSTANT else x
            seeds.append(arrived(x, False) if is_whole else x)
    return seeds


def _graph(call: Recording, seeds: Sequence[Gradient]) -> Graph:
    """In a trace, blocks keep track of Values among gradients only if their operands are Values."""
    numbers = (x.wholes[0][0] if extent_of(x) else x for x in seeds)
    is_needed = call.is_traced and any(isinstance(x, Value) for x in numbers)
    return Graph(call.inputs, call.outputs, call.graph.order, True) if is_needed else call.graph


def _laid_out(
    call: Recording, nest: Nest, spans: Sequence[slice], found: Sequence[Gradient], like: Any
) -> Any:
    own = iter(spans)

    def part(leaf: Leaf) -> Any:
        span = next(own)
        return call.export(list(map(settled_like, found[span], like[span])), leaf.of_floats())

    return nest.fill(part)
