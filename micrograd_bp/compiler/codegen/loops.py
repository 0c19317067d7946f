"""The code of a loop and of a branch. Where lanes part ways, masks keep the idle ones out."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import Any

from micrograd_bp.compiler.codegen.analysis import Uses, nanoseconds
from micrograd_bp.compiler.codegen.instructions import compute
from micrograd_bp.compiler.codegen.lanes import Buffer, Held, Lanes, Real, Whole
from micrograd_bp.compiler.codegen.llvm import Int, literal, repeated, vector
from micrograd_bp.compiler.codegen.memory import Memory, Target
from micrograd_bp.compiler.ir.program import Program, extent_of
from micrograd_bp.compiler.runtime.support import FUEL, STATUS
from micrograd_bp.engine.blocks.loops import Steps

PRIVATE_UP_TO = 256  # entries of a sum that each lane has for itself
_LONG_BODY = 100  # instructions
_LONG_LOOP, _LONG_STEP = 3e6, 30  # nanoseconds


@dataclass(frozen=True)
class Place:
    """Where in a kernel code is being written."""

    lanes: Lanes
    memory: Memory
    write: Callable[["Place", Uses, Sequence[Held], dict[int, Target]], list[Any]]  # a body
    is_shared: bool = False  # inside work that threads may be sharing
    repeats: float = 1  # about how often a call comes here

    def on(self, lanes: Lanes) -> "Place":
        return replace(self, lanes=lanes)


def write_poll(lanes: Lanes, time: float, way_out: str) -> None:
    """Every so often, see whether Ctrl-C has come or anything has failed."""
    ll = lanes.ll
    fuel = ll.minus(ll.load(ll.at("%own", FUEL), "i64"), int(min(time, 1e12)) + 1)
    ll.store(fuel, ll.at("%own", FUEL), "i64")
    with ll.when(ll.compare("slt", fuel, 0), is_rare=True):
        status = ll.call("i64", "mg_poll", ("ptr", "%main"), ("ptr", "%own"))
        ll.branch(ll.compare("eq", status, 0), way_out)


def unless_failed(lanes: Lanes, count: Int) -> Int:
    """After a failure, an array on the heap may be shorter than it should be."""
    ll = lanes.ll
    is_well = ll.compare("eq", ll.load(ll.at("%main", STATUS), "i64"), 0)
    return ll.select(is_well, count, 0, 1, "i64")


class LoopWriter:
    def __init__(
        self, steps: Steps, body: Program, operands: Sequence[Held], owned: Container[int] = ()
    ) -> None:
        """The states in `owned` are updated where they start."""
        self.steps, self.body, self.owned = steps, body, owned
        self.uses = Uses(body, steps.states, [1 + k for k in range(steps.states) if k in owned])
        n, self.first_sum = steps.states, steps.states + steps.stacks
        self.count, self.start = operands[0], operands[1 : 1 + n]
        self.arrays: Any = operands[1 + n :][: len(steps.shares)]
        self.captured = operands[1 + n + len(steps.shares) :]
        self.extents = [extent_of(body.code[i]) for i in body.outputs]
        self.totals = [k for k in range(self.first_sum, len(body.outputs)) if not self.extents[k]]
        self.time = nanoseconds(body)
        # A quick pass over an array is over soon enough, as the array fits in memory.
        is_brief = self.time < _LONG_STEP and (steps.shares or steps.stacks) and not steps.is_while
        self.polls = not is_brief and (steps.limit is None or steps.limit * self.time > _LONG_LOOP)

    def step(
        self,
        place: Place,
        i: Whole,
        state: Sequence[Held],
        targets: dict[int, Target],
        totals: list[str],
    ) -> tuple[list[Held], list[str]]:
        """The next state, and the totals with this step's terms. Stacks are given whole."""
        lanes, targets, slots = place.lanes, dict(targets), {}
        shares: list[Held] = []
        for array, extent in zip(self.arrays, self.steps.shares):
            if isinstance(array, Buffer):  # or else a tile has just computed it
                array = lanes.view(array, 0, extent, (i, extent or 1))
                array = array if extent else lanes.load(array)
            shares.append(array)
        for k in range(self.steps.states, self.first_sum):
            extent = self.extents[k]
            slots[k] = lanes.view(targets.pop(k).buffer, 0, extent, (i, extent or 1))
            if extent:
                targets[k] = Target(slots.pop(k))
        place = replace(place, repeats=place.repeats * (self.steps.limit or 1000))
        outputs = place.write(place, self.uses, [i, *state, *shares, *self.captured], targets)
        for k, slot in slots.items():
            lanes.store(outputs[k], slot)
        sums = []
        for k, total in zip(self.totals, totals):
            is_varying = "<" in lanes.ll.typed(total)[0]
            term = lanes.counted(outputs[k], is_varying)
            sums.append(compute(lanes.ll, "add", [total, term], lanes.width_of(is_varying)))
        return outputs[: self.steps.states], sums

    def side_by_side(
        self, place: Place, first: Int, last: Int, targets: dict[int, Target]
    ) -> list[str]:
        """The totals of some steps of a loop without a state, where there are no lanes yet."""
        place = replace(place, is_shared=True)
        if not self.steps.has_lanes:
            ll = place.lanes.ll
            with ll.loop(first, last, 1, [literal(-0.0)] * len(self.totals)) as loop:
                if self.polls:
                    write_poll(place.lanes, self.time, loop.after)
                _, loop.values = self.step(place, Whole(loop.index), (), targets, loop.values)
            return loop.values
        wide, own = place.lanes.widened(self.steps.limit), dict(targets)
        for k, (buffer, adds) in targets.items():
            if adds and self.extents[k] <= PRIVATE_UP_TO:
                own[k] = Target(place.memory.array(wide, self.extents[k], is_varying=True), adds)
                wide.fill(own[k].buffer)
            elif adds:
                own[k] = Target(buffer._replace(is_varying=True, owns_padding=False), adds)

        def write(lanes: Lanes, i: Whole, totals: list[str], way_out: str) -> list[str]:
            if self.polls and way_out:
                write_poll(lanes, self.time, way_out)
            return self.step(place.on(lanes), i, (), own, totals)[1]

        zeros = [literal(-0.0, wide.width)] * len(self.totals)
        size = sum(1 for _ in self.body.walk())  # masks are slow on memory that the cache lacks
        is_long = size > 3 * _LONG_BODY or bool(
            self.steps.limit and (size > _LONG_BODY or self.time > _LONG_STEP / 2)
        )
        totals = wide.sweep(first, last, write, zeros, is_long)
        for k, (buffer, adds) in targets.items():
            if adds and self.extents[k] <= PRIVATE_UP_TO:
                wide.copy(own[k].buffer, buffer._replace(is_varying=True), adds=True)
        return list(map(wide.total, totals))

    def in_turn(
        self, place: Place, targets: dict[int, Target], varying: Sequence[bool]
    ) -> list[Any]:
        """The results of the whole loop. A stack without a target goes on the heap."""
        steps, lanes, memory, ll = self.steps, place.lanes, place.memory, place.lanes.ll
        n, own_count = steps.states, lanes.whole(self.count)
        count = 2**62 if steps.is_while else self._longest(lanes, own_count)
        heaps = {k: memory.heap() for k in range(n, self.first_sum) if k not in targets}

        def grown(size: Int) -> str:
            has_room = ll.compare("eq", 0, 0)
            for k, heap in heaps.items():
                more = memory.grow(lanes, heap, ll.times(size, self.extents[k] or 1), varying[k])
                has_room = ll.logic("and", has_room, more, 1)
            return has_room

        def on_heaps(size: Int) -> dict[int, Target]:
            return {
                k: Target(
                    memory.on_heap(lanes, heap, ll.times(size, self.extents[k] or 1), varying[k])
                )
                for k, heap in heaps.items()
            }

        if steps.limit is None and not steps.is_while:
            grown(count)
            count = unless_failed(lanes, count)
        is_masked = own_count.is_varying or (steps.is_while and varying[0])
        state = _State(place, self, varying, is_masked)
        zeros = [literal(-0.0, lanes.width_of(varying[k])) for k in self.totals]
        with ll.loop(0, count, 1, [*state.first, *zeros]) as loop:
            now, following = state.unpacked(loop.values)
            i = ll.minus(ll.add(count, -1), loop.index) if steps.is_reversed else loop.index
            inner = lanes
            if steps.is_while:
                goes_on = lanes.mask(now[0])
                inner = lanes.only(goes_on) if is_masked else lanes
                ll.branch(
                    ll.any(inner.active or "", lanes.width) if is_masked else goes_on, loop.after
                )
                if heaps:
                    ll.branch(grown(ll.add(i, 1)), loop.after)
            elif is_masked:
                here = ll.splat(i, lanes.width, "i64")
                inner = lanes.only(ll.compare("slt", here, own_count.value, lanes.width))
            if self.polls:
                write_poll(lanes, self.time, loop.after)
            wanted = targets | on_heaps(count) | following
            totals = loop.values[len(state.first) :]
            outputs, totals = self.step(place.on(inner), Whole(i), now, wanted, totals)
            loop.values = [*state.packed(inner, now, following, outputs), *totals]
        arrays = targets | on_heaps(loop.index if steps.is_while else count)
        sums = dict(zip(self.totals, loop.values[len(state.first) :]))
        rest = range(n, len(self.extents))
        return [
            *state.unpacked(loop.values)[0],
            *(Real(sums[k], varying[k]) if k in sums else arrays[k].buffer for k in rest),
        ]

    def _longest(self, lanes: Lanes, count: Whole) -> Int:
        if not count.is_varying:
            return count.value
        ll, width, kind = lanes.ll, lanes.width, vector(lanes.width, "i64")
        counts = lanes.integers(count)
        if lanes.active:
            counts = ll.select(lanes.active, counts, repeated(0, width, "i64"), width, "i64")
        return ll.call("i64", f"llvm.vector.reduce.smax.v{width}i64", (kind, counts))


