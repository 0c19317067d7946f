"""One matrix product, tiled over the vector registers. It serves outputs, δs and gradients.

Tiles take "nothing" for zero. Where that could matter, a vector is worked out again, with masks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from micrograd_bp.compiler.codegen.instructions import as_mask, compute, test
from micrograd_bp.compiler.codegen.lanes import Buffer, Lanes, Real, Whole
from micrograd_bp.compiler.codegen.llvm import Int, literal, round_up
from micrograd_bp.compiler.codegen.memory import Memory
from micrograd_bp.engine.blocks.block import NUMBER

UNROLL_UP_TO = 8


@dataclass(frozen=True)
class Factor:
    """One matrix: its own index is the result's row or column, and k is summed over."""

    buffer: Buffer
    apart: int  # along its own index
    deep: int  # along k
    span: tuple[Int, Int]  # of its own index
    usual: int  # the length of that span, or all but always
    skips: bool
    chosen: Buffer | None = None  # the numbers of the rows to take
    is_chosen_by_k: bool = False
    ahead: int = 0  # words from an entry to its like in the next block of the caller's rows
    is_ragged: bool = False  # the span may end within its last vector

    def at(self, lanes: Lanes, own: Whole, k: Whole) -> Buffer:
        indices: list[Whole | Buffer] = [own, k]
        if self.chosen:
            axis = self.is_chosen_by_k
            indices[axis] = lanes.view(self.chosen, 0, NUMBER, (indices[axis], 1))
        return lanes.view(self.buffer, 0, NUMBER, *zip(indices, (self.apart, self.deep)))


@dataclass(frozen=True)
class Product:
    """Lanes run along the columns, which are those of `right`."""

    left: Factor
    right: Factor
    depth: tuple[Int, Int]
    finish: Callable[[Lanes, Whole, Whole, Real], None]  # takes a row, a column and a vector
    keeps_nothing: bool  # a sum of no terms must be nothing, and not zero

    def flipped(self) -> "Product":
        return replace(
            self,
            left=self.right,
            right=self.left,
            finish=lambda lanes, i, j, total: self.finish(lanes, j, i, total),
        )


