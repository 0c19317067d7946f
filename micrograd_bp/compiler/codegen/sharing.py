"""The code of a phase: each part's rows of each member, and the parts' sums added up."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from micrograd_bp.compiler.codegen import phases
from micrograd_bp.compiler.codegen.analysis import FEW_ROWS, Uses, time_of
from micrograd_bp.compiler.codegen.lanes import Buffer, Lanes, Real, Whole
from micrograd_bp.compiler.codegen.llvm import MAIN_SIZE, PART_SIZE, Int, round_up
from micrograd_bp.compiler.codegen.loops import LoopWriter, Place, unless_failed, write_poll
from micrograd_bp.compiler.codegen.memory import Target
from micrograd_bp.compiler.codegen.phases import Member, Phase
from micrograd_bp.compiler.codegen.tiles import Factor, Product, write_product
from micrograd_bp.compiler.ir.checks import needs_steps_in_order
from micrograd_bp.compiler.ir.program import extent_of
from micrograd_bp.engine.blocks.block import ANY_LENGTH, NUMBER

BLOCK = 48  # rows; a whole number of vectors and of most tiles' heights
SHORT_ROW = 128  # words; the processor's own prefetching does better on longer ones
Span: TypeAlias = tuple[Int, Int]


class _Part(NamedTuple):
    """The program's values as one part sees them, and where it adds up its own sums."""

    values: list[Any]
    sums: dict[int, Buffer]