class _State:
    """Numbers go round in registers. An array has two buffers that swap, unless one will do."""

    def __init__(
        self, place: Place, loop: LoopWriter, varying: Sequence[bool], is_masked: bool
    ) -> None:
        lanes, self.varying, self.is_masked = place.lanes, varying, is_masked
        self.arrays: dict[int, Buffer] = {}
        self.swapped: set[int] = set()
        self.count, self.first = loop.steps.states, list[str]()
        for k, x in enumerate(loop.start):
            if not (extent := loop.extents[k]):
                self.first.append(lanes.real(x, varying[k]))
                continue
            if k in loop.owned and isinstance(x, Buffer):
                self.arrays[k] = x
                continue
            buffer = self.arrays[k] = place.memory.array(lanes, extent, varying[k])
            lanes.copy(x, buffer)  # type: ignore[arg-type]
            if k not in loop.uses.in_place or lanes.width > 1:
                self.swapped.add(k)
                both = buffer, place.memory.array(lanes, extent, varying[k])
                self.first += [lanes.ll.at(each.base, each.offset) for each in both]

    def unpacked(self, names: Sequence[str]) -> tuple[list[Held], dict[int, Target]]:
        """The state, and where its arrays' successors go."""
        given, state, following = iter(names), list[Held](), dict[int, Target]()
        for k in range(self.count):
            if k in self.swapped:
                both = [self.arrays[k]._replace(base=next(given), offset=0) for _ in range(2)]
            else:
                both = [self.arrays[k]] * 2 if k in self.arrays else []
            state.append(both[0] if both else Real(next(given), self.varying[k]))
            following |= {k: Target(both[1])} if both else {}
        return state, following

    def packed(
        self, lanes: Lanes, now: list[Any], following: dict[int, Target], outputs: list[Held]
    ) -> list[str]:
        names: list[str] = []
        for k in range(self.count):
            if k in self.swapped:
                if self.is_masked:
                    new = following[k].buffer
                    lanes.each(new.size, _keep_if_idle, new, now[k], new)
                names += [following[k].buffer.base, now[k].base]
            elif k not in self.arrays:
                name = lanes.real(outputs[k], self.varying[k])
                names.append(_chosen(lanes, name, now[k].name) if self.is_masked else name)
        return names


