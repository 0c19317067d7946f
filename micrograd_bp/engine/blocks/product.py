"""The matrix product. Both of its derivatives are the same product, with the roles changed."""

from collections.abc import Sequence
from typing import NamedTuple

from micrograd_bp.engine.blocks.block import Block, Gradient, Parts, Tangents, extent_of
from micrograd_bp.engine.blocks.linear import arrived, is_partial, marked
from micrograd_bp.engine.op import Scalar


class Matrix(NamedTuple):
    """How a matrix lies in a flat array. What stands in any padding is never read."""

    down: int
    across: int
    skips: bool = False  # a term with an entry that is nothing is left out, NaN or not

    @property
    def T(self) -> "Matrix":
        return Matrix(self.across, self.down, self.skips)


class Contraction(NamedTuple):
    """out[i, j] = Σₖ left[i, k]·right[k, j]"""

    rows: int
    depth: int
    columns: int
    left: Matrix
    right: Matrix
    out: Matrix
    extent: int
    over: str = ""  # "rows" or "depth", if a third operand says how many of them there are


class Product(Block):
    name = "product"

    def __init__(self, detail: Contraction) -> None:
        self.detail = detail

    def pull(
        self,
        inputs: Sequence[Scalar],
        hub: Scalar,
        gradients: dict[int, Gradient],
        wanted: Sequence[bool],
    ) -> list[Gradient]:
        (a, b), (rows, depth, columns, left, right, out, *_) = inputs, self.detail
        gradient, out = marked(gradients[0]), out._replace(skips=is_partial(gradients[0]))
        by_a = Contraction(rows, columns, depth, out, right.T, left, extent_of(a))
        by_b = Contraction(depth, rows, columns, left.T, out, right, extent_of(b))
        return [
            _gradient(by_a, gradient, b) if wanted[0] else None,
            _gradient(by_b, a, gradient) if wanted[1] else None,
        ]

    def push(
        self, inputs: Sequence[Scalar], hub: Scalar, tangents: Sequence[Tangents]
    ) -> list[Tangents]:
        sums: dict[int, Parts] = {}
        for k, side in enumerate(("left", "right")):
            for j, tangent in tangents[k].items():
                matrix = getattr(self.detail, side)._replace(skips=is_partial(tangent))
                factors = [marked(tangent) if n == k else x for n, x in enumerate(inputs)]
                share = _gradient(self.detail._replace(**{side: matrix}), *factors)
                sums[j] = sums[j] + share if j in sums else share
        return [sums]


def _gradient(detail: Contraction, a: Scalar, b: Scalar) -> Gradient:
    detail = detail._replace(out=detail.out._replace(skips=False))
    return arrived(Product(detail)(a, b)[0], detail.left.skips or detail.right.skips)