class PhaseWriter:
    """It reads `values` and adds to them. `target` gives an array's place, from its size."""

    def __init__(
        self,
        place: Place,
        uses: Uses,
        phase: Phase,
        values: list[Any],
        target: Callable[[int, Int, bool], Target],
    ) -> None:
        self.place, self.uses, self.phase, self.values = place, uses, phase, values
        self.code, self.ll = uses.program.code, place.lanes.ll
        self.counts = {m.index: self._count(m) for m in phase.members}
        details = (self.code[member.maker] for member in phase.members)
        has_lanes = any(op == "product" or detail[0].has_lanes for op, _, detail in details)
        self.unit = place.lanes.host_width if has_lanes else 1  # of rows, to share out
        self.sums: dict[int, Buffer] = {}  # where each is to be added
        self.passing: dict[int, int] = {}  # arrays that no other phase reads, by a row's length
        for member in phase.members:
            is_loop = self.code[member.maker][0] == "loop"
            for i in uses.results[member.maker].values() if is_loop else [member.maker]:
                self._make_room(member, i, target)
        if phase.members[0].limit is None:
            self.counts = {i: unless_failed(place.lanes, n) for i, n in self.counts.items()}

    def _make_room(self, member: Member, i: int, target: Callable[..., Target]) -> None:
        rows, extent = phases.row_extent(self.uses, i), extent_of(self.code[i])
        inside = {member.index for member in self.phase.members}
        if rows and self.phase.is_blocked and inside.issuperset(self.uses.users[i]):
            self.passing[i] = rows[1]
        elif extent == NUMBER:
            self.sums[i] = self.place.memory.array(self.place.lanes, 1)
            self.place.lanes.fill(self.sums[i])
            self.values[i] = self.sums[i]._replace(size=NUMBER)
        elif rows is None and member.split == "rows":
            self.values[i] = self.sums[i] = target(i, extent, True).buffer
        else:
            is_open = rows and extent == ANY_LENGTH
            size = self.ll.times(self.counts[member.index], rows[1]) if rows and is_open else extent
            self.values[i] = target(i, size, False).buffer

    def _count(self, member: Member) -> Int:
        op, operands, detail = self.code[member.index]
        if op == "product" and not detail.over:
            return detail.rows  # type: ignore[no-any-return]
        return self.place.lanes.whole(self.values[operands[2 * (op == "product")]]).value

    def write(self) -> int:
        """Returns the most parts that it can have."""
        place, ll, memory, first = self.place, self.ll, self.place.memory, self.phase.members[0]
        most = (
            phases.parts_for(self.uses, self.phase, place.repeats)
            if first.limit
            else phases.cores()
        )
        loops = (
            self.code[m.maker][2] for m in self.phase.members if self.code[m.maker][0] == "loop"
        )
        if place.is_shared or most == 1 or any(needs_steps_in_order(body) for _, body in loops):
            self.write_part(place, 0, 1, 1, self.sums)
            return 1
        parts: Int = most
        if first.limit is None:
            time = sum(time_of(self.code[m.index], count=1) for m in self.phase.members)
            least = 2 * phases.NANOSECONDS_TO_WAKE + phases.summed_entries(self.uses, self.phase)
            wanted = ll.let(
                "i64", f"udiv i64 {self.counts[first.index]}, {int(least / time) + self.unit}"
            )
            parts = ll.smaller(ll.add(wanted, 1), most)
        name, heaps = f"@part{len(ll.functions)}", len(memory.heaps)
        with ll.function(f"void {name}(ptr %main, i64 %part)", is_part=True):
            ll.do(f"%own = getelementptr i64, ptr %main, i64 {self._frame('%part')}")
            own = {
                i: memory.array(place.lanes, int(buffer.size)) for i, buffer in self.sums.items()
            }
            for buffer in own.values():
                place.lanes.fill(buffer)
            self.write_part(replace(place, is_shared=True), "%part", parts, most, own)
            memory.free_heaps(heaps)
        ll.call("void", "mg_share", ("ptr", name), ("ptr", "%main"), ("i64", parts))
        for i, buffer in own.items():
            with ll.loop(0, parts) as part:
                theirs = buffer._replace(base=ll.at("%main", self._frame(part.index)))
                place.lanes.copy(theirs, self.sums[i], adds=True)
        return most

    def _frame(self, part: Int) -> Int:
        return self.ll.add(self.ll.let("i64", f"mul i64 {part}, {PART_SIZE}"), MAIN_SIZE)

    def write_part(
        self, place: Place, part: Int, parts: Int, most: int, sums: dict[int, Buffer]
    ) -> None:
        ll, members, values = self.ll, self.phase.members, list(self.values)
        if most > 1 or self.phase.is_blocked:
            for member in members:  # the next vector is another part's or block's
                for i in (member.maker, *self.uses.results.get(member.maker, {}).values()):
                    if isinstance(values[i], Buffer):
                        values[i] = values[i]._replace(owns_padding=False)
        if not self.phase.is_blocked:
            for member in members:
                span, usual = self._share(member, part, parts, most)
                self.write_member(place, member, _Part(values, sums), span, usual)
            return
        (first, last), _ = self._share(members[0], part, parts, most)
        rooms = {i: place.memory.array(place.lanes, BLOCK * n) for i, n in self.passing.items()}
        with ll.loop(first, last, BLOCK) as block:
            write_poll(
                place.lanes, sum(time_of(self.code[m.index], BLOCK) for m in members), block.after
            )
            for i, room in rooms.items():
                values[i] = place.lanes.view(
                    room, ll.times(block.index, -self.passing[i]), room.size
                )
            span = block.index, ll.smaller(ll.add(block.index, BLOCK), last)
            for member in members:
                self.write_member(place, member, _Part(values, sums), span, BLOCK)

    def _share(self, member: Member, part: Int, parts: Int, most: int) -> tuple[Span, int]:
        """A part's span of what a member is split by, and its usual length."""
        ll, width, count = self.ll, self.place.lanes.host_width, self.counts[member.index]
        limit, detail = member.limit, self.code[member.index][2]
        if member.split != "rows":
            count = limit = detail.rows if member.split == "lines" else detail.columns
        if most == 1:
            return (0, count), limit or BLOCK
        if limit is None:
            size: Int = ll.let("i64", f"udiv i64 {ll.add(count, ll.add(parts, -1))}, {parts}")
            size = ll.rounded_down(ll.add(size, self.unit - 1), self.unit)
        elif self._is_trifle(member):
            size = limit
        else:
            is_coarse = member.split == "columns" or limit > FEW_ROWS
            size = round_up(
                -(-limit // most), width if is_coarse and member.split != "lines" else 1
            )
        start = ll.let("i64", f"mul i64 {part}, {size}")
        span = ll.smaller(start, count), ll.smaller(ll.add(start, size), count)
        return span, size if isinstance(size, int) else BLOCK

    def _is_trifle(self, member: Member) -> bool:
        """Then the first part does it all, and its results need not move between caches."""
        times = {m.index: phases.time_to_share(self.uses, m) for m in self.phase.members}
        is_free = not self.phase.is_chain and member.split != "columns"
        return is_free and times[member.index] < sum(times.values()) / 10

    def write_member(
        self, place: Place, member: Member, part: _Part, span: Span, usual: int
    ) -> None:
        if self.code[member.index][0] == "product":
            return self.write_product(place, member, part, span, usual)
        loop = self._loop(member.index, part)
        results = self.uses.results[member.index]
        (values, sums) = part
        targets = {
            k: Target(sums.get(j) or values[j], j in sums)
            for k, j in results.items()
            if k not in loop.totals
        }
        for k, total in zip(loop.totals, loop.side_by_side(place, *span, targets)):
            place.lanes.add(Real(total), sums[results[k]])

    def _loop(self, i: int, part: _Part) -> LoopWriter:
        _, operands, (steps, body) = self.code[i]
        return LoopWriter(steps, body, [part.values[j] for j in operands])

    def write_product(
        self, place: Place, member: Member, part: _Part, span: Span, usual: int
    ) -> None:
        i, width = member.index, place.lanes.host_width
        _, (a, b, *more), detail = self.code[i]
        left, right, out, over = detail.left, detail.right, detail.out, detail.over
        sizes = {name: getattr(detail, name) for name in ("rows", "depth", "columns")}
        spans: dict[str, Span] = {
            k: (0, self.counts[i] if k == over else n) for k, n in sizes.items()
        }
        axis = {"rows": over, "lines": "rows"}.get(member.split, "columns")
        spans[axis], sizes[axis] = span, usual
        first = part.values[a]
        second = part.values[b]
        chosen = part.values[more[1]] if more[1:] else None
        whole_vectors = round_up(detail.columns, width)
        if (
            right.across == 1
            and extent_of(self.code[b]) >= detail.depth * right.down
            and over != "depth"
        ):
            second = second._replace(is_padded=second.is_padded or right.down >= whole_vectors)
        is_streamed = (
            self.phase.is_blocked and over == "rows" and first.end is not None and not chosen
        )
        factors = (
            Factor(
                first,
                left.down,
                left.across,
                spans["rows"],
                sizes["rows"],
                left.skips,
                chosen,
                is_chosen_by_k=bool(chosen) and over == "depth",
                ahead=BLOCK * left.down * (is_streamed and left.down <= SHORT_ROW),
            ),
            Factor(
                second,
                right.across,
                right.down,
                spans["columns"],
                sizes["columns"],
                right.skips,
                is_ragged=sizes["columns"] != detail.columns != whole_vectors,
            ),
        )

        def finish(lanes: Lanes, row: Whole, column: Whole, total: Real) -> None:
            terms = (row, out.down), (column, out.across)
            if member.maker == i:
                spot = lanes.view(part.sums.get(i) or part.values[i], 0, NUMBER, *terms)
                spot = spot._replace(is_varying=True, owns_padding=False)
                return lanes.add(total, spot) if i in part.sums else lanes.store(total, spot)
            if column.is_counter and out.down >= whole_vectors:  # the padding can take it
                lanes = replace(lanes, last=None, tail=None, active=None)
            position = Whole(lanes.view(Buffer("", 0, 0), 0, NUMBER, *terms).offset, True, True)
            part.values[i], results = total, self.uses.results[member.maker].items()
            targets = {k: Target(part.values[j]._replace(owns_padding=False)) for k, j in results}
            self._loop(member.maker, part).step(place.on(lanes), position, (), targets, [])

        product = Product(*factors, spans["depth"], finish, self.uses.is_decoded(i))
        write_product(place.lanes, place.memory, product)
