"""Noticing that a function reads the clock, the system's entropy or a file."""

import gc
import io
import sys
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from types import FrameType
from typing import Any

from micrograd_bp.engine import frames, scope
from micrograd_bp.engine.refusals import users_line
from micrograd_bp.engine.scope import Result

_CLOCKS = {"time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime"}
_CLOCKS |= {f"{name}_ns" for name in _CLOCKS}
_CLOCKS |= {"localtime", "gmtime", "ctime", "asctime", "strftime", "times"}
_TODAY = {"now", "utcnow", "today"}
_FILES = {"open", "read", "readline", "readlines", "input", "fromfile", "stat", "listdir"}
_TORCH = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "bernoulli", "normal"}
_NAMES = _CLOCKS | _TODAY | _FILES | _TORCH | {"urandom", "getrandom", "seed"}
_REPORTERS = {"logging", "warnings", "_py_warnings", "ipykernel", "tqdm", "importlib"}


def watching(work: Callable[[], Result]) -> tuple[Result, list[tuple[str, str]]]:
    """The result, and what this thread read from outside: each thing with the user's line."""
    reads: list[tuple[str, str, Any]] = []
    profiler = sys.getprofile()

    def on_event(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and function.__name__ in _NAMES and (what := _read(frame, function)):
            inside = takewhile(lambda each: each.f_code is not watching.__code__, frames.stack())
            if _REPORTERS.isdisjoint(map(frames.package_running, inside)):
                reads.append((what, users_line(), _being_seeded() if "entropy" in what else None))

    try:
        sys.setprofile(on_event)
        result = work()
    finally:
        sys.setprofile(None)
        getattr(profiler, "enable", partial(sys.setprofile, profiler))()  # the first is cProfile's
    # RandomState(0) reads entropy, and then drops it together with its seed sequence.
    return result, [(what, line) for what, line, bits in reads if not bits or bits.seed_seq]


def _read(frame: FrameType, function: Any) -> str:
    name, module, owner = function.__name__, function.__module__, function.__self__
    is_unseeded = name == "seed" and frame.f_locals.get("a", 0) is None
    if name in ("urandom", "getrandom") or is_unseeded:
        return "draws random numbers from the system's entropy"
    if name in _TORCH:
        return "draws random numbers" if module == "torch" else ""
    if name in _FILES and (
        module in ("io", "_io", "builtins", "numpy", "posix", "nt") or isinstance(owner, io.IOBase)
    ):
        return "uses a file"
    is_clock = isinstance(owner, type) if name in _TODAY else module in ("time", "posix", "nt")
    is_users = frames.is_users(frame, getattr(scope.this_thread.call, "home", ""))
    return "reads the clock" if is_clock and is_users and name not in _FILES else ""


def _being_seeded() -> Any:
    """A RandomState's generator that has no state yet. The collector is paused, so it is young."""
    young = (x for x in reversed(gc.get_objects(0)) if type(x).__name__ == "MT19937")
    bits = next(young, None)
    return None if bits is None or bits.state["state"]["key"].any() else bits
