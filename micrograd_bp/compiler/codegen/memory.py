"""Room for arrays: in the frame if their size is known, and otherwise on the heap."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from micrograd_bp.compiler.codegen.lanes import Buffer, Lanes
from micrograd_bp.compiler.codegen.llvm import Int, Module
from micrograd_bp.compiler.ir.program import Table
from micrograd_bp.compiler.runtime.support import FUEL

_REUSED_FROM = 1024  # words


class Target(NamedTuple):
    """Where an array is wanted."""

    buffer: Buffer
    adds: bool = False  # to what is there


class Memory:
    def __init__(self, ll: Module) -> None:
        self.ll = ll
        self.tables: list[Any] = []  # the code has their addresses, so they must outlive it
        self.unused: dict[tuple[str, int], list[tuple[str, int]]] = defaultdict(list)
        self.parts = 1  # each has a frame
        self.heaps: list[tuple[str, int]] = []  # slots for an address and a capacity

    def table(self, table: Table) -> Buffer:
        address = np.frombuffer(table.data, np.int64).ctypes.data
        self.tables.append(table.data)
        return Buffer(
            f"inttoptr (i64 {address} to ptr)", 0, table.extent, is_integer=table.is_integer
        )

    def array(self, lanes: Lanes, size: int, is_varying: bool = False) -> Buffer:
        words = max(2, size * lanes.width_of(is_varying))
        unused = self.unused["%own" if self.ll.current.is_part else "%main", words]
        spot = unused.pop() if unused else self.ll.reserve(words)
        return _laid_out(lanes, *spot, size, is_varying)._replace(owns_padding=True)

    def release(self, buffers: list[Buffer]) -> None:
        for base, offset, size, step, *_ in buffers:
            if (words := int(size) * step) >= _REUSED_FROM:
                self.unused[base, words].append((base, int(offset)))

    def heap(self) -> tuple[str, int]:
        self.heaps.append(self.ll.reserve(2))
        return self.heaps[-1]

    def grow(self, lanes: Lanes, heap: tuple[str, int], size: Int, is_varying: bool) -> str:
        """Whether there is room now. If not, the call has failed."""
        ll, words = self.ll, self.ll.times(size, lanes.width_of(is_varying))
        is_full = ll.compare("sgt", words, ll.load(ll.at(*heap, 1), "i64"))
        with ll.when(is_full, [ll.compare("eq", 0, 0)], is_rare=True) as has_room:
            arguments = ("ptr", "%main"), ("ptr", ll.at(*heap)), ("i64", words)
            has_room.append(ll.compare("ne", ll.call("i64", "mg_grow", *arguments), 0))
            ll.store(-1, ll.at("%own", FUEL), "i64")
        return has_room[0]

    def on_heap(self, lanes: Lanes, heap: tuple[str, int], size: Int, is_varying: bool) -> Buffer:
        return _laid_out(lanes, self.ll.load(self.ll.at(*heap), "ptr"), 0, size, is_varying)

    def free_heaps(self, since: int = 0) -> None:
        for heap in self.heaps[since:]:
            self.ll.call("void", "mg_free", ("ptr", "%main"), ("ptr", self.ll.at(*heap)))
        del self.heaps[since:]


def _laid_out(lanes: Lanes, base: str, offset: int, size: Int, is_varying: bool) -> Buffer:
    """The lanes' entries stand side by side."""
    step = lanes.width_of(is_varying)
    return Buffer(base, offset, size, step, int(is_varying), (), is_varying, is_padded=True)
