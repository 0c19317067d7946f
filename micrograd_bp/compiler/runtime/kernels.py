"""A program as a callable."""

import ctypes
import hashlib
import io
import pickle
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from micrograd_bp.compiler.codegen.entry import generate
from micrograd_bp.compiler.ir.passes import optimised
from micrograd_bp.compiler.ir.program import Program, extent_of
from micrograd_bp.compiler.runtime import native, support
from micrograd_bp.control.plain.errors import Deferred
from micrograd_bp.engine.blocks.loops import TAPE_IS_FULL
from micrograd_bp.engine.op import Floats
from micrograd_bp.engine.scope import Opaque, without_collector
from micrograd_bp.engine.store import aligned_zeros

MAX_SPARE = 32  # kernels that are kept though nothing uses them, for the next model of a shape
MAX_FRAME = 2**33  # bytes
MAX_KEPT_WORDS = 2**23  # a larger frame is given back after each call
_kernels: WeakValueDictionary[bytes, "Kernel"] = WeakValueDictionary()
_recent: deque["Kernel"] = deque(maxlen=MAX_SPARE)
_Entry = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object)


class Kernel(Opaque):
    """Numbers must be floats, and arrays contiguous; those of any length also flat."""

    def __init__(self, program: Program) -> None:
        self.extents = [extent_of(program.code[i]) for i in program.outputs]
        text, self.words, parts, self.checks, self.tables = generate(optimised(program))
        if self.words * 8 > MAX_FRAME:
            raise MemoryError(
                f"a call would need {self.words / 2**27:,.0f} GiB, over the limit of "
                f"{MAX_FRAME // 2**30}: the derivative of a loop keeps its state for every step"
            )
        if "@mg_" in text:
            support.load()
        self.engine, (address,) = native.machine_code(text, "run")
        self.entry, self.crew = _Entry(address), Crew(parts)
        self.frames: deque[Floats] = deque(maxlen=4 * (self.words <= MAX_KEPT_WORDS))

    def run(self, *objects: Any) -> None:
        """On the inputs, and the arrays for the outputs."""
        try:
            frame = self.frames.pop()
        except IndexError:
            frame = aligned_zeros(self.words)
        if status := self.entry((frame, *objects)):
            self._raise(status, frame[support.CULPRIT])
        self.frames.append(frame)

    def run_alone(self, *objects: Any) -> None:
        """Likewise, with all the parts on this thread."""
        frame = aligned_zeros(self.words)
        frame[support.IS_ALONE] = 1
        if status := self.entry((frame, *objects)):
            self._raise(status, frame[support.CULPRIT])

    def __call__(self, *inputs: Any, lengths: Any = ()) -> list[Any]:
        """The outputs. `lengths` are those that the program leaves open, in order."""
        given = iter(lengths)
        arrays = [np.empty(next(given) if n < 0 else n) for n in self.extents if n]
        numbers = np.empty(len(self.extents) - len(arrays))
        self.run(*inputs, *arrays, numbers)
        found = iter(numbers.tolist()), iter(arrays)
        return [next(found[bool(extent)]) for extent in self.extents]

    def _raise(self, status: int, culprit: float) -> NoReturn:
        if status == support.OUT_OF_MEMORY:
            raise MemoryError(TAPE_IS_FULL)
        error, message, _ = self.checks[status - 1]
        raise error(message.format(culprit))


def kernel_for(program: Program, is_for_a_model: bool = False) -> Kernel:
    """Surroundings often change in ways that leave the program as it was."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file)
    pickler.fast = True  # or equal programs would differ by which of their parts are one object
    pickler.dispatch_table = {Deferred: lambda error: (str, (repr(error.key),))}  # of any class
    pickler.dump((program, native.host_width(), native.core_count()))
    key = hashlib.blake2b(file.getbuffer()).digest()
    kernel = _kernels.get(key)
    if kernel is None:
        kernel = _kernels[key] = without_collector(lambda: Kernel(program))
        if is_for_a_model:
            _recent.append(kernel)
    return kernel


class Crew:
    """Whether threads that often wait for each other pay. That depends on where the system puts
    them: on cores that share no cache, two can be slower than one. So keep timing both ways."""

    def __init__(self, most: int) -> None:
        self.most, self.calls = most, 0
        self.seconds = {most: 0.0, 1: 0.0}  # for a unit of work

    @contextmanager
    def threads(self, units: int) -> Iterator[int]:
        best, *others = sorted(self.seconds, key=self.seconds.__getitem__)
        fast, slow = self.seconds[best], max(self.seconds.values())
        self.calls += 1
        is_trial = others and self.calls * fast > 40 * (slow - fast) + 4 * fast  # costs 2.5%
        self.calls *= not is_trial
        count, start = others[0] if is_trial else best, time.perf_counter()
        yield count
        if (seconds := time.perf_counter() - start) > 1e-3:  # or it is too short to tell
            self.seconds[count] = seconds / units
