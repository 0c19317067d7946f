"""Cutting a loop over rows at its vector-matrix products, which become matrix products.

Between them stand loops over the same rows. A sum of outer products over the rows is a matrix
product too: that is how a layer's gradient comes about.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from micrograd_bp.compiler.ir.program import STRUCTURAL, Program, extent_of, is_free, may_fail
from micrograd_bp.compiler.ir.rewriter import Made, Rewriter, Share
from micrograd_bp.engine.blocks.block import ANY_LENGTH
from micrograd_bp.engine.blocks.loops import Steps
from micrograd_bp.engine.blocks.product import Contraction

MANY = 256  # rows or terms; a product of more is taken a block at a time


class Batcher(Rewriter):
    def copy_loop(self, steps: Steps, body: Program, operands: Sequence[int]) -> Sequence[int]:
        rows = None if steps.states or steps.has_lanes else _Rows(self, steps, body, operands)
        return rows.cut() if rows and rows.batched else super().copy_loop(steps, body, operands)

    def _product(self, detail: Contraction, a: int, b: int, *more: int) -> int | None:
        """A long product is over rows too, and can then share a pass with the loops beside it."""
        rows, depth, columns, left, right, out, extent, _ = detail
        if more:
            return None
        if columns > max(rows, depth, MANY) and right.down == 1 and out.across >= rows:
            a, b, detail = b, a, Contraction(columns, depth, rows, right.T, left.T, out.T, extent)
            rows, depth, columns, left, right, out, *_ = detail
        if rows > max(depth, MANY) and left.down >= depth and out.down * rows == extent:
            over = "rows" if out.down >= columns else ""
        else:
            is_along = left.across >= rows and right.down >= columns
            over = "depth" if depth > max(4 * rows, 4 * columns, MANY) and is_along else ""
        operands = a, b, self.constant(getattr(detail, over or "rows"))
        return self.append("product", operands[: 2 + bool(over)], detail._replace(over=over))


class _Rows:
    def __init__(self, batcher: Batcher, steps: Steps, body: Program, operands: Sequence[int]):
        self.batcher, self.steps, self.body, self.code = batcher, steps, body, body.code
        self.count, n = operands[0], 1 + len(steps.shares)
        self.stacks = dict(enumerate(operands[1:n], 1))  # each value for all the rows
        self.sums: dict[int, int] = {}
        self.outer: Any = dict(enumerate(operands[n:], n))  # what is the same for all
        self.is_fixed = [i >= n for i in range(body.inputs)]
        for instruction in self.code[body.inputs :]:
            fixed = is_free(instruction) and all(self.is_fixed[j] for j in instruction[1])
            self.is_fixed.append(fixed)
        self.uses = Counter([*body.outputs, *(j for each in self.code for j in each[1])])
        self.terms = [j for i in body.outputs[steps.stacks :] for j in self._terms(i)]
        self.batched = {i: over for i in range(len(self.code)) if (over := self._over(i))}
        if any(op == "result" and detail.extent == ANY_LENGTH for op, _, detail in self.code):
            self.batched = {}  # each row's tape has its own length, so it cannot be handed on

    def _is_split(self, i: int) -> bool:
        op, operands, _ = self.code[i]
        return self.uses[i] == 1 and (op == "merge" or (op == "place" and len(operands) == 1))

    def _terms(self, i: int) -> list[int]:
        """A sum over the rows of a sum of arrays is the sum of each one's."""
        return [k for j in self.code[i][1] for k in self._terms(j)] if self._is_split(i) else [i]

    def _over(self, i: int) -> str:
        op, operands, detail = self.code[i]
        if op != "product" or self.is_fixed[operands[0]]:
            return ""
        if detail.rows == 1 and self.is_fixed[operands[1]]:
            return "rows"
        return "depth" if detail.depth == 1 and i in self.terms and self.uses[i] == 1 else ""

    def _is_repeated(self, i: int) -> bool:
        return self.code[i][0] in ("const", "table", "read", "input")

    def cut(self) -> list[int]:
        code, outputs, n = self.code, self.body.outputs, self.steps.stacks
        split = {i for i in range(len(code)) if self._is_split(i) and self._is_summed(i)}
        segments: dict[tuple[int, int], list[int]] = defaultdict(list)
        keys: list[tuple[int, int]] = []  # a stage, and -1 for plain arithmetic
        checks: list[int] = []
        for i, (op, operands, _) in enumerate(code):
            if may_fail(code[i]):  # they keep their order
                operands, checks = (*operands, *checks), [i]
            if self.is_fixed[i] and i >= self.body.inputs:
                self.outer[i] = self.batcher.copy(code[i], self.outer)
            kind = i if op in STRUCTURAL and op not in ("index", "require") else -1
            after = [keys[j][0] + (keys[j][1] != kind and keys[j][1] > -2) for j in operands]
            keys.append((max(after, default=0), -2 if self._is_repeated(i) else kind))
            if op == "result":
                keys[i] = keys[operands[0]]
            if not self._is_repeated(i) and i not in split:
                segments[keys[i]].append(i)
        self.escaping = set(outputs[:n])
        for members in segments.values():
            self.escaping |= {j for i in members for j in self._sources(code[i][1])} - set(members)
        self.escaping |= set(
            self._sources([i for i in (*outputs[:n], *self.terms) if self._is_repeated(i)])
        )
        for _, members in sorted(segments.items()):
            if members[0] in self.batched:
                self._multiply(members[0])
            else:
                stacked = [i for i in members if i in self.escaping]
                self._loop(members, stacked, [i for i in members if i in self.terms])
        return [*map(self._stack, outputs[:n]), *map(self._sum, outputs[n:])]

    def _is_summed(self, i: int) -> bool:
        todo = list(self.body.outputs[self.steps.stacks :])
        for j in todo:
            todo += self.code[j][1] if self._is_split(j) else ()
        return i in todo

    def _sources(self, values: Sequence[int]) -> list[int]:
        """The computed values behind these."""
        found = (self._sources(self.code[i][1]) if self._is_repeated(i) else [i] for i in values)
        return [i for each in found for i in each]

    def _loop(self, members: Sequence[int], stacked: Sequence[int], summed: Sequence[int]) -> None:
        batcher, code = self.batcher, self.code

        def step(counter: int, _: Sequence[int], share: Share) -> Made:
            moved = {0: counter, **self.outer}

            def fetch(i: int) -> int:
                if i not in moved and i in self.stacks:
                    moved[i] = share(self.stacks[i], extent_of(code[i]))
                elif i not in moved:
                    for j in code[i][1]:
                        fetch(j)
                    moved[i] = batcher.copy(code[i], moved)
                return moved[i]  # type: ignore[no-any-return]

            for i in members:
                fetch(i)
            return (), list(map(fetch, stacked)), list(map(fetch, summed))

        ops = {code[i][0] for i in members}
        has_lanes = bool(ops) and ops.isdisjoint(STRUCTURAL - {"index", "require"})
        steps = self.steps._replace(has_lanes=has_lanes)
        _, stacks, sums = batcher.loop(steps, self.count, (), step)
        self.stacks.update(zip(stacked, stacks))
        self.sums.update(zip(summed, sums))

    def _stack(self, i: int) -> int:
        if i not in self.stacks:
            self._loop((), [i], ())
        return self.stacks[i]

    def _sum(self, i: int) -> int:
        op, operands, detail = self.code[i]
        if self._is_split(i):
            return self.batcher.add(op, tuple(map(self._sum, operands)), detail)
        if i not in self.sums:
            self._loop((), (), [i])
        return self.sums[i]

    def _multiply(self, i: int) -> None:
        (_, (a, b), detail), over, limit = self.code[i], self.batched[i], self.steps.limit
        op, sources, window = self.code[a]
        if op == "read" and len(sources) == 2 and sources[0] in self.outer:  # X[row], in place
            rest = self.batcher.extent(array := self.outer[sources[0]])
            rest = ANY_LENGTH if rest == ANY_LENGTH else rest - window.offset
            left, apart = self.batcher.read(array, window.offset, rest), window.strides[0]
            more: tuple[int, ...] = self.count, self._stack(sources[1])
        else:
            left, apart, more = self._stack(a), extent_of(self.code[a]), (self.count,)
        if over == "rows":
            detail = detail._replace(
                left=detail.left._replace(down=apart),
                out=detail.out._replace(down=detail.extent),
                extent=limit * detail.extent if limit else ANY_LENGTH,
            )
        else:
            right = detail.right._replace(down=extent_of(self.code[b]))
            detail = detail._replace(left=detail.left._replace(across=apart), right=right)
        operands = left, self.outer[b] if over == "rows" else self._stack(b), *more
        product = self.batcher.add(
            "product", operands, detail._replace(over=over, **{over: limit or 0})
        )
        (self.stacks if over == "rows" else self.sums)[i] = product