def _chosen(lanes: Lanes, new: str, old: str) -> str:
    return lanes.ll.select(lanes.active or "", new, old, lanes.width)


def _keep_if_idle(lanes: Lanes, new: Buffer, old: Buffer, to: Buffer) -> None:
    lanes.store(Real(_chosen(lanes, lanes.real(new), lanes.real(old)), is_varying=True), to)


def write_cond(
    place: Place,
    bodies: Sequence[Program],
    operands: Sequence[Held],
    targets: dict[int, Target],
    varying: Sequence[bool],
    owned: Container[int],
) -> list[Any]:
    """Each side runs if some lane takes it. Results in `owned` are operands, updated in place."""
    lanes, ll, is_split = place.lanes, place.lanes.ll, operands[0].is_varying
    width, mask = lanes.width_of(is_split), lanes.mask(operands[0])
    numbers = [k for k in range(len(varying)) if k not in targets]
    names = [literal(0, lanes.width_of(varying[k])) for k in numbers]
    masks = mask, ll.logic("xor", mask, repeated("true", width, "i1"), width)
    inputs = operands[1 : 1 + bodies[0].inputs], operands[1 + bodies[0].inputs :]
    for body, taken, given in zip(bodies, masks, inputs):
        inner = lanes.only(taken) if is_split else lanes
        own = {
            k: Target(place.memory.array(lanes, int(buffer.size), is_varying=True))
            for k, (buffer, adds) in targets.items()
            if is_split and not adds and taken is masks[1] and k not in owned
        }
        updated = [targets[k].buffer for k in targets if k in owned]
        uses = Uses(body, owned=[i for i, x in enumerate(given) if any(x is y for y in updated)])
        with ll.when(ll.any(inner.active or "", width) if is_split else taken, names) as after:
            outputs = place.write(place.on(inner), uses, given, targets | own)
            for k, (buffer, _) in own.items():
                inner.each(buffer.size, Lanes.overwrite, buffer, targets[k].buffer)
            for k, old in zip(numbers, names):
                name = inner.real(outputs[k], varying[k])
                after.append(_chosen(inner, name, old) if is_split else name)
        names = after
    found = {k: Real(name, varying[k]) for k, name in zip(numbers, names)}
    return [found[k] if k in found else targets[k].buffer for k in range(len(varying))]
