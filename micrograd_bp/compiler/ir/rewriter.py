"""Copying a program, bodies and all, through the simplifier. Each pass is a variation on that."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Self, TypeAlias

from micrograd_bp.compiler.ir.program import Instruction, Program, extent_of
from micrograd_bp.compiler.ir.simplifier import Simplifier
from micrograd_bp.engine.blocks.block import NUMBER
from micrograd_bp.engine.blocks.linear import Window
from micrograd_bp.engine.blocks.loops import Steps

Share: TypeAlias = Callable[[int, int], int]  # an array and an extent → this step's part of it
Made: TypeAlias = tuple[Sequence[int], Sequence[int], Sequence[int]]  # state, stacks and sums
Moved: TypeAlias = dict[int, int | Sequence[int]]  # where each value is now; a region has several
PARALLEL = Steps(0, (), 0, None)


class Rewriter(Simplifier):
    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[int, tuple[int, Share]] = {}  # by the counter of a loop without a state

    @classmethod
    def apply(cls: type[Self], program: Program) -> Program:
        self = cls()
        inputs = [self.input(*detail) for _, _, detail in program.code[: program.inputs]]
        outputs = self.inline(program, inputs)
        return self.program(self.close(), outputs)[0]

    def inline(self, program: Program, inputs: Sequence[int]) -> list[int]:
        moved: Moved = dict(enumerate(inputs))
        self.copy_all(program, moved)
        return [moved[i] for i in program.outputs]  # type: ignore[misc]

    def copy_all(self, program: Program, moved: Moved) -> None:
        for i in range(program.inputs, len(program.code)):
            moved[i] = self.copy(program.code[i], moved)

    def copy(self, instruction: Instruction, moved: Moved) -> int | Sequence[int]:
        op, operands, detail = instruction
        given: tuple[int, ...] = tuple([moved[i] for i in operands])  # type: ignore[misc]
        if op == "result":
            return given[0][detail.position]  # type: ignore[index, no-any-return]
        if op == "loop":
            return self.copy_loop(detail[0], detail[1], given)
        return self.copy_cond(detail, given) if op == "cond" else self.add(op, given, detail)

    def bring(self, code: Sequence[Instruction], wanted: list[int], moved: Moved) -> None:
        """Copy these ahead of their turn."""
        missing = set()
        for i in wanted:
            if i not in moved and i not in missing:
                missing.add(i)
                wanted += code[i][1]
        for i in sorted(missing):
            moved[i] = self.copy(code[i], moved)

    def copy_cond(self, both: Sequence[Program], operands: Sequence[int]) -> Sequence[int]:
        yes, no = both
        sides = [(yes, operands[1 : 1 + yes.inputs]), (no, operands[1 + yes.inputs :])]
        return self.cond(operands[0], lambda k: self.inline(*sides[k]))

    def cond(self, condition: int, side: Callable[[int], Sequence[int]]) -> Sequence[int]:
        """Side 0 is for a condition that holds."""
        if condition in self.numbers:
            return side(not self.numbers[condition])
        bodies, captured, floor = [], [], self.floor
        for k in range(2):
            self.floor = self.open().depth
            outputs = side(k)
            body, more = self.program(self.close(), outputs)
            bodies.append(body)
            captured += more
        self.floor = floor
        return self.results(self.add("cond", (condition, *captured), tuple(bodies)))

    def copy_loop(self, steps: Steps, body: Program, operands: Sequence[int]) -> Sequence[int]:
        n, first_sum = steps.states, steps.states + steps.stacks
        start, arrays = operands[1 : 1 + n], operands[1 + n :]
        changing = [k for k in range(n) if body.outputs[k] != 1 + k or (steps.is_while and not k)]

        def step(i: int, state: Sequence[int], share: Share) -> Made:
            own, shares = dict(zip(changing, state)), list(map(share, arrays, steps.shares))
            inputs = [i, *(own.get(k, x) for k, x in enumerate(start)), *shares]
            outputs = self.inline(body, [*inputs, *arrays[len(shares) :]])
            return [outputs[k] for k in changing], outputs[n:first_sum], outputs[first_sum:]

        last, stacks, sums = self.loop(steps, operands[0], [start[k] for k in changing], step)
        final = dict(zip(changing, last))
        return [*(final.get(k, x) for k, x in enumerate(start)), *stacks, *sums]

    def loop(
        self,
        steps: Steps,
        count: int,
        start: Sequence[int],
        step: Callable[[int, Sequence[int], Share], Made],
    ) -> Made:
        """A loop with the limit and the flags of `steps`, and whatever else `step` makes it."""
        if self.numbers.get(count) == 1 == steps.limit:
            state, stacks, sums = step(self.constant(0), start, lambda a, m: self.read(a, 0, m))
            return state, [x if self.extent(x) else self.pack([x]) for x in stacks], sums
        region, shares = self.open(), dict[tuple[int, int], int]()

        def share(array: int, extent: int) -> int:
            op, operands, _ = self.code[array]
            if array in self.repeats and self.extent(self.repeats[array]) == extent:
                return self.repeats[array]
            if op == "merge" and any(map(self.is_stack, operands)):  # so that they can fuse
                rest = tuple(x for x in operands if not self.is_stack(x))
                terms = [share(x, extent) for x in operands if self.is_stack(x)]
                terms += (
                    [share(self.merged_outside(rest, self.homes[array].depth), extent)]
                    if rest
                    else []
                )
                if extent:
                    return self.add("merge", tuple(terms), extent)
                return reduce(lambda a, b: self.add("add", (a, b)), terms)
            if (array, extent) not in shares:
                shares[array, extent] = self.input(extent, home=region)
            return shares[array, extent]

        counter, *inputs = (self.input(extent) for extent in (NUMBER, *map(self.extent, start)))
        if not start and self.numbers.get(count) == steps.limit is not None:
            self.rows[counter] = steps.limit, share
        state, own, terms = step(counter, inputs, share)
        placed = {k: self.code[x][1][0] for k, x in enumerate(terms) if self._is_placed_in_turn(x)}
        stacks, sums = [*own, *placed.values()], [x for k, x in enumerate(terms) if k not in placed]
        self.rows.pop(counter, None)
        body, captured = self.program(self.close(), [*state, *stacks, *sums])
        steps = steps._replace(
            states=len(start),
            shares=tuple(extent for _, extent in shares),
            stacks=len(stacks),
            is_reversed=steps.is_reversed and bool(start),
        )
        operands = count, *start, *(array for array, _ in shares), *captured
        results = self.results(self.add("loop", operands, (steps, body)))
        origins = {x: array for (array, _), x in shares.items()}
        for k, x in enumerate(stacks, len(state)):
            if x in origins and self.extent(origins[x]) == self.extent(results[k]) > 0:
                results[k] = origins[x]
            elif self.homes[x].is_open:
                self.repeats[results[k]] = x
        middle = len(state) + len(own)
        others, totals = iter(results[middle:]), iter(results[middle + len(placed) :])
        found = [next(others if k in placed else totals) for k in range(len(terms))]
        return results[: len(state)], results[len(state) : middle], found

    def _rows_at(
        self, indices: Sequence[int], window: Window, extent: int
    ) -> tuple[int, Any] | None:
        """If this is a step's own part of an array: the length of all parts, and the `share`."""
        if len(indices) != 1 or indices[0] not in self.rows or window.strides != (extent or 1,):
            return None
        count, share = self.rows[indices[0]]
        return (
            (count * (extent or 1), share) if self.homes[indices[0]] is self.regions[-1] else None
        )

    def _read(self, window: Window, array: int, *given: int) -> int | None:
        """A Python loop reads by its counter. As a share, that can be fused with what made it."""
        rows = self._rows_at(given, window, window.extent)
        if not rows or self.homes[array] is self.regions[-1] or self.extent(array) <= 0:
            return super()._read(window, array, *given)
        return rows[1](self.read(array, window.offset, rows[0]), window.extent)  # type: ignore[no-any-return]

    def _is_placed_in_turn(self, term: int) -> bool:
        """Then the sum of these is a stack."""
        op, operands, window = self.code[term]
        rows = op == "place" and self._rows_at(operands[1:], window, self.extent(operands[0]))
        return bool(rows and (window.offset, window.extent) == (0, rows[0]))

    def merged_outside(self, arrays: tuple[int, ...], depth: int) -> int:
        inner, self.regions = self.regions, self.regions[: depth + 1]
        merged = self.add("merge", arrays, self.extent(arrays[0]))
        self.regions = inner
        return merged

    def results(self, hub: int) -> list[int]:
        return [self.add("result", (hub,), position) for position in self.positions(hub)]

    def is_stack(self, value: int) -> bool:
        return stacked_by(self.code, value) is not None


def stacked_by(code: Sequence[Instruction], value: int) -> tuple[int, int] | None:
    """The loop that stacked an array, and the extent of what each step gave."""
    op, operands, result = code[value]
    if op != "result" or code[operands[0]][0] != "loop":
        return None
    steps, body = code[operands[0]][2]
    if steps.states <= result.position < steps.states + steps.stacks:
        return operands[0], extent_of(body.code[body.outputs[result.position]])
    return None
