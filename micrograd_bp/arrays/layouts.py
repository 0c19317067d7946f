"""Where NumPy's layout in memory would show.

Our results are row-major, while NumPy's follow their operands, so after `b = a.T * 2` it is not
known whether `b.ravel()` is a view or a copy. That makes no difference until one is written to.
"""

import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from micrograd_bp.engine import scope
from micrograd_bp.engine.op import Whole
from micrograd_bp.engine.refusals import refuse, users_line

Watch: TypeAlias = tuple[object, Callable[[], bool]]  # an owner, and whether its numbers stand
_VIEW_OR_COPY = (
    "an array or its ravel or reshape was written to while the other was in use, and whether "
    "NumPy shares their memory follows a layout that Values lack: take .flatten() or .copy()"
)


def spelt_out(order: Any, array: Any) -> Any:
    if order in ("K", "A", "k", "a") and np.ndim(array) > 1:
        refuse(f"order={order!r} follows a layout in memory, which Values lack: write 'C' or 'F'")
    return order


def is_row_major(x: Any) -> bool:
    if getattr(x, "ndim", 0) < 2 or (type(x) is np.ndarray and x.flags.c_contiguous):
        return True
    strides = x.steps if isinstance(x, Whole) else np.asarray(x).strides  # type: ignore[attr-defined]
    strides = [abs(stride) for stride, n in zip(strides, x.shape) if n > 1]
    return strides == sorted(strides, reverse=True)


def doubt(call: scope.Call | None = None) -> None:
    if call := call or scope.this_thread.call:
        call.outermost.doubts_layouts = True


def note(operands: Sequence[Any], call: scope.Call | None = None) -> None:
    """For the operands of a new array. Where their layouts disagree, NumPy's is row-major too."""
    for x in operands:
        if not is_row_major(x) and not any(
            getattr(y, "shape", ()) == x.shape and is_row_major(y) for y in operands
        ):
            doubt(call)


def reshaped(source: Any, result: Any) -> Any:
    """If in doubt, a copy; and neither may change while the other lives."""
    call = scope.this_thread.call
    if not (call and (call := call.outermost).doubts_layouts and source.size):
        return result
    if set(accumulate(source.shape, operator.mul)) <= {1, *accumulate(result.shape, operator.mul)}:
        return result  # no axes are merged, so it is a view in any layout
    is_whole = isinstance(result, Whole)
    result = np.copy(result) if is_whole else np.array(result).view(type(result))
    owners, tests = zip(*map(_watch, (source, result)))
    waiting, faults, line = list(tests), list[str](), users_line()

    def check() -> None:
        faults.extend(line for is_same in waiting if not is_same())
        waiting.clear()

    def finish() -> None:
        for ending in endings:
            ending()
        if faults:
            refuse(_VIEW_OR_COPY, line)

    endings = [weakref.finalize(owner, check) for owner in owners]
    call.last_checks.append(finish)
    return result


def _watch(x: Any) -> Watch:
    """The test must not keep the owner alive."""
    if isinstance(x, Whole):
        storage = x.storage  # type: ignore[attr-defined]
        twin = object.__new__(type(storage))
        twin.__dict__ = vars(storage)
        return storage if storage.objects is None else twin, twin.watch()[0]
    while type(x.base) is type(x):
        x = x.base
    is_sole_owner = type(x.base) is np.ndarray and sys.getrefcount(x.base) == 2
    numbers = x.base if is_sole_owner else x
    before = np.asarray(numbers).ravel().tolist()
    return x, lambda: all(map(operator.is_, before, np.asarray(numbers).flat))
