"""Writing LLVM's assembly text: values, loops and addresses, and functions cut out of others.

Nothing lives on the native stack but what LLVM spills. A call has one frame of memory, %main,
and each part of its shared work has another; %own is the one in use.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Int: TypeAlias = int | str  # known now, or the name of an i64
HEADER = 16  # words at the start of a frame: see `runtime.support`
MAIN_SIZE, PART_SIZE = "{main}", "{part}"  # in words; filled in once they are known
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "no-builtins" }'
_RARELY = '!0 = !{!"branch_weights", i32 1, i32 100000}'
_NAME = re.compile(r"%t\d+")


def vector(width: int, element: str = "double") -> str:
    return element if width == 1 else f"<{width} x {element}>"


def literal(number: float, width: int = 1) -> str:
    return repeated("0x" + struct.pack(">d", number).hex(), width, "double")


def repeated(constant: Int, width: int, element: str) -> str:
    return str(constant) if width == 1 else lanes([constant] * width, element)


def lanes(constants: Sequence[Int], element: str) -> str:
    return "<" + ", ".join(f"{element} {x}" for x in constants) + ">"


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@dataclass(eq=False)
class _Function:
    head: str
    is_part: bool
    parent: "_Function | None" = None
    called_at: int = 0  # a line of the parent
    lines: list[str] = field(default_factory=lambda: ["entry:"])
    block: str = "entry"
    end: str = "ret void"


@dataclass
class Loop:
    index: Int
    values: list[str]  # what the loop carries. Assign the next round's; afterwards, the last
    after: str = ""  # to leave the loop, branch here


class Module:
    """A function may use a name from any other that ran before it: it gets there by the frame."""

    def __init__(self, head: str) -> None:
        self.current = _Function(head, is_part=False)
        self.functions = [self.current]
        self.declarations: dict[str, None] = {}
        self.defined: set[str] = set()
        self.kinds: dict[str, str] = {}
        self.origins: dict[str, tuple[_Function, int]] = {}
        self.masks: dict[str, str] = {}  # the i1 behind each condition that stands as 1.0 or 0.0
        self.sizes = [HEADER, HEADER]  # of the main frame, and of a part's
        self.known: dict[str, str] = {}  # since the last label or store
        self.labels = 0

    @property
    def length(self) -> int:
        return sum(len(function.lines) for function in self.functions)

    def text(self) -> str:
        extra = self._crossings() if len(self.functions) > 1 else {}
        texts = []
        for function in self.functions:
            lines, added = list(function.lines), extra.get(function, {})
            for i, more in added.items():
                lines[i] = "\n  ".join([lines[i], *more])
            texts.append(
                f"define {function.head} #0 {{\n" + "\n  ".join([*lines, function.end]) + "\n}"
            )
        self.sizes = [round_up(size + 8, 8) for size in self.sizes]  # with a vector to spare
        text = "\n".join([*texts, *self.declarations, _ATTRIBUTES, _RARELY])
        return text.replace(MAIN_SIZE, str(self.sizes[0])).replace(PART_SIZE, str(self.sizes[1]))

    def _crossings(self) -> dict[_Function, dict[int, list[str]]]:
        """The stores and loads to add after each line, for names that leave their function."""
        extra: Any = defaultdict(lambda: defaultdict(list))
        slots: dict[str, str] = {}
        for function in self.functions:
            lines, seen = function.lines, set[str]()
            entry = next((i for i, line in enumerate(lines) if line.startswith("br ")), len(lines))
            for i, line in enumerate(lines):
                for name in _NAME.findall(line):
                    owner, at = self.origins[name]
                    if owner is function or name in seen:
                        continue
                    seen.add(name)
                    kind = self.kinds[name]
                    if name not in slots:
                        base, offset = self.reserve(1 + 7 * ("<" in kind), owner.is_part)
                        slots[name] = f"{name}.at = getelementptr i64, ptr {base}, i64 {offset}"
                        while " = phi " in "".join(owner.lines[at + 1 : at + 2]):
                            at += 1
                        extra[owner][at] += slots[name], f"store {kind} {name}, ptr {name}.at"
                    while owner.parent and owner.parent is not function:
                        owner = owner.parent
                    at = owner.called_at if owner.parent else min(i, entry) - 1
                    extra[function][at] += slots[name], f"{name} = load {kind}, ptr {name}.at"
        return extra  # type: ignore[no-any-return]

    def reserve(self, words: int, is_part: bool | None = None) -> tuple[str, int]:
        """Room in a frame: in whole, aligned vectors, unless it is one word."""
        is_part = self.current.is_part if is_part is None else is_part
        unit = 1 if words == 1 else 8
        offset = round_up(self.sizes[is_part], unit)
        self.sizes[is_part] = offset + round_up(words, unit)
        return "%own" if is_part else "%main", offset

    @contextmanager
    def function(self, head: str, is_part: bool = False) -> Iterator[_Function]:
        """Write another function. The next line of this one is taken to be its call."""
        parent = self.current
        self.current = _Function(f"internal {head}", is_part or parent.is_part, parent)
        self.functions.append(self.current)
        self.known = {}
        yield self.current
        self.current.called_at, self.current = len(parent.lines), parent
        self.known = {}

    @contextmanager
    def piece(self) -> Iterator[None]:
        """LLVM's time grows faster than a function's length, so long code is cut up."""
        name = f"@piece{len(self.functions)}"
        with self.function(f"void {name}(ptr %main, ptr %own)"):
            yield
        self.do(f"call void {name}(ptr %main, ptr %own)")

    def let(self, kind: str, expression: str) -> str:
        if expression not in self.known:
            name = self.known[expression] = f"%t{len(self.kinds)}"
            lines = self.current.lines
            self.kinds[name], self.origins[name] = kind, (self.current, len(lines))
            lines.append(f"{name} = {expression}")
        return self.known[expression]

    def do(self, statement: str) -> None:
        self.current.lines.append(statement)
        self.known = {}

    def call(self, returns: str, name: str, *arguments: tuple[str, Any]) -> str:
        if name not in self.defined:
            kinds = ", ".join(kind for kind, _ in arguments)
            self.declarations[f"declare {returns} @{name}({kinds})"] = None
        text = f"call {returns} @{name}({', '.join(f'{kind} {x}' for kind, x in arguments)})"
        if returns != "void":
            return self.let(returns, text)
        self.do(text)
        return ""

    def add(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.let("i64", f"add nsw i64 {a}, {b}")

    def minus(self, a: Int, b: Int) -> Int:
        return self.add(a, -b) if isinstance(b, int) else self.let("i64", f"sub nsw i64 {a}, {b}")

    def times(self, a: Int, b: int) -> Int:
        if isinstance(a, int):
            return a * b
        return a if b == 1 else b and self.let("i64", f"mul nsw i64 {a}, {b}")

    def smaller(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b))

    def rounded_down(self, a: Int, unit: int) -> Int:
        if isinstance(a, int):
            return a - a % unit
        return a if unit == 1 else self.minus(a, self.let("i64", f"urem i64 {a}, {unit}"))

    def compare(self, test: str, a: Int, b: Int, width: int = 1) -> str:
        return self.let(vector(width, "i1"), f"icmp {test} {vector(width, 'i64')} {a}, {b}")

    def select(self, mask: str, a: Int, b: Int, width: int, element: str = "double") -> str:
        kind = vector(width, element)
        return self.let(kind, f"select {vector(width, 'i1')} {mask}, {kind} {a}, {kind} {b}")

    def cast(self, how: str, x: Int, width: int, source: str, target: str) -> str:
        kind = vector(width, target)
        return self.let(kind, f"{how} {vector(width, source)} {x} to {kind}")

    def logic(self, op: str, a: str, b: str, width: int) -> str:
        return self.let(vector(width, "i1"), f"{op} {vector(width, 'i1')} {a}, {b}")

    def any(self, mask: str, width: int) -> str:
        name = f"llvm.vector.reduce.or.v{width}i1"
        return mask if width == 1 else self.call("i1", name, (vector(width, "i1"), mask))

    def at(self, pointer: str, *offsets: Int) -> str:
        """So many words on."""
        for offset in filter(None, offsets):
            pointer = self.let("ptr", f"getelementptr i64, ptr {pointer}, i64 {offset}")
        return pointer

    def load(self, pointer: str, kind: str = "double") -> str:
        return self.let(kind, f"load {kind}, ptr {pointer}, align 8")

    def store(self, value: Int, pointer: str, kind: str = "double") -> None:
        self.do(f"store {kind} {value}, ptr {pointer}, align 8")

    def splat(self, value: Int, width: int, element: str = "double") -> str:
        if width == 1 or not str(value).startswith("%"):
            return repeated(value, width, element)
        kind = vector(width, element)
        first = self.let(kind, f"insertelement {kind} poison, {element} {value}, i32 0")
        return self.shuffle(first, first, [0] * width, width, element)

    def shuffle(
        self, a: str, b: str, order: Sequence[int], width: int, element: str = "double"
    ) -> str:
        kind, picks = vector(width, element), f"<{len(order)} x i32> {lanes(order, 'i32')}"
        return self.let(
            vector(len(order), element), f"shufflevector {kind} {a}, {kind} {b}, {picks}"
        )

    def join(self, scalars: Sequence[str], element: str = "double") -> str:
        if len(scalars) == 1:
            return scalars[0]
        kind, result = vector(len(scalars), element), "poison"
        for lane, x in enumerate(scalars):
            result = self.let(kind, f"insertelement {kind} {result}, {element} {x}, i32 {lane}")
        return result

    def split(self, value: Int, width: int, element: str = "double") -> list[str]:
        if width == 1:
            return [str(value)]
        kind = vector(width, element)
        return [self.let(element, f"extractelement {kind} {value}, i32 {i}") for i in range(width)]

    def label(self) -> str:
        self.labels += 1
        return f"b{self.labels}"

    def begin(self, label: str) -> None:
        self.current.block = label
        self.do(f"{label}:")

    def branch(self, condition: str, otherwise: str, is_rare: bool = False) -> None:
        """Go on if the condition holds."""
        onward = self.label()
        self.do(f"br i1 {condition}, label %{onward}, label %{otherwise}" + ", !prof !0" * is_rare)
        self.begin(onward)

    @contextmanager
    def when(
        self, condition: str, otherwise: Sequence[str] = (), is_rare: bool = False
    ) -> Iterator[list[str]]:
        """Append a value for each of `otherwise`; afterwards the list has whichever applies."""
        before, after, values = self.current.block, self.label(), list[str]()
        self.branch(condition, after, is_rare)
        yield values
        inside = self.current.block
        self.do(f"br label %{after}")
        self.begin(after)
        for k, (typed, value) in enumerate(zip(otherwise, values)):
            kind, other = self.typed(typed)
            values[k] = self.let(kind, f"phi {kind} [{other}, %{before}], [{value}, %{inside}]")

    def typed(self, value: str) -> tuple[str, str]:
        """The type of a name, or of a double or a vector of doubles that is written out."""
        return self.kinds.get(value) or vector(value.count(",") + 1), value

    @contextmanager
    def loop(
        self, start: Int, stop: Int, step: int = 1, carried: Sequence[str] = ()
    ) -> Iterator[Loop]:
        """for index in range(start, stop, step), carrying values along."""
        before, head, after = self.current.block, self.label(), self.label()
        self.do(f"br label %{head}")
        self.begin(head)
        lines, phis = self.current.lines, len(self.current.lines)
        kinds, names = ["i64", *(self.typed(x)[0] for x in carried)], []
        for kind in kinds:
            names.append(self.let(kind, f"phi {kind} "))
            self.known = {}
        self.branch(self.compare("slt", names[0], stop), after)
        loop = Loop(names[0], names[1:], after)
        yield loop
        rounds = zip([start, *carried], [self.add(loop.index, step), *loop.values])
        for i, (first, following) in enumerate(rounds):
            lines[phis + i] += f"[{first}, %{before}], [{following}, %{self.current.block}]"
        self.do(f"br label %{head}")
        self.begin(after)
        loop.values = names[1:]

    @contextmanager
    def rounds(
        self, start: Int, stop: Int, step: int = 1, carried: Sequence[str] = ()
    ) -> Iterator[Loop]:
        """A loop that nothing leaves early, and so needs no code if it has one round."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield Loop(start, list(carried))
            return
        with self.loop(start, stop, step, carried) as loop:
            yield loop
