"""From LLVM text to machine code for the host."""

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

from micrograd_bp.engine.scope import Result

HASTE_FROM = 150_000  # lines; LLVM then takes a fifth of the time, for code 1.4 times slower
_PYTHON = """
    PyEval_SaveThread PyEval_RestoreThread PyErr_CheckSignals PyThread_get_thread_ident
    PyThread_start_new_thread PyDict_Size PyDict_Next PyObject_GenericGetDict Py_DecRef
"""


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
    for name in _PYTHON.split():
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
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


def machine_code(text: str, *names: str) -> tuple[Any, list[int]]:
    """What keeps the code alive, and the address of each of these functions or globals."""
    features = _features().flatten()
    return _out_of_ctrl_cs_way(lambda: _compiled(text, features, names))


def _compiled(text: str, features: str, names: tuple[str, ...]) -> tuple[Any, list[int]]:
    llvm, level = _llvm(), int(text.count("\n") < HASTE_FROM)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=features, opt=level, jit=True
    )
    with _context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        engine = llvm.create_mcjit_compiler(module, machine)
        try:
            engine.finalize_object()
            return engine, list(map(engine.get_global_value_address, names))
        finally:
            engine.remove_module(module)  # or the engine would free it after its context


def _context() -> Any:
    """LLVM 15, which llvmlite 0.44 has, must be told that pointers have no types."""
    llvm = _llvm()
    if llvm.llvm_version_info[0] > 15:
        return llvm.create_context()
    return llvm.context.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))


def export(name: str, address: int) -> None:
    """Let code that is compiled from now on call a function."""
    _llvm().add_symbol(name, address)
