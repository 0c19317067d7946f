"""Generated code that several threads run together, phase by phase."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from micrograd_bp.compiler.llvm import Function, Int

# In `signals`. Each part has a cache line with the last phase claimed, and the last one done.
STOP, THREADS, FIRST_PART, LINE = 0, 1, 16, 16


class Phases:
    """With more than one part, it gives each thread its number, as %thread."""

    def __init__(self, fn: Function, parts: int, can_stop: bool) -> None:
        self.fn, self.parts, self.can_stop = fn, parts, can_stop
        if self.parts > 1:
            fn.do("%phase = alloca i64\n  store i64 0, ptr %phase")
            fn.do(
                f"%thread = atomicrmw add ptr {fn.at('%signals', THREADS, 'i64')}, i64 1 monotonic"
            )

    def signal(self, index: Int) -> str:
        return self.fn.let(
            f"load atomic i64, ptr {self.fn.at('%signals', index, 'i64')} acquire, align 8"
        )

    def unless_stopped(self) -> AbstractContextManager[None]:
        if not self.can_stop:
            return nullcontext()
        return self.fn.when(self.fn.let(f"icmp eq i64 {self.signal(STOP)}, 0"))

    @contextmanager
    def phase(self, parts: int) -> Iterator[Int]:
        """Work in parts, and wait until all are done.

        A thread takes its own part, whose data is in its cache, and then any that nobody has
        claimed. So none waits for a thread that has no core, and one alone would finish the job.
        """
        fn = self.fn
        if self.parts == 1:
            with self.unless_stopped():
                yield 0
            return
        phase = fn.add(fn.load_index("%phase", 0), 1)
        fn.do(f"store i64 {phase}, ptr %phase")
        with fn.loop(0, parts) as turn:
            part = fn.let(f"urem i64 {fn.add('%thread', turn.index)}, {parts}")
            line = fn.add(fn.times(part, LINE), FIRST_PART)
            with fn.when(fn.let(f"icmp slt i64 {self.signal(line)}, {phase}")):
                claims = fn.at("%signals", line, "i64")
                before = fn.let(f"atomicrmw max ptr {claims}, i64 {phase} acq_rel")
                with fn.when(fn.let(f"icmp slt i64 {before}, {phase}")):
                    with self.unless_stopped():
                        yield part
                    fn.do(
                        f"store atomic i64 {phase}, ptr {fn.at(claims, 1, 'i64')} release, align 8"
                    )
        with fn.loop(0, parts) as other:
            done, ready = fn.add(fn.times(other.index, LINE), FIRST_PART + 1), fn.label()
            with fn.loop(0, 2**62) as spin:
                fn.branch(fn.let(f"icmp slt i64 {self.signal(done)}, {phase}"), ready)
                with fn.when(fn.let(f"icmp sgt i64 {spin.index}, 50000")):
                    fn.call("i32", "SwitchToThread" if os.name == "nt" else "sched_yield")
            fn.jump(ready)
            fn.begin(ready)
