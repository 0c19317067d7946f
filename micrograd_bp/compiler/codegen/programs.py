"""The code of a program or a body, instruction by instruction.

An array is made where it is wanted: in the caller's result, in a stack, or added into a sum.
So the gradient of `theta[group]` is one addition a row, and never an array of zeros.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import Any

from micrograd_bp.compiler.codegen import foreign, phases
from micrograd_bp.compiler.codegen.analysis import Uses, varying
from micrograd_bp.compiler.codegen.instructions import compute
from micrograd_bp.compiler.codegen.lanes import Buffer, Held, Lanes, Real, Whole
from micrograd_bp.compiler.codegen.llvm import Int, literal
from micrograd_bp.compiler.codegen.loops import LoopWriter, Place, unless_failed, write_cond
from micrograd_bp.compiler.codegen.memory import Target
from micrograd_bp.compiler.codegen.sharing import PhaseWriter
from micrograd_bp.compiler.ir.program import STRUCTURAL, Table, extent_of
from micrograd_bp.compiler.ir.rewriter import stacked_by
from micrograd_bp.engine.blocks.block import ANY_LENGTH, NUMBER
from micrograd_bp.engine.blocks.linear import Window

LONG, PIECE = 600, 400  # instructions of a program; lines of one of its pieces
_MANY = 16  # numbers of a pack, to be moved by a loop


def write_program(
    place: Place, uses: Uses, inputs: Sequence[Held], targets: dict[int, Target]
) -> list[Any]:
    """The outputs that are numbers. Each that is an array goes to its target."""
    return _Writer(place, uses, inputs).write(targets)


class _Writer:
    def __init__(self, place: Place, uses: Uses, inputs: Sequence[Held]) -> None:
        self.place, self.lanes, self.ll = place, place.lanes, place.lanes.ll
        self.uses, self.program, self.code = uses, uses.program, uses.program.code
        self.values: list[Any] = [*inputs, *[None] * (len(self.code) - len(inputs))]
        self.varying: Any = defaultdict(bool)
        if self.lanes.width > 1:
            self.varying = varying(self.program, [x.is_varying for x in inputs])
        self.targets: dict[int, Target] = {}
        self.taken: dict[int, list[Buffer]] = defaultdict(list)  # to give back after its last use
        self.pieces, self.updates = ExitStack(), uses.updates
        self.done = set(range(len(inputs)))
        self.is_long = len(self.code) + sum(len(each[1]) for each in self.code) // 4 > LONG

    def write(self, targets: dict[int, Target]) -> list[Any]:
        outputs, uses, memory = self.program.outputs, self.uses, self.place.memory
        for k, target in targets.items():
            if outputs[k] not in self.targets and self._can_go(outputs[k], target):
                self.targets[outputs[k]] = target
        steps: list[Any] = list(self.updates.order)
        if self.lanes.width == 1 and self.program.ops & {"loop", "product"}:
            steps = list(phases.order(uses, self.lanes.host_width))
        readers = Counter(uses.roots[j] for j, users in uses.users.items() for _ in users)
        with self.pieces:
            self._cut(is_first=True)
            for step in steps:
                self._cut()
                done = [step]
                if isinstance(step, int):
                    self.values[step] = self._instruction(step, *self.code[step])
                else:
                    done = self._phase(step)
                self.done.update(done)
                for j in (j for i in done for j in self.code[i][1] if self.taken):
                    readers[uses.roots[j]] -= 1
                    if not readers[uses.roots[j]]:
                        memory.release(self.taken.pop(uses.roots[j], []))
            for k, target in targets.items():
                is_there = self.values[outputs[k]] is target.buffer and not target.adds
                if self.targets.get(outputs[k]) is not target and not is_there:
                    self.lanes.copy(self.values[outputs[k]], *target)
        numbers = [self.values[i] if k not in targets else None for k, i in enumerate(outputs)]
        numbers = [self.lanes.load(x) if isinstance(x, Buffer) else x for x in numbers]
        for taken in self.taken.values():
            memory.release(taken)
        return numbers

    def _cut(self, is_first: bool = False) -> None:
        if self.is_long and (is_first or len(self.ll.current.lines) > PIECE):
            self.pieces.close()
            self.pieces.enter_context(self.ll.piece())

    def _phase(self, phase: phases.Phase) -> list[int]:
        def target(i: int, size: Int, adds: bool) -> Target:
            return Target(self._sum(i), True) if adds else self._target(i, size)

        memory = self.place.memory
        parts = PhaseWriter(self.place, self.uses, phase, self.values, target).write()
        memory.parts = max(memory.parts, parts)
        return list({i for member in phase.members for i in (member.index, member.maker)})

    def _is_additive(self, i: int) -> bool:
        """Whether it is made by adding, and so can be added to something else just as well."""
        op, operands, detail = self.code[i]
        if i in self.updates.bases:
            return False
        if op != "result":
            return op in ("place", "merge", "pack")
        hub, _, detail_of_hub = self.code[operands[0]]
        return hub == "cond" or detail.position >= detail_of_hub[0].states + detail_of_hub[0].stacks

    def _can_go(self, i: int, target: Target) -> bool:
        if target.adds:
            return self._is_additive(i) and len(self.uses.users[i]) == 1
        is_made = self._is_additive(i) or self.code[i][0] == "product" or stacked_by(self.code, i)
        return bool(is_made) and self.varying[i] == target.buffer.is_varying

    def _target(self, i: int, size: Int | None = None) -> Target:
        if i not in self.targets:
            self.targets[i] = self._users_target(i) or Target(self._room(i, size))
        return self.targets[i]

    def _users_target(self, i: int) -> Target | None:
        (user, *others), end = self.uses.users[i], len(self.code)
        if others or user >= end or not self._is_additive(i) or extent_of(self.code[i]) < 0:
            return None
        op, indices = self.code[user][0], self.code[user][1][1:]
        if user in self.updates.bases and not self.done.issuperset(self.updates.before(user)):
            return None
        if op == "merge":
            return Target(self._sum(user), adds=True)
        if op == "place" and all(self.values[j] is not None for j in indices):
            return Target(self._window(self._sum(user), user, extent_of(self.code[i])), adds=True)
        return None

    def _room(self, i: int, size: Int | None) -> Buffer:
        memory, extent = self.place.memory, extent_of(self.code[i])
        if extent != ANY_LENGTH:
            self.taken[self.uses.roots[i]].append(
                buffer := memory.array(self.lanes, extent, self.varying[i])
            )
            return buffer
        size = self.values[self.code[i][1][0]].size if size is None else size
        memory.grow(self.lanes, heap := memory.heap(), size, self.varying[i])
        return memory.on_heap(self.lanes, heap, unless_failed(self.lanes, size), self.varying[i])

    def _sum(self, i: int) -> Buffer:
        """Where to add the terms of an array."""
        if i in self.updates.bases:
            return self._start(i)
        buffer, adds = self._target(i)
        if not adds and self.values[i] is None:
            self.lanes.fill(buffer)
        self.values[i] = buffer
        return buffer

    def _start(self, i: int) -> Buffer:
        """The array that an update begins with: its base itself, or a copy."""
        if self.values[i] is None:
            base = self.values[i] = self.values[self.updates.bases[i]]
            if i not in self.updates.in_place or base.is_varying != self.varying[i]:
                self.values[i] = self._room(i, None)
                self.lanes.copy(base, self.values[i])
        return self.values[i]  # type: ignore[no-any-return]

    def _read(self, i: int, array: Buffer, window: Window) -> Held:
        size = window.extent if window.extent >= 0 else self.ll.add(array.size, -window.offset)
        source, *indices = self.code[i][1]
        view, will_change = self._window(array, i, size), source in self.updates.overwritten
        if not size:
            return self.lanes.load(view) if view.is_varying or indices or will_change else view
        if will_change:
            self.lanes.copy(view, view := self._room(i, size))
        return view

    def _window(self, array: Buffer, i: int, size: Int) -> Buffer:
        _, operands, window = self.code[i]
        indices = operands[len(operands) - len(window.strides) :]
        terms = zip([self.values[j] for j in indices], window.strides)
        return self.lanes.view(array, window.offset, size, *terms)

    def _add(self, i: int, to: Buffer) -> None:
        if not extent_of(self.code[i]):
            self.lanes.add(self.values[i], to)
        elif not (i in self.targets and self.targets[i].adds):
            self.lanes.copy(self.values[i], to, adds=True)

    def _instruction(self, i: int, op: str, operands: tuple[int, ...], detail: Any) -> Any:
        lanes, given = self.lanes, [self.values[j] for j in operands]
        if op not in STRUCTURAL:
            is_varying = self.varying[i]
            names = [lanes.real(x, is_varying) for x in given]
            active = lanes.active if is_varying else None
            return Real(compute(self.ll, op, names, lanes.width_of(is_varying), active), is_varying)
        match op:
            case "const":
                number = float(detail)
                is_whole = number.is_integer() and abs(number) < 2**53 and detail != "-0.0"
                return Whole(int(number)) if is_whole else Real(literal(number))
            case "table":
                return self.place.memory.table(detail)
            case "index":
                return lanes.index(given[0], detail)
            case "require":
                is_varying = self.varying[i]
                return lanes.require(lanes.mask(given[0], is_varying), given[1], detail)
            case "read":
                return self._read(i, given[0], detail)
            case "write":
                size = extent_of(self.code[operands[1]])
                to = self._window(self._start(i), i, size)
                if size:
                    lanes.each(size, Lanes.overwrite, given[1], to)
                else:
                    lanes.overwrite(given[1], to)
            case "place":
                self._add(
                    operands[0], self._window(self._sum(i), i, extent_of(self.code[operands[0]]))
                )
            case "merge":
                for j in operands:
                    if j != self.updates.bases.get(i):
                        self._add(j, self._sum(i))
            case "pack":
                self._pack(i, given, detail.positions)
            case "lapack":
                room = self._target(i).buffer
                for slot, array in zip((x for x in detail.slots if x.is_given), given):
                    lanes.copy(array, lanes.view(room, slot.start, slot.size))
                settings = self.place.memory.table(Table(detail.settings, is_integer=True))
                foreign.lapack(self.ll, detail, self.ll.at(room.base, room.offset), settings.base)
                return room
            case "result":
                return self.values[i] if given[0] is None else given[0][detail.position]
            case _:
                return self._region(i, op, given, detail)
        return self.values[i]

    def _region(self, i: int, op: str, given: list[Held], detail: Any) -> list[Any]:
        targets, results = dict[int, Target](), self.uses.results[i]
        flags = self.varying[i] or [False] * len(detail[-1].outputs)
        owned = {k: self._start(j) for k, j in results.items() if j in self.updates.bases}
        for k in self.updates.unread.get(i, ()):
            start: Any = given[1 + k]
            owned[k] = given[1 + k] = self.place.memory.array(self.lanes, start.size, flags[k])
            self.lanes.copy(start, owned[k])
        for k, j in results.items():
            if k in owned:
                spots = [n for n, x in enumerate(self.code[i][1]) if x == self.updates.bases[j]]
                for n in spots if op == "cond" else [1 + k]:
                    given[n] = owned[k]
                targets |= {k: Target(owned[k])} if op == "cond" else {}
            elif op == "cond" and extent_of(self.code[j]):
                targets[k] = self._target(j)
            elif op == "loop" and extent_of(self.code[j]) and k >= detail[0].states:
                if self._is_additive(j):
                    targets[k] = Target(self._sum(j), adds=True)
                elif detail[0].limit or j in self.targets:
                    targets[k] = self._target(j)
        if op == "cond":
            return write_cond(self.place, detail, given, targets, flags, owned)
        return LoopWriter(detail[0], detail[1], given, owned).in_turn(self.place, targets, flags)

    def _pack(self, i: int, numbers: list[Held], positions: Sequence[int] | None) -> None:
        lanes, (to, adds) = self.lanes, self._target(i)
        if positions is not None:
            to, adds = self._sum(i), True
        self.values[i] = to
        put = Lanes.add if adds else Lanes.store
        pairs = list(zip(range(len(numbers)) if positions is None else positions, numbers))
        constants = Counter(
            x for _, x in pairs if not isinstance(x, Buffer) and not str(x[0]).startswith("%")
        )
        for common, count in constants.most_common(1):
            if count >= _MANY and not adds and not common.is_varying:  # most of a sparse Hessian
                lanes.fill(to, lanes.real(common))
                pairs = [(k, x) for k, x in pairs if x != common]
        scattered: dict[Buffer | None, list[Any]] = defaultdict(list)
        for (source, _), group in groupby(enumerate(pairs), _run):
            run: list[Any] = [pair for _, pair in group]
            if source and len(run) > 2:
                lanes.copy(
                    run[0][1]._replace(size=len(run)), lanes.view(to, run[0][0], len(run)), adds
                )
            else:
                scattered[source] += run
            self._cut()
        for source, rest in scattered.items():
            if source and len(rest) > _MANY:
                columns = [k for k, _ in rest], [x.offset for _, x in rest]
                tables = [self.place.memory.table(Table.of(c, is_integer=True)) for c in columns]
                with self.ll.loop(0, len(rest)) as loop:
                    k, j = (lanes.view(table, loop.index, NUMBER) for table in tables)
                    put(
                        lanes,
                        lanes.view(source, 0, NUMBER, (j, 1)),
                        lanes.view(to, 0, NUMBER, (k, 1)),
                    )
                continue
            for k, x in rest:
                put(lanes, x, lanes.view(to, k, NUMBER))
                self._cut()


def _run(numbered: tuple[int, tuple[int, Held]]) -> tuple[Buffer | None, object]:
    """Equal for numbers that stand side by side both where they come from and where they go."""
    n, (position, x) = numbered
    if isinstance(x, Buffer) and isinstance(x.offset, int):
        return x._replace(offset=0), (x.offset - n, position - n)
    return None, None
