"""`gradcheck`: autograd against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from micrograd_bp.arrays.nests import entry_names, unflatten
from micrograd_bp.calculus.derivatives import Argnums
from micrograd_bp.calculus.jacobians import jacobian_of
from micrograd_bp.calculus.recording import Recording
from micrograd_bp.calculus.transform import positions, resolve
from micrograd_bp.engine.op import Floats, quietly
from micrograd_bp.engine.value import data_of


def gradcheck(
    f: Callable[..., Any], *args: Any, argnums: Argnums | None = None, rtol: float = 1e-6
) -> bool:
    """True if every derivative of `f` at `args` matches finite differences.

    Otherwise it raises an AssertionError that names the input and shows both values. It checks
    all arguments, or those in `argnums`. Choose a point away from any kink.
    """
    wanted = range(len(args)) if argnums is None else positions(argnums, "argnums")
    chosen = resolve(wanted, len(args), "argnums")
    call = Recording(f, args, {}, chosen)
    entries = jacobian_of(call.graph)(slice(None), slice(None))
    automatic = np.reshape(list(map(data_of, entries)), (len(call.outputs), len(call.inputs)))
    for i, flat in call.flats.items():
        start = min((columns.start for columns in call.columns[i]), default=0)
        numbers = [data_of(x) for x in flat.numbers()]
        for j, name in enumerate(entry_names(flat.nest, f"argument {i}")):

            def at(x: float, i: int = i, j: int = j, rest: Any = numbers) -> Floats:
                moved = unflatten(call.flats[i].nest, [*rest[:j], x, *rest[j + 1 :]])
                outputs = Recording(f, [*args[:i], moved, *args[i + 1 :]], {}, chosen).outputs
                return np.array([data_of(output) for output in outputs])

            slopes, doubts = central_slopes(at, numbers[j])
            for k, (ours, slope, doubt) in enumerate(zip(automatic[:, start + j], slopes, doubts)):
                if not abs(ours - slope) <= rtol * abs(slope) + 4 * doubt < np.inf:
                    place = f"{name} = {numbers[j]!r}"
                    raise AssertionError(
                        f"the derivative{f' of output {k}' * (len(slopes) > 1)} by {place} is "
                        f"{ours:.10g} by autograd, but {slope:.10g} by finite differences"
                    )
    return True


def central_slopes(f: Callable[[float], Floats], x: float) -> tuple[Floats, Floats]:
    """Central differences and their likely errors, each at the step where that is least."""
    steps = np.array([1e-3, 1e-4, 1e-5, 1e-6, 1e-7]) * (abs(x) or 1.0)
    if abs(x) and not 0.01 < abs(x) < 100:  # f may vary on the scale of x, or on that of 1
        steps = np.append(steps, [1e-4, 1e-5, 1e-6, 1e-7])
    with quietly():
        widths = np.array([[(x + step) - (x - step)] for step in steps])
        above, below = (np.array([f(x + step) for step in side]) for side in (steps, -steps))
        slopes = (above - below) / widths
        rounding = np.finfo(float).eps * (abs(above) + abs(below)) / widths
        doubts = np.nan_to_num(
            abs(np.diff(slopes, axis=0)) + rounding[1:], nan=np.inf, posinf=np.inf
        )
    best = doubts.argmin(axis=0), np.arange(slopes.shape[1])
    return slopes[1:][best], doubts[best]
