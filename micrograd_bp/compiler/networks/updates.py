"""The code that moves the weights, from the optimizer's own rule."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from micrograd_bp.compiler.instructions import compute
from micrograd_bp.compiler.ir import Instruction
from micrograd_bp.compiler.llvm import Function, Int, literal
from micrograd_bp.compiler.networks.layout import Layout
from micrograd_bp.compiler.segments import copy_by_table


@dataclass(frozen=True)
class Plan:
    """What the code depends on besides the network."""

    rule: tuple[Instruction, ...]  # the optimizer's update of one weight
    rule_outputs: tuple[int, ...]
    batch: int  # one more than a block stands for any larger size
    homes: bytes  # for each use of a weight, its first use; empty if none is shared
    has_frozen: bool
    width: int
    cores: int


class UpdateWriter:
    def __init__(self, fn: Function, plan: Plan, layout: Layout) -> None:
        self.fn, self.plan, self.layout, self.width = fn, plan, layout, plan.width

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