def write_product(lanes: Lanes, memory: Memory, product: Product) -> None:
    wide, left, right = lanes.widened(), product.left, product.right
    is_fixed = left.span == (0, left.usual) and not left.chosen  # as a tile's columns must be
    if right.usual == 1 < left.usual and left.deep == 1 and not left.is_chosen_by_k:
        return _write_row_sums(wide, product.flipped())
    if right.apart != 1 == right.deep and left.usual == 1:
        return _write_row_sums(wide, product)
    if is_fixed and left.apart == 1 and (right.usual == 1 or 1 not in (right.apart, right.deep)):
        product, left, right = product.flipped(), right, left
    elif right.apart != 1 == right.deep and isinstance(product.depth[1], int) and right.usual > 1:
        product = replace(product, right=_transposed_copy(wide, memory, right, product.depth[1]))
    vectors, width = -(-right.usual // wide.width), wide.width
    most = 8 if left.usual == 1 else 4 if width == 8 else 3
    panel = -(-vectors // -(-vectors // most))  # as even as can be
    whole, first = right.usual // (panel * width) * panel * width, right.span[0]
    if whole:
        with lanes.ll.rounds(0, whole, panel * width) as loop:
            _write_panel(wide, product, lanes.ll.add(first, loop.index), panel * width)
    if whole < right.usual:
        _write_panel(wide, product, lanes.ll.add(first, whole), right.usual - whole)


def _write_panel(wide: Lanes, product: Product, j: Int, columns: int) -> None:
    ll, vectors = wide.ll, -(-columns // wide.width)

    def cost(height: int) -> float:
        """Eight sums must be under way to fill the pipelines; rows left over go singly."""
        tiles, rest = divmod(product.left.usual, height)
        return tiles * (max(height * vectors, 8) + (height + vectors) / 4) + rest * 9

    registers = 24 if wide.width == 8 else 12
    height = min(range(1, min(registers // vectors, 10) + 1), key=cost)
    first, last = product.left.span
    middle = last if height == 1 else ll.add(first, ll.rounded_down(ll.minus(last, first), height))
    for start, stop, rows in ((first, middle, height), (middle, last, 1)):
        if start != stop:
            with ll.rounds(start, stop, rows) as loop:
                _write_tile(wide, product, loop.index, j, rows, columns)


def _write_tile(wide: Lanes, product: Product, i: Int, j: Int, height: int, columns: int) -> None:
    ll, width, left, right = wide.ll, wide.width, product.left, product.right
    starts = range(0, columns, width)
    spots = [(wide.ending_after(columns - v), Whole(ll.add(j, v), True, True)) for v in starts]
    if right.is_ragged:
        spots[-1] = wide.ending_after(ll.minus(right.span[1], spots[-1][1].value)), spots[-1][1]
        columns = ll.smaller(columns, ll.minus(right.span[1], j))  # type: ignore[assignment]
    rows = [
        left.at(wide, Whole(ll.add(i, n)), Whole(0))
        for n in range(height)
        if not left.is_chosen_by_k
    ]

    def add_term(k: Int, sums: Sequence[str]) -> list[str]:
        if left.is_chosen_by_k:
            _prefetch(wide, left, i, ll.add(k, product.depth[1]))
            corner = left.at(wide, Whole(i), Whole(k))
            entries = [wide.view(corner, n * left.apart, NUMBER) for n in range(height)]
        else:
            entries = [wide.view(row, 0, NUMBER, (Whole(k), left.deep)) for row in rows]
        if left.ahead and left.deep == 1:
            _fetch(wide, wide.view(rows[0], left.ahead, NUMBER, (Whole(k), height)))
        bs = [lanes.real(right.at(lanes, column, Whole(k)), True) for lanes, column in spots]
        factors = ((wide.real(a, is_varying=True), b) for a in entries for b in bs)
        return [compute(ll, "fma", [*pair, total], width) for pair, total in zip(factors, sums)]

    zeros, (first, last) = [literal(0, width)] * (len(spots) * height), product.depth
    is_short = isinstance(first, int) and isinstance(last, int) and last - first <= UNROLL_UP_TO
    # Few sums would each wait for their terms in turn, so make two sets and add them.
    count, sets = len(zeros), 2 if len(zeros) <= 4 and not (is_short and int(last) < 4) else 1
    sums = zeros * sets
    if is_short:
        for k in range(int(first), int(last)):
            own = slice(k % sets * count, (k % sets + 1) * count)
            sums[own] = add_term(k, sums[own])
    else:
        middle = last if sets == 1 else ll.add(first, ll.rounded_down(ll.minus(last, first), 2))
        with ll.loop(first, middle, sets, sums) as loop:
            halves = [loop.values[n * count : (n + 1) * count] for n in range(sets)]
            loop.values = [
                x for n, own in enumerate(halves) for x in add_term(ll.add(loop.index, n), own)
            ]
        sums = loop.values
        if middle != last:
            with ll.loop(middle, last, 1, sums[:count]) as loop:
                loop.values = add_term(loop.index, loop.values)
            sums[:count] = loop.values
    if sets > 1:
        sums = [compute(ll, "add", pair, width) for pair in zip(sums[:count], sums[count:])]
    _finish(wide, product, (i, height), (j, columns), spots, sums)


def _finish(
    wide: Lanes,
    product: Product,
    rows: tuple[Int, int],
    columns: tuple[Int, Int],
    spots: Sequence[tuple[Lanes, Whole]],
    sums: Sequence[str],
) -> None:
    ll, width, (i, height), (j, count) = wide.ll, wide.width, rows, columns
    cells = list(zip([(n, *spot) for n in range(height) for spot in spots], sums))

    def finish_all() -> None:
        for (n, lanes, column), total in cells:
            product.finish(lanes, Whole(ll.add(i, n)), column, Real(total, is_varying=True))

    if not (product.left.skips or product.right.skips):
        return finish_all()
    predicate, doubts = "ueq" if product.keeps_nothing else "uno", []
    for (_, lanes, _), total in cells:
        doubts.append(
            lanes.only(test(ll, predicate, total, literal(0, width), width=width)).active or ""
        )
    is_doubtful = ll.any(reduce(lambda a, b: ll.logic("or", a, b, width), doubts), width)
    with (
        ll.when(is_doubtful, is_rare=True),
        ll.rounds(0, height) as down,
        ll.rounds(0, count, width) as across,
    ):
        lanes = wide.ending_after(ll.minus(count, across.index))
        row, column = Whole(ll.add(i, down.index)), Whole(ll.add(j, across.index), True, True)
        product.finish(lanes, row, column, _careful_sum(lanes, product, row, column))
    with ll.when(ll.logic("xor", is_doubtful, "true", 1)):
        finish_all()


def _careful_sum(lanes: Lanes, product: Product, row: Whole, column: Whole) -> Real:
    ll, width = lanes.ll, lanes.width
    with ll.loop(*product.depth, carried=[literal(-0.0, width)]) as loop:
        sides = (product.left, row), (product.right, column)
        factors = [lanes.real(side.at(lanes, own, Whole(loop.index)), True) for side, own in sides]
        (before,) = loop.values
        total = compute(
            ll, "fma", [*factors, compute(ll, "add", [before, literal(0, width)], width)], width
        )
        for (side, _), x in zip(sides, factors):
            if side.skips:
                is_nothing = as_mask(ll, compute(ll, "is_nothing", [x], width), width)
                total = ll.select(is_nothing, before, total, width)
        loop.values = [total]
    return Real(loop.values[0], is_varying=True)


def _prefetch(lanes: Lanes, factor: Factor, i: Int, k: Int) -> None:
    """Shuffled rows come from main memory, so ask for the next batch's in good time."""
    ll, chosen = lanes.ll, factor.chosen
    if chosen and chosen.end is not None:
        k = ll.smaller(k, ll.add(ll.minus(chosen.end, chosen.offset), -1))
        _fetch(lanes, factor.at(lanes, Whole(i), Whole(k)), level=2)


def _fetch(lanes: Lanes, entry: Buffer, level: int = 1) -> None:
    """Into the cache of that level. Any address will do."""
    pointer = lanes.ll.at(entry.base, entry.offset)
    lanes.ll.call(
        "void", "llvm.prefetch.p0", ("ptr", pointer), ("i32", 0), ("i32", 4 - level), ("i32", 1)
    )


def _write_row_sums(wide: Lanes, product: Product) -> None:
    """With lanes along k. For a single row, that beats transposing the other matrix first."""
    ll, width, left, right = wide.ll, wide.width, product.left, product.right

    def columns(i: Whole, outer: Lanes, j: Whole, *_: object) -> list[str]:
        steps = [n if outer.last is None else ll.smaller(n, outer.last) for n in range(width)]
        if right.chosen:
            rows = [right.at(wide, Whole(ll.add(j.value, n)), Whole(0)) for n in steps]
        else:
            corner = right.at(wide, Whole(j.value), Whole(0))
            rows = [wide.view(corner, ll.times(n, right.apart), NUMBER) for n in steps]

        def add_terms(lanes: Lanes, k: Whole, sums: list[str], _: str) -> list[str]:
            factor, terms = lanes.real(left.at(lanes, i, k), is_varying=True), []
            for row, total in zip(rows, sums):
                entries = lanes.real(lanes.view(row, 0, NUMBER, (k, right.deep)), is_varying=True)
                term = compute(ll, "fma", [entries, factor, total], width)
                terms.append(ll.select(lanes.tail, term, total, width) if lanes.tail else term)
            return terms

        sums = wide.sweep(*product.depth, add_terms, [literal(0, width)] * width)
        while len(sums) > 1:  # each round adds neighbours, and halves the number of vectors
            orders = [range(start, 2 * width, 2) for start in (0, 1)]
            pairs = zip(sums[::2], sums[1::2])
            halves = [[ll.shuffle(a, b, order, width) for order in orders] for a, b in pairs]
            sums = [compute(ll, "add", pair, width) for pair in halves]
        count = width if outer.last is None else ll.add(outer.last, 1)
        _finish(wide, product, (i.value, 1), (j.value, count), [(outer, j)], sums)
        return []

    with ll.rounds(*left.span) as down:
        wide.sweep(*right.span, partial(columns, Whole(down.index)))


def _transposed_copy(wide: Lanes, memory: Memory, factor: Factor, depth: int) -> Factor:
    """Square by square, each transposed by interleaving its halves."""
    ll, width, (first, last) = wide.ll, wide.width, factor.span
    stride, half = stride_for(factor.usual, width), width // 2
    copy = memory.array(wide, round_up(depth, width) * stride)
    zips = [[start + k // 2 + k % 2 * width for k in range(width)] for start in (0, half)]
    with ll.rounds(0, factor.usual, width) as across:
        owns = [
            ll.smaller(ll.add(ll.add(first, across.index), n), ll.add(last, -1))
            for n in range(width)
        ]

        def square(lanes: Lanes, k: Whole, *_: object) -> list[str]:
            block = [lanes.real(factor.at(lanes, Whole(own), k)) for own in owns]
            for _round in range(half.bit_length()):
                block = [
                    ll.shuffle(a, b, z, width)
                    for a, b in zip(block[:half], block[half:])
                    for z in zips
                ]
            corner = ll.at(copy.base, copy.offset, ll.times(k.value, stride), across.index)
            for n, row in enumerate(block):
                ll.store(row, ll.at(corner, n * stride), ll.kinds[row])
            return []

        wide.sweep(0, depth, square, is_long=True)
    shifted = copy._replace(offset=ll.minus(copy.offset, first))
    return replace(factor, buffer=shifted, apart=1, deep=stride, chosen=None)


def stride_for(count: int, width: int) -> int:
    """Whole vectors; many come to an odd number, so that rows spread over the cache's sets."""
    vectors = -(-count // width)
    return (vectors | 1 if vectors >= 8 else vectors) * width
