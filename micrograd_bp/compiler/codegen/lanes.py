"""Numbers and arrays as generated code holds them, for one step or for a vector of steps.

Where steps run side by side, a value is varying if it differs among them. The rest is computed
once, as scalars.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from micrograd_bp.compiler.codegen.instructions import as_mask, compute
from micrograd_bp.compiler.codegen.llvm import Int, Module, lanes, literal, repeated, vector
from micrograd_bp.compiler.ir.program import Check
from micrograd_bp.compiler.runtime.support import CULPRIT, FUEL, STATUS
from micrograd_bp.engine.blocks.block import NUMBER

INEXACT = Check(
    TypeError,
    "an argument has integers that float64 cannot hold, such as {:.0f}: subtract an offset, or "
    "make floats",
)


class Real(NamedTuple):
    name: str
    is_varying: bool = False


class Whole(NamedTuple):
    """An i64, or a vector of them. A counter is the first lane's, and goes up by 1 a lane."""

    value: Int
    is_varying: bool = False
    is_counter: bool = False
    is_data: bool = False  # from an array, so of any size


class Buffer(NamedTuple):
    """Lane l has its entry e at base + offset + e·step + l·apart + gaps[l].

    With the size of a number, it stands for that number, which is loaded where it is used.
    """

    base: str
    offset: Int
    size: Int
    step: int = 1
    apart: int = 0
    gaps: tuple[Int, ...] = ()
    is_varying: bool = False  # even with one address: then the lanes add to it together
    is_integer: bool = False
    is_padded: bool = False  # a vector may be read past its end
    owns_padding: bool = False  # or even written
    end: Int | None = None  # the offset at which the caller's array ends


Held: TypeAlias = Real | Whole | Buffer


class Checks(dict[Check, int]):
    """What can go wrong in a kernel, by the status that it then returns."""

    def __missing__(self, check: Check) -> int:
        return self.setdefault(check, len(self) + 1)


