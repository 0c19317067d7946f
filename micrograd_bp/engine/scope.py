"""How `grad` and `jit` tell Values made inside a call from Values made before it."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from micrograd_bp.engine.op import Scalar


class Tracer(Protocol):
    """What the engine asks of a trace in progress."""

    def read(self, values: Sequence[Any], numbers: Sequence[Scalar]) -> tuple[float, ...]: ...
    def claim(self, value: Any, action: str) -> None: ...
    def admit(self, gradients: dict[Any, Scalar]) -> dict[Any, Scalar]: ...
    def dot(self, xs: Sequence[Scalar], ys: Sequence[Scalar], bias: Scalar) -> Scalar: ...


class _PerThread(threading.local):
    depth = 0


epoch = 0  # stamped on every Value; it only orders events, and no result depends on it
tracers: dict[int, Tracer] = {}  # by thread, and empty unless something is compiling
this_thread = _PerThread()
_advancing = threading.Lock()


def tracer() -> Tracer | None:
    return tracers.get(threading.get_ident())


@contextmanager
def new_epoch() -> Iterator[int]:
    """Yield a stamp that is above that of every Value made so far."""
    global epoch
    with _advancing:
        start = epoch = epoch + 1
    this_thread.depth += 1
    try:
        yield start
    finally:
        this_thread.depth -= 1


@contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs and traces are many objects with no cycles; searching them would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
