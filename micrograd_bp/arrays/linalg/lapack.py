"""LAPACK's routines, from SciPy: run at once on floats, and an instruction on traced numbers.

Fortran reads a row-major matrix as its transpose.
"""

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.arrays.conversion import holds_operands
from micrograd_bp.arrays.whole.array import TracedArray
from micrograd_bp.arrays.whole.loops import flat
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Floats
from micrograd_bp.engine.special import from_scipy


class Slot(NamedTuple):
    """Where an array lies in a call's room."""

    size: int
    is_integer: bool = False
    given: Any = None  # in a routine, whether it starts as the next operand
    start: int = 0

    @property
    def is_given(self) -> bool:
        return self.given is not None

    @property
    def seen_at(self) -> int:
        """Integers are doubles here, so the routine gets a copy of its own kind behind them."""
        return self.start + self.size * self.is_integer


class Routine(NamedTuple):
    name: str
    arguments: tuple[Slot | bytes, ...]
    extent: int  # of the room, which is the result

    @property
    def slots(self) -> list[Slot]:
        return [x for x in self.arguments if isinstance(x, Slot)]

    @property
    def settings(self) -> bytes:
        """A word for each argument."""
        return b"".join(
            (x if isinstance(x, bytes) else b"").ljust(8, b"\0") for x in self.arguments
        )

    @property
    def address(self) -> int:
        return _address(self.name)

    def __call__(self, *operands: Floats) -> Floats:
        room, given, settings = np.zeros(self.extent), iter(operands), bytearray(self.settings)
        parts = [
            (x, room[x.start :][: x.size], room[x.seen_at :].view(np.intc)) for x in self.slots
        ]
        for slot, numbers, integers in parts:
            numbers[:] = next(given) if slot.is_given else 0.0
            integers[: slot.size * slot.is_integer] = numbers[: slot.size * slot.is_integer]
        start, words = room.ctypes.data, np.frombuffer(settings).ctypes.data
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(self.arguments))(self.address)(
            *(
                start + 8 * x.seen_at if isinstance(x, Slot) else words + 8 * k
                for k, x in enumerate(self.arguments)
            )
        )
        for slot, numbers, integers in parts:
            numbers[: slot.size * slot.is_integer] = integers[: slot.size * slot.is_integer]
        return room


@cache
def _address(name: str) -> int:
    module = "linalg.cython_blas" if name == "dtrsm" else "linalg.cython_lapack"
    capsule, api = from_scipy(module, "__pyx_capi__")[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    kind = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    return int(kind(("PyCapsule_GetPointer", api))(capsule, signature(capsule)))


def _call(name: str, *arguments: Any) -> Sequence[Any]:
    """What each array and slot among the arguments holds afterwards, flat."""
    laid_out, operands, extent = list[Slot | bytes](), [], 0
    for x in arguments:
        if type(x) in (str, int, float):
            laid_out.append(
                x.encode() if type(x) is str else struct.pack("id"[type(x) is float], x)
            )
            continue
        slot = x if isinstance(x, Slot) else Slot(x.size, given=x)
        operands += [slot.given] * slot.is_given
        laid_out.append(slot._replace(given=slot.is_given or None, start=extent))
        extent += -(-slot.size * (1 + slot.is_integer) // 8) * 8
    routine = Routine(name, tuple(laid_out), extent)
    if any(map(holds_operands, operands)):
        room: Any = TracedArray.of(tracer().emit("lapack", list(map(flat, operands)), routine))
    else:
        room = routine(*(np.asarray(x, float).ravel() for x in operands))
    return [room[slot.start : slot.start + slot.size] for slot in routine.slots]


_INFO = Slot(1, is_integer=True)


def lu(a: Any) -> tuple[Any, Any]:
    """The transposed factors, and the row, counted from 1, that each row was swapped with."""
    n = len(a)
    factors, pivots, _ = _call("dgetrf", n, n, a.T, n, Slot(n, is_integer=True), _INFO)
    return factors.reshape(n, n), pivots


def solve(a: Any, b: Any, is_transposed: bool) -> Any:
    (n, k), (factors, pivots) = b.shape, lu(a)
    swaps, how = Slot(n, is_integer=True, given=pivots), "NT"[is_transposed]
    return _call("dgetrs", how, n, k, factors, n, swaps, b.T, n, _INFO)[2].reshape(k, n).T


def solve_lower(a: Any, b: Any, is_transposed: bool) -> Any:
    (n, k), how = b.shape, "NT"[is_transposed]
    if k == 1:  # as a column it is quicker
        return _call("dtrsm", "L", "U", "TN"[is_transposed], "N", n, 1, 1.0, a, n, b, n)[1][:, None]
    return _call("dtrsm", "R", "U", how, "N", k, n, 1.0, a, n, b, k)[1].reshape(n, k)


def cholesky(a: Any) -> tuple[Any, Any]:
    """The factor, below a's own upper triangle; and whether it exists."""
    factor, info = _call("dpotrf", "U", len(a), a, len(a), _INFO)
    return factor.reshape(a.shape), info[0] == 0


def eigh(a: Any, triangle: str) -> tuple[Any, Any, Any]:
    """By NumPy's routine and layout, which decide the signs of the vectors."""
    n = len(a)
    work, more = Slot(2 * n * n + 70 * n + 1), Slot(5 * n + 3)
    vectors, values, *_, info = _call(
        "dsyevd", "V", triangle, n, a.T, n, Slot(n), work, work.size, more, more.size, _INFO
    )
    return values, vectors.reshape(n, n).T, info[0] == 0


def svd(a: Any, is_full: bool) -> tuple[Any, Any, Any, Any]:
    """Likewise. The last of the factors is V, not its transpose."""
    (m, n), k = a.shape, min(a.shape)
    left, right = (m, n) if is_full else (k, k)
    work = Slot(4 * k * k + 70 * (m + n))
    _, s, u, v, *_, info = _call(
        *("dgesdd", "SA"[is_full], m, n, a.T, m, Slot(k), Slot(m * left), m, Slot(right * n)),
        *(right, work, work.size, Slot(8 * k), _INFO),
    )
    return u.reshape(left, m).T, s, v.reshape(n, right), info[0] == 0
