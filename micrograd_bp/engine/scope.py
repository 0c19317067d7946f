"""How `grad`, `jit` and `fit` tell Values made inside a call from Values made before it."""

import gc
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar
from weakref import WeakSet

from micrograd_bp.engine import frames

Result = TypeVar("Result")


class Tracer(Protocol):
    """What the library asks of a trace in progress. See `compiler.tracing.trace`."""

    is_parallel: bool
    can_unroll: bool
    size: int
    began: int
    records: Any
    attempt: Any
    call: "Call"
    drafts: list[Any]
    last_checks: list[Callable[[], None]]

    def start(self, op: Any, operands: Any, inputs: Any, is_numpy: bool | None) -> Any: ...
    def dot(self, xs: Sequence[Any], ys: Sequence[Any], bias: Any) -> Any: ...
    def settle(self) -> None: ...
    def has_met_nan(self) -> bool: ...
    def read_progress(self, name: str) -> None: ...

    def emit(self, op: str, operands: Sequence[Any] = (), detail: Any = None) -> Any: ...
    def result(self, hub: Any, position: int) -> Any: ...
    def element(self, array: Any, position: int) -> Any: ...
    def table(self, numbers: Any) -> Any: ...
    def index(self, x: Any, length: int, axis: int) -> Any: ...
    def require(self, condition: Any, error: Callable[[str], Exception], message: str) -> None: ...
    def require_for_life(self, thing: object, holds: Callable[[], bool], message: str) -> None: ...
    def has_room(self, count: int) -> bool: ...
    def require_room(self, count: int) -> None: ...
    def supersede(self, hub: Any, results: dict[int, Any]) -> None: ...
    def packed(self, numbers: list[Any]) -> Any: ...
    def undoing(self) -> Callable[[], None]: ...
    def draft(self) -> Any: ...
    def snapshot(self, roots: dict[str, object]) -> Any: ...
    def body(self, function: Any, kinds: Any, is_parallel: bool = False) -> Any: ...
    def reached_by(self, body: Any) -> list[frozenset[int]]: ...
    def unchanging(self, work: Callable[[], Result], roots: dict[str, object]) -> Result: ...


class Opaque:
    """The library's own records. No function's result depends on them, and no snapshot looks."""


class Call:
    """One run of a user's function on Values. Those born before it began are outside it."""

    callee: ClassVar[Callable[[Any], Any]]  # the form in which to call it; set by `control`
    doubts_layouts = False  # see `arrays.layouts`

    def __init__(self, function: object, needs_watch: bool = False) -> None:
        self.began, self.outer = tick(), this_thread.call
        self.home = frames.home_of(function)
        self.arguments: list[Any] = []
        self.refusals: list[TypeError] = []
        self.seen: list[Exception] = []  # errors that have passed through the user's code
        self.endings: list[Callable[[], None]] = self.outer.endings if self.outer else []
        self.last_checks: list[Callable[[], None]] = []
        self.needs_watch = needs_watch  # whether it could go wrong on Values without an error

    @property
    def outermost(self) -> "Call":
        return self.outer.outermost if self.outer else self

    @cached_property
    def are_floats(self) -> dict[int, tuple[bool, Any]]:
        """For some Values, by identity: whether each stands for a plain number."""
        return {}

    @cached_property
    def holders(self) -> WeakSet[Any]:
        """Objects of ours that hold the user's lists and arrays."""
        return WeakSet()

    @cached_property
    def _argument_ids(self) -> set[int]:
        return set(map(id, self.arguments))

    def carries_gradient(self, node: Any) -> bool:
        """Whether a Value is an argument of this call or an enclosing one, or a result in it."""
        if node._born >= self.began and (node._operands or id(node) in self._argument_ids):
            return True
        return self.outer is not None and self.outer.carries_gradient(node)


class _PerThread(threading.local):
    call: Call | None = None


SPENT = 0  # the stamp of Values whose derivative has been taken, and given as plain numbers
clock = 1  # stamped on every Value; it only orders events, and no result depends on it
tracers: dict[int, Tracer] = {}  # by thread, and empty unless something is compiling
this_thread = _PerThread()
_advancing = threading.Lock()


def tick() -> int:
    """A time that is later than the birth of every Value made so far."""
    global clock
    with _advancing:
        clock += 1
        return clock


def tracer() -> Tracer | None:
    return tracers.get(threading.get_ident())


def without_collector(work: Callable[[], Result]) -> Result:
    """Graphs and traces are many objects with no cycles; searching them would double the time.

    Only who switches the collector off switches it on, so threads cannot leave it off.
    """
    if not gc.isenabled():
        return work()
    try:
        gc.disable()
        return work()
    finally:
        gc.enable()
