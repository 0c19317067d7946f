"""A kernel's entry point: it takes one Python tuple, of its frame, its inputs and its outputs.

Asking Python for an array's address costs more than a small kernel does, so the code reads the
objects itself. In the C interfaces, a float's number and an array's address are the first
field after the object's header; an array's shape is the third.
"""

from typing import Any, NamedTuple

from micrograd_bp.compiler.codegen.analysis import Uses, nanoseconds
from micrograd_bp.compiler.codegen.lanes import Buffer, Checks, Held, Lanes, Real
from micrograd_bp.compiler.codegen.llvm import Module
from micrograd_bp.compiler.codegen.loops import Place
from micrograd_bp.compiler.codegen.memory import Memory, Target
from micrograd_bp.compiler.codegen.programs import write_program
from micrograd_bp.compiler.ir.program import Check, Program, extent_of
from micrograd_bp.compiler.runtime import native
from micrograd_bp.compiler.runtime.support import CALLER, STATUS, THREAD_STATE
from micrograd_bp.engine.blocks.block import ANY_LENGTH, NUMBER

_FIRST_FIELD, _FIRST_ITEM = object.__basicsize__ // 8, tuple.__basicsize__ // 8


class Generated(NamedTuple):
    text: str
    words: int  # of memory for a call
    parts: int
    checks: list[Check]
    tables: list[Any]


def generate(program: Program) -> Generated:
    """Each output that is an array has its own, and the numbers share one more, which is last."""
    ll = Module("i64 @run(ptr %objects)")
    lanes, memory = Lanes(ll, Checks(), native.host_width()), Memory(ll)

    def field(item: int, k: int = 0, kind: str = "ptr") -> str:
        pointer = ll.load(ll.at("%objects", _FIRST_ITEM + item), "ptr")
        return ll.load(ll.at(pointer, _FIRST_FIELD + k), kind)

    def array(item: int, extent: int, is_integer: bool = False) -> Buffer:
        size = ll.load(field(item, 2), "i64") if extent == ANY_LENGTH else extent
        return Buffer(field(item), 0, size, is_integer=is_integer, end=size)

    ll.do(f"%main = getelementptr i64, ptr {field(0)}, i64 0")
    ll.do("%own = getelementptr i64, ptr %main, i64 0")
    inputs: list[Held] = [
        array(item, *detail) if detail.extent else Real(field(item, kind="double"))
        for item, (_, _, detail) in enumerate(program.code[: program.inputs], 1)
    ]
    extents = [extent_of(program.code[i]) for i in program.outputs]
    arrays = [k for k, extent in enumerate(extents) if extent]
    targets = {k: Target(array(item, extents[k])) for item, k in enumerate(arrays, 1 + len(inputs))}
    out = array(1 + len(inputs) + len(arrays), NUMBER) if NUMBER in extents else None
    is_slow = nanoseconds(program) > 1000 or any(
        op == "loop" and not detail[0].limit for op, _, detail in program.walk()
    )
    if is_slow:
        ll.store(ll.call("i64", "PyThread_get_thread_ident"), ll.at("%main", CALLER), "i64")
        ll.store(ll.call("ptr", "PyEval_SaveThread"), ll.at("%main", THREAD_STATE), "ptr")
    outputs = write_program(Place(lanes, memory, write_program), Uses(program), inputs, targets)
    for k, x in enumerate(x for x in outputs if x is not None):
        lanes.store(x, out._replace(offset=k))  # type: ignore[union-attr]
    memory.free_heaps()
    if is_slow:
        ll.call(
            "void", "PyEval_RestoreThread", ("ptr", ll.load(ll.at("%main", THREAD_STATE), "ptr"))
        )
    ll.current.end = f"ret i64 {ll.load(ll.at('%main', STATUS), 'i64')}"
    text = ll.text()
    words = ll.sizes[0] + memory.parts * ll.sizes[1] * (memory.parts > 1)
    return Generated(text, words, memory.parts, list(lanes.checks), memory.tables)
