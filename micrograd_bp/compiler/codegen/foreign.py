"""Calls of SciPy's own machine code, by its address: special functions and LAPACK."""

import ctypes
from collections.abc import Sequence

from micrograd_bp.arrays.linalg.lapack import Routine, Slot
from micrograd_bp.compiler.codegen.llvm import Module, vector
from micrograd_bp.engine import special


class _Ufunc(ctypes.Structure):
    """How NumPy's `PyUFuncObject` begins."""

    _fields_ = (
        ("header", ctypes.c_char * (object.__basicsize__ + 4 * ctypes.sizeof(ctypes.c_int))),
        ("loops", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    )


def _pointer(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"


def special_function(ll: Module, name: str, operands: Sequence[str], width: int) -> str:
    """One run of the ufunc's loop, over the lanes. `cython_special` lacks ψ's derivatives."""
    kind, n, function = vector(width), len(operands), f"scipy.{name}.{width}"
    if function not in ll.defined:
        ll.defined.add(function)
        ufunc = special.ufunc(name)
        fields, k = _Ufunc.from_address(id(ufunc)), ufunc.types.index("d" * n + "->d")
        parameters = ", ".join(f"{kind} %x{i}" for i in range(n))
        with ll.function(f"{kind} @{function}({parameters})") as written:
            rows = ll.let("ptr", f"alloca i64, i64 {(n + 1) * (width + 2) + 1}")
            pointers, steps, count = (ll.at(rows, (n + 1) * (width + j)) for j in range(3))
            ll.store(width, count, "i64")
            for i in range(n + 1):
                ll.store(ll.at(rows, i * width), ll.at(pointers, i), "ptr")
                ll.store(8, ll.at(steps, i), "i64")
            for i in range(n):
                ll.store(f"%x{i}", ll.at(rows, i * width), kind)
            data = _pointer(fields.data[k] if fields.data else 0)
            _call(ll, fields.loops[k], [pointers, count, steps, data])
            written.end = f"ret {kind} {ll.load(ll.at(rows, n * width), kind)}"
    return ll.call(kind, function, *((kind, x) for x in operands))


def lapack(ll: Module, routine: Routine, room: str, settings: str) -> None:
    """On the room, into which the operands have been copied."""
    integers = [slot for slot in routine.arguments if isinstance(slot, Slot) and slot.is_integer]
    for slot in (slot for slot in integers if slot.is_given):
        _convert(ll, room, slot, "fptosi")
    pointers = [
        ll.at(room, x.seen_at) if isinstance(x, Slot) else ll.at(settings, k)
        for k, x in enumerate(routine.arguments)
    ]
    _call(ll, routine.address, pointers)
    for slot in (slot for slot in integers if not slot.is_given):
        _convert(ll, room, slot, "sitofp")


def _call(ll: Module, address: int, pointers: Sequence[str]) -> None:
    ll.do(f"call void {_pointer(address)}({', '.join(f'ptr {x}' for x in pointers)})")


def _convert(ll: Module, room: str, slot: Slot, how: str) -> None:
    with ll.rounds(0, slot.size) as loop:
        real = ll.at(room, slot.start, loop.index)
        whole = ll.let(
            "ptr", f"getelementptr i32, ptr {ll.at(room, slot.seen_at)}, i64 {loop.index}"
        )
        if how == "fptosi":
            ll.do(f"store i32 {ll.cast(how, ll.load(real), 1, 'double', 'i32')}, ptr {whole}")
        else:
            ll.store(
                ll.cast(how, ll.let("i32", f"load i32, ptr {whole}"), 1, "i32", "double"), real
            )
