"""The code for training steps: passes over a block of rows, then gradients and the update.

Threads share a step in two phases: by rows, then by weights. Each sum is still made by one
thread in one order, so the result does not depend on how many there are.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from micrograd_bp.compiler import native
from micrograd_bp.compiler.instructions import compute
from micrograd_bp.compiler.llvm import Int, literal
from micrograd_bp.compiler.networks.layout import Layout, NetworkWriter
from micrograd_bp.compiler.networks.phases import Phases
from micrograd_bp.compiler.networks.tiles import Product, write_product
from micrograd_bp.compiler.networks.tracing import Network
from micrograd_bp.compiler.networks.updates import Plan, UpdateWriter
from micrograd_bp.compiler.schedule import Segment

MAX_BLOCK = 128  # rows; a larger batch adds up the gradients of several blocks
NANOSECONDS_A_THREAD = 1_500  # of a block, below which waiting for each other costs too much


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
        # Only a batch of many blocks can last long enough to need cutting short.
        self.phases = Phases(self.fn, self.parts, can_stop=plan.batch > MAX_BLOCK)
        self.updates = UpdateWriter(self.fn, plan, self.layout)
        self.write_steps()

    def write_steps(self) -> None:
        fn = self.fn
        self.last_position = fn.add(fn.load_index("%bounds", "%steps"), -1)
        learns = fn.let("icmp ne i64 %learns, 0")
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
                with self.phases.phase(self.parts) as part:
                    with fn.when(fn.let(f"icmp eq i64 {part}, 0")):
                        self.write_loss(step.index, count)
                    with fn.when(learns):
                        use: Callable[[Int, str], None] = self.updates.add_to_gradient
                        if self.is_fused:
                            use = self.updates.updater(step.index)
                        self.write_gradients(part, count, start, use)
            if not self.is_fused:
                with self.phases.phase(1), fn.when(learns):
                    self.updates.write_update(step.index)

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
            with self.phases.phase(self.parts) as part:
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
