"""The code for training steps: passes over a block of rows, then gradients and the update.

Threads share a step in two phases: by rows, then by weights. Each sum is still made by one
thread in one order, so the result does not depend on how many there are.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from micrograd_bp.compiler import native
from micrograd_bp.compiler.instructions import compute
from micrograd_bp.compiler.ir import Instruction
from micrograd_bp.compiler.llvm import Int, literal
from micrograd_bp.compiler.networks.layout import Layout, NetworkWriter
from micrograd_bp.compiler.networks.tiles import Product, write_product
from micrograd_bp.compiler.networks.tracing import Network
from micrograd_bp.compiler.schedule import Segment
from micrograd_bp.compiler.segments import copy_by_table

MAX_BLOCK = 128  # rows; a larger batch adds up the gradients of several blocks
NANOSECONDS_A_THREAD = 1_500  # of a block, below which waiting for each other costs too much
# In `signals`. Each part has a cache line with the last phase claimed, and the last one done.
STOP, THREADS, FIRST_PART, LINE = 0, 1, 16, 16


@dataclass(frozen=True)
class Plan:
    """What the code depends on besides the network."""

    rule: tuple[Instruction, ...]  # the optimizer's update of one weight
    rule_outputs: tuple[int, ...]
    batch: int  # MAX_BLOCK + 1 stands for any larger size
    homes: bytes  # for each use of a weight, its first use; empty if none is shared
    has_frozen: bool
    width: int
    cores: int


class StepKernel:
    """`run` takes the arrays named below, and trains on steps `bounds` of `all_order`."""

    ARRAYS = (
        *("X", "T", "all_order", "bounds", "losses", "parameters", "gradients", "state"),
        *("trainable", "settings", "signals", "scratch", "shared", "all_transposed"),
    )

    def __init__(self, network: Network, plan: Plan) -> None:
        writer = _StepWriter(network, plan)
        self.run = native.compile_entry(writer.entry)
        self.layout, self.parts = writer.layout, writer.parts
        self.nanoseconds = writer.passes.nanoseconds / self.parts
        self.crew = native.Crew(self.parts)
        self.sizes = {
            "scratch": writer.block * writer.passes.strides["scratch"] + native.SLACK,
            "shared": writer.passes.schedule.sizes["shared"] + native.SLACK,
            "all_transposed": self.parts * self.layout.transposed_size,
        }


class _StepWriter:
    def __init__(self, network: Network, plan: Plan) -> None:
        self.plan, self.width, self.block = plan, plan.width, min(plan.batch, MAX_BLOCK)
        self.layout = Layout(network.matrices, plan.width)
        buffers = ["X", "T", "order", "parameters", "settings", "scratch", "shared", "transposed"]
        self.passes = passes = NetworkWriter(network, self.layout, buffers, self.block)
        # Waiting grows with the number of threads, so each further one needs more work.
        wanted = round(math.sqrt(passes.nanoseconds * self.block / NANOSECONDS_A_THREAD))
        self.parts = max(1, min(plan.cores, wanted, self.block // 4))
        passes.usual_rows = -(-self.block // self.parts)
        # Where it can, a tile updates its weights at once, and no gradient is ever stored.
        self.is_fused = plan.batch <= MAX_BLOCK and not plan.homes and not plan.has_frozen
        integers = {name: f"%{name}" for name in ("steps", "steps_before", "learns")}
        self.entry = self.fn = native.entry(StepKernel.ARRAYS, integers=list(integers))
        if self.parts == 1:  # which promises LLVM that nothing else touches the buffers
            self.fn = self.entry.outlined(StepKernel.ARRAYS, **integers)
        self.write_steps()

    def write_steps(self) -> None:
        fn = self.fn
        self.last_position = fn.add(fn.load_index("%bounds", "%steps"), -1)
        learns = fn.let("icmp ne i64 %learns, 0")
        if self.parts > 1:
            fn.do("%phase = alloca i64\n  store i64 0, ptr %phase")
            fn.do(
                f"%thread = atomicrmw add ptr {fn.at('%signals', THREADS, 'i64')}, i64 1 monotonic"
            )
        own = fn.times("%thread", self.layout.transposed_size) if self.parts > 1 else 0
        fn.bind("transposed", "%all_transposed", own)
        with fn.loop(0, "%steps") as step:
            first, last = (fn.load_index("%bounds", fn.add(step.index, n)) for n in (0, 1))
            size = fn.minus(last, first)
            blocks = (0, size, self.block) if self.plan.batch > MAX_BLOCK else (0, 1)
            with fn.loop(*blocks) as block:
                start = fn.add(first, block.index)
                count = 1 if self.block == 1 else fn.smaller(fn.minus(last, start), self.block)
                fn.bind("order", "%all_order", start, "i64")
                self.write_passes(count, size)
                with self.phase(self.parts) as part:
                    with fn.when(fn.let(f"icmp eq i64 {part}, 0")):
                        self.write_loss(step.index, count)
                    with fn.when(learns):
                        is_fused = self.is_fused
                        use = self.updater(step.index) if is_fused else self.add_to_gradient
                        self.write_gradients(part, count, start, use)
            if not self.is_fused:
                with self.phase(1), fn.when(learns):
                    self.write_update(step.index)

    def signal(self, index: Int) -> str:
        return self.fn.let(
            f"load atomic i64, ptr {self.fn.at('%signals', index, 'i64')} acquire, align 8"
        )

    def unless_stopped(self) -> AbstractContextManager[None]:
        """Only a batch of many blocks can last long enough to need cutting short."""
        if self.plan.batch <= MAX_BLOCK:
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

    def share(self, part: Int, usual: int, count: Int) -> tuple[Int, Int]:
        """A part's range of `count` things."""
        if self.parts == 1:
            return 0, count
        ends = (self.fn.times(self.fn.add(part, n), usual) for n in (0, 1))
        first, last = (self.fn.smaller(end, count) for end in ends)
        return first, last

    def is_split_by_units(self, k: int) -> bool:
        """A matrix that outweighs the block's rows stays put, each part in its thread's cache."""
        matrix = self.layout.matrices[k]
        divides = -(-matrix.units // self.width) % self.parts == 0
        return self.parts > 1 and divides and matrix.inputs > 4 * self.block

    def share_of_units(self, part: Int, product: Product) -> Product:
        columns = -(-product.columns // self.width) // self.parts * self.width
        return replace(product, columns=columns, first_column=self.fn.times(part, columns))

    def write_passes(self, count: Int, batch_size: Int) -> None:
        fn, passes = self.fn, self.passes

        def own_phase(segment: Segment) -> int | None:
            op, _, detail = passes.code[leader := segment.groups[0][0]]
            is_forward = op == "product" and not detail[2] and segment.buffer == "scratch"
            return leader if is_forward and self.is_split_by_units(detail[1]) else None

        for leader, segments in groupby(passes.schedule.segments, own_phase):
            with self.phase(self.parts) as part:
                if leader is not None:
                    whole = replace(passes.product(fn, leader, 0, count), usual_rows=self.block)
                    write_product(fn, self.share_of_units(part, whole), self.width)
                    continue
                if self.block > 1:  # a mean's sweep starts from this
                    size = fn.let(f"sitofp i64 {batch_size} to double")
                    fn.store(compute(fn, "divide", [literal(1, 1), size], 1), fn.at("%settings", 1))
                passes.write_all(fn, *self.share(part, passes.usual_rows, count), segments)

    def write_loss(self, step: Int, count: Int) -> None:
        fn, passes = self.fn, self.passes
        total = fn.at("%losses", step)
        with fn.loop(0, count, carried=[fn.load(total)], kind="double") as row:
            loss = passes.fetch(fn, passes.row(fn, row.index), passes.schedule.outputs[0])
            row.values = [compute(fn, "add", [row.values[0], loss], 1)]
        fn.store(row.values[0], total)

    def write_gradients(
        self, part: Int, count: Int, start: Int, use: Callable[[Int, str], None]
    ) -> None:
        """inputsᵀ·δ for each matrix. The biases are a row whose input is 1."""
        fn, passes, layout = self.fn, self.passes, self.layout
        packs = [passes.places.get(i, ("", 0)) for i in passes.schedule.outputs[1:]]
        for k, (matrix, inputs, deltas) in enumerate(zip(layout.matrices, packs[::2], packs[1::2])):

            def left(
                i: Int, height: int, place: tuple[str, int] = inputs
            ) -> Callable[[Int], list[str]]:
                def at(row: Int) -> list[str]:
                    if place[0] == "X" and self.block > 1:
                        self.prefetch(fn.add(fn.add(start, count), row), fn.add(i, place[1]))
                    first = fn.at(passes.vector_at(fn, place)(row), i)
                    return [fn.load(fn.at(first, n)) for n in range(height)]

                return at

            def finish(i: Int, j: Int, total: str, k: int = k) -> None:
                use(fn.add(fn.times(i, layout.strides[k]), fn.add(j, layout.offsets[k])), total)

            n, right = matrix.inputs, passes.vector_at(fn, deltas)
            whole = Product((0, n), n, matrix.units, count, left, right, finish)
            if self.is_split_by_units(k):
                write_product(fn, self.share_of_units(part, whole), self.width)
            elif n:
                usual = -(-n // self.parts)
                write_product(
                    fn,
                    replace(whole, rows=self.share(part, usual, n), usual_rows=usual),
                    self.width,
                )
            if matrix.has_bias and matrix.units:
                ones = Product(
                    (n, n + 1),
                    1,
                    matrix.units,
                    count,
                    lambda *_: lambda _: [literal(1, 1)],
                    right,
                    finish,
                )
                with fn.when(fn.let(f"icmp eq i64 {part}, {self.parts - 1}")):
                    write_product(fn, ones, self.width)

    def prefetch(self, position: Int, column: Int) -> None:
        """Shuffled rows come from main memory, so ask for the next block's in good time."""
        fn = self.fn
        row = fn.load_index("%all_order", fn.smaller(position, self.last_position))
        pointer = fn.at("%X", fn.add(fn.times(row, self.passes.strides["X"]), column))
        fn.call("void", "llvm.prefetch.p0", ("ptr", pointer), ("i32", 0), ("i32", 2), ("i32", 1))

    def add_to_gradient(self, slot: Int, amount: str) -> None:
        fn, width = self.fn, self.width
        pointer = fn.at("%gradients", slot)
        fn.store(compute(fn, "add", [fn.load(pointer, width), amount], width), pointer, width)

    def write_update(self, step: Int) -> None:
        """A shared weight's copies give their gradients to the first, and then follow it."""
        fn, width, slots = self.fn, self.width, self.layout.slots
        homes = slots[np.frombuffer(self.plan.homes, np.int64)] if self.plan.homes else slots
        copies, homes = slots[homes != slots].tolist(), homes[homes != slots].tolist()
        update = self.updater(step)
        if copies:
            copy_by_table(fn, "%gradients", copies, "%gradients", homes, adding=True)
        with fn.loop(0, self.layout.used, width) as slot:
            pointer = fn.at("%gradients", slot.index)
            update(slot.index, fn.load(pointer, width))
            fn.store(literal(0, width), pointer, width)
        if copies:
            copy_by_table(fn, "%parameters", homes, "%parameters", copies)

    def updater(self, step: Int) -> Callable[[Int, str], None]:
        """The optimizer's rule on a vector of weights. What all share is computed once."""
        fn, width, rule = self.fn, self.width, self.plan.rule
        number = fn.let(f"sitofp i64 {fn.add(fn.add(step, '%steps_before'), 1)} to double")
        scalars: dict[int, str] = {}
        for i, (op, operands, detail) in enumerate(rule):
            if op == "const":
                scalars[i] = literal(float(detail), 1)
            elif op == "load" and detail[0] in ("lr", "step"):
                scalars[i] = number if detail[0] == "step" else fn.load("%settings")
            elif op != "load" and all(j in scalars for j in operands):
                scalars[i] = compute(fn, op, [scalars[j] for j in operands], 1)
        shared = {i: fn.splat(name, width) for i, name in scalars.items()}

        def update(slot: Int, gradient: str) -> None:
            pointers = [fn.at("%parameters", slot)]
            for n in range(len(self.plan.rule_outputs) - 1):
                pointers.append(fn.at("%state", fn.add(slot, n * self.layout.size)))
            old, names = [fn.load(pointer, width) for pointer in pointers], dict(shared)
            for i, (op, operands, detail) in enumerate(rule):
                if op == "load" and i not in names:
                    names[i] = gradient if detail[0] == "gradient" else old[detail[1]]
                elif i not in names:
                    names[i] = compute(fn, op, [names[j] for j in operands], width)
            for pointer, before, i in zip(pointers, old, self.plan.rule_outputs):
                new = names[i]
                if self.plan.has_frozen:
                    new = compute(
                        fn, "where", [fn.load(fn.at("%trainable", slot), width), new, before], width
                    )
                if new != before:
                    fn.store(new, pointer, width)

        return update
