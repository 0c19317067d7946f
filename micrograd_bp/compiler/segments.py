"""A schedule's segments as LLVM text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from micrograd_bp.compiler.instructions import compute
from micrograd_bp.compiler.llvm import Function, Int, lanes, literal, vector
from micrograd_bp.compiler.schedule import Place, Schedule, Segment, round_up

Row: TypeAlias = Callable[[str], str]  # from a buffer's name to the start of its current row


class SegmentWriter:
    """Code for one row at a time, with lanes across the instructions of a group."""

    lanes_per_number = 1
    padded: tuple[str, ...] = ("scratch", "shared")  # where a vector may run past the last number

    def __init__(
        self, schedule: Schedule, buffers: Sequence[str], strides: Mapping[str, int]
    ) -> None:
        self.schedule, self.buffers, self.strides = schedule, buffers, strides
        self.code, self.places, self.width = schedule.code, schedule.places, schedule.width
        self.is_long = sum(len(segment.groups) + 10 for segment in schedule.segments) > 600

    def row_start(self, fn: Function, row: Int, buffer: str) -> str:
        stride = self.strides.get(buffer)
        return fn.at(f"%{buffer}", fn.times(row, stride)) if stride else f"%{buffer}"

    def row(self, fn: Function, row: Int) -> Row:
        return partial(self.row_start, fn, row)

    def write_all(
        self, fn: Function, first: Int, last: Int, segments: Iterable[Segment] | None = None
    ) -> None:
        for segment in self.schedule.segments if segments is None else segments:
            rows = (first, last) if segment.buffer == "scratch" else (0, 1)
            if self.is_long and rows != (0, 1):
                self.write(
                    fn.outlined(self.buffers, first=first, last=last), segment, "%first", "%last"
                )
            else:
                self.write(fn.outlined(self.buffers) if self.is_long else fn, segment, *rows)

    def write(self, fn: Function, segment: Segment, first: Int, last: Int) -> None:
        leader = segment.groups[0][0]
        op, operands, _ = self.code[leader]
        with fn.loop(first, last) as rows:
            row = self.row(fn, rows.index)
            if op == "pack":
                self.move(fn, row, dict(enumerate(operands)), self.places[leader])
            elif segment.lanes == 1:
                self.straight(fn, cache(row), [i for (i,) in segment.groups])
            else:
                self.looped(fn, row, segment)

    def straight(self, fn: Function, row: Row, members: Sequence[int]) -> None:
        names: dict[int, str] = {}
        for i in members:
            op, operands, _ = self.code[i]
            for j in operands:
                if j not in names:
                    names[j] = self.fetch(fn, row, j)
            names[i] = compute(fn, op, [names[j] for j in operands], self.lanes_per_number)
            if i in self.places:
                self.store(fn, row, names[i], self.places[i])

    def fetch(self, fn: Function, row: Row, value: int) -> str:
        if value in self.places:
            return self.load(fn, row, self.places[value])
        return literal(float(self.code[value][2]), self.lanes_per_number)

    def load(self, fn: Function, row: Row, place: Place) -> str:
        return fn.load(fn.at(row(place[0]), place[1]))

    def store(self, fn: Function, row: Row, name: str, place: Place) -> None:
        fn.store(name, fn.at(row(place[0]), place[1]))

    def looped(self, fn: Function, row: Row, segment: Segment) -> None:
        with fn.loop(0, segment.lanes, self.width) as loop:
            names: dict[tuple[int, ...], str] = {}
            for group in segment.groups:
                columns = list(zip(*(self.code[i][1] for i in group)))
                for column in columns:
                    if column not in names:
                        names[column] = self.fetch_lanes(fn, row, column, loop.index)
                name = compute(fn, self.code[group[0]][0], [names[c] for c in columns], self.width)
                names[tuple(group)] = name
                if group[0] in self.places:
                    buffer, start = self.places[group[0]]
                    fn.store(name, fn.at(row(buffer), fn.add(loop.index, start)), self.width)

    def fetch_lanes(self, fn: Function, row: Row, values: Sequence[int], index: Int) -> str:
        """values[index : index + width], in the cheapest way that their places allow."""
        width = self.width
        if len(set(values)) == 1:
            return fn.splat(self.fetch(fn, row, values[0]), width)
        if run := self.schedule.run_of(values):
            pointer = fn.at(row(run[0]), fn.add(index, run[1]))
            if run[0] in self.padded or len(values) % width == 0:
                return fn.load(pointer, width)
            left = fn.splat(fn.minus(len(values), index), width, "i64")
            mask = fn.let(f"icmp sgt {vector(width, 'i64')} {left}, {lanes(range(width), 'i64')}")
            arguments = ("ptr", pointer), ("i32", 8), (vector(width, "i1"), mask)
            name = f"llvm.masked.load.v{width}f64.p0"
            return fn.call(vector(width), name, *arguments, (vector(width), "zeroinitializer"))
        padded = [*values, *[values[-1]] * (round_up(len(values), width) - len(values))]
        start, offsets = self.locate(fn, row, padded)
        if values[0] not in self.places:
            return fn.load(fn.at(start, index), width)
        table = fn.at(fn.module.table(offsets, np.int64), index, "i64")
        return fn.join([fn.load(fn.at(start, fn.load_index(table, k))) for k in range(width)])

    def locate(self, fn: Function, row: Row, values: Sequence[int]) -> tuple[str, Sequence[int]]:
        """A pointer and offsets, for values that are all in one buffer or all constants."""
        if values[0] in self.places:
            return row(self.places[values[0]][0]), [self.places[i][1] for i in values]
        constants = [float(self.code[i][2]) for i in values]
        return fn.module.table(constants, np.float64), range(len(values))

    def move(self, fn: Function, row: Row, values: Mapping[int, int], to: Place) -> None:
        """Copy each value to its offset from a place."""
        by_buffer = defaultdict(list)
        for offset, i in values.items():
            by_buffer[self.places.get(i, ("", 0))[0]].append((to[1] + offset, i))
        for pairs in by_buffer.values():
            if len(pairs) <= 16:
                for target, i in pairs:
                    self.store(fn, row, self.fetch(fn, row, i), (to[0], target))
                continue
            start, sources = self.locate(fn, row, [i for _, i in pairs])
            copy_by_table(fn, start, sources, row(to[0]), [target for target, _ in pairs])


def copy_by_table(
    fn: Function,
    source: str,
    sources: Sequence[int],
    target: str,
    targets: Sequence[int],
    adding: bool = False,
) -> None:
    """target[targets[k]] = source[sources[k]], or +=, for each k in turn."""
    tables = fn.module.table(sources, np.int64), fn.module.table(targets, np.int64)
    with fn.loop(0, len(sources)) as loop:
        number = fn.load(fn.at(source, fn.load_index(tables[0], loop.index)))
        pointer = fn.at(target, fn.load_index(tables[1], loop.index))
        fn.store(compute(fn, "add", [fn.load(pointer), number], 1) if adding else number, pointer)


class LaneWriter(SegmentWriter):
    """Code for `width` rows at a time: every number is a vector, with a lane for each row."""

    def __init__(
        self, schedule: Schedule, buffers: Sequence[str], strides: Mapping[str, int], width: int
    ) -> None:
        super().__init__(schedule, buffers, strides)
        self.lanes_per_number = width

    def write_rows(self, fn: Function, outputs: Sequence[tuple[int, Place]]) -> None:
        """Rows %first to %last. The last vector steps back to end on the last row."""
        width = self.lanes_per_number

        def piece(row: Int) -> tuple[Function, Row]:
            target = fn.outlined(self.buffers, row=row) if is_long else fn
            return target, cache(self.row(target, "%row" if is_long else row))

        def write_segments(buffer: str, row: Int) -> None:
            for segment in self.schedule.segments:
                if segment.buffer == buffer:
                    self.straight(*piece(row), [i for (i,) in segment.groups])

        is_long = self.is_long or len(outputs) > 32
        write_segments("shared", 0)
        with fn.loop("%first", "%last", width) as loop:
            row = fn.smaller(loop.index, fn.add("%last", -width))
            write_segments("scratch", row)
            for start in range(0, len(outputs), 32):
                target, here = piece(row)
                for value, place in outputs[start : start + 32]:
                    self.store(target, here, self.fetch(target, here, value), place)

    def pointers(self, fn: Function, row: Row, place: Place) -> list[str]:
        """One pointer if the lanes stand side by side, and otherwise one for each."""
        (buffer, index), width = place, self.lanes_per_number
        if buffer in self.padded:
            return [fn.at(row(buffer), index * width)]
        stride = self.strides[buffer]
        return [fn.at(row(buffer), index + k * stride) for k in range(1 if stride == 1 else width)]

    def load(self, fn: Function, row: Row, place: Place) -> str:
        width = self.lanes_per_number
        if place[0] not in self.padded and place[0] not in self.strides:
            return fn.splat(super().load(fn, row, place), width)
        pointers = self.pointers(fn, row, place)
        return fn.join([fn.load(pointer, width // len(pointers)) for pointer in pointers])

    def store(self, fn: Function, row: Row, name: str, place: Place) -> None:
        pointers = self.pointers(fn, row, place)
        for part, pointer in zip(fn.split(name, len(pointers)), pointers):
            fn.store(part, pointer, self.lanes_per_number // len(pointers))