@dataclass(frozen=True)
class Lanes:
    ll: Module
    checks: Checks
    host_width: int
    width: int = 1
    last: Int | None = None  # in a loop's tail, the last lane that has a step
    tail: str | None = None  # the mask of those lanes
    active: str | None = None  # the mask of the lanes that take this way

    def width_of(self, is_varying: bool) -> int:
        return self.width if is_varying else 1

    def only(self, mask: str) -> "Lanes":
        both = self.ll.logic("and", mask, self.active, self.width) if self.active else mask
        return replace(self, active=both)

    def real(self, x: Held, is_varying: bool = False) -> str:
        """A double, or a vector of them if it is varying or asked to be."""
        if isinstance(x, Buffer):
            x = self.load(x)
        if isinstance(x, Whole):
            x = self._converted(x)
        return self.ll.splat(x.name, self.width) if is_varying > x.is_varying else x.name

    def mask(self, x: Held, is_varying: bool = False) -> str:
        width = self.width_of(x.is_varying)
        mask = as_mask(self.ll, self.real(x), width)
        return self.ll.splat(mask, self.width, "i1") if is_varying > x.is_varying else mask

    def _converted(self, x: Whole) -> Real:
        ll, width = self.ll, self.width_of(x.is_varying)
        if isinstance(x.value, int) and width == 1:
            return Real(literal(x.value))
        integers = self.integers(x)
        number = Real(ll.cast("sitofp", integers, width, "i64", "double"), x.is_varying)
        if x.is_data:
            self.require(
                ll.compare("eq", self._truncated(number), integers, width), number, INEXACT
            )
        return number

    def _truncated(self, x: Real) -> str:
        """Out of range it is any number, but a number."""
        width = self.width_of(x.is_varying)
        kind, whole = vector(width, "i64"), self.ll.cast("fptosi", x.name, width, "double", "i64")
        return self.ll.let(kind, f"freeze {kind} {whole}")

    def integers(self, x: Whole) -> Int:
        if not x.is_counter:
            return x.value
        kind, first = vector(self.width, "i64"), self.ll.splat(x.value, self.width, "i64")
        return self.ll.let(kind, f"add {kind} {first}, {lanes(range(self.width), 'i64')}")

    def whole(self, x: Held) -> Whole:
        x = self.load(x) if isinstance(x, Buffer) else x
        return x if isinstance(x, Whole) else Whole(self._truncated(x), x.is_varying)

    def require(self, holds: str, culprit: Held, check: Check) -> None:
        """Note the failure and go on: every loop that could last will see it, and end."""
        ll, width = self.ll, self.width_of("<" in self.ll.typed(holds)[0])
        fails = ll.logic("xor", holds, repeated("true", width, "i1"), width)
        if self.active:
            fails = fails if width > 1 else ll.splat(fails, self.width, "i1")
            fails, width = self.only(fails).active or "", self.width
        with ll.when(ll.any(fails, width), is_rare=True):
            if isinstance(culprit, Whole):
                culprit = culprit._replace(is_data=False)
            numbers = ll.split(self.real(culprit, width > 1), width)
            shown = numbers[-1]
            for has_failed, number in zip(ll.split(fails, width, "i1")[-2::-1], numbers[-2::-1]):
                shown = ll.select(has_failed, number, shown, 1)
            with ll.when(ll.compare("eq", ll.load(ll.at("%main", STATUS), "i64"), 0)):
                ll.store(shown, ll.at("%main", CULPRIT))
                ll.store(self.checks[check], ll.at("%main", STATUS), "i64")
            ll.store(-1, ll.at("%own", FUEL), "i64")

    def index(self, x: Held, check: Check) -> Whole:
        """From the end if it is negative. One that is out of range fails, and becomes 0."""
        x = self.load(x) if isinstance(x, Buffer) else x
        ll, width, given = self.ll, self.width_of(x.is_varying), self.integers(self.whole(x))
        kind, zero = vector(width, "i64"), repeated(0, width, "i64")
        length = repeated(check.length, width, "i64")
        wrapped = ll.let(kind, f"add {kind} {given}, {length}")
        wrapped = ll.select(ll.compare("slt", given, zero, width), wrapped, given, width, "i64")
        is_valid = ll.compare("ult", wrapped, length, width)
        if isinstance(x, Real):
            again = ll.cast("sitofp", given, width, "i64", "double")
            is_whole = as_mask(ll, compute(ll, "equal", [again, x.name], width), width)
            is_valid = ll.logic("and", is_valid, is_whole, width)
        self.require(is_valid, x, check)
        return Whole(ll.select(is_valid, wrapped, zero, width, "i64"), x.is_varying)

    def view(self, of: Buffer, offset: Int, size: Int, *terms: tuple[Held, int]) -> Buffer:
        """From entry offset + Σ index·stride on."""
        ll, apart, gaps = self.ll, of.apart, of.gaps
        for index, stride in terms:
            whole = self.whole(index)
            if whole.is_counter or not whole.is_varying:
                offset = ll.add(offset, ll.times(whole.value, stride))
                apart += stride * of.step * whole.is_counter
                continue
            vector = whole.value
            if self.tail:
                vector = ll.select(
                    self.tail, vector, repeated(0, self.width, "i64"), self.width, "i64"
                )
            more = [ll.times(i, stride * of.step) for i in ll.split(vector, self.width, "i64")]
            gaps = tuple(map(ll.add, gaps, more) if gaps else more)
        return of._replace(
            offset=ll.add(of.offset, ll.times(offset, of.step)),
            size=size,
            apart=apart,
            gaps=gaps,
            is_varying=of.is_varying or bool(apart or gaps),
            owns_padding=of.owns_padding and size == NUMBER and apart == 1,
        )

    def _pointers(self, x: Buffer) -> list[str]:
        """One for all the lanes, if they stand together or side by side."""
        ll, start = self.ll, self.ll.at(x.base, x.offset)
        if x.apart in (0, 1) and not x.gaps:
            return [start]
        steps = [
            k if self.last is None or not k else ll.smaller(k, self.last) for k in range(self.width)
        ]
        gaps = x.gaps or [0] * self.width
        return [ll.at(start, ll.times(k, x.apart), gap) for k, gap in zip(steps, gaps)]

    def load(self, x: Buffer) -> Real | Whole:
        ll, element, pointers = self.ll, "i64" if x.is_integer else "double", self._pointers(x)
        kind = vector(self.width, element)
        if len(pointers) > 1 or not x.apart:
            name = ll.join([ll.load(pointer, element) for pointer in pointers], element)
        elif self.tail and not x.is_padded:
            arguments = ("ptr", pointers[0]), ("i32", 8), (vector(self.width, "i1"), self.tail)
            function = f"llvm.masked.load.v{self.width}{element.replace('double', 'f64')}.p0"
            name = ll.call(kind, function, *arguments, (kind, "zeroinitializer"))
        else:
            name = ll.load(pointers[0], kind)
        return Whole(name, x.is_varying, is_data=True) if x.is_integer else Real(name, x.is_varying)

    def store(self, x: Held, to: Buffer) -> None:
        ll, name, pointers = self.ll, self.real(x, to.is_varying), self._pointers(to)
        kind = vector(self.width_of(to.is_varying))
        if len(pointers) > 1:  # idle lanes share the last one's address, so it must come after
            for number, pointer in list(zip(ll.split(name, self.width), pointers))[::-1]:
                ll.store(number, pointer)
        elif to.is_varying and self.tail and not to.owns_padding:
            arguments = ("ptr", pointers[0]), ("i32", 8), (vector(self.width, "i1"), self.tail)
            ll.call("void", f"llvm.masked.store.v{self.width}f64.p0", (kind, name), *arguments)
        else:
            ll.store(name, pointers[0], kind)

    def overwrite(self, x: Held, to: Buffer) -> None:
        """Idle lanes keep what they have."""
        if self.active and to.is_varying:
            name = self.ll.select(self.active, self.real(x, True), self.real(to), self.width)
            x = Real(name, is_varying=True)
        self.store(x, to)

    def counted(self, x: Held, is_varying: bool) -> str:
        """As a term of a sum, to which idle lanes add nothing."""
        name = self.real(x, is_varying)
        if is_varying and self.active:
            return self.ll.select(self.active, name, literal(-0.0, self.width), self.width)
        return name

    def add(self, x: Held, to: Buffer) -> None:
        ll, name, pointers = self.ll, self.counted(x, to.is_varying), self._pointers(to)
        if to.apart and len(pointers) == 1:
            total = compute(ll, "add", [self.real(to), name], self.width)
            return self.store(Real(total, is_varying=True), to)
        if len(pointers) == 1:
            terms = [self.total(name) if to.is_varying else name]
        else:
            terms = ll.split(name, self.width)
        for term, pointer in zip(terms, pointers):
            ll.store(compute(ll, "add", [ll.load(pointer), term], 1), pointer)

    def total(self, name: str, op: str = "add") -> str:
        """Over the lanes."""
        ll, width = self.ll, self.width
        while width > 2:
            halves = [
                ll.shuffle(name, name, range(k, k + width // 2), width) for k in (0, width // 2)
            ]
            width //= 2
            name = compute(ll, op, halves, width)
        return compute(ll, op, ll.split(name, 2), 1)

    def widened(self, count: int | None = None) -> "Lanes":
        """For a loop's steps, of which there are at most `count`."""
        return replace(self, width=min(self.host_width, 2 ** (max(count or 8, 2) - 1).bit_length()))

    def ending_after(self, count: Int) -> "Lanes":
        """For a vector that has `count` steps left."""
        ll, width = self.ll, self.width
        if isinstance(count, int):
            if count >= width:
                return self
            mask = lanes([int(k < count) for k in range(width)], "i1")
        else:
            left = ll.splat(count, width, "i64")
            mask = ll.compare("sgt", left, lanes(range(width), "i64"), width)
        return replace(self, last=ll.add(count, -1), tail=mask, active=mask)

    def sweep(
        self,
        first: Int,
        last: Int,
        write: Callable[["Lanes", Whole, list[str], str], list[str]],
        carried: Sequence[str] = (),
        is_long: bool = False,
    ) -> list[str]:
        """Steps side by side. Long code is written once, with a mask; short code has a tail.

        `write` also gets a label by which to leave, or "" if there is no loop to leave.
        """
        ll, width, values = self.ll, self.width, list(carried)
        count = ll.minus(last, first)
        middle = ll.add(first, ll.rounded_down(count, width))
        if isinstance(count, int) and count <= width:
            return write(self.ending_after(count), Whole(first, True, True), values, "")
        is_masked = is_long and middle != last
        with ll.loop(first, last if is_masked else middle, width, values) as loop:
            lanes = self.ending_after(ll.minus(last, loop.index)) if is_masked else self
            loop.values = write(lanes, Whole(loop.index, True, True), loop.values, loop.after)
        if is_masked or middle == last:
            return loop.values
        rest, counter = ll.minus(last, middle), Whole(middle, True, True)
        if isinstance(rest, int):
            return write(self.ending_after(rest), counter, loop.values, "")
        with ll.when(ll.compare("sgt", rest, 0), loop.values) as values:
            values += write(self.ending_after(rest), counter, loop.values, "")
        return values

    def each(self, size: Int, write: Callable[..., None], *buffers: Buffer) -> None:
        """Call `write` with the lanes and each buffer's entry, for every entry."""

        def entry(lanes: Lanes, i: Whole, *_: object) -> list[str]:
            write(lanes, *(lanes.view(buffer, 0, NUMBER, (i, 1)) for buffer in buffers))
            return []

        if self.width == 1 and size != 1:
            self.widened(size if isinstance(size, int) else None).sweep(0, size, entry)
        else:
            with self.ll.rounds(0, size) as loop:
                entry(self, Whole(loop.index))

    def fill(self, to: Buffer, number: str = literal(-0.0)) -> None:
        self.each(to.size, lambda lanes, entry: lanes.store(Real(number), entry), to)

    def copy(self, source: Buffer, to: Buffer, adds: bool = False) -> None:
        size = (
            source.size if isinstance(source.size, int) else self.ll.smaller(source.size, to.size)
        )
        self.each(
            size,
            Lanes.add if adds else Lanes.store,
            source,
            to._replace(owns_padding=to.owns_padding and size == to.size),
        )
