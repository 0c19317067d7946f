"""Rolling a flat program back into loops, and giving its numbers their places in memory.

Two instructions have the same shape if they have the same op, and operands of the same shapes.
The activations of a layer do, and so do the residuals of a curve fit. Instructions of one shape
cannot depend on each other, so they can run side by side, a lane each. The rest stays
straight-line code, in pieces small enough for LLVM to compile in linear time.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from micrograd_bp.compiler.ir import Program

PIECE = 250  # instructions
# Besides scalar ops, a program may "pack" numbers into a vector, take its "product" with a
# matrix (the detail starts with the result's length), and "pick" a number from that.
VECTOR_OPS = ("pack", "product")
Place: TypeAlias = tuple[str, int]  # a buffer, and an index into it or into each of its rows


@dataclass(eq=False)
class Segment:
    """One loop, or one run of scalar code. Each group is one op, for `lanes` instructions."""

    lanes: int
    buffer: str  # "scratch", with a row per sample, or "shared" if no sample matters
    groups: list[Sequence[int]] = field(default_factory=list)


class _Kind(NamedTuple):
    """Groups of one kind may share a segment. Instructions of one shape are of one kind."""

    lanes: int
    buffer: str
    vector_op: int = -1  # its number, as each has a segment to itself


class Schedule:
    def __init__(
        self, program: Program, width: int, min_lanes: float, per_row: Container[str] = ()
    ) -> None:
        self.code, self.outputs, self.width = program.code, program.outputs, width
        self.places: dict[int, Place] = {}
        self.in_place: set[int] = set()  # packs that need no code
        self.sizes: Counter[str] = Counter()
        self.segments: list[Segment] = []
        self._cut(self._groups(min_lanes), per_row)
        self._allocate()

    def _groups(self, min_lanes: float) -> list[Sequence[int]]:
        """The instructions by shape, each group after those that it reads."""
        code = self.code
        if min_lanes > len(code):
            return [(i,) for i in range(len(code))]
        numbers: dict[Any, int] = {}
        shapes: list[int] = []
        members: dict[int, list[int]] = defaultdict(list)
        for i, (op, operands, detail) in enumerate(code):
            own = detail[0] if op == "load" else i if op in VECTOR_OPS else None
            shapes.append(
                numbers.setdefault((op, own, *[shapes[j] for j in operands]), len(numbers))
            )
            members[shapes[i]].append(i)
        rank = [0] * len(code)  # within the group; sorting by it makes operands consecutive
        groups: list[Sequence[int]] = []
        for group in members.values():
            op = code[group[0]][0]
            if op in ("load", "pick"):
                for i in group:
                    rank[i] = code[i][2][1] if op == "load" else code[i][2]
            elif op != "const" and len(group) > 1:
                group.sort(key=lambda i: [rank[j] for j in code[i][1]])
                for position, i in enumerate(group):
                    rank[i] = position
            is_loop = len(group) >= min_lanes and op not in ("const", "load", "pick")
            groups += [group] if is_loop else [(i,) for i in group]
        return groups

    def _cut(self, groups: list[Sequence[int]], per_row: Container[str]) -> None:
        """Each group joins the earliest segment that can hold it."""
        code, segments = self.code, dict[tuple[int, _Kind], Segment]()
        stages, kinds = [-1] * len(code), [_Kind(0, "shared")] * len(code)
        group_of: dict[int, Sequence[int]] = {}
        for group in groups:
            first, lanes = group[0], len(group)
            op, operands, detail = code[first]
            if op == "load" and detail[0] in per_row:
                kinds[first] = _Kind(0, "scratch")
            elif op == "pick":
                stages[first], kinds[first] = stages[operands[0]], kinds[operands[0]]
            if op in ("const", "load", "pick"):
                continue
            buffer = "scratch" if "scratch" in [kinds[j].buffer for j in operands] else "shared"
            kind, stage = _Kind(lanes, buffer, first if op in VECTOR_OPS else -1), 0
            for k, j in enumerate(operands):
                # Within one loop, a lane can read only its own lane of an earlier group.
                is_aligned = lanes == 1 or [code[i][1][k] for i in group] == group_of.get(j)
                stage = max(stage, stages[j] + (kinds[j] != kind or not is_aligned))
            if (stage, kind) not in segments:
                segments[stage, kind] = Segment(lanes, buffer)
            segments[stage, kind].groups.append(group)
            for i in group:
                stages[i], kinds[i] = stage, kind
            if lanes > 1:
                group_of[first] = group
        for _, whole in sorted(segments.items()):
            if whole.lanes == 1:  # the order of the program keeps few numbers alive at once
                whole.groups.sort(key=lambda group: group[0])
            self.segments += [
                Segment(whole.lanes, whole.buffer, whole.groups[start : start + PIECE])
                for start in range(0, len(whole.groups), PIECE)
            ]

    def _allocate(self) -> None:
        """Only what another segment reads needs a place; the rest stays in registers."""
        code, escaping = self.code, set(self.outputs)
        for segment in self.segments:
            members = {i for group in segment.groups for i in group}
            escaping |= {j for i in members for j in code[i][1]} - members
        picks = defaultdict(list)
        for i, (op, operands, detail) in enumerate(code):
            if op == "load":
                self.places[i] = detail
            elif op == "pick":
                picks[operands[0]].append(i)
        for segment in self.segments:
            for group in segment.groups:
                op, operands, detail = code[group[0]]
                if op == "pack":
                    self._place_pack(group[0], segment.buffer)
                elif op == "product":
                    buffer, start = self.places[group[0]] = self.reserve(segment.buffer, detail[0])
                    self.places.update({i: (buffer, start + code[i][2]) for i in picks[group[0]]})
                elif not escaping.isdisjoint(group):
                    unit = 1 if segment.lanes == 1 else self.width
                    buffer, start = self.reserve(segment.buffer, len(group), unit)
                    self.places.update({i: (buffer, start + k) for k, i in enumerate(group)})
        self.segments = [each for each in self.segments if each.groups[0][0] not in self.in_place]

    def _place_pack(self, pack: int, buffer: str) -> None:
        """Numbers that stand side by side need no copy, if they will stay as they are. Those
        of a pack marked "whole" are read in whole vectors, which only our own buffers allow."""
        _, operands, detail = self.code[pack]
        run = self.run_of(operands)
        usable = ("scratch", "shared") if detail == "whole" else ("scratch", "shared", "X")
        if not operands or (run and run[0] in usable):
            self.places[pack] = run or (buffer, 0)
            self.in_place.add(pack)
        else:
            self.places[pack] = self.reserve(buffer, len(operands))

    def reserve(self, buffer: str, count: int, unit: int | None = None) -> Place:
        """Room in whole, aligned units: by default vectors, since that is what gets stored."""
        start = round_up(self.sizes[buffer], unit or self.width)
        self.sizes[buffer] = start + round_up(count, unit or self.width)
        return buffer, start

    def run_of(self, values: Sequence[int]) -> Place | None:
        """Where the values start, if they already stand side by side."""
        if not values or values[0] not in self.places:
            return None
        buffer, start = self.places[values[0]]
        is_run = all(self.places.get(i) == (buffer, start + k) for k, i in enumerate(values))
        return (buffer, start) if is_run else None


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
