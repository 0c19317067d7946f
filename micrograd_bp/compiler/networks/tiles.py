"""One matrix product, tiled over the vector registers. It serves outputs, δs and gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from micrograd_bp.compiler.instructions import compute
from micrograd_bp.compiler.llvm import Function, Int, lanes, literal, vector

UNROLL_UP_TO = 8


@dataclass(frozen=True)
class Product:
    """C[i][j] = Σₖ A[i][k]·B[k][j], with lanes along j."""

    rows: tuple[Int, Int]  # the range of i
    usual_rows: int
    columns: int
    depth: Int
    left: Callable[[Int, int], Callable[[Int], list[str]]]  # (i, height) → k → A[i…][k], loaded
    right: Callable[[Int], str]  # k → where B[k] starts
    finish: Callable[[Int, Int, str], None]  # takes i, j and a vector of C
    start: str | None = None  # where a row to add to each of C's starts
    first_column: Int = 0


@dataclass(frozen=True)
class Grid:
    """A matrix in memory, with room after it to read whole blocks."""

    start: str
    stride: int
    rows: int
    columns: int

    def block(self, fn: Function, i: Int, j: Int, width: int) -> list[str]:
        corner = fn.at(self.start, fn.add(fn.times(i, self.stride), j))
        return [
            fn.load(fn.at(corner, min(k, self.rows - 1) * self.stride), width) for k in range(width)
        ]


def write_product(fn: Function, product: Product, width: int) -> None:
    vectors, registers = -(-product.columns // width), 24 if width == 8 else 12
    most = 8 if product.usual_rows == 1 else 4 if width == 8 else 3
    panel = -(-vectors // -(-vectors // most))  # as even as can be
    whole = vectors // panel * panel
    with fn.loop(0, whole * width, panel * width) as loop:
        _write_panel(fn, product, fn.add(product.first_column, loop.index), panel, registers, width)
    if vectors > whole:
        j = fn.add(product.first_column, whole * width)
        _write_panel(fn, product, j, vectors - whole, registers, width)


def _write_panel(
    fn: Function, product: Product, j: Int, vectors: int, registers: int, width: int
) -> None:
    def cost(height: int) -> float:
        """Eight sums must be under way to fill the pipelines; rows left over go singly."""
        tiles, rest = divmod(product.usual_rows, height)
        return tiles * (max(height * vectors, 8) + (height + vectors) / 4) + rest * 9

    height = min(range(1, min(registers // vectors, 10) + 1), key=cost)
    first, last = product.rows
    if isinstance(first, int) and isinstance(last, int):
        middle: Int = last - (last - first) % height
    else:
        left_over = fn.let(f"srem i64 {fn.minus(last, first)}, {height}") if height > 1 else 0
        middle = fn.minus(last, left_over)
    for start, stop, rows in ((first, middle, height), (middle, last, 1)):
        if start != stop:
            with fn.loop(start, stop, rows) as loop:
                _write_tile(fn, product, loop.index, j, rows, vectors, width)


def _write_tile(
    fn: Function, product: Product, i: Int, j: Int, height: int, vectors: int, width: int
) -> None:
    def vectors_at(pointer: str) -> list[str]:
        start = fn.at(pointer, j)
        return [fn.load(fn.at(start, v * width), width) for v in range(vectors)]

    def add_term(k: Int, sums: list[str]) -> list[str]:
        bs = vectors_at(product.right(k))
        terms: list[str] = []
        for a in left(k):
            a = fn.splat(a, width)
            terms += [
                compute(fn, "fma", [a, b, sums[len(terms) + v]], width) for v, b in enumerate(bs)
            ]
        return terms

    left = product.left(i, height)
    sums = (
        vectors_at(product.start) if product.start else [literal(-0.0, width)] * vectors
    ) * height
    if isinstance(product.depth, int) and product.depth <= UNROLL_UP_TO:
        # A lone sum would wait for each of its terms in turn, so make two and add them.
        is_split = len(sums) <= 2 and product.depth > 3
        halves = [sums, [literal(-0.0, width)] * len(sums)]
        for k in range(product.depth):
            halves[k % 2 * is_split] = add_term(k, halves[k % 2 * is_split])
        sums = [compute(fn, "add", pair, width) for pair in zip(*halves)] if is_split else halves[0]
    else:
        with fn.loop(0, product.depth, carried=sums, kind=vector(width)) as loop:
            loop.values = add_term(loop.index, loop.values)
        sums = loop.values
    for n, total in enumerate(sums):
        product.finish(fn.add(i, n // vectors), fn.add(j, n % vectors * width), total)


def write_transpose(fn: Function, source: Grid, target: str, stride: int, width: int) -> None:
    """Block by block. The target must be padded to whole blocks."""
    with fn.loop(0, source.rows, width) as down, fn.loop(0, source.columns, width) as across:
        block = source.block(fn, down.index, across.index, width)
        corner = fn.at(target, fn.add(fn.times(across.index, stride), down.index))
        for k, row in enumerate(_transposed(fn, block)[: source.columns]):
            fn.store(row, fn.at(corner, k * stride), width)


def write_row_sums(fn: Function, matrix: Grid, factors: str, target: str, width: int) -> None:
    """matrix·factors. For one vector that beats transposing the matrix first."""
    kind, zeros, whole = vector(width), literal(0, width), matrix.columns // width * width

    def add_terms(i: Int, j: Int, sums: list[str]) -> list[str]:
        factor = fn.load(fn.at(factors, j), width)
        rows = matrix.block(fn, i, j, width)
        return [compute(fn, "fma", [row, factor, total], width) for row, total in zip(rows, sums)]

    with fn.loop(0, matrix.rows, width) as down:
        with fn.loop(0, whole, width, [zeros] * width, kind) as across:
            across.values = add_terms(down.index, across.index, across.values)
        sums = across.values
        if rest := matrix.columns - whole:  # the lanes beyond the last column hold anything
            real = f"<{width} x i1> " + lanes([int(k < rest) for k in range(width)], "i1")
            pairs = zip(add_terms(down.index, whole, sums), sums)
            sums = [fn.let(f"select {real}, {kind} {more}, {kind} {same}") for more, same in pairs]
        total = reduce(lambda a, b: compute(fn, "add", [a, b], width), _transposed(fn, sums))
        fn.store(total, fn.at(target, down.index), width)


def _transposed(fn: Function, block: list[str]) -> list[str]:
    """A square of vectors, transposed by interleaving its halves."""
    width = len(block)
    kind, half = vector(width), width // 2
    zips = [
        f"<{width} x i32> " + lanes([start + k // 2 + k % 2 * width for k in range(width)], "i32")
        for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(block[:half], block[half:])
        block = [
            fn.let(f"shufflevector {kind} {a}, {kind} {b}, {z}") for a, b in pairs for z in zips
        ]
    return block
