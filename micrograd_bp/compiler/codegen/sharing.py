"""The code of a phase: each part's rows of each member, and the parts' sums added up."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from micrograd_bp.compiler.codegen import phases
from micrograd_bp.compiler.codegen.analysis import Uses, time_of
from micrograd_bp.compiler.codegen.lanes import Buffer, Lanes, Real, Whole
from micrograd_bp.compiler.codegen.llvm import MAIN_SIZE, PART_SIZE, Int, round_up
from micrograd_bp.compiler.codegen.loops import LoopWriter, Place, unless_failed, write_poll
from micrograd_bp.compiler.codegen.memory import Target
from micrograd_bp.compiler.codegen.phases import Member, Phase
from micrograd_bp.compiler.codegen.tiles import Factor, Product, write_product
from micrograd_bp.compiler.ir.program import extent_of
from micrograd_bp.engine.blocks.block import NUMBER

BLOCK = 96  # rows; a whole number of vectors and of most tiles' heights
WORDS_A_BLOCK = 40_000  # beyond these, half as many rows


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
        self.sums: dict[int, Buffer] = {}  # where each is to be added
        self.passing: dict[int, int] = {}  # arrays that no other phase reads, by a row's length
        inside = {member.index for member in phase.members}
        for member in phase.members:
            maker = uses.epilogues.get(member.index, member.index)
            for i in (
                uses.results.get(maker, {0: maker}).values()
                if self.code[maker][0] == "loop"
                else [maker]
            ):
                rows, extent = phases.row_extent(uses, i), extent_of(self.code[i])
                if rows and phase.is_blocked and inside.issuperset(uses.users[i]):
                    self.passing[i] = rows[1]
                elif extent == NUMBER:
                    self.sums[i] = place.memory.array(place.lanes, 1)
                    place.lanes.fill(self.sums[i])
                    values[i] = self.sums[i]._replace(size=NUMBER)
                elif rows is None and member.split == "rows":
                    values[i] = self.sums[i] = target(i, extent, True).buffer
                else:
                    size = (
                        self.ll.times(self.counts[member.index], rows[1])
                        if rows and extent < 0
                        else extent
                    )
                    values[i] = target(i, size, False).buffer
        if phase.members[0].limit is None:
            self.counts = {i: unless_failed(place.lanes, n) for i, n in self.counts.items()}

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
        if place.is_shared or most == 1:
            self.write_part(place, 0, 1, 1, self.sums)
            return 1
        parts: Int = most
        if first.limit is None:
            time = sum(time_of(self.code[m.index], count=1) for m in self.phase.members)
            least = 2 * phases.NANOSECONDS_TO_WAKE + phases.summed_entries(self.uses, self.phase)
            wanted = ll.let("i64", f"udiv i64 {self.counts[first.index]}, {int(least / time) + 8}")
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
                maker = self.uses.epilogues.get(member.index, member.index)
                for i in (maker, *self.uses.results.get(maker, {}).values()):
                    if isinstance(values[i], Buffer):
                        values[i] = values[i]._replace(owns_padding=False)
        if not self.phase.is_blocked:
            for member in members:
                span, usual = self._share(member, part, parts, most)
                self.write_member(place, member, values, sums, span, usual)
            return
        (first, last), _ = self._share(members[0], part, parts, most)
        rows = BLOCK // 2 if BLOCK * sum(self.passing.values()) > WORDS_A_BLOCK else BLOCK
        rooms = {i: place.memory.array(place.lanes, rows * n) for i, n in self.passing.items()}
        with ll.loop(first, last, rows) as block:
            write_poll(
                place.lanes, sum(time_of(self.code[m.index], rows) for m in members), block.after
            )
            for i, room in rooms.items():
                values[i] = place.lanes.view(
                    room, ll.times(block.index, -self.passing[i]), room.size
                )
            span = block.index, ll.smaller(ll.add(block.index, rows), last)
            for member in members:
                self.write_member(place, member, values, sums, span, rows)

    def _share(
        self, member: Member, part: Int, parts: Int, most: int
    ) -> tuple[tuple[Int, Int], int]:
        """A part's span of what a member is split by, and its usual length."""
        ll, width, detail = self.ll, self.place.lanes.host_width, self.code[member.index][2]
        count: Int = (
            self.counts[member.index]
            if member.split == "rows"
            else getattr(detail, {"lines": "rows"}.get(member.split, "columns"))
        )
        limit = member.limit if member.split == "rows" else int(count)
        if most == 1:
            return (0, count), limit or BLOCK
        if limit is None:
            size: Int = ll.let("i64", f"udiv i64 {ll.add(count, ll.add(parts, -1))}, {parts}")
            size = ll.rounded_down(ll.add(size, width - 1), width)
        else:
            is_coarse = member.split == "columns" or (
                member.split == "rows" and limit > phases.FEW_ROWS
            )
            size = round_up(-(-limit // most), width if is_coarse else 1)
        start = ll.let("i64", f"mul i64 {part}, {size}")
        return (
            ll.smaller(start, count),
            ll.smaller(ll.add(start, size), count),
        ), size if isinstance(size, int) else BLOCK

    def write_member(
        self,
        place: Place,
        member: Member,
        values: list[Any],
        sums: dict[int, Buffer],
        span: tuple[Int, Int],
        usual: int,
    ) -> None:
        i = member.index
        if self.code[i][0] == "product":
            return self.write_product(place, member, values, sums, span, usual)
        loop, results = self._loop(i, values), self.uses.results[i]
        targets = {
            k: Target(sums.get(j) or values[j], j in sums)
            for k, j in results.items()
            if k not in loop.totals
        }
        for k, total in zip(loop.totals, loop.side_by_side(place, *span, targets)):
            place.lanes.add(Real(total), sums[results[k]])

    def _loop(self, i: int, values: list[Any]) -> LoopWriter:
        _, operands, (steps, body) = self.code[i]
        return LoopWriter(steps, body, [values[j] for j in operands])

    def write_product(
        self,
        place: Place,
        member: Member,
        values: list[Any],
        sums: dict[int, Buffer],
        span: tuple[Int, Int],
        usual: int,
    ) -> None:
        i = member.index
        _, (a, b, *more), (rows, depth, columns, left, right, out, _, over) = self.code[i]
        spans: dict[str, Any] = {"rows": ((0, rows), rows), "depth": ((0, depth), depth)}
        spans["columns"] = (0, columns), columns
        if over:
            spans[over] = (0, self.counts[i]), spans[over][1]
        spans[{"rows": over, "lines": "rows"}.get(member.split, "columns")] = span, usual
        chosen = values[more[1]] if len(more) > 1 else None
        epilogue = self.uses.epilogues.get(i)
        width = place.lanes.host_width
        has_room = out.across == 1 and out.down >= round_up(columns, width) and over != "rows"
        is_padded = right.across == 1 and right.down >= round_up(columns, width) and over != "depth"
        is_padded = is_padded and extent_of(self.code[b]) >= depth * right.down
        factors = (
            Factor(
                values[a],
                left.down,
                left.across,
                *spans["rows"],
                left.skips,
                chosen,
                bool(chosen) and over == "depth",
            ),
            Factor(
                values[b]._replace(is_padded=values[b].is_padded or is_padded),
                right.across,
                right.down,
                *spans["columns"],
                right.skips,
            ),
        )
        is_ragged = member.split == "columns" and columns % width and usual != columns

        def finish(lanes: Lanes, row: Whole, column: Whole, total: Real) -> None:
            if has_room and column.is_counter and epilogue is not None:
                lanes = replace(lanes, last=None, tail=None, active=None)
            elif is_ragged:
                lanes = lanes.ending_after(self.ll.minus(columns, column.value))
            terms = (row, out.down), (column, out.across)
            if epilogue is None:
                spot = lanes.view(
                    (sums.get(i) or values[i])._replace(owns_padding=False), 0, NUMBER, *terms
                )
                return (
                    lanes.add(total, spot._replace(is_varying=True))
                    if i in sums
                    else lanes.store(total, spot)
                )
            position = lanes.view(Buffer("", 0, 0), 0, NUMBER, *terms).offset
            self.write_epilogue(place.on(lanes), i, values, Whole(position, True, True), total)

        write_product(
            place.lanes,
            place.memory,
            Product(*factors, spans["depth"][0], finish, self.uses.is_decoded(i)),
        )

    def write_epilogue(
        self, place: Place, product: int, values: list[Any], position: Whole, total: Real
    ) -> None:
        i = self.uses.epilogues[product]
        values[product] = total
        targets = {
            k: Target(values[j]._replace(owns_padding=False))
            for k, j in self.uses.results[i].items()
        }
        self._loop(i, values).step(place, position, (), targets, [])
