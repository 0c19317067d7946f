"""From LLVM text to a callable, and running it on the host's cores."""

import ctypes
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from micrograd_bp.compiler.llvm import Function, Module
from micrograd_bp.compiler.schedule import round_up
from micrograd_bp.engine.scope import Result

ALIGNED = ("scratch", "shared")
SLACK = 16  # doubles to add to such a buffer: for aligning it, and for a vector at its end


def _out_of_ctrl_cs_way(work: Callable[[], Result]) -> Result:
    """Cut short, llvmlite frees things twice or in the wrong order. Only the main thread is ever
    interrupted, so another does the work, and finishes it even if nobody waits any more."""
    future: Future[Result] = Future()
    finished = threading.Lock()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finished.release()

    finished.acquire()
    threading.Thread(target=run, name="micrograd_bp compiler", daemon=False).start()
    finished.acquire()
    return future.result()


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@cache
def _features() -> Any:
    return _out_of_ctrl_cs_way(lambda: _llvm().get_host_cpu_features())


def has_avx512() -> bool:
    return bool(_features().get("avx512f"))


def host_width() -> int:
    """Doubles in a vector register."""
    return 8 if has_avx512() else 4 if _features().get("avx") else 2


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def entry(
    arrays: Sequence[str], texts: Sequence[str] = (), integers: Sequence[str] = ()
) -> Function:
    """A module's entry point. It takes contiguous arrays, then bytes, then integers.

    Arrays arrive as Python objects, since asking for an address costs more than a small kernel
    does. In NumPy's C interface, the data pointer is the first field after the object header.
    """
    parameters = {f"{name}.array": "ptr" for name in arrays} | dict.fromkeys(texts, "ptr")
    fn = Function(Module(), "run", parameters | dict.fromkeys(integers, "i64"))
    for name in arrays:
        data = fn.let(f"load ptr, ptr {fn.at(f'%{name}.array', object.__basicsize__, 'i8')}")
        gap = "0"
        if name in ALIGNED:
            address = fn.let(f"ptrtoint ptr {data} to i64")
            gap = fn.let(f"and i64 {fn.let(f'sub i64 0, {address}')}, 63")
        fn.bind(name, data, gap, "i8")
    return fn


def compile_entry(fn: Function, in_haste: bool = False) -> Callable[..., None]:
    """The callable releases the GIL, and its machine code lives as long as it does."""
    text, features = str(fn.module), _features().flatten()
    engine, address = _out_of_ctrl_cs_way(lambda: _machine_code(text, features, in_haste))
    plain = {"ptr": ctypes.c_char_p, "i64": ctypes.c_int64}
    kinds = [
        ctypes.py_object if name.endswith(".array") else plain[kind]
        for name, kind in fn.parameters.items()
    ]
    function: Any = ctypes.CFUNCTYPE(None, *kinds)(address)
    function.engine = engine
    return function  # type: ignore[no-any-return]


def _machine_code(text: str, features: str, in_haste: bool) -> tuple[Any, int]:
    llvm = _llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=features, opt=0 if in_haste else 1, jit=True
    )
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        engine = llvm.create_mcjit_compiler(module, machine)
        try:
            engine.finalize_object()
            return engine, engine.get_function_address("run")
        finally:
            engine.remove_module(module)  # or the engine would free it after its context


def on_threads(
    work: Callable[[], None], threads: int, cancel: Callable[[], object], takes_part: bool = True
) -> None:
    """Run `work` on so many threads. They end with the call, so that forking stays safe."""
    if threads == 1 and takes_part:
        return work()
    with ThreadPoolExecutor(threads) as pool:
        try:
            others = [pool.submit(work) for _ in range(threads - takes_part)]
            if takes_part:
                work()
            for other in others:
                other.result()
        except BaseException:
            cancel()
            raise


class Crew:
    """Whether threads that wait for each other pay. That depends on where the system puts them:
    on cores that share no cache, two can be slower than one. So keep timing both ways."""

    def __init__(self, most: int) -> None:
        self.most, self.calls = most, 0
        self.seconds = {most: 0.0, 1: 0.0}  # for a unit of work

    @contextmanager
    def threads(self, units: int, nanoseconds: float) -> Iterator[int]:
        if units * nanoseconds < 2e6:  # too short to time
            yield (
                self.most
                if units * nanoseconds > 3e5 and self.seconds[self.most] <= self.seconds[1]
                else 1
            )
            return
        best, *others = sorted(self.seconds, key=self.seconds.__getitem__)
        fast, slow = self.seconds[best], max(self.seconds.values())
        self.calls += 1
        is_trial = others and self.calls * fast > 40 * (slow - fast) + 4 * fast  # costs 2.5%
        self.calls *= not is_trial
        count, start = others[0] if is_trial else best, time.perf_counter()
        yield count
        self.seconds[count] = (time.perf_counter() - start) / units


def over_rows(
    work: Callable[[Iterator[tuple[int, int]]], None], rows: int, unit: int, nanoseconds: float
) -> None:
    """Share out ranges of rows, given a rough time for one. `work` runs once on each thread."""
    threads = max(1, min(core_count(), int(rows * nanoseconds / 200_000), rows // unit))
    # Pieces are short enough for Ctrl-C, and many enough for a slow core to take fewer.
    size = round_up(
        max(1, min(int(2e7 / nanoseconds), rows if threads == 1 else rows // (4 * threads))), unit
    )
    ranges = iter([(start, min(start + size, rows)) for start in range(0, rows, size)])
    on_threads(lambda: work(ranges), threads, cancel=lambda: deque(ranges, maxlen=0))
