"""Sorting and searching: by NumPy where the numbers are known, and by loops where they are not."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from micrograd_bp.arrays.any_array import data, guarded, has_ours, real, stacked
from micrograd_bp.arrays.conversion import plain
from micrograd_bp.arrays.value_array import known_numbers, wrap
from micrograd_bp.arrays.whole.array import TracedArray, around, lifted
from micrograd_bp.arrays.whole.loops import as_whole, elementwise, flat, is_boolean, tabulate
from micrograd_bp.arrays.whole.reductions import variation
from micrograd_bp.engine import ops, scope
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import Place, entry_at
from micrograd_bp.engine.blocks.loops import Outcome, loop
from micrograd_bp.engine.conditions import Guard, require
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.ops import where
from micrograd_bp.engine.refusals import refuse


def _precedes(a: Scalar, b: Scalar) -> Scalar:
    """NaNs come last."""
    return (a < b) | ((a == a) & (b != b))


def _count_before(
    x: Scalar, with_ties: Scalar, node: Scalar, start: Scalar, length: Scalar, bits: Scalar
) -> Scalar:
    """Among a sorted run of fewer than 2**bits numbers, by bisection."""

    def halve(_: Scalar, state: Sequence[Scalar], __: object) -> Outcome:
        found, step = state
        is_inside = found <= length - step
        last = entry_at(node, where(is_inside, found + (start + step - 1.0), 0.0))
        is_past = _precedes(last, x) | (with_ties & ((last == x) | (x != x)))
        return [where(is_inside & is_past, found + step, found), 0.5 * step], (), ()

    return loop(halve, bits, [0.0, 2.0 ** (bits - 1)], limit=52)[0][0]


def _merge_sort(line: Any) -> Sequence[Scalar]:
    """The traced numbers in order, and where each was. It is stable. Each number finds its own
    place among two runs, so that all can do so side by side."""
    n = len(line)

    def double_the_runs(level: Scalar, state: Sequence[Scalar], _: object) -> Outcome:
        width = 2.0**level

        def move(k: Scalar, _: object, own: Sequence[Scalar]) -> Outcome:
            first = ops.floor(k / (2 * width)) * (2 * width)
            is_second = k >= first + width
            other = where(is_second, first, ops.minimum(first + width, n))
            length = ops.minimum(n - other, width)
            count = _count_before(own[0], is_second, state[0], other, length, level + 1.0)
            return (), (), [Place(0, [1], n)(x, k - is_second * width + count)[0] for x in own]

        return loop(move, n, xs=[(x, NUMBER) for x in state])[2], (), ()

    start = [flat(data(line)), flat(np.arange(float(n)))]
    return loop(double_the_runs, max(1, (n - 1).bit_length()), start)[0]


def _sorted_in_trace(line: Any) -> Any:
    (keys, order), n, node = _merge_sort(line), len(line), flat(line)

    def first_of_ties(k: Scalar, state: Sequence[Scalar], key: Sequence[Scalar]) -> Outcome:
        first = where(key[0] == state[1], state[0], k)
        return [first, key[0]], [first], ()

    def add_to_first(_: Scalar, __: object, shares: Sequence[Scalar]) -> Outcome:
        terms = variation(entry_at(node, shares[1])), 1.0
        return (), (), [Place(0, [1], n)(x, shares[0])[0] for x in terms]

    _, (firsts,), _ = loop(first_of_ties, n, [0.0, math.nan], [(keys, NUMBER)])
    _, _, (sums, counts) = loop(add_to_first, n, xs=[(firsts, NUMBER), (order, NUMBER)])
    return elementwise(
        lambda key, first: key - (0.0 - entry_at(sums, first)) / entry_at(counts, first),
        [TracedArray.of(keys), TracedArray.of(firsts)],
    )


def _sorted(line: Any) -> Any:
    """Equal numbers share their gradients equally."""
    if scope.tracer() and len(line) > 1:
        return _sorted_in_trace(line)
    xs, result = plain(line).tolist(), []
    numbers = known_numbers(line).tolist() if len(xs) > 1 else [0.0] * len(xs)
    for _, group in groupby(np.argsort(numbers).tolist(), numbers.__getitem__):
        tied = [xs[i] for i in group]
        result += [ops.greatest(*tied) if len(tied) > 1 else tied[0]] * len(tied)
    return wrap(np.fromiter(result, object, len(result)))


def _along(function: Callable[[Any], Any], a: Any, axis: int | None) -> Any:
    lines = np.ravel(real(a)) if axis is None else np.moveaxis(real(a), axis, -1)
    return np.moveaxis(stacked(lambda line: [function(line)], 1, lines)[0], -1, axis or 0)


class _SecondGuard(Guard):
    """A number as it is, whose second derivative is refused unless a condition holds."""

    def partials(self, x: Scalar, holds: Scalar) -> tuple[Any, None]:
        guarded = Guard(self.message, self.place)(x, holds)
        return where(holds, 1.0, 1.0 + variation(guarded)), None


def _guarded_at_ties(ordered: Any) -> Any:
    """Shared gradients would average the curvature too, even of a smooth `sum(sort(x) ** 2)`."""
    numbers = data(ordered) if scope.tracer() else known_numbers(ordered)
    differs = np.concatenate([[True], numbers[1:] != numbers[:-1], [True]])
    message = "np.sort has no second derivative at equal numbers: break the tie"
    return guarded(ordered, differs[1:] & differs[:-1], _SecondGuard(message))


def _in_order(a: Any, axis: int | None = -1) -> Any:
    return _along(_sorted, a, axis)


def sort(a: Any, axis: int | None = -1, kind: Any = None, stable: Any = None) -> Any:
    result = np.copy(_along(lambda line: _guarded_at_ties(_sorted(line)), a, axis))
    return result != 0 if is_boolean(a) else result


def _argsort(a: Any, axis: int | None = -1, kind: Any = None, stable: Any = None) -> Any:
    return as_whole(_along(lambda line: around(_merge_sort(line)[1], line.shape), a, axis))


def _position_of(extreme: Callable[..., Any], neutral: float | None = None) -> Callable[..., Any]:
    """With `neutral`, NaNs are skipped."""

    def first(a: Any, axis: int | None = None, keepdims: bool = False) -> Any:
        a = data(real(a))
        if neutral is not None:
            require(np.all(np.any(a == a, axis)), ValueError, "All-NaN slice encountered")
            a = np.where(a == a, a, neutral)
        is_best = (a == extreme(a, axis, keepdims=True)) | (a != a)
        shape = [n if axis is None or k == axis % a.ndim else 1 for k, n in enumerate(np.shape(a))]
        positions = np.arange(float(math.prod(shape))).reshape(shape)
        return as_whole(np.min(np.where(is_best, positions, math.inf), axis, keepdims=keepdims))

    return first


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    n, node = len(a := data(real(a))), flat(a)

    def count(x: Scalar) -> Scalar:
        return _count_before(x, side == "right", node, 0.0, n, n.bit_length())

    np.searchsorted([0], 0, side)  # type: ignore[call-overload]  # for NumPy's error
    v = data(real(v))
    return as_whole(around(tabulate(count, [v], np.shape(v)), np.shape(v)))


# Their results are integers, which NumPy finds from the bare numbers unless they are traced.
POSITIONS: dict[str, Callable[..., Any]] = {
    "argsort": _argsort,
    "argmax": _position_of(np.max),
    "argmin": _position_of(np.min),
    "nanargmax": _position_of(np.max, -math.inf),
    "nanargmin": _position_of(np.min, math.inf),
    "searchsorted": _searchsorted,
}


def taken(a: Any, positions: Any) -> Any:
    return lifted(a)[positions] if has_ours(positions) else a[positions]


def partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Any:
    order = np.argpartition(known_numbers(a), kth, axis)
    return np.take_along_axis(a, order, axis)


def unique(ar: Any, **options: Any) -> Any:
    if options.get("axis") is not None:
        refuse("np.unique cannot take axis= on Values")
    found = np.unique(known_numbers(ar), **options)
    ordered = _in_order(ar, None)
    numbers, *rest = found if isinstance(found, tuple) else [found]
    picked = ordered[np.searchsorted(known_numbers(ordered), numbers)]
    return (picked, *rest) if rest else picked


def quantiles(scale: float, skips_nans: bool) -> Callable[..., Any]:
    def one(ordered: Any, q: float, method: Any) -> Scalar:
        count = np.sum(ordered == ordered) if skips_nans else len(ordered)
        if has_ours(count):
            if method != "linear":
                refuse("a quantile that skips NaNs compiles with method='linear' only")
            position = q * np.maximum(count - 1.0, 0.0)
        elif count:
            position = np.quantile(np.arange(count), q, method=method)
        else:
            return math.nan
        low, high = (taken(ordered, as_whole(end(position))) for end in (np.floor, np.ceil))
        share = position % 1
        if has_ours(share) or share:
            low = where(share == 0, low, low * (1 - share) + high * share)
        witness = ordered[0 if skips_nans else -1]
        return where(witness != witness, math.nan, low)

    def quantile(
        a: Any,
        q: Any = scale / 2,
        axis: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        if method != "linear" and is_boolean(a):
            refuse("this quantile of a traced mask may be a boolean: take .astype(float) of it")
        a, levels = np.atleast_1d(real(a)), np.asarray(q, float) / scale
        np.quantile([0], levels)  # for NumPy's error
        axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        rest = a.ndim - len(axes)
        lines = np.moveaxis(a, axes, range(rest, a.ndim))
        lines = lines.reshape(*lines.shape[:rest], math.prod(lines.shape[rest:]))
        found = stacked(lambda x: [one(x, q, method) for q in levels.flat], 1, _in_order(lines))
        result = np.reshape(np.stack(found), levels.shape + lines.shape[:-1])
        return np.expand_dims(result, [levels.ndim + k for k in axes]) if keepdims else real(result)

    return quantile
