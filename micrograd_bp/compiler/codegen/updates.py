"""Which arrays can be changed where they are, so that a write costs no more than it writes.

In a program a write gives a new array. It can have the memory of the old one, its base, once
all others have read that. The same goes for a sum onto such an array, and for a loop or a branch
that hands one through.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakKeyDictionary

from micrograd_bp.compiler.ir.checks import guards, may_overtake
from micrograd_bp.compiler.ir.program import Program, extent_of

_known: WeakKeyDictionary[Program, dict[frozenset[int], "Updates"]] = WeakKeyDictionary()


class Updates:
    """`owned` are the inputs that the program may overwrite."""

    @classmethod
    def of(cls, program: Program, owned: frozenset[int]) -> "Updates":
        found = _known.setdefault(program, {})
        if owned not in found:
            found[owned] = cls(program, owned)
        return found[owned]

    def __init__(self, program: Program, owned: frozenset[int]) -> None:
        self.code, self.outputs, self.owned = program.code, program.outputs, owned
        self.order: Sequence[int] = range(program.inputs, len(self.code))
        self.bases: dict[int, int] = {}  # of each update
        self.in_place: set[int] = set()  # the other updates begin with a copy
        self.unread: dict[int, list[int]] = {}  # a loop's states that are updates, but no results
        self.overwritten: set[int] = set()
        self.waits: dict[int, set[int]] = defaultdict(set)  # for these, besides its operands
        if not (owned or "write" in program.ops):
            return
        self.users: dict[int, set[int]] = defaultdict(set)
        for i in self.order:
            for j in self.code[i][1]:
                self.users[j].add(i)
        for i in self.order:
            self.bases.update(self._bases_at(i))
        hopeful = [i for i in self.bases if self._may_have_base(i)]
        for i in hopeful:
            for early in (self._maker(i), *self._terms(i)):
                self.waits[early] |= self.before(i) - {early}
        self.order = self._scheduled(program.inputs, guards(program))
        turns = {i: turn for turn, i in enumerate(self.order)}
        for i in hopeful:
            is_last = all(turns.get(j, -1) < turns[self._maker(i)] for j in self.before(i))
            if is_last and self.bases[i] not in self.overwritten:
                self.in_place.add(i)
                self.overwritten.add(self.bases[i])

    def before(self, i: int) -> set[int]:
        """What must be done before an update may begin."""
        return {self.bases[i], *self.users[self.bases[i]]} - {self._maker(i)}

    def origin(self, position: int) -> int | None:
        """The value in whose memory an output ends up, unless another output is there too."""
        i = self.outputs[position]
        if self.outputs.count(i) > 1:
            return None
        while i in self.in_place:
            i = self.bases[i]
        return i

    def _maker(self, i: int) -> int:
        return self.code[i][1][0] if self.code[i][0] == "result" else i

    def _is_owned(self, i: int) -> bool:
        return i in self.owned or i in self.bases

    def _may_have_base(self, i: int) -> bool:
        base, (op, operands, _) = self.bases[i], self.code[self._maker(i)]
        is_only_use = op == "cond" or operands.count(base) == 1
        return self._is_owned(base) and is_only_use and base not in self.outputs

    def _bases_at(self, i: int) -> dict[int, int]:
        op, operands, detail = self.code[i]
        if op == "write":
            return {i: operands[0]}
        if op == "merge":
            owned = [j for j in operands if self._is_owned(j) and operands.count(j) == 1]
            return {i: owned[0]} if owned else {}
        if op not in ("loop", "cond"):
            return {}
        found = (self._in_loop if op == "loop" else self._in_cond)(operands, *detail)
        results = {self.code[j][2].position: j for j in self.users[i]}
        self.unread[i] = [k for k in found if k not in results and op == "loop"]
        return {results[k]: base for k, base in found.items() if k in results}

    def _worth_trying(self, arrays: Iterable[int], *bodies: Program) -> set[int]:
        writes = any("write" in body.ops for body in bodies)
        return {j for j in arrays if extent_of(self.code[j]) > 0 and (writes or self._is_owned(j))}

    def _in_loop(self, operands: Sequence[int], steps: object, body: Program) -> dict[int, int]:
        starts = operands[1 : 1 + steps.states]  # type: ignore[attr-defined]
        arrays = self._worth_trying(starts, body)
        states = {1 + k for k, j in enumerate(starts) if j in arrays}
        while states:
            inner = Updates.of(body, frozenset(states))
            if not (failed := {i for i in states if inner.origin(i - 1) != i}):
                break
            states -= failed
        return {i - 1: operands[i] for i in states}

    def _in_cond(self, operands: Sequence[int], yes: Program, no: Program) -> dict[int, int]:
        sides = (yes, operands[1 : 1 + yes.inputs]), (no, operands[1 + yes.inputs :])
        arrays, found = self._worth_trying(set(sides[0][1]) & set(sides[1][1]), yes, no), {}
        while arrays:
            origins = []
            for body, given in sides:
                inputs = {i: j for i, j in enumerate(given) if j in arrays and given.count(j) == 1}
                inner = Updates.of(body, frozenset(inputs))
                origins.append([inputs.get(inner.origin(k)) for k in range(len(body.outputs))])  # type: ignore[arg-type]
            found = {k: a for k, (a, b) in enumerate(zip(*origins)) if a == b and a is not None}
            if arrays == set(found.values()):
                break
            arrays = set(found.values())
        return found

    def _terms(self, i: int) -> Iterator[int]:
        """The instructions that could add straight onto a sum, if they came late enough."""
        op, operands, _ = self.code[i]
        for j in operands if op == "merge" else operands[:1] if op == "place" else ():
            is_array = extent_of(self.code[j]) and self.code[j][0] != "input"
            if is_array and j != self.bases.get(i) and j not in self.bases:
                yield self._maker(j)
                yield from self._terms(j)

    def _scheduled(self, first: int, guard_of: dict[int, int]) -> list[int]:
        """In the program's order, but with each wait that can be met."""
        needs = {i: {j for j in self.code[i][1] if j >= first} for i in self.order}
        for i, guard in guard_of.items():
            if not may_overtake(self.code[guard], self.code[i]):
                needs[i].add(guard)
        wishes = {i: {j for j in self.waits.get(i, ()) if j >= first} for i in self.order}
        followers = defaultdict(list)
        for i in self.order:
            for j in needs[i] | wishes[i]:
                followers[j].append(i)
        ready = sorted((bool(wishes[i]), i) for i in self.order if not needs[i])
        order: dict[int, None] = {}
        while ready:
            _, i = heapq.heappop(ready)
            if i not in order:
                order[i] = None
                for j in followers[i]:
                    needs[j].discard(i)
                    wishes[j].discard(i)
                    if not needs[j]:
                        heapq.heappush(ready, (bool(wishes[j]), j))
        return list(order)
